"""The orbit of one radar tracklet, from nothing but its detections.

The first guess is the arc between two detections that passes closest to most of the others.
Gauss-Newton steps under J2 gravity refine it, each without the detections that lie far out.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from wakeline.core.columns import HOUR_US, SECOND_US, Array
from wakeline.jit import inline, kernel
from wakeline.space.frames import (
    EARTH_RADIUS_KM,
    EARTH_RATE_RAD_S,
    J2,
    MU_KM3_S2,
    Site,
    Vector,
    gmst_rad,
)
from wakeline.space.matrices import dot, factor, get, plus, put, scaled, solve, turned
from wakeline.space.sensor import Sensor

LONGEST_US = 2 * HOUR_US
"""Of a longer tracklet, only the detections within half of this from the middle one are used."""

_STEP_S = 10.0  # a cubic then follows a low orbit to millimetres
_MOST_ITERATIONS = 60
_GATE = 25.0  # chi-square; a sound detection exceeds it once in 20,000
_GATE_MEDIANS = 8.0  # the gate while the orbit, or the stated noise, is still off
_PROBES = 31  # detections that stand for the rest in a median
_FEWEST_TO_TRIM = 4
_FASTEST_KM_S = 100.0
_PAIRS = np.array([(0, 1), (0.1, 0.9), (0.2, 0.75), (0.3, 0.82), (0.05, 0.55), (0.45, 0.95)])

# Columns of a detection in the work array. `_SIDE` and `_LIFT` are unit vectors across the line of
# sight over the angle's error in km. The second line's are the iterations' own.
# They are numpy's integers because numba compiles a helper anew for each plain one.
_SECONDS, _RANGE, _RATE, _SITE, _PLACE, _SIDE, _LIFT = np.array([0, 1, 2, 3, 6, 9, 12])
_RESIDUAL, _TOWARD, _TURNING, _MISFIT, _PENALTY, _WIDTH = np.array([15, 19, 22, 25, 26, 27])


class Fit(NamedTuple):
    epoch_us: int
    """The time of the earliest detection."""
    state: Array
    """TEME position in km and velocity in km/s."""
    covariance: Array
    """Of the state, 6x6. It grows with `rms` squared where that is clearly over 1."""
    rms: float
    """Of the residuals over their sigmas, per degree of freedom: near 1 if the noise is as said."""
    used: int
    """How many detections were kept."""


def fit_orbit(
    sensor: Sensor,
    times_us: npt.ArrayLike,
    azimuth_deg: npt.ArrayLike,
    elevation_deg: npt.ArrayLike,
    range_km: npt.ArrayLike,
    range_rate_km_s: npt.ArrayLike,
) -> Fit | None:
    """The best orbit through detections in any order, or None if they determine none.

    A range rate may be NaN. A detection with any other NaN is left out.
    """
    times = np.array(times_us, np.int64)
    if len(times) < 2:
        return None
    measured = np.array([azimuth_deg, elevation_deg, range_km, range_rate_km_s], np.float64)
    biases = (
        sensor.bias_azimuth_deg, sensor.bias_elevation_deg,
        sensor.bias_range_km, sensor.bias_range_rate_km_s,
    )  # fmt: skip
    sigmas = (
        math.radians(sensor.sigma_azimuth_deg), math.radians(sensor.sigma_elevation_deg),
        sensor.sigma_range_km, sensor.sigma_range_rate_km_s,
    )  # fmt: skip
    rows = np.empty((len(times), _WIDTH))
    order = times.argsort(kind="stable")
    count, epoch_us = _prepare(sensor.site, biases, sigmas, times, measured, order, rows)
    rows, work, probes = rows[:count], np.empty((5, 6, 6)), np.empty(_PROBES)
    state, covariance = np.empty(6), np.empty((6, 6))
    if count < 2 or not _first_guess(rows, sigmas, probes, state):
        return None
    nodes = np.empty((int(rows[-1, _SECONDS] / _STEP_S) + 1, 3))
    used, rms = _refine(rows, sigmas, nodes, work, probes, state, covariance)
    return Fit(epoch_us, state, covariance, rms, used) if used else None


@kernel
def _prepare(
    site: Site, biases: Any, sigmas: Any, times_us: Array, measured: Array, order: Array,
    rows: Array,
) -> tuple[int, int]:  # fmt: skip
    """Put usable detections in TEME, in time order. Returns their count and the first time."""
    middle_us, count, epoch_us, epoch_rad = times_us[order[len(order) // 2]], 0, 0, 0.0
    east = site.east_x, site.east_y, site.east_z
    north = site.north_x, site.north_y, site.north_z
    up = site.up_x, site.up_y, site.up_z
    for at in order:
        azimuth = math.radians(measured[0, at] - biases[0])
        elevation = math.radians(measured[1, at] - biases[1])
        range_km, rate_km_s = measured[2, at] - biases[2], measured[3, at] - biases[3]
        far_in_time = abs(float(times_us[at]) - float(middle_us)) > LONGEST_US / 2
        if far_in_time or not (math.isfinite(azimuth + elevation + range_km) and range_km > 0):
            continue
        if count == 0:
            epoch_us, epoch_rad = times_us[at], gmst_rad(times_us[at], site.ut1_utc_s)
        seconds = (times_us[at] - epoch_us) / SECOND_US
        angle = epoch_rad + EARTH_RATE_RAD_S * seconds
        cos, sin = math.cos(angle), math.sin(angle)
        cos_az, sin_az = math.cos(azimuth), math.sin(azimuth)
        cos_el, sin_el = math.cos(elevation), math.sin(elevation)
        level = plus(scaled(sin_az, east), cos_az, north)
        side = turned(plus(scaled(cos_az, east), -sin_az, north), cos, sin)
        lift = turned(plus(scaled(cos_el, up), -sin_el, level), cos, sin)
        toward = turned(plus(scaled(sin_el, up), cos_el, level), cos, sin)
        origin = turned((site.x_km, site.y_km, site.z_km), cos, sin)
        rate_km_s = rate_km_s if math.isfinite(rate_km_s) else math.nan
        put(rows, count, _SECONDS, (seconds, range_km, rate_km_s))
        put(rows, count, _SITE, origin)
        put(rows, count, _PLACE, plus(origin, range_km, toward))
        put(rows, count, _SIDE, scaled(1 / (sigmas[0] * range_km), side))
        put(rows, count, _LIFT, scaled(1 / (sigmas[1] * range_km), lift))
        count += 1
    return count, epoch_us


@kernel
def _median_misfit(rows: Array, probes: Array) -> float:
    """The median of the probes' misfits, leaning high because a fit favours a few of them."""
    count = min(len(rows), len(probes))
    for filled in range(count):
        value, at = rows[filled * (len(rows) - 1) // (count - 1), _MISFIT], filled
        while at and not probes[at - 1] <= value:
            probes[at], at = probes[at - 1], at - 1
        probes[at] = value
    return probes[min(count // 2 + 1, count - 1 - (count > 3))]  # type: ignore[no-any-return]


@kernel
def _first_guess(rows: Array, sigmas: Any, probes: Array, state: Array) -> bool:
    """Set the state, and each detection's misfit to its squared distance from that arc.

    An arc is harmonic motion about the Earth's centre, which is exact for a circular orbit.
    """
    last, least, count = len(rows) - 1, math.inf, min(len(rows), len(probes))
    best = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0), 0.0
    for pair in range(len(_PAIRS) + 1):
        final = pair == len(_PAIRS)
        if final:
            place, swing, rate = best
        else:
            one, two = int(_PAIRS[pair, 0] * last + 0.5), int(_PAIRS[pair, 1] * last + 0.5)
            start, end = get(rows, one, _PLACE), get(rows, two, _PLACE)
            radius_km = (math.sqrt(dot(start, start)) + math.sqrt(dot(end, end))) / 2
            rate = math.sqrt(MU_KM3_S2 / radius_km) / radius_km
            early, late = rate * rows[one, _SECONDS], rate * rows[two, _SECONDS]
            if not late > early:
                continue
            over = 1 / math.sin(late - early)
            place = plus(scaled(over * math.sin(late), start), -over * math.sin(early), end)
            swing = plus(scaled(over * math.cos(early), end), -over * math.cos(late), start)
        for at in range(len(rows) if final else count):
            row = at if final else at * last // (count - 1)
            phase = rate * rows[row, _SECONDS]
            on_arc = plus(scaled(math.cos(phase), place), math.sin(phase), swing)
            miss = plus(on_arc, -1.0, get(rows, row, _PLACE))
            noise_km2 = (max(sigmas[0], sigmas[1]) * rows[0, _RANGE]) ** 2 + sigmas[2] ** 2
            rows[row, _MISFIT] = dot(miss, miss) / noise_km2
        median = _median_misfit(rows, probes)
        if median < least and not final:
            least, best = median, (place, swing, rate)
    state[0], state[1], state[2] = best[0]
    state[3], state[4], state[5] = scaled(best[2], best[1])
    return least < math.inf


@kernel
def _gravity(place: Vector) -> Vector:
    radius2 = dot(place, place)
    pull = -MU_KM3_S2 / (radius2 * math.sqrt(radius2))
    bulge = 1.5 * J2 * EARTH_RADIUS_KM**2 / radius2
    level = pull * (1 + bulge * (1 - 5 * place[2] * place[2] / radius2))
    return level * place[0], level * place[1], (level + 2 * pull * bulge) * place[2]


@kernel
def _tide(place: Vector, offset: Vector) -> Vector:
    """How much gravity differs at a small offset from a place."""
    radius2 = dot(place, place)
    along = plus(offset, -3 * dot(place, offset) / radius2, place)
    return scaled(-MU_KM3_S2 / (radius2 * math.sqrt(radius2)), along)


@kernel
def _compare(rows: Array, sigmas: Any, state: Array, nodes: Array) -> None:
    """Follow an orbit past the detections, noting their residuals and its place at each step."""
    place, speed = (state[0], state[1], state[2]), (state[3], state[4], state[5])
    per_km, per_km_s, row = 1 / sigmas[2], 1 / sigmas[3], 0
    for node in range(len(nodes)):
        put(nodes, node, 0, place)
        pull, jerk = _gravity(place), _tide(place, speed)
        while row < len(rows) and int(rows[row, _SECONDS] / _STEP_S) == node:
            dt, origin = rows[row, _SECONDS] - node * _STEP_S, get(rows, row, _SITE)
            here = plus(place, dt, plus(speed, dt / 2, plus(pull, dt * (1 / 3), jerk)))
            moving = plus(speed, dt, plus(pull, dt / 2, jerk))
            moving = plus(moving, EARTH_RATE_RAD_S, (origin[1], -origin[0], 0.0))
            sight = plus(here, -1.0, origin)
            range_km = math.sqrt(dot(sight, sight))
            toward = scaled(1 / range_km, sight)
            rate_km_s = dot(toward, moving)
            misses = (
                -dot(get(rows, row, _SIDE), sight),
                -dot(get(rows, row, _LIFT), sight),
                (rows[row, _RANGE] - range_km) * per_km,
            )
            rate_miss = (rows[row, _RATE] - rate_km_s) * per_km_s
            rate_miss = 0.0 if math.isnan(rate_miss) else rate_miss
            put(rows, row, _RESIDUAL, misses)
            put(rows, row, _TOWARD, toward)
            put(rows, row, _TURNING, scaled(1 / range_km, plus(moving, -rate_km_s, toward)))
            rows[row, _RESIDUAL + 3] = rate_miss
            rows[row, _MISFIT] = dot(misses, misses) + rate_miss * rate_miss
            row += 1
        # A fourth-order Runge-Kutta-Nystrom step.
        half = _gravity(plus(place, _STEP_S / 2, plus(speed, _STEP_S / 4, pull)))
        full = _gravity(plus(place, _STEP_S, plus(speed, _STEP_S / 2, half)))
        place = plus(place, _STEP_S, plus(speed, _STEP_S / 6, plus(pull, 2.0, half)))
        speed = plus(speed, _STEP_S / 6, plus(plus(pull, 4.0, half), 1.0, full))


@inline
def _add(sums: Array, pulls: Array, by_place: Vector, by_speed: Vector, residual: float) -> None:
    slope = by_place + by_speed
    for row in range(6):
        pulls[row] += slope[row] * residual
        for column in range(6):
            sums[row, column] += slope[row] * slope[column]


@kernel
def _normal_equations(
    rows: Array, sigmas: Any, nodes: Array, gate: float, work: Array
) -> tuple[int, int, float]:
    """Fill work[0] and work[1, 0]. Returns the detections kept, their values and chi-square.

    Detections are summed for an offset at their own node, which `moves` ties to the epoch's.
    """
    normal, pulls, node_pulls, sums, moves = work[0], work[1, 0], work[1, 1], work[2], work[3]
    for a in range(6):
        pulls[a] = 0.0
        for b in range(6):
            normal[a, b], moves[a, b] = 0.0, 1.0 if a == b else 0.0
    row, used, values, misfit = 0, 0, 0, 0.0
    for node in range(len(nodes)):
        for a in range(6):
            node_pulls[a] = 0.0
            for b in range(6):
                sums[a, b] = 0.0
            if node:
                offset, drift = get(moves, a, 0), get(moves, a, 3)
                drift = plus(drift, _STEP_S / 2, _tide(get(nodes, node - 1, 0), offset))
                offset = plus(offset, _STEP_S, drift)
                put(moves, a, 0, offset)
                put(moves, a, 3, plus(drift, _STEP_S / 2, _tide(get(nodes, node, 0), offset)))
        while row < len(rows) and int(rows[row, _SECONDS] / _STEP_S) == node:
            if rows[row, _MISFIT] <= gate:
                dt, toward = rows[row, _SECONDS] - node * _STEP_S, get(rows, row, _TOWARD)
                kinds = 3 if math.isnan(rows[row, _RATE]) else 4
                for kind in range(kinds):
                    if kind < 2:
                        by_place = get(rows, row, _SIDE + 3 * kind)
                    else:
                        by_place = toward if kind == 2 else get(rows, row, _TURNING)
                        by_place = scaled(1 / sigmas[kind], by_place)
                    by_speed = scaled(dt, by_place)
                    if kind == 3:
                        by_speed = plus(by_speed, 1 / sigmas[3], toward)
                    _add(sums, node_pulls, by_place, by_speed, rows[row, _RESIDUAL + kind])
                used, values, misfit = used + 1, values + kinds, misfit + rows[row, _MISFIT]
            row += 1
        for a in range(6):
            for b in range(6):
                pulls[a] += moves[a, b] * node_pulls[b]
                moved = 0.0
                for c in range(6):
                    moved += moves[a, c] * sums[c, b]
                for c in range(6):
                    normal[a, c] += moved * moves[c, b]
    return used, values, misfit


@inline
def _set_covariance(
    lower: Array, variance: float, rows: Array, speed: Vector, covariance: Array
) -> None:
    """The inverse of the normal matrix, widened by the second-order errors of a short tracklet.

    Range rate fixes the velocity along a line of sight that is itself unsure, and its change fixes
    the speed but not the heading, so the possible velocities lie on a curve.
    """
    for row in range(6):
        for column in range(6):
            covariance[row, column] = variance if row == column else 0.0
        solve(lower, covariance[row])
    place_km2 = covariance[0, 0] + covariance[1, 1] + covariance[2, 2]
    speed_km2_s2 = covariance[3, 3] + covariance[4, 4] + covariance[5, 5]
    span_s, range_km, toward = rows[len(rows) - 1, _SECONDS], rows[0, _RANGE], get(rows, 0, _TOWARD)
    across = plus(speed, -dot(speed, toward), toward)
    across_km2_s2 = dot(across, across)
    tilt = math.sqrt((place_km2 + speed_km2_s2 * span_s**2) * speed_km2_s2) / range_km
    bend = 1.5 * speed_km2_s2 / (across_km2_s2 + speed_km2_s2)
    tilted = scaled(0.0, toward) + scaled(tilt, toward)
    bent = scaled(-bend * span_s / 2, across) + scaled(bend, across)
    for row in range(6):
        for column in range(row + 1):
            covariance[row, column] += tilted[row] * tilted[column] + bent[row] * bent[column]
            covariance[column, row] = covariance[row, column]


@kernel
def _refine(
    rows: Array, sigmas: Any, nodes: Array, work: Array, probes: Array, state: Array,
    covariance: Array,
) -> tuple[int, float]:  # fmt: skip
    """Iterate from the first guess. Returns the detections used, 0 on failure, and the rms."""
    normal, step = work[0], work[1, 0]
    trims = len(rows) >= _FEWEST_TO_TRIM
    # The first residuals are mostly the guess's own error, so its distances choose instead.
    gate = max(_GATE, 2 * _GATE_MEDIANS * _median_misfit(rows, probes)) if trims else math.inf
    for row in range(len(rows)):
        rows[row, _PENALTY] = math.inf if rows[row, _MISFIT] > gate else 0.0
    cost, last_used = math.inf, -1
    for iteration in range(_MOST_ITERATIONS):
        _compare(rows, sigmas, state, nodes)
        new_cost = 0.0
        for row in range(len(rows)):
            rows[row, _MISFIT] += rows[row, _PENALTY] if iteration == 0 else 0.0
            new_cost += min(rows[row, _MISFIT], gate)
        if iteration > 1 and not new_cost <= cost + 0.01:
            for axis in range(6):  # a tracklet under a second is far from linear
                step[axis] /= 2
                state[axis] -= step[axis]
            continue
        median = _median_misfit(rows, probes)
        gate = min(max(_GATE, _GATE_MEDIANS * median) if trims else math.inf, 1e300)
        used, values, misfit = _normal_equations(rows, sigmas, nodes, gate, work)
        if not factor(normal):
            break
        cost = misfit + gate * (len(rows) - used)
        gain = solve(normal, step)
        for axis in range(6):
            state[axis] += step[axis]
        variance = max(misfit - gain, 0.0) / max(values - 6, 1)
        settled = gain < (0.05 if used != last_used else 0.5) * max(variance, 1.0)
        if iteration and settled:
            speed = state[3], state[4], state[5]
            by_chance = variance < 1 + 2 * math.sqrt(2 / max(values - 6, 1))
            _set_covariance(normal, 1.0 if by_chance else variance, rows, speed, covariance)
            return used if dot(speed, speed) < _FASTEST_KM_S**2 else 0, math.sqrt(variance)
        last_used = used
    return 0, math.nan
