"""Dates and times as people and programs spell them, and the zone of those that name none."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from wakeline.core.blocks import item, read_digits
from wakeline.core.columns import HOUR_US, MINUTE_US, NO_TIME, SECOND_US, Array
from wakeline.jit import inline, kernel

DAY_US = 24 * HOUR_US

_SPACE, _PLUS, _COMMA, _MINUS, _DOT, _SLASH, _ZERO, _COLON, _UNDERSCORE = b" +,-./0:_"
_A, _P, _T, _Z, _AM, _PM, _UTC, _GMT = (
    int.from_bytes(word) for word in b"a p t z am pm utc gmt".split()
)
_BEFORE_CLOCK = tuple(b"T ")
_MONTHS = np.array(
    [int.from_bytes(word) for word in b"jan feb mar apr may jun jul aug sep oct nov dec".split()]
)
_MONTH_DAYS = np.array([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_POWERS = 10 ** np.arange(19)


@inline
def _peek(data: Array, at: int, end: int) -> int:
    return item(data, at) if at < end else 0


@inline
def _digits(data: Array, at: int, end: int, most: int) -> tuple[int, int]:
    """The value of up to `most` digits, and where they end."""
    return read_digits(data, at, min(end, at + most), 0)


@kernel
def _word(data: Array, at: int, end: int) -> tuple[int, int]:
    """The first three letters of a word in lower case, packed, and where the word ends."""
    packed = 0
    while True:
        letter = _peek(data, at, end) | 32
        if letter < _A or letter > _Z:
            return packed, at
        packed, at = packed if packed >> 16 else packed << 8 | letter, at + 1


@inline
def _skip_spaces(data: Array, at: int, end: int) -> int:
    while at < end and _peek(data, at, end) <= _SPACE:
        at += 1
    return at


@inline
def _fraction_us(data: Array, at: int, end: int) -> tuple[int, int]:
    """The millionths after a decimal mark, if there is one, and where its digits end."""
    if _peek(data, at, end) not in (_DOT, _COMMA):
        return 0, at
    value, stop = _digits(data, at + 1, end, 6)
    value *= _POWERS[7 - (stop - at)]
    return value, read_digits(data, stop, end, 0)[1]


@inline
def _midnight_us(year: int, month: int, day: int) -> int:
    if not (1000 <= year <= 9998 and 1 <= month <= 12 and 1 <= day <= _MONTH_DAYS[month]):
        return NO_TIME
    if month == 2 and day == 29 and (year % 4 or (year % 100 == 0 and year % 400)):
        return NO_TIME
    if month < 3:  # count from March, so that the leap day comes last
        year, month = year - 1, month + 12
    days = 365 * year + year // 4 - year // 100 + year // 400 + (153 * month - 457) // 5 + day
    return (days - 719_469) * DAY_US


@inline
def civil_time_us(year: int, month: int, day: int, hour: int, minute: int, second: int) -> int:
    """Microseconds since 1970, or NO_TIME if there is no such date or time of day."""
    midnight = _midnight_us(year, month, day)
    if midnight == NO_TIME or not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= second < 60):
        return NO_TIME
    return midnight + hour * HOUR_US + minute * MINUTE_US + second * SECOND_US


@inline
def _date(data: Array, at: int, end: int, day_first: bool) -> tuple[int, int]:
    """The midnight of a date in three parts, and where it ends."""
    first = second = third = first_width = width = parts = 0
    named, dotted, weekday = -1, False, False
    while parts < 3:
        value, stop = _digits(data, at, end, 4)
        if stop == at:
            word, stop = _word(data, at, end)
            for month in range(12):
                if _MONTHS[month] == word:
                    value = month + 1
            if value and named < 0:
                named = parts
            elif stop == at or value or (parts == 0 and weekday) or (parts and stop - at != 2):
                return NO_TIME, at
            else:  # a weekday, or the "th" of a day
                weekday, value = True, -1
        if value >= 0:
            first, second, third, width = second, third, value, stop - at
            parts += 1
            if parts == 1:
                first_width, dotted = width, _peek(data, stop, end) == _DOT
        at = stop
        while parts < 3 and _peek(data, at, end) in (_MINUS, _SLASH, _DOT, _SPACE, _COMMA):
            at += 1
    if first_width == 4 and named != 0:
        return (_midnight_us(first, second, third) if named < 2 else NO_TIME), at
    if named == 2:
        return NO_TIME, at
    if width == 2:
        third += 2000 if third < 69 else 1900
    if named == 1 or (named < 0 and (day_first or dotted)):
        first, second = second, first
    return _midnight_us(third, first, second), at


@inline
def _clock(data: Array, at: int, end: int) -> tuple[int, int]:
    """The time of day, with or without marks between its parts, and where it ends."""
    hour, stop = _digits(data, at, end, 2)
    if stop == at:
        return NO_TIME, at
    minute = second = fraction = parts = 0
    while parts < 2:
        at = stop + (_peek(data, stop, end) in (_COLON, _DOT))
        value, after = _digits(data, at, end, 2)
        if after != at + 2:
            break
        minute, second = (minute, value) if parts else (value, 0)
        stop, parts = after, parts + 1
    if parts == 2:
        fraction, stop = _fraction_us(data, stop, end)
    at = _skip_spaces(data, stop, end)
    if _peek(data, at, end) | 32 in (_A, _P):
        word, stop = _word(data, at, end)
        if word not in (_AM, _PM) or hour > 12:
            return NO_TIME, at
        hour, parts = hour % 12 + 12 * (word == _PM), 2
    time = hour * HOUR_US + minute * MINUTE_US + second * SECOND_US + fraction
    valid = parts > 0 and minute < 60 and second <= 60 and (hour < 24 or time == DAY_US)
    return (time if valid else NO_TIME), stop


@kernel
def _offset_us(data: Array, at: int, end: int) -> int:
    """How far the zone that fills the rest of the text is ahead of UTC."""
    word, at = _word(data, at, end)
    if word not in (0, _Z, _UTC, _GMT):
        return NO_TIME
    offset, sign = 0, _peek(data, at, end)
    if sign in (_PLUS, _MINUS):
        hours, stop = _digits(data, at + 1, end, 2)
        minutes, after = _digits(data, stop + (_peek(data, stop, end) == _COLON), end, 2)
        if stop == at + 1 or hours > 14 or minutes > 59:
            return NO_TIME
        offset = (hours * HOUR_US + minutes * MINUTE_US) * (1 if sign == _PLUS else -1)
        word, at = _word(data, _skip_spaces(data, after, end), end)  # as in "+0100 CET"
    return offset if at == end else NO_TIME


@kernel
def epoch_us(whole: int, millionths: int) -> int:
    """A count of seconds, or of ms, us or ns, whichever puts it before the year 5138."""
    unit_us = SECOND_US
    while whole >= 10**17 // unit_us:
        if unit_us == 1:
            return whole // 1000
        unit_us //= 1000
    return whole * unit_us + millionths * unit_us // SECOND_US


@inline
def _pair(data: Array, at: int) -> int:
    """The value of two digits; far below zero if they are not."""
    tens, ones = _peek(data, at, at + 1) - _ZERO, _peek(data, at + 1, at + 2) - _ZERO
    return tens * 10 + ones if (np.uint64(tens) <= 9) & (np.uint64(ones) <= 9) else -10_000


@inline
def _usual_time_us(data: Array, at: int, day_first: bool) -> int:
    """The 19 bytes of 2024-01-31T12:00:00 or 31/01/2024 12:00:00, read without a search."""
    if (data[at + 13] != _COLON) | (data[at + 16] != _COLON) | (data[at + 10] not in _BEFORE_CLOCK):
        return NO_TIME
    if (data[at + 4] == _MINUS) & (data[at + 7] == _MINUS):
        year, month, day = at, at + 5, at + 8
    elif (data[at + 2] == _SLASH) & (data[at + 5] == _SLASH):
        year, month, day = (at + 6, at + 3, at) if day_first else (at + 6, at, at + 3)
    else:
        return NO_TIME
    year = _pair(data, year) * 100 + _pair(data, year + 2)
    hour, minute, second = _pair(data, at + 11), _pair(data, at + 14), _pair(data, at + 17)
    return civil_time_us(year, _pair(data, month), _pair(data, day), hour, minute, second)


@kernel
def parse_time(data: Array, start: int, end: int, day_first: bool) -> tuple[int, bool]:
    """Microseconds since 1970 or NO_TIME, and whether the text fixed its own zone.

    `day_first` decides dates like 01/02/2024 only: 01.02.2024 is always in February.
    """
    zoned = end - start == 20 and data[end - 1] | 32 == _Z
    if end - start == 19 + zoned:
        time_us = _usual_time_us(data, start, day_first)
        if time_us != NO_TIME:
            return time_us, zoned
    return _any_time(data, start, end, day_first)


@kernel
def _any_time(data: Array, start: int, end: int, day_first: bool) -> tuple[int, bool]:
    start = _skip_spaces(data, start, end)
    while end > start and _peek(data, end - 1, end) <= _SPACE:
        end -= 1
    number, at = _digits(data, start, end, 19)
    width, date = at - start, NO_TIME
    if number < 0:  # beyond 64 bits
        return NO_TIME, False
    if width in (8, 12, 14) and 1900 <= number // _POWERS[width - 4] < 2100:
        packed = number // _POWERS[width - 8]
        date = _midnight_us(packed // 10_000, packed // 100 % 100, packed % 100)
    if date != NO_TIME:
        at = start + 8
    else:
        fraction, stop = _fraction_us(data, at, end)
        if width and stop == end:
            return (NO_TIME, False) if width == 14 else (epoch_us(number, fraction), True)
        date, at = _date(data, start, end, day_first)
    if date == NO_TIME or at == end:
        return date, False

    mark = _peek(data, at, end)
    if mark == _COLON and width < 4 and _pair(data, at - 4) < 0:  # Jan 31 12:00:00 has no year
        return NO_TIME, False
    if mark | 32 == _T or mark in (_COMMA, _UNDERSCORE, _MINUS, _COLON):
        at += 1
    elif mark > _SPACE and width < 12:
        return NO_TIME, False
    clock, at = _clock(data, _skip_spaces(data, at, end), end)
    if clock == NO_TIME:
        return NO_TIME, False
    at = _skip_spaces(data, at, end)
    if at == end:
        return date + clock, False
    offset = _offset_us(data, at, end)
    return (NO_TIME, False) if offset == NO_TIME else (date + clock - offset, True)


class LocalTimes:
    """Puts the times of one source that name no zone into UTC, batch after batch."""

    _STEP_US = 15 * MINUTE_US  # clocks change on the quarter hour

    def __init__(self, zone: str | None) -> None:
        self._zone = zone
        self._needed = False
        self._previous_us = NO_TIME

    def to_utc(self, times_us: Array, zoned: Array) -> Array:
        local = (times_us != NO_TIME) & np.logical_not(zoned)
        if not local.any():
            return times_us
        self._needed = True
        if self._zone is None:
            return times_us
        wall_us = times_us[local]
        steps = pa.array(wall_us // self._STEP_US).dictionary_encode()
        offsets = np.array([self._offsets_us(self._zone, s) for s in steps.dictionary.to_pylist()])
        _settle(wall_us, offsets, steps.indices.to_numpy(), self._previous_us)
        self._previous_us = int(wall_us[-1])
        utc_us = times_us.copy()
        utc_us[local] = wall_us
        return utc_us

    def notes(self) -> list[str]:
        if not self._needed:
            return []
        if self._zone is None:
            return ["Times that name no zone were taken as UTC; use --timezone if they are local."]
        return [f"Times that name no zone were taken as {self._zone} time."]

    def _offsets_us(self, zone: str, step: int) -> list[int]:
        """The offset from UTC when the clock first shows a time, and when it shows it again."""
        wall = datetime(1970, 1, 1, tzinfo=ZoneInfo(zone)) + timedelta(0, 0, step * self._STEP_US)
        offsets = (wall.replace(fold=fold).utcoffset() or timedelta() for fold in (0, 1))
        return [offset // timedelta(microseconds=1) for offset in offsets]


@kernel
def _settle(wall_us: Array, offsets_us: Array, step: Array, previous_us: int) -> None:
    """In place. A time in the repeated hour is its first, unless that turns the clock back."""
    for row in range(len(wall_us)):
        first = wall_us[row] - offsets_us[step[row], 0]
        again = wall_us[row] - offsets_us[step[row], 1]
        repeated = again > first and first + 5 * MINUTE_US < previous_us < again + HOUR_US
        wall_us[row] = previous_us = again if repeated else first
