"""Element sets as columns, read from any format and propagated with SGP4."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt
from sgp4.api import WGS72, Satrec, SatrecArray

from wakeline.core.columns import MINUTE_US, Array
from wakeline.errors import InputError
from wakeline.jit import kernel
from wakeline.space.formats.element_set import ElementSet, checked
from wakeline.space.formats.omm import is_omm, read_omm
from wakeline.space.formats.tle import is_tle, read_tle, write_tle
from wakeline.space.frames import DAY_US, julian_dates

# SGP4 keeps WGS 72, whatever the sites use.
_MU_KM3_S2 = 398600.8
_RADIUS_KM = 6378.135
_J2 = 0.001082616
_SGP4_EPOCH_US = -7306 * DAY_US  # 1949-12-31
_LOWEST_RADIUS_KM = _RADIUS_KM + 50
_APOGEE_SLACK = 1.25
# SGP4 integrates resonant orbits from their epoch, so one wrong year could cost it minutes.
_OLDEST_US = 3653 * DAY_US
_HEAD_BYTES = 1 << 16
_COLUMNS = ElementSet._fields
_DTYPES = (np.int64, object, object, np.int64, *[np.float64] * 9)


@dataclass(frozen=True, eq=False)
class Elements:
    """SGP4 mean elements, one row per set. The columns are those of ElementSet."""

    norad_id: Array
    name: Array
    designator: Array
    epoch_us: Array
    mean_motion_rev_day: Array
    eccentricity: Array
    inclination_deg: Array
    raan_deg: Array
    arg_perigee_deg: Array
    mean_anomaly_deg: Array
    bstar: Array
    mean_motion_dot: Array
    mean_motion_ddot: Array
    notes: tuple[str, ...] = ()
    """What was skipped in reading, and why."""

    @classmethod
    def from_sets(cls, sets: Sequence[ElementSet], notes: Sequence[str] = ()) -> "Elements":
        columns = zip(*sets, strict=True) if sets else [()] * len(_COLUMNS)
        arrays = [np.array(column, dtype) for column, dtype in zip(columns, _DTYPES, strict=True)]
        return cls(**dict(zip(_COLUMNS, arrays, strict=True)), notes=tuple(notes))

    @classmethod
    def from_kepler(
        cls,
        norad_id: npt.ArrayLike,
        epoch_us: npt.ArrayLike,
        semi_major_axis_km: npt.ArrayLike,
        eccentricity: npt.ArrayLike,
        inclination_deg: npt.ArrayLike,
        raan_deg: npt.ArrayLike,
        arg_perigee_deg: npt.ArrayLike,
        mean_anomaly_deg: npt.ArrayLike,
        bstar: npt.ArrayLike = 0.0,
        name: npt.ArrayLike = "",
    ) -> "Elements":
        """From mean Kepler elements in TEME, as numbers or arrays that broadcast.

        The axis is the one that catalogues print: Kepler's third law on the mean motion.
        """
        with np.errstate(all="ignore"):
            motion_rad_s = np.sqrt(_MU_KM3_S2 / np.asarray(semi_major_axis_km, float) ** 3)
        given = (
            norad_id, name, "", epoch_us, motion_rad_s * 86400 / math.tau, eccentricity,
            inclination_deg, raan_deg, arg_perigee_deg, mean_anomaly_deg, bstar, 0.0, 0.0,
        )  # fmt: skip
        columns = (np.ravel(column).tolist() for column in np.broadcast_arrays(*given))
        try:
            return cls.from_sets([checked(ElementSet(*row)) for row in zip(*columns, strict=True)])
        except ValueError as error:
            raise InputError(
                f"These Kepler elements are no Earth orbit, as {error}; "
                "give the semi-major axis in km from the Earth's centre and angles in degrees."
            ) from None

    @classmethod
    def concat(cls, parts: Sequence["Elements"]) -> "Elements":
        parts = [cls.from_sets([]), *parts]
        columns = {c: np.concatenate([getattr(part, c) for part in parts]) for c in _COLUMNS}
        return cls(**columns, notes=tuple(note for part in parts for note in part.notes))

    def __len__(self) -> int:
        return len(self.norad_id)

    def take(self, indices: npt.ArrayLike) -> "Elements":
        """The rows at some indices, or where a mask is true."""
        picked = np.atleast_1d(indices)
        picked = picked if picked.dtype == bool else picked.astype(np.intp)
        return replace(self, **{column: getattr(self, column)[picked] for column in _COLUMNS})

    def newest(self) -> "Elements":
        """Each object's set with the latest epoch, the last given on a tie, in the same order."""
        order = np.lexsort((self.epoch_us, self.norad_id))
        return self.take(np.sort(order[np.diff(self.norad_id[order], append=-1) != 0]))

    def row(self, index: int) -> ElementSet:
        return ElementSet(*(getattr(self, column).item(index) for column in _COLUMNS))

    @cached_property
    def semi_major_axis_km(self) -> Array:
        """By Kepler's third law from the mean motion, as catalogues print it."""
        axis_km: Array = np.cbrt(_MU_KM3_S2 / (self.mean_motion_rev_day * math.tau / 86400) ** 2)
        return axis_km

    def satrec(self, index: int) -> Any:
        """The sgp4 library's record of one row. Its own number is 0, as it cannot hold all."""
        record = self._satrecs[index]
        if record is None:
            record = self._satrecs[index] = Satrec()
            record.sgp4init(WGS72, "i", 0, *self._sgp4_arguments[index].tolist())
        return record

    def satrecs(self) -> list[Any]:
        return [self.satrec(index) for index in range(len(self))]

    def propagate(self, times_us: npt.ArrayLike) -> Array:
        """Every object at every time: TEME states [object, time, 6] in km and km/s.

        A state is all NaN where SGP4 fails, the object has decayed, the result is absurd or the
        epoch is over ten years away.
        """
        times = np.array(times_us, np.int64).ravel()
        states = np.empty((len(self), len(times), 6))
        if states.size:
            first_us, last_us = self.epoch_us.min(), self.epoch_us.max()
            near = (times >= first_us - _OLDEST_US) & (times <= last_us + _OLDEST_US)
            dates = julian_dates(np.where(near, times, last_us))
            errors, positions, velocities = self._satrec_array.sgp4(*dates)
            _keep_sound(
                np.repeat(np.arange(len(self)), len(times)), np.tile(times, len(self)),
                errors.ravel(), positions.reshape(-1, 3), velocities.reshape(-1, 3),
                self._limits, states.reshape(-1, 6),
            )  # fmt: skip
        return states

    def propagate_each(self, indices: npt.ArrayLike, times_us: npt.ArrayLike) -> Array:
        """Row `indices[k]` at `times_us[k]`, which broadcast: [..., 6], with NaN as above.

        It is fastest when equal indices are next to each other.
        """
        shape = np.broadcast(indices, times_us).shape
        pairs: Array = np.empty((2, *shape), np.int64)
        pairs[0], pairs[1] = indices, times_us
        rows, times = pairs.reshape(2, -1)
        states = np.empty((len(rows), 6))
        if len(rows):
            epochs_us = self.epoch_us[rows]
            near = np.abs(times - epochs_us) <= _OLDEST_US
            days, fractions = julian_dates(np.where(near, times, epochs_us))
            starts = [0, *(np.flatnonzero(rows[1:] != rows[:-1]) + 1).tolist()]
            if len(rows) < 4 * len(starts):  # an array call costs as much as four single ones
                each = zip(rows.tolist(), days.tolist(), fractions.tolist(), strict=True)
                results = [self.satrec(row).sgp4(day, fraction) for row, day, fraction in each]
                errors, positions, velocities = map(np.array, zip(*results, strict=True))
            else:
                results = [
                    self.satrec(rows[start]).sgp4_array(days[start:end], fractions[start:end])
                    for start, end in zip(starts, [*starts[1:], len(rows)], strict=True)
                ]
                errors, positions, velocities = map(np.concatenate, zip(*results, strict=True))
            errors = errors.astype(np.uint8)
            _keep_sound(rows, times, errors, positions, velocities, self._limits, states)
        return states.reshape(*shape, 6)

    @cached_property
    def _satrecs(self) -> list[Any]:
        return [None] * len(self)

    @cached_property
    def _satrec_array(self) -> Any:
        return SatrecArray(self.satrecs())

    @cached_property
    def _sgp4_arguments(self) -> Array:
        per_minute = math.tau / 1440
        return np.column_stack(
            [
                (self.epoch_us - _SGP4_EPOCH_US) / DAY_US,
                self.bstar,
                self.mean_motion_dot * per_minute / 1440,
                self.mean_motion_ddot * per_minute / 1440**2,
                self.eccentricity,
                np.radians(self.arg_perigee_deg),
                np.radians(self.inclination_deg),
                np.radians(self.mean_anomaly_deg),
                self.mean_motion_rev_day * per_minute,
                np.radians(self.raan_deg),
            ]
        )

    @cached_property
    def _limits(self) -> Array:
        """Each row's epoch, the age beyond which it means nothing, and its greatest radius."""
        apogee_km = self.semi_major_axis_km * (1 + self.eccentricity)
        oldest_us = np.minimum(_lifetime_us(self), _OLDEST_US)
        return np.column_stack([self.epoch_us, oldest_us, _APOGEE_SLACK * apogee_km])


