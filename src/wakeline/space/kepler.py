"""Between TEME states and orbital elements, osculating or mean, with their uncertainty.

Mean elements are those of a TLE: SGP4's periodic terms of J2 and J3 are taken out, and the axis
follows from the mean motion by Kepler's third law. The Sun and Moon are left in.

Kernels use equinoctial elements, which stay smooth on circular and equatorial orbits: the axis in
km, e cos and e sin of the perigee's longitude, tan(i/2) cos and sin of the node, mean longitude.
"""

import math
from typing import NamedTuple

import numpy as np

from wakeline.core.columns import Array
from wakeline.jit import inline, kernel
from wakeline.space.frames import MU_KM3_S2, State

Equinoctial = tuple[float, float, float, float, float, float]

# WGS 72, as in SGP4.
_TLE_MU_KM3_S2 = 398600.8
_J2_KM2 = 0.001082616 * 6378.135**2
_J3_OVER_J2_KM = -0.00000253881 / 0.001082616 * 6378.135
_J4_KM4 = -0.00000165597 * 6378.135**4

_NUDGES = (1e-3, 1e-3, 1e-3, 1e-6, 1e-6, 1e-6)  # km and km/s, for derivatives
_NO_ORBIT = (math.nan,) * 6
_WIDEST_DEG = 180.0


class Kepler(NamedTuple):
    semi_major_axis_km: float
    eccentricity: float
    inclination_deg: float
    raan_deg: float
    arg_perigee_deg: float
    mean_anomaly_deg: float


def osculating_elements(state: Array, covariance: Array) -> tuple[Kepler, Kepler]:
    """The elements of a state and their sigmas. All are NaN if the orbit is not bound."""
    return with_sigmas(*equinoctial(state, covariance, mean=False))


def mean_elements(state: Array, covariance: Array) -> tuple[Kepler, Kepler]:
    """As `osculating_elements`, but comparable with a catalogue's.

    They are also NaN for an orbit so deep inside the Earth that the theory has no answer.
    """
    return with_sigmas(*equinoctial(state, covariance, mean=True))


def equinoctial(state: Array, covariance: Array, mean: bool = True) -> tuple[Array, Array]:
    """The equinoctial elements of a state, and their covariance."""
    elements, slopes = np.empty(6), np.empty((6, 6))
    _linearise(np.array(state, np.float64), mean, elements, slopes)
    return elements, slopes @ covariance @ slopes.T


def from_kepler(kepler: Array) -> Array:
    """Equinoctial elements [..., 6] from the columns of `Kepler`."""
    axis_km, eccentricity = kepler[..., 0], kepler[..., 1]
    tilt, node = np.tan(np.radians(kepler[..., 2]) / 2), np.radians(kepler[..., 3])
    perigee = node + np.radians(kepler[..., 4])
    return np.stack(
        [
            axis_km, eccentricity * np.cos(perigee), eccentricity * np.sin(perigee),
            tilt * np.cos(node), tilt * np.sin(node), perigee + np.radians(kepler[..., 5]),
        ],
        axis=-1,
    )  # fmt: skip


def with_sigmas(elements: Array, covariance: Array) -> tuple[Kepler, Kepler]:
    """Equinoctial elements and their covariance as Kepler elements and their sigmas."""
    values = _with_sigmas(elements, covariance)
    return Kepler(*values[:6]), Kepler(*values[6:])


@kernel
def _sigma(covariance: Array, slopes: Equinoctial) -> float:
    variance = 0.0
    for row in range(6):
        for column in range(6):
            variance += slopes[row] * covariance[row, column] * slopes[column]
    return math.sqrt(abs(variance))


@inline
def _sigma_deg(covariance: Array, slopes: Equinoctial) -> float:
    sigma_deg = math.degrees(_sigma(covariance, slopes))
    return _WIDEST_DEG if sigma_deg > _WIDEST_DEG else sigma_deg


