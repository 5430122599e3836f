"""One episode: a run of positions that are evidence of one kind, for one vessel and zone.

It starts as a candidate, and is an event from when it opens. Kernels call these on one record.
"""

from typing import Any, NamedTuple

import numpy as np

from wakeline.core.columns import NO_TIME, SECOND_US
from wakeline.geo.sphere import KNOT_M_S, arc_m, distance_m
from wakeline.jit import inline
from wakeline.sea.event_rules import (
    FISHING_IN_ZONE,
    GOES_ON,
    JUMPED,
    LEFT,
    NEW_TRACK,
    REPORTED,
    SILENT,
    STOPPED,
    UNREPORTED_FISHING,
    ZONE_VISIT,
    Limits,
)
from wakeline.sea.topics import STATUS_FISHING, STATUS_UNDEFINED

NO_ZONE = -1

EPISODE = np.dtype(
    [
        ("slot", "i4"),  # of the vessel
        ("zone", "i4"),
        ("next", "i4"),  # in the pool
        ("track", "i4"),
        ("kind", "i1"),
        ("nav_status", "i1"),
        ("ending", "i1"),
        ("live", "?"),
        ("opened", "?"),
        ("changed", "?"),  # since the latest revision
        ("turn", "i8"),  # of the latest revision
        ("time", "i8"),  # of the latest revision
        ("start_time", "i8"),
        ("end_time", "i8"),
        ("due_time", "i8"),  # when it ends unless there is more evidence
        ("pause_time", "i8"),  # of the first position since the last evidence
        ("positions", "i8"),
        ("parent_first", "i8"),
        ("parent_last", "i8"),
        ("opened_by", "i8"),
        ("lat", "f8"),
        ("lon", "f8"),  # runs on past 180 degrees, as do west and east
        ("west", "f8"),
        ("south", "f8"),
        ("east", "f8"),
        ("north", "f8"),
        ("start_lat", "f8"),
        ("start_lon", "f8"),
        ("x", "f8"),  # the unit vector of the last fishing position
        ("y", "f8"),
        ("z", "f8"),
        ("heard", "i8"),  # positions since the start, evidence or not
        ("fishing_us", "i8"),
        ("fishing_positions", "i8"),
        ("fishing_m", "f8"),
        ("fishing_kn", "f8"),
        ("fishing_share", "f8"),
    ],
    align=True,
)


class Position(NamedTuple):
    slot: int
    time: int
    lat: float
    lon: float
    vector: tuple[float, float, float]
    """The unit vector, which is worked out only where the vessel is fishing."""
    speed_kn: float
    nav_status: int
    track: int
    fishing: bool
    turn: int
    sequence: int
    gap_us: int
    """How long this vessel may go unheard."""


@inline
def is_evidence(kind: int, position: Position) -> bool:
    """Whether a position counts towards a kind of episode, given that it is in the zone."""
    if kind == UNREPORTED_FISHING:
        status = position.nav_status
        broadcast = status >= 0 and status != STATUS_UNDEFINED
        return position.fishing and broadcast and status != STATUS_FISHING
    return kind == ZONE_VISIT or position.fishing


@inline
def begin(episode: Any, kind: int, zone: int, position: Position) -> None:
    """Make a blank record into a candidate, ready for `extend`."""
    episode.live = True
    episode.kind, episode.zone = kind, zone
    episode.slot, episode.track = position.slot, position.track
    episode.start_time, episode.parent_first = position.time, position.sequence
    episode.time = episode.due_time = position.time
    episode.start_lat = episode.south = episode.north = position.lat
    episode.start_lon = episode.west = episode.east = episode.lon = position.lon
    episode.x, episode.y, episode.z = position.vector


