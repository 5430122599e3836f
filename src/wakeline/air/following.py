"""The track stage's kernel: merges each aircraft's messages, judges its positions, and opens and
closes its flights."""

import math
from typing import Any, NamedTuple

import numpy as np

from wakeline.air import cleaning, splitting
from wakeline.air import track_state as ts
from wakeline.air.track_state import Fix, Limits, load, store
from wakeline.core.blocks import item
from wakeline.core.columns import HOUR_US, MINUTE_US, NO_TIME, SECOND_US, Array
from wakeline.core.topic import Marker
from wakeline.geo.sphere import unit_vector
from wakeline.jit import inline, kernel

_CONFIRM_US = 2 * MINUTE_US  # after this long unseen, a wrong position may be within reach
_PART_US = 30 * SECOND_US  # how long a velocity or an altitude serves the positions after it
_RIVALS = 3
_END, _SETUP = int(Marker.END), int(Marker.SETUP)
POSITIONS_WRITTEN, LEGS_WRITTEN, CLOCK, _TURN, _SLOT = range(5)


class Out(NamedTuple):
    positions: Array
    """Dropped ones too."""
    legs: Array
    now: Array


@inline
def _place(row: Any, craft: Any, time_us: float, out: Out) -> None:
    row.turn, row.slot = out.now[_TURN], out.now[_SLOT]
    row.time, row.start_us = time_us, craft.start_us


@inline
def _position(craft: Any, fix: Fix, reason: int, out: Out) -> Any:
    row = out.positions[out.now[POSITIONS_WRITTEN]]
    out.now[POSITIONS_WRITTEN] += 1
    _place(row, craft, fix.time_us, out)
    row.lat, row.lon, row.reason = fix.lat, fix.lon, reason
    row.parent_first, row.parent_last = fix.first, fix.last
    return row


@inline
def _drop_held(craft: Any, reason: int, out: Out) -> None:
    _position(craft, load(craft.held), reason, out)
    craft.holding = 0


@kernel
def _tell(craft: Any, status: int, out: Out) -> None:
    """Write the flight to `air.legs`, unless it never left the ground."""
    if craft.phase < ts.AIRBORNE:
        return
    leg, last = out.legs[out.now[LEGS_WRITTEN]], load(craft.last)
    out.now[LEGS_WRITTEN] += 1
    _place(leg, craft, last.time_us, out)
    leg.status, leg.parent_first, leg.parent_last = status, craft.first_report, last.last
    leg.first_time, leg.first_altitude_ft = craft.takeoff_us, craft.takeoff_ft
    leg.first_lat, leg.first_lon = craft.takeoff_lat, craft.takeoff_lon
    leg.lat, leg.lon, leg.peak_ft = last.lat, last.lon, craft.peak_ft
    leg.altitude_ft = craft.altitude_ft if craft.altitudes else math.nan
    leg.from_ground, leg.on_ground = craft.from_ground, craft.phase == ts.LANDED
    for word in range(ts.WORDS):
        leg.particulars[word] = craft.particulars[word]


@inline
def _chance(fix: Fix) -> float:
    """From 0 to 1, so that flights first seen together are not all revised together."""
    return (fix.x + fix.y) * 1e6 % 1.0


@inline
def _close(craft: Any, out: Out) -> None:
    _tell(craft, ts.IS_CLOSED, out)
    craft.phase = ts.NO_FLIGHT


@inline
def _open(craft: Any, fix: Fix, from_ground: bool) -> None:
    craft.phase, craft.start_us, craft.first_report = ts.TAXIING, fix.time_us, fix.first
    craft.fixes = craft.altitudes = craft.rival_altitudes = craft.against = 0
    craft.km = craft.top_kt = craft.altitude_ft = craft.peak_ft = 0.0
    craft.from_ground = from_ground
    splitting.forget_particulars(craft, fix.time_us)