@kernel
def _with_sigmas(elements: Array, covariance: Array) -> tuple[float, ...]:
    axis_km, k, h, q, p, longitude = six(elements)
    node, perigee = math.atan2(p, q), math.atan2(h, k)
    e, tilt = math.hypot(k, h) + 1e-30, math.hypot(q, p) + 1e-30
    by_k, by_h, by_q, by_p = -h / (e * e), k / (e * e), -p / (tilt * tilt), q / (tilt * tilt)
    steep = 2 / (1 + tilt * tilt) / tilt
    return (
        axis_km, e, math.degrees(2 * math.atan(tilt)), math.degrees(node) % 360,
        math.degrees(perigee - node) % 360, math.degrees(longitude - perigee) % 360,
        math.sqrt(covariance[0, 0]),
        _sigma(covariance, (0.0, k / e, h / e, 0.0, 0.0, 0.0)),
        _sigma_deg(covariance, (0.0, 0.0, 0.0, q * steep, p * steep, 0.0)),
        _sigma_deg(covariance, (0.0, 0.0, 0.0, by_q, by_p, 0.0)),
        _sigma_deg(covariance, (0.0, by_k, by_h, -by_q, -by_p, 0.0)),
        _sigma_deg(covariance, (0.0, -by_k, -by_h, 0.0, 0.0, 1.0)),
    )  # fmt: skip


@inline
def wrapped(angle: float) -> float:
    """The same angle from -pi to pi."""
    return angle - math.tau * np.rint(angle / math.tau)  # type: ignore[no-any-return]


@inline
def six(values: Array) -> Equinoctial:
    return values[0], values[1], values[2], values[3], values[4], values[5]


@inline
def plane_axes(q: float, p: float) -> State:
    """The unit vectors in an orbit's plane at longitudes of 0 and 90 degrees."""
    over = 1 / (1 + p * p + q * q)
    return (
        (1 - p * p + q * q) * over, 2 * p * q * over, -2 * p * over,
        2 * p * q * over, (1 + p * p - q * q) * over, 2 * q * over,
    )  # fmt: skip


@kernel
def mean_longitude(k: float, h: float, cos: float, sin: float) -> float:
    """Where the true longitude has this cosine and sine."""
    root = math.sqrt(1 - k * k - h * h)
    e_cos, e_sin = k * cos + h * sin, k * sin - h * cos
    lag = 2 * math.atan(e_sin / (1 + root + e_cos))
    return math.atan2(sin, cos) - lag - root * e_sin / (1 + e_cos)


@kernel
def in_plane(elements: Equinoctial) -> tuple[float, float, float]:
    """The radius, and the cosine and sine of the true longitude."""
    axis_km, k, h, _, _, longitude = elements
    lead = cos = sin = 0.0
    for _ in range(30):
        cos, sin = math.cos(longitude + lead), math.sin(longitude + lead)
        step = (k * sin - h * cos - lead) / (1 - k * cos - h * sin)
        if not abs(step) > 1e-13:
            break
        lead += max(-0.9, min(step, 0.9))
    near = 1 - k * cos - h * sin
    skew = lead / (1 + math.sqrt(1 - k * k - h * h))
    return axis_km * near, (cos - k + h * skew) / near, (sin - h - k * skew) / near


@kernel
def to_state(elements: Equinoctial) -> State:
    """The state that has these osculating elements."""
    axis_km, k, h, q, p, _ = elements
    radius_km, cos, sin = in_plane(elements)
    fx, fy, fz, gx, gy, gz = plane_axes(q, p)
    speed = math.sqrt(MU_KM3_S2 / (axis_km * (1 - k * k - h * h)))
    x, y, vx, vy = radius_km * cos, radius_km * sin, -speed * (h + sin), speed * (k + cos)
    return (
        x * fx + y * gx, x * fy + y * gy, x * fz + y * gz,
        vx * fx + vy * gx, vx * fy + vy * gy, vx * fz + vy * gz,
    )  # fmt: skip


