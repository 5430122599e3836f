"""What an aircraft can physically do between two reports."""

import math
from typing import Any

from wakeline.air.track_state import AIRBORNE, Fix, Limits
from wakeline.core.columns import SECOND_US
from wakeline.geo.sphere import EARTH_RADIUS_M, KNOT_M_S, arc_m
from wakeline.jit import inline

HIGHEST_AIRPORT_FT = 15_000.0
CANNOT_HOVER_KT = 200.0  # whatever has flown this fast has wings

_CLOCK_SLACK_S = 10.0  # times are the receivers', whose clocks differ
_CHORD_M, _CHORD_S = 1000.0, 30.0
_STRAIGHT_S = 20.0  # too short to turn far in
_SCATTER_M = 500.0
_THIN_AIR_FT, _STALL_KT = 20_000.0, 90.0
_LOWEST_FT, _HIGHEST_FT, _ALTITUDE_SLACK_FT = -2000.0, 60_000.0, 200.0
_RIVAL_ALTITUDES, _RIVAL_ALTITUDE_US = 3, 30 * SECOND_US


@inline
def apart_m(a: Fix, b: Fix) -> float:
    return arc_m(a.x - b.x, a.y - b.y, a.z - b.z)


@inline
def apart_s(a: Fix, b: Fix) -> float:
    return (b.time_us - a.time_us) / SECOND_US


@inline
def implied_kt(a: Fix, b: Fix) -> float:
    return apart_m(a, b) / apart_s(a, b) / KNOT_M_S


@inline
def within_reach(a: Fix, b: Fix, limits: Limits) -> bool:
    return apart_m(a, b) <= limits.speed_m_s * (abs(apart_s(a, b)) + _CLOCK_SLACK_S)


@inline
def swerves(craft: Any, last: Fix, fix: Fix) -> bool:
    """Whether a position lies behind or beside the aircraft, as mixed clocks make them do."""
    if apart_s(last, fix) > _STRAIGHT_S or craft.chord_s > _STRAIGHT_S or craft.chord_kt < 120:
        return False
    dx, dy, dz = fix.x - last.x, fix.y - last.y, fix.z - last.z
    ahead = dx * craft.heading_x + dy * craft.heading_y + dz * craft.heading_z
    beside = math.sqrt(max(0.0, dx * dx + dy * dy + dz * dz - ahead * ahead))
    return bool(ahead < 0 or beside > ahead + _SCATTER_M / EARTH_RADIUS_M)


@inline
def hangs_in_the_air(craft: Any, before: Fix, fix: Fix) -> bool:
    """A spoofed receiver shows a jet crawling along at cruising height."""
    if craft.phase != AIRBORNE or craft.top_kt < CANNOT_HOVER_KT:
        return False
    if not (fix.altitude_ft > _THIN_AIR_FT and craft.altitude_ft > _THIN_AIR_FT):
        return False
    if apart_s(before, fix) > 2 * _CHORD_S:
        return fix.speed_kt < _STALL_KT
    # Positions that move on outweigh a reported speed, which interference corrupts too.
    unmeasured = math.isnan(fix.speed_kt) and apart_s(before, fix) >= _CLOCK_SLACK_S
    return (unmeasured or fix.speed_kt < _STALL_KT) and implied_kt(before, fix) < _STALL_KT


@inline
def set_mark(craft: Any, fix: Fix) -> None:
    craft.mark_x, craft.mark_y, craft.mark_z = fix.x, fix.y, fix.z
    craft.mark_us, craft.mark_km = fix.time_us, craft.km


@inline
def measure(craft: Any, fix: Fix) -> None:
    """Bring the distance flown, and the speed and direction of the last chord, up to a fix."""
    dx, dy, dz = fix.x - craft.mark_x, fix.y - craft.mark_y, fix.z - craft.mark_z
    chord_m, chord_s = arc_m(dx, dy, dz), (fix.time_us - craft.mark_us) / SECOND_US
    craft.km = max(craft.km, craft.mark_km + chord_m / 1000)
    if chord_m >= _CHORD_M or chord_s >= _CHORD_S:
        scale = 1 / max(math.sqrt(dx * dx + dy * dy + dz * dz), 1e-12)
        craft.heading_x, craft.heading_y, craft.heading_z = dx * scale, dy * scale, dz * scale
        craft.chord_s, craft.chord_kt = chord_s, chord_m / chord_s / KNOT_M_S
        set_mark(craft, fix)


@inline
def _within_climb(from_ft: float, from_us: float, fix: Fix, limits: Limits) -> bool:
    reach_ft = _ALTITUDE_SLACK_FT + limits.rate_ft_s * (fix.time_us - from_us) / SECOND_US
    return abs(fix.altitude_ft - from_ft) <= reach_ft


@inline
def believe_altitude(craft: Any, fix: Fix, near_ground: bool, limits: Limits) -> bool:
    """Spikes are refused, until enough agree to show that the altitude before them was wrong."""
    if not _LOWEST_FT <= fix.altitude_ft <= (HIGHEST_AIRPORT_FT if near_ground else _HIGHEST_FT):
        return False
    if craft.altitudes and not _within_climb(craft.altitude_ft, craft.altitude_us, fix, limits):
        if not (
            craft.rival_altitudes and _within_climb(craft.rival_ft, craft.rival_us, fix, limits)
        ):
            craft.rival_altitudes, craft.rival_since_us = 0, fix.time_us
        craft.rival_altitudes += 1
        craft.rival_ft, craft.rival_us = fix.altitude_ft, fix.time_us
        lasts = fix.time_us - craft.rival_since_us >= _RIVAL_ALTITUDE_US
        if craft.rival_altitudes <= craft.altitudes and not (
            lasts and craft.rival_altitudes >= _RIVAL_ALTITUDES
        ):
            return False
        craft.altitudes = 0
    craft.altitude_ft, craft.altitude_us = fix.altitude_ft, fix.time_us
    craft.altitudes, craft.rival_altitudes = craft.altitudes + 1, 0
    return True