@kernel
def _accept(craft: Any, fix: Fix, onward_kt: float, jumped: bool, limits: Limits, out: Out) -> None:
    """`onward_kt` is the speed to the position that bore this one out, if one did."""
    last = load(craft.last)
    if craft.phase and jumped and craft.fixes < _RIVALS:
        _tell(craft, ts.IS_WITHDRAWN, out)
        craft.phase = ts.NO_FLIGHT
    elif craft.phase and splitting.is_next_flight(craft, last, fix, limits):
        _close(craft, out)
    if not craft.phase:
        _open(craft, fix, False)
    is_gap = craft.fixes > 0 and fix.time_us - last.time_us > limits.gap_us
    if jumped or not craft.fixes:
        cleaning.set_mark(craft, fix)
        craft.joined_us, craft.chord_s, craft.chord_kt = fix.time_us, math.inf, 0.0
    else:
        cleaning.measure(craft, fix)
    speed_kt = fix.speed_kt
    if math.isnan(speed_kt):
        speed_kt = craft.chord_kt if craft.chord_s * SECOND_US <= _CONFIRM_US else onward_kt
    if (
        math.isnan(speed_kt)
        and math.isnan(fix.altitude_ft)
        and craft.chord_kt > cleaning.CANNOT_HOVER_KT
    ):
        speed_kt = craft.chord_kt  # nothing else shows that a sparse track is in the air

    before = craft.phase
    if before == ts.AIRBORNE:
        craft.against = craft.against + 1 if splitting.rolls(craft, fix, speed_kt) else 0
    else:
        craft.against = craft.against + 1 if splitting.flies(fix, speed_kt) else 0
    # One report does not land an aircraft, nor start another flight.
    if craft.against > (before != ts.TAXIING):
        if before == ts.LANDED:
            _close(craft, out)
            _open(craft, fix, True)
            cleaning.set_mark(craft, fix)
        craft.phase, craft.against = ts.LANDED if before == ts.AIRBORNE else ts.AIRBORNE, 0
    airborne, is_recent = craft.phase == ts.AIRBORNE, fix.time_us - last.time_us < _CONFIRM_US
    takes_off = airborne and before != ts.AIRBORNE
    if takes_off:
        craft.from_ground |= craft.fixes > 0 and is_recent
        craft.takeoff_us, craft.takeoff_lat, craft.takeoff_lon = fix.time_us, fix.lat, fix.lon
        craft.takeoff_ft = math.nan
    near_ground = not airborne or (craft.from_ground and fix.time_us - craft.takeoff_us < MINUTE_US)
    believed = cleaning.believe_altitude(craft, fix, near_ground, limits)
    changed = craft.phase != before
    if airborne and believed:
        # A climb shows that the airport below the first position was left, not approached.
        changed |= craft.peak_ft < craft.takeoff_ft + ts.CLIMB_FT <= fix.altitude_ft
        craft.peak_ft = max(craft.peak_ft, fix.altitude_ft)
        if math.isnan(craft.takeoff_ft) and fix.time_us - craft.takeoff_us < _CONFIRM_US:
            craft.takeoff_ft, changed = fix.altitude_ft, True
    if speed_kt > craft.top_kt:
        craft.top_kt = speed_kt

    row = _position(craft, fix, ts.KEPT, out)
    row.altitude_ft = fix.altitude_ft if believed else math.nan
    row.altitude_rejected = not (believed or math.isnan(fix.altitude_ft))
    row.ground_speed_kt, row.track_deg = fix.speed_kt, fix.track_deg
    row.vertical_rate_ft_min, row.distance_km = fix.rate_ft_min, craft.km
    row.on_ground, row.bridged, row.jumped = not airborne, is_gap, jumped and craft.fixes > 0
    row.after_hole = is_gap and fix.time_us - last.time_us > limits.hole_us
    store(fix, craft.last)
    craft.fixes, craft.holding, craft.rivals, craft.silent = craft.fixes + 1, 0, 0, 0
    if craft.news and craft.phase != ts.LANDED:
        changed |= splitting.adopt_particulars(craft, fix.time_us)
    if changed or (airborne and fix.time_us >= craft.due_us):
        _tell(craft, ts.IS_AIRBORNE if airborne else ts.HAS_LANDED, out)
        share = 0.5 + _chance(fix) / 2 if changed else 1.0
        craft.due_us = fix.time_us + share * limits.update_us