@kernel
def _osculating(state: State) -> Equinoctial:
    x, y, z, vx, vy, vz = state
    radius_km = math.sqrt(x * x + y * y + z * z)
    hx, hy, hz = y * vz - z * vy, z * vx - x * vz, x * vy - y * vx
    spin = math.sqrt(hx * hx + hy * hy + hz * hz)
    q, p = -hy / (spin + hz), hx / (spin + hz)
    fx, fy, fz, gx, gy, gz = plane_axes(q, p)
    cos, sin = (x * fx + y * fy + z * fz) / radius_km, (x * gx + y * gy + z * gz) / radius_km
    e_cos = spin * spin / (MU_KM3_S2 * radius_km) - 1
    e_sin = spin * (x * vx + y * vy + z * vz) / (MU_KM3_S2 * radius_km)
    k, h = e_cos * cos + e_sin * sin, e_cos * sin - e_sin * cos
    if not k * k + h * h < 1:
        return _NO_ORBIT
    axis_km = spin * spin / (MU_KM3_S2 * (1 - k * k - h * h))
    return axis_km, k, h, q, p, mean_longitude(k, h, cos, sin)


@kernel
def _brouwer(mean: Equinoctial) -> tuple[float, float, float, float]:
    """Brouwer's axis and mean motion, the cosine of the inclination, and 1 - e squared."""
    axis_km, k, h, q, p, _ = mean
    cos, round2 = 2 / (1 + q * q + p * p) - 1, 1 - k * k - h * h
    bulge_km2 = 0.75 * _J2_KM2 * (3 * cos * cos - 1) / (round2 * math.sqrt(round2))
    first = bulge_km2 / (axis_km * axis_km)
    nearer_km = axis_km * (1 - first / 3 - first * first)
    second = bulge_km2 / (nearer_km * nearer_km)
    motion = math.sqrt(_TLE_MU_KM3_S2 / axis_km) / axis_km / (1 + second)
    return axis_km * (1 + second * (2 / 3 - second / 9)), motion, cos, round2


@kernel
def secular_rates(mean: Equinoctial) -> tuple[float, float, float]:
    """How fast the longitudes of the perigee, the node and the object turn, in rad/s."""
    axis_km, motion, cos, round2 = _brouwer(mean)
    c2, root, over_km2 = cos * cos, math.sqrt(round2), 1 / (axis_km * axis_km * round2 * round2)
    j2 = 1.5 * _J2_KM2 * over_km2 * motion
    j2_twice = 0.5 * j2 * _J2_KM2 * over_km2
    j4 = -15 / 32 * _J4_KM4 * over_km2 * over_km2 * motion
    anomaly = root * (j2 * (3 * c2 - 1) / 2 + j2_twice * (13 - 78 * c2 + 137 * c2 * c2) / 16)
    perigee = j2 * (5 * c2 - 1) / 2 + j2_twice * (7 - 114 * c2 + 395 * c2 * c2) / 16
    perigee += j4 * (3 - 36 * c2 + 49 * c2 * c2)
    node = cos * (-j2 + j2_twice * (4 - 19 * c2) / 2 + 2 * j4 * (3 - 7 * c2))
    return perigee + node, node, motion + anomaly + perigee + node


@kernel
def advanced(mean: Equinoctial, seconds: float, decay_km_s: float) -> Equinoctial:
    """Mean elements some time later, while drag lowers the axis at a steady rate."""
    axis_km, k, h, q, p, longitude = mean
    perigee_rate, node_rate, rate = secular_rates(mean)
    cos, sin = math.cos(perigee_rate * seconds), math.sin(perigee_rate * seconds)
    k, h = k * cos - h * sin, k * sin + h * cos
    cos, sin = math.cos(node_rate * seconds), math.sin(node_rate * seconds)
    longitude += rate * seconds * (1 + 0.75 * decay_km_s * seconds / axis_km)
    return axis_km - decay_km_s * seconds, k, h, q * cos - p * sin, q * sin + p * cos, longitude


