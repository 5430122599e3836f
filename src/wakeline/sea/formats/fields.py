"""Turns the bits of whole AIS messages into columns, as `ais_layout` lays them out."""

import numpy as np
import pyarrow as pa

from wakeline.core.blocks import item
from wakeline.core.columns import NO_TIME, Array, text_column, to_arrow
from wakeline.jit import inline, kernel
from wakeline.sea.formats import ais_layout
from wakeline.sea.formats.ais_layout import HEADER, LAYOUTS, Number, Text
from wakeline.sea.formats.payload import bit_field
from wakeline.sea.topics import MESSAGES
from wakeline.tables.times import civil_time_us

_LAYOUT_COUNT = max(LAYOUTS) + 1
_TYPES = {field.name: field.type for field in MESSAGES.columns}
_FIELDS = [*HEADER, *(field for fields in LAYOUTS.values() for field in fields)]
_NUMBER_DTYPES = {
    field.column: np.dtype(_TYPES[field.column].to_pandas_dtype())
    for field in _FIELDS
    if isinstance(field, Number)
}
_FROM_VESSEL = ~np.isin(np.arange(_LAYOUT_COUNT), ais_layout.NOT_FROM_VESSELS)
_HAS_COLUMNS = np.isin(np.arange(_LAYOUT_COUNT), list(LAYOUTS))
_MAX_TEXT_CHARS = 34  # the name of an aid to navigation, with its extension
_POWERS_OF_TEN, _TEN = 10 ** np.arange(10, dtype=np.uint32), np.uint32(10)
_ETA_PATTERN = np.frombuffer(b"00-00T00:00Z", np.uint8)

# By ITU-R M.1371 the code is 4.733 times the square root of the rate.
_ROT_CODES = np.arange(256).astype(np.int8).astype(np.float32)
_ROT_DEG_MIN = np.where(abs(_ROT_CODES) < 127, _ROT_CODES * abs(_ROT_CODES) / 4.733**2, np.nan)


def _text_places() -> dict[str, Array]:
    """For each text column, its start, characters and continuation in every layout."""
    places: dict[str, Array] = {}
    for layout, fields in LAYOUTS.items():
        for field in fields:
            if isinstance(field, Text):
                table = places.setdefault(field.column, np.zeros((_LAYOUT_COUNT, 3), np.int32))
                table[layout] = field[1:]
    return places


_TEXT_PLACES = _text_places()