def is_elements(content: bytes) -> bool:
    """Whether a file looks like TLE or OMM."""
    head = content[:_HEAD_BYTES].decode("utf-8-sig", "replace")
    return is_omm(head) or is_tle(head)


def read_elements(files: Sequence[tuple[str, bytes]]) -> Elements:
    """Every set in (file name, content) pairs, in order. Each file must hold at least one."""
    sets: list[ElementSet] = []
    notes: list[str] = []
    for file, content in files:
        text = content.decode("utf-8-sig", "replace")
        try:
            found, skipped = read_omm(text) if is_omm(text[:_HEAD_BYTES]) else read_tle(text)
        except ValueError as error:
            raise InputError(
                f"{file} cannot be read as OMM ({error}); mend it or download it again."
            ) from None
        if not found:
            cause = f" ({skipped[0]})" if skipped else ""
            raise InputError(
                f"{file} holds no usable element set{cause}; give UTF-8 text with "
                "two-line elements, or OMM as JSON, CSV, XML or KVN."
            )
        sets += found
        notes += [f"{file}, {note}" for note in skipped]
    return Elements.from_sets(sets, notes)


def tle_lines(elements: Elements, index: int) -> tuple[str, str]:
    """One row as a TLE, or InputError if its number or epoch does not fit the format."""
    return write_tle(elements.row(index))