@kernel
def _with_periodics(mean: Equinoctial) -> State:
    """The state that has these mean elements (Spacetrack Report 3, without drag)."""
    _, k, h, q, p, longitude = mean
    axis_km, motion, cos_i, round2 = _brouwer(mean)
    tilt = math.sqrt(q * q + p * p)
    cos_node, sin_node = (q / tilt, p / tilt) if tilt > 0 else (1.0, 0.0)
    sin_i, node = tilt * (1 + cos_i), math.atan2(sin_node, cos_node)
    # From here on, angles count from the node.
    pear = -0.5 * _J3_OVER_J2_KM / (axis_km * round2)
    k, h = k * cos_node + h * sin_node, h * cos_node - k * sin_node + pear * sin_i
    longitude += 0.5 * pear * tilt * (3 + 5 * cos_i) * k - node
    radius_km, cos, sin = in_plane((axis_km, k, h, 0.0, 0.0, longitude))
    round2 = 1 - k * k - h * h
    latus_km, c2 = axis_km * round2, cos_i * cos_i
    speed = math.sqrt(_TLE_MU_KM3_S2 / latus_km)
    cos2, sin2 = cos * cos - sin * sin, 2 * sin * cos
    bulge_km = 0.5 * _J2_KM2 / latus_km
    bulge = bulge_km / latus_km
    climb = speed * (k * sin - h * cos) - motion * bulge_km * (1 - c2) * sin2
    onward = speed * latus_km / radius_km
    onward += motion * bulge_km * ((1 - c2) * cos2 + 1.5 * (3 * c2 - 1))
    radius_km *= 1 - 1.5 * bulge * math.sqrt(round2) * (3 * c2 - 1)
    radius_km += 0.5 * bulge_km * (1 - c2) * cos2
    angle = math.atan2(sin, cos) - 0.25 * bulge * (7 * c2 - 1) * sin2
    node += 1.5 * bulge * cos_i * sin2
    inclination = math.atan2(sin_i, cos_i) + 1.5 * bulge * cos_i * sin_i * cos2
    cos, sin, fx, fy = math.cos(angle), math.sin(angle), math.cos(node), math.sin(node)
    gx, gy, gz = -fy * math.cos(inclination), fx * math.cos(inclination), math.sin(inclination)
    x, y = radius_km * cos, radius_km * sin
    vx, vy = climb * cos - onward * sin, climb * sin + onward * cos
    return x * fx + y * gx, x * fy + y * gy, y * gz, vx * fx + vy * gx, vx * fy + vy * gy, vy * gz


@kernel
def _corrected(mean: Equinoctial, wanted: Equinoctial) -> Equinoctial:
    """Mean elements that come a thousand times closer to giving the `wanted` osculating ones."""
    got = _osculating(_with_periodics(mean))
    return (
        mean[0] + wanted[0] - got[0], mean[1] + wanted[1] - got[1], mean[2] + wanted[2] - got[2],
        mean[3] + wanted[3] - got[3], mean[4] + wanted[4] - got[4],
        mean[5] + wrapped(wanted[5] - got[5]),
    )  # fmt: skip


@kernel
def to_mean(state: State) -> Equinoctial:
    mean = wanted = _osculating(state)
    for _ in range(12):
        before, mean = mean, _corrected(mean, wanted)
        if (
            abs(mean[0] / before[0] - 1) + abs(mean[1] - before[1]) + abs(mean[2] - before[2])
            < 1e-9
        ):
            return mean
    return _NO_ORBIT


@kernel
def _linearise(state: Array, mean: bool, elements: Array, slopes: Array) -> None:
    centre = to_mean(six(state)) if mean else _osculating(six(state))
    for axis in range(6):
        elements[axis], value = centre[axis], state[axis]
        state[axis] = value + _NUDGES[axis]
        moved = to_mean(six(state)) if mean else _osculating(six(state))
        state[axis] = value
        for row in range(6):
            change = moved[row] - centre[row]
            slopes[row, axis] = (wrapped(change) if row == 5 else change) / _NUDGES[axis]
