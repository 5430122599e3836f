"""A radar's place, noise and reach, and the JSON files that describe them."""

import difflib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from wakeline.errors import InputError
from wakeline.space.frames import Site, make_site

_NAME_KEYS = ("name", "id", "sensor")
_REMARK_KEYS = ("comment", "description")
_REQUIRED = ("latitude_deg", "longitude_deg")
_LIMITS = {
    "latitude_deg": (-90, 90),
    "longitude_deg": (-180, 360),
    "altitude_m": (-500, 20_000),
    "sigma_azimuth_deg": (1e-6, 10),
    "sigma_elevation_deg": (1e-6, 10),
    "sigma_range_km": (1e-6, 10),
    "sigma_range_rate_km_s": (1e-9, 1),
    "bias_azimuth_deg": (-10, 10),
    "bias_elevation_deg": (-10, 10),
    "bias_range_km": (-100, 100),
    "bias_range_rate_km_s": (-1, 1),
    "ut1_utc_s": (-1, 1),
    "min_elevation_deg": (-5, 89),
    "max_range_km": (1, 1_000_000),
}
# Every verdict rests on the noise, so a file must state it. Some radars measure no range rate.
_NOISE = ("sigma_azimuth_deg", "sigma_elevation_deg", "sigma_range_km")


@dataclass(frozen=True)
class Sensor:
    """A radar at a WGS 84 place. A bias is what the radar adds to the true value."""

    name: str
    latitude_deg: float
    longitude_deg: float
    altitude_m: float = 0.0
    sigma_azimuth_deg: float = 0.05
    """On the sky: the azimuth column's own error is this over the cosine of the elevation."""
    sigma_elevation_deg: float = 0.05
    sigma_range_km: float = 0.02
    sigma_range_rate_km_s: float = 0.002
    bias_azimuth_deg: float = 0.0
    bias_elevation_deg: float = 0.0
    bias_range_km: float = 0.0
    bias_range_rate_km_s: float = 0.0
    ut1_utc_s: float = 0.0
    min_elevation_deg: float = 10.0
    """With `max_range_km`, where the sensor can be pointed. Detections are not held to them."""
    max_range_km: float = 50_000.0

    def __post_init__(self) -> None:
        for key, (low, high) in _LIMITS.items():
            value = getattr(self, key)
            if isinstance(value, bool) or not (
                isinstance(value, int | float) and low <= value <= high
            ):
                raise InputError(f"{key} cannot be {value!r}; give a number from {low} to {high}.")
            object.__setattr__(self, key, float(value))  # an int would make numba compile again

    @cached_property
    def site(self) -> Site:
        return make_site(self.latitude_deg, self.longitude_deg, self.altitude_m, self.ut1_utc_s)


def read_sensors(files: Sequence[tuple[str, bytes]]) -> dict[str, Sensor]:
    """The sensors by name, from (file name, content) pairs that each hold an object or a list."""
    sensors: dict[str, Sensor] = {}
    for file, content in files:
        try:
            parsed = json.loads(content)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{file} is not JSON ({error}); describe the sensor as an object with "
                f"{', '.join((*_REQUIRED, 'altitude_m', *_NOISE))}."
            ) from None
        entries = parsed if isinstance(parsed, list) else [parsed]
        if not entries or not all(isinstance(entry, dict) for entry in entries):
            raise InputError(f"{file} describes no sensor; give a JSON object or a list of them.")
        for entry in entries:
            try:
                sensor = _sensor(entry)
            except InputError as error:
                raise InputError(f"In {file}, {error}") from None
            if sensors.setdefault(sensor.name, sensor) != sensor:
                raise InputError(
                    f"{file} describes a second sensor called {sensor.name!r}; "
                    "give each its own name."
                )
    return sensors


def _sensor(entry: dict[str, Any]) -> Sensor:
    given = {key.strip().lower(): value for key, value in entry.items() if value is not None}
    known = [*_LIMITS, *_NAME_KEYS, *_REMARK_KEYS]
    for key in given:
        if key not in known:
            close = [name for name in known if name.startswith(key)]
            close = close or difflib.get_close_matches(key, known, n=1)
            cure = f"did you mean {close[0]}?" if close else f"use {', '.join(known)}."
            raise InputError(f"a sensor has no {key!r}; {cure}")
    if missing := [key for key in (*_REQUIRED, *_NOISE) if key not in given]:
        raise InputError(f"a sensor lacks {', '.join(missing)}; add a number for each.")
    values = {key: _number(given[key]) for key in _LIMITS if key in given}
    place = Sensor("", **values)
    name = next((given[key] for key in _NAME_KEYS if key in given), "")
    if not isinstance(name, str | int):
        raise InputError(f"a sensor cannot be called {name!r}; give its name as text.")
    return Sensor(str(name).strip() or _name_of_place(place), **values)


def _number(value: Any) -> Any:
    """A quoted number as a number. Anything else is left for Sensor to refuse."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _name_of_place(sensor: Sensor) -> str:
    lat, lon = sensor.latitude_deg, (sensor.longitude_deg + 180) % 360 - 180
    return f"{abs(lat):.4f}{'S' if lat < 0 else 'N'}-{abs(lon):.4f}{'W' if lon < 0 else 'E'}"