@kernel
def _settle(craft: Any, limits: Limits, out: Out) -> None:
    """Nothing will bear out the held position, so it stands unless something speaks against it."""
    if craft.holding and (craft.rivals or craft.disputed):
        _drop_held(craft, ts.JUMP, out)
    elif craft.holding:
        _accept(craft, load(craft.held), math.nan, False, limits, out)


@inline
def _hold(craft: Any, fix: Fix, disputed: bool) -> None:
    store(fix, craft.held)
    craft.holding, craft.disputed = 1, disputed


@inline
def _judge(craft: Any, fix: Fix, limits: Limits, out: Out) -> int:
    """Returns why a position is dropped. Otherwise it has been accepted or held."""
    last, held = load(craft.last), load(craft.held)
    if fix.lat == craft.said_lat and fix.lon == craft.said_lon:
        return ts.REPEATED
    craft.said_lat, craft.said_lon = fix.lat, fix.lon
    # A time that the feed's clock never followed was wrong, and must not make the rest late.
    wrong_us = max(out.now[CLOCK], fix.time_us) + splitting.SILENCE_US
    if craft.holding and held.time_us > wrong_us:
        _drop_held(craft, ts.WRONG_TIME, out)
    if craft.phase and last.time_us > wrong_us + HOUR_US:
        _close(craft, out)
    if craft.holding or craft.phase:
        before = held if craft.holding else last
        if fix.time_us <= before.time_us:
            return ts.LATE if fix.time_us < before.time_us else ts.REPEATED
        if cleaning.hangs_in_the_air(craft, before, fix):
            return ts.TOO_SLOW
    follows, disputed = not craft.phase or cleaning.within_reach(last, fix, limits), False
    if craft.holding:
        agrees = cleaning.within_reach(held, fix, limits)
        if not craft.rivals and not agrees and not follows:
            return ts.JUMP
        # Rivals win by lasting as long as the track that they contradict, up to a limit.
        needed_us = min(last.time_us - craft.joined_us, _CONFIRM_US)
        outlast = fix.time_us - craft.rivals_since_us >= needed_us
        win = not follows and outlast and craft.rivals >= min(_RIVALS - 1, craft.fixes)
        if agrees and (win or not craft.rivals):
            is_soon = fix.time_us - held.time_us <= _CONFIRM_US
            onward_kt = cleaning.implied_kt(held, fix) if is_soon else math.nan
            _accept(craft, held, onward_kt, craft.rivals > 0, limits, out)
            last, follows = held, True
        else:
            _drop_held(craft, ts.JUMP, out)
            disputed, craft.rivals = not craft.rivals, craft.rivals if agrees else 0
    if not follows:
        if not craft.rivals:
            craft.rivals_since_us = fix.time_us
        craft.rivals += 1
        _hold(craft, fix, True)
    elif not craft.phase or fix.time_us - last.time_us > _CONFIRM_US:
        craft.rivals = 0
        _hold(craft, fix, disputed)
    elif cleaning.swerves(craft, last, fix):
        return ts.SWERVE
    else:
        _accept(craft, fix, math.nan, False, limits, out)
    return ts.KEPT