def decode_fields(words: Array, word: Array, bits: Array) -> dict[str, pa.Array]:
    """The columns of messages that start at `words[word]` and are `bits` long."""
    count = len(word)
    layouts, order = np.empty(count, np.uint8), np.empty(count, np.uint32)
    ends = np.zeros(_LAYOUT_COUNT + 1, np.int64)
    _group_by_layout(words, word, layouts, order, ends)
    groups = [(order, HEADER)] + [
        (order[ends[layout] : ends[layout + 1]], fields)
        for layout, fields in LAYOUTS.items()
        if ends[layout] < ends[layout + 1]
    ]
    values = {name: np.zeros(count, dtype) for name, dtype in _NUMBER_DTYPES.items()}
    valid = {name: np.zeros(count, np.bool_) for name in _NUMBER_DTYPES}
    for rows, fields in groups:
        for field in fields:
            if isinstance(field, Number):
                name = field.column
                _read_numbers(words, word, bits, rows, *field[1:], values[name], valid[name])

    rate = _ROT_DEG_MIN[values["rot_code"].view(np.uint8)]
    values["rot_deg_min"], valid["rot_deg_min"] = rate, valid["rot_code"] & (rate == rate)
    for name, one_side, other_side in (
        ("length_m", "to_bow_m", "to_stern_m"),
        ("width_m", "to_port_m", "to_starboard_m"),
    ):
        size_m = values[one_side] + values[other_side]
        values[name], valid[name] = size_m.astype(np.float32), valid[other_side] & (size_m > 0)
    columns = {name: to_arrow(values[name], _TYPES[name], valid[name]) for name in values}

    times_us = np.empty(count, np.int64)
    _read_reported_times(words, word, bits, layouts, times_us)
    columns["reported_time"] = to_arrow(times_us, _TYPES["reported_time"])

    sizes = np.diff(ends)
    for name, places in _TEXT_PLACES.items():
        text = _text_room(count, _MAX_TEXT_CHARS * sizes[places[:, 1] > 0].sum())
        _read_texts(words, word, bits, layouts, places, *text)
        columns[name] = text_column(*text)
    text = _text_room(count, len(_ETA_PATTERN) * sizes[ais_layout.VOYAGE])
    _write_etas(words, word, bits, layouts, *text)
    columns["eta"] = text_column(*text)
    text = _text_room(count, bits[~_HAS_COLUMNS[layouts]].sum() // 6 + count)
    _write_payloads(words, word, bits, layouts, *text)
    columns["payload"] = text_column(*text)
    text = _text_room(count, 10 * count)
    _write_vessels(values["mmsi"], layouts, *text)
    columns["vessel"] = text_column(*text)
    return columns


def _text_room(rows: int, size: int) -> tuple[Array, Array]:
    return np.empty(size, np.uint8), np.zeros(rows + 1, np.int32)


@kernel
def _group_by_layout(words: Array, word: Array, layouts: Array, order: Array, ends: Array) -> None:
    """Layout n's rows become order[ends[n]:ends[n + 1]]."""
    for row in range(len(word)):
        layout = bit_field(words, word[row], 0, 6)
        layout = ais_layout.CLASS_A if layout <= 3 else layout
        if layout == ais_layout.PART_A and bit_field(words, word[row], 38, 2):
            is_tender = bit_field(words, word[row], 8, 30) // 10_000_000 == 98
            layout = ais_layout.PART_B_OF_TENDER if is_tender else ais_layout.PART_B
        layouts[row] = layout
        ends[layout + 1] += 1
    total = 0
    for layout in range(1, len(ends)):
        ends[layout], total = total, total + ends[layout]
    for row in range(len(word)):
        order[ends[layouts[row] + 1]] = row
        ends[layouts[row] + 1] += 1


@kernel
def _read_numbers(
    words: Array,
    word: Array,
    bits: Array,
    rows: Array,
    start: int,
    width: int,
    low: int,
    high: int,
    per_unit: int,
    values: Array,
    valid: Array,
) -> None:
    sign_bit = 1 << (width - 1) if low < 0 else 0
    for index in range(len(rows)):
        row = rows[index]
        if bits[row] >= start + width:
            value = (bit_field(words, word[row], start, width) ^ sign_bit) - sign_bit
            if values.itemsize < 4 or per_unit == 1:
                values[row] = value
            else:
                values[row] = value / per_unit
            valid[row] = (low <= value) & (value <= high)


@kernel
def _read_reported_times(
    words: Array, word: Array, bits: Array, layouts: Array, times_us: Array
) -> None:
    for row in range(len(word)):
        times_us[row] = NO_TIME
        if layouts[row] in ais_layout.TIME_REPORTS and bits[row] >= 78:
            date = bit_field(words, word[row], ais_layout.REPORTED_TIME_START, 23)
            clock = bit_field(words, word[row], ais_layout.REPORTED_TIME_START + 23, 17)
            times_us[row] = civil_time_us(
                date >> 9, date >> 5 & 15, date & 31, clock >> 12, clock >> 6 & 63, clock & 63
            )


@kernel
def _read_texts(
    words: Array,
    word: Array,
    bits: Array,
    layouts: Array,
    places: Array,
    text: Array,
    offsets: Array,
) -> None:
    """Text ends at its first @, or where a short message does, and loses the spaces around it."""
    end = 0
    for row in range(len(word)):
        chars = places[layouts[row], 1]
        if chars:
            start, more, first, at = places[layouts[row], 0], places[layouts[row], 2], end, end
            for index in range(_MAX_TEXT_CHARS if more else chars):
                bit = start + 6 * index if index < chars else more + 6 * (index - chars)
                code = bit_field(words, word[row], bit, 6) if bit + 6 <= bits[row] else 0
                if code == 0:
                    break
                if code != 32 or at > first:
                    text[at] = code + 64 if code < 32 else code
                    at += 1
                    end = end if code == 32 else at
        offsets[row + 1] = end


@kernel
def _write_etas(
    words: Array, word: Array, bits: Array, layouts: Array, text: Array, offsets: Array
) -> None:
    """As 05-15T14:00Z, or 05-15 where the hour is not available. AIS gives no year."""
    end = 0
    for row in range(len(word)):
        if layouts[row] == ais_layout.VOYAGE and bits[row] >= ais_layout.ETA_START + 20:
            eta = bit_field(words, word[row], ais_layout.ETA_START, 20)
            parts = (eta >> 16, eta >> 11 & 31, eta >> 6 & 31, eta & 63)
            if 1 <= parts[0] <= 12 and parts[1]:
                for index in range(4):
                    text[end + 3 * index] = 48 + parts[index] // 10
                    text[end + 3 * index + 1] = 48 + parts[index] % 10
                    text[end + 3 * index + 2] = _ETA_PATTERN[3 * index + 2]
                end += len(_ETA_PATTERN) if parts[2] < 24 and parts[3] < 60 else 5
        offsets[row + 1] = end


@kernel
def _write_payloads(
    words: Array, word: Array, bits: Array, layouts: Array, text: Array, offsets: Array
) -> None:
    """The joined payload, as NMEA spells it, of the types that have no columns."""
    end = 0
    for row in range(len(word)):
        if not _HAS_COLUMNS[layouts[row]]:
            for bit in range(0, bits[row], 6):
                code = bit_field(words, word[row], bit, 6)
                text[end] = code + (48 if code < 40 else 56)
                end += 1
        offsets[row + 1] = end


@kernel
def _write_vessels(mmsi: Array, layouts: Array, text: Array, offsets: Array) -> None:
    end = 0
    for row in range(len(mmsi)):
        if _FROM_VESSEL[layouts[row]]:
            rest, digits = item(mmsi, row), 10
            while digits > 1 and rest < item(_POWERS_OF_TEN, digits - 1):
                digits -= 1
            end += digits
            if digits == 9:  # nearly always, and a fixed count is three times as fast
                _write_digits(rest, text, end, 9)
            else:
                _write_digits(rest, text, end, digits)
        offsets[row + 1] = end


@inline
def _write_digits(number: int, text: Array, end: int, digits: int) -> None:
    for digit in range(digits):
        text[np.uint64(end - 1 - digit)] = 48 + np.uint32(number) // _POWERS_OF_TEN[digit] % _TEN