def _lifetime_us(elements: Elements) -> Array:
    """The age by which SGP4's drag has shrunk an orbit far into the Earth.

    SGP4 scales the axis by the square of a polynomial in time, so after a decay the orbit grows
    back, with no error code. These are the polynomial's coefficients (Spacetrack Report 3), less
    small terms; the result is the age at which the first of its terms reaches 0.4.
    """
    e = elements.eccentricity
    oblateness = 0.75 * _J2 * (3 * np.cos(np.radians(elements.inclination_deg)) ** 2 - 1)
    a = elements.semi_major_axis_km / _RADIUS_KM
    a = a * (1 + 2 / 3 * oblateness / (a**2 * (1 - e**2) ** 1.5))
    perigee_km = (a * (1 - e) - 1) * _RADIUS_KM
    floor_km = np.clip(perigee_km - 78, 20, 78)
    s = 1 + floor_km / _RADIUS_KM
    with np.errstate(all="ignore"):
        xi = 1 / (a - s)
        eta = a * e * xi
        density = ((120 - floor_km) / _RADIUS_KM * xi) ** 4 / np.abs(1 - eta**2) ** 3.5
        c1 = np.abs(elements.bstar) * density * elements.mean_motion_rev_day * math.tau / 1440
        c1 *= a * (1 + 1.5 * eta**2 + e * eta * (4 + eta**2))
        higher = [
            (0.4 / (4 * a * xi)) ** (1 / 2),
            (0.4 / (4 / 3 * a * xi**2 * (17 * a + s))) ** (1 / 3),
            (0.4 / (2 / 3 * a**2 * xi**3 * (221 * a + 31 * s))) ** (1 / 4),
        ]
        only_linear = (perigee_km < 220) | (elements.mean_motion_rev_day <= 6.4)
        minutes: Array = np.where(only_linear, 0.4, np.min(higher, axis=0)) / c1
    return minutes * MINUTE_US


@kernel
def _keep_sound(
    rows: Array,
    times_us: Array,
    errors: Array,
    positions: Array,
    velocities: Array,
    limits: Array,
    states: Array,
) -> None:
    for at in range(len(rows)):
        row = rows[at]
        radius2 = positions[at, 0] ** 2 + positions[at, 1] ** 2 + positions[at, 2] ** 2
        speed2 = velocities[at, 0] ** 2 + velocities[at, 1] ** 2 + velocities[at, 2] ** 2
        sound = (
            errors[at] == 0
            and abs(times_us[at] - limits[row, 0]) <= limits[row, 1]
            and _LOWEST_RADIUS_KM**2 < radius2 < limits[row, 2] ** 2
            and speed2 * speed2 * radius2 < (2 * _MU_KM3_S2) ** 2  # below escape speed
        )
        for axis in range(3):
            states[at, axis] = positions[at, axis] if sound else math.nan
            states[at, axis + 3] = velocities[at, axis] if sound else math.nan