@kernel
def _mark(crafts: Array, kind: int, limits: Limits, out: Out) -> None:
    now_us = out.now[CLOCK]
    for slot in range(len(crafts)):
        craft = crafts[slot]
        if not craft.known:
            continue
        out.now[_SLOT] = slot
        if kind == _SETUP:  # a plan may have come; flights look for it over the next minute
            wait_us = np.int64(_chance(load(craft.last)) * MINUTE_US)
            craft.due_us = min(craft.due_us, craft.heard_us + wait_us)
            continue
        if craft.holding:
            waited_us = now_us - craft.held[0]
            if kind == _END or waited_us > (HOUR_US if craft.disputed else _CONFIRM_US):
                _settle(craft, limits, out)
        unseen_us = now_us - craft.last[0]
        if craft.phase and not craft.holding and unseen_us > splitting.patience_us(craft):
            _close(craft, out)
        elif craft.phase == ts.AIRBORNE and not (craft.silent or craft.holding):
            craft.silent = unseen_us > splitting.SILENCE_US
            if craft.silent or kind == _END:
                _tell(craft, ts.IS_SILENT if craft.silent else ts.IS_OPEN, out)
        if not (craft.phase or craft.holding) and now_us - craft.heard_us > splitting.SILENCE_US:
            craft.known = 0


@inline
def _part(craft: Any, at: int, value: float, time_us: int, first: int) -> tuple[float, int]:
    """A report's own value or a recent one, and the first report that the position now needs."""
    if math.isnan(value) and craft.part_us[at] and abs(time_us - craft.part_us[at]) <= _PART_US:
        return craft.part[at], min(first, craft.part_report[at])
    return value, first


@kernel
def follow(
    crafts: Array,
    blank: Array,
    slots: Array,
    integers: tuple[Array, ...],
    floats: tuple[Array, ...],
    flags: Array,
    texts: tuple[Array, ...],
    text_offsets: tuple[Array, ...],
    spoken: Array,
    markers: tuple[Array, ...],
    limits: Limits,
    out: Out,
) -> None:
    """`spoken` lists the particulars that any of these reports has."""
    turns, times_us, sequences = integers
    lats, lons = floats[4:]
    marker_turns, marker_times_us, kinds = markers
    marker = 0
    for row in range(len(slots) + 1):
        while marker < len(kinds) and (row == len(slots) or marker_turns[marker] < turns[row]):
            out.now[_TURN] = marker_turns[marker]
            out.now[CLOCK] = max(out.now[CLOCK], marker_times_us[marker])
            _mark(crafts, kinds[marker], limits, out)
            marker += 1
        if row == len(slots) or slots[row] < 0:
            continue
        out.now[_TURN], out.now[_SLOT] = turns[row], slots[row]
        craft, time_us, report = crafts[slots[row]], times_us[row], sequences[row]
        if time_us != NO_TIME:
            if not craft.known:
                crafts[slots[row]] = blank[0]
            craft.known, craft.heard_us = 1, time_us
            for field in spoken:
                start, end = item(text_offsets[field], row), item(text_offsets[field], row + 1)
                if start == end:
                    continue
                if not splitting.differs(craft, field, texts[field], start, end):
                    craft.said_us[field], craft.other_count[field] = time_us, 0
                    continue
                if field == ts.KEY and craft.said[0]:
                    _settle(craft, limits, out)
                    _close(craft, out)
                    for other in range(ts.FIELDS):
                        craft.said_us[other] = 0
                splitting.hear(craft, field, texts[field], start, end, time_us)
        if math.isnan(lats[row]):
            for at in range(4 if time_us != NO_TIME else 0):
                if not math.isnan(floats[at][row]):
                    craft.part[at], craft.part_us[at] = floats[at][row], time_us
                    craft.part_report[at] = report
            continue
        altitude_ft, first = _part(craft, 0, floats[0][row], time_us, report)
        speed_kt, first = _part(craft, 1, floats[1][row], time_us, first)
        track_deg, first = _part(craft, 2, floats[2][row], time_us, first)
        rate_ft_min, first = _part(craft, 3, floats[3][row], time_us, first)
        x, y, z = unit_vector(lats[row], lons[row])
        fix = Fix(
            float(time_us), x, y, z, lats[row], lons[row], altitude_ft, speed_kt, track_deg,
            rate_ft_min, float(flags[row]), float(first), float(report),
        )  # fmt: skip
        reason = ts.NO_TIME_GIVEN if time_us == NO_TIME else _judge(craft, fix, limits, out)
        if reason != ts.KEPT:
            _position(craft, fix, reason, out)