@inline
def extend(episode: Any, position: Position, limits: Limits) -> None:
    """Add a position that is evidence."""
    episode.changed = True
    episode.positions += 1
    episode.end_time, episode.parent_last = position.time, position.sequence
    episode.pause_time = NO_TIME
    episode.nav_status = position.nav_status
    episode.lat = position.lat
    episode.lon = position.lon + 360 * np.rint((episode.lon - position.lon) * (1 / 360))
    episode.west, episode.east = min(episode.west, episode.lon), max(episode.east, episode.lon)
    episode.south, episode.north = min(episode.south, episode.lat), max(episode.north, episode.lat)

    if episode.kind == ZONE_VISIT:
        moving = position.speed_kn >= limits.rest_kn
        rest_gap_us = 0 if moving else limits.rest_gap_us
        episode.due_time = position.time + max(position.gap_us, rest_gap_us)
        return
    # Never brought forward, so that fishing in a zone cannot outlast the fishing itself.
    episode.due_time = max(episode.due_time, position.time + position.gap_us)
    if episode.kind != FISHING_IN_ZONE:
        episode.heard += 1
        episode.fishing_us = position.time - episode.start_time
        episode.fishing_positions = episode.positions
        episode.fishing_m += _step_m(episode, position)
        episode.fishing_kn = _speed_kn(episode.fishing_m, episode.fishing_us)
        episode.fishing_share = episode.positions / episode.heard
        episode.x, episode.y, episode.z = position.vector


@inline
def pause(episode: Any, position: Position) -> None:
    """Note a position that is not evidence."""
    episode.heard += 1
    if episode.pause_time == NO_TIME:
        episode.pause_time = position.time


@inline
def share_measures(episode: Any, fishing: Any, limits: Limits) -> None:
    """Fishing in a zone rests on the measures of the vessel's fishing as a whole."""
    episode.fishing_us, episode.fishing_m = fishing.fishing_us, fishing.fishing_m
    episode.fishing_kn, episode.fishing_share = fishing.fishing_kn, fishing.fishing_share
    episode.fishing_positions = fishing.fishing_positions
    if limits.cites_spell:
        episode.parent_first, episode.parent_last = fishing.parent_first, fishing.parent_last


@inline
def is_convincing(episode: Any, limits: Limits) -> Any:
    """Whether a run of fishing is enough for an event."""
    usual = episode.positions >= limits.min_positions and episode.fishing_m >= limits.min_m
    long = episode.fishing_us >= limits.long_us and episode.positions >= limits.long_positions
    lasted = episode.fishing_us >= limits.min_us
    return lasted and (usual or long) and episode.fishing_kn < limits.max_mean_kn


@inline
def ending(episode: Any, position: Position, inside: bool, limits: Limits) -> int:
    """Why a position ends an episode, or GOES_ON. A pause must have been noted already."""
    if position.time > episode.due_time:
        return SILENT
    if position.track != episode.track:
        return NEW_TRACK
    if episode.zone != NO_ZONE:
        # A candidate outlives leaving: the fishing that it belongs to may yet be confirmed.
        if inside or not episode.opened:
            return GOES_ON
        return LEFT if _away_m(episode, position) > limits.exit_m else GOES_ON
    if episode.kind == UNREPORTED_FISHING and position.nav_status == STATUS_FISHING:
        return REPORTED
    if is_evidence(episode.kind, position):
        step_m = _step_m(episode, position)
        far = step_m > limits.max_step_m
        if far and _speed_kn(step_m, position.time - episode.end_time) >= limits.max_mean_kn:
            return JUMPED
        return GOES_ON
    paused_us = position.time - episode.pause_time
    if paused_us >= limits.pause_us:
        return STOPPED
    if episode.positions < limits.min_share * episode.heard:
        return STOPPED
    if paused_us >= limits.flicker_us and _away_m(episode, position) > limits.pause_m:
        return STOPPED
    return GOES_ON


@inline
def _step_m(episode: Any, position: Position) -> float:
    x, y, z = position.vector
    return arc_m(x - episode.x, y - episode.y, z - episode.z)


@inline
def _away_m(episode: Any, position: Position) -> float:
    return distance_m(episode.lat, episode.lon, position.lat, position.lon)


@inline
def _speed_kn(length_m: float, duration_us: int) -> float:
    # Times are often whole seconds, so two positions can share one.
    return length_m * (SECOND_US / KNOT_M_S) / max(duration_us, SECOND_US)
