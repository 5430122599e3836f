"""Any Arrow column as plain text or as JSON, a whole column at a time."""

import json
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from wakeline.core.columns import text_buffers

CONTROLS = [chr(code) for code in (*range(32), *range(127, 160))]
"""The characters that can command a terminal."""

_JSON_ESCAPES = {character: json.dumps(character)[1:-1] for character in ("\\", '"', *CONTROLS)}
_FOUR_DIGIT_YEARS_S = (-30_610_224_000, 253_402_300_800)
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def is_number(kind: pa.DataType) -> bool:
    types = pa.types
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def unique_names(names: Sequence[str]) -> list[str]:
    """The names, with `_1`, `_2`... after those that repeat."""
    unique: list[str] = []
    repeats: Counter[str] = Counter()
    for name in names:
        candidate = name
        while candidate in unique or (candidate != name and candidate in names):
            repeats[name] += 1
            candidate = f"{name}_{repeats[name]}"
        unique.append(candidate)
    return unique


def content(text: pa.Array) -> memoryview:
    """The bytes of all values, back to back."""
    data, offsets = text_buffers(text)
    return data[offsets[0] : offsets[-1]].data


def characters_in(text: pa.Array, characters: Sequence[str]) -> list[str]:
    """Those of `characters` that occur at all: far quicker than a search in each value."""
    data = bytes(content(text))
    plain = data.isascii()
    return [c for c in characters if (c.isascii() or not plain) and c.encode() in data]


def concat(*parts: pa.Array | str) -> pa.Array:
    """Joins text row by row. A null part makes a null."""
    return pc.binary_join_element_wise(*parts, "")


def by_duckdb(expression: str, column: pa.Array) -> pa.Array:
    """The text that a SQL expression makes of `cell`."""
    import duckdb  # slow to import, and the usual types do without it

    with duckdb.connect() as connection:
        cells = connection.from_arrow(pa.table({"cell": column}))
        result = cells.project(f"({expression})::VARCHAR").to_arrow_table()
    return result.column(0).combine_chunks().cast(pa.string())


def as_text(column: pa.Array) -> pa.Array:
    """Each value as people read it: times in ISO 8601, lists and structs as JSON."""
    kind = column.type
    if column.null_count == len(column):
        return pa.nulls(len(column), pa.string())
    if pa.types.is_dictionary(kind):
        return as_text(column.dictionary).take(column.indices)
    if pa.types.is_timestamp(kind):
        return _iso_times(column)
    if (
        pa.types.is_integer(kind)
        or pa.types.is_floating(kind)
        or kind == pa.bool_()
        or is_text(kind)
    ):
        return column.cast(pa.string())
    if pa.types.is_decimal(kind) and not kind.scale:  # with a scale, Arrow would write 1E-7
        return column.cast(pa.string())
    if _has_parts(kind):
        return pc.if_else(column.is_valid(), as_json(column), None)
    return by_duckdb("cell", column)


def as_json(column: pa.Array) -> pa.Array:
    """Each value as JSON text, never null. JSON has no NaN or infinity, so they become null."""
    kind = column.type
    if column.null_count == len(column):
        return pa.repeat("null", len(column))
    if pa.types.is_struct(kind):
        text = json_objects([field.name for field in kind], column.flatten())
    elif _has_parts(kind):
        if pa.types.is_map(kind):  # a list of keys and values, since keys need not be text
            column = column.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
        lists = column.cast(pa.large_list(column.type.value_field))
        first, end = lists.offsets[0], lists.offsets[-1]
        items = as_json(lists.values[first.as_py() : end.as_py()])
        offsets = pc.subtract(lists.offsets, first).cast(pa.int32())
        text = concat("[", pc.binary_join(pa.ListArray.from_arrays(offsets, items), ","), "]")
    elif pa.types.is_floating(kind):
        text = pc.if_else(pc.is_finite(column), as_text(column), None)
    elif is_number(kind) or kind == pa.bool_():
        text = as_text(column)
    else:
        text = as_text(column)
        for character in characters_in(text, list(_JSON_ESCAPES)):
            text = pc.replace_substring(text, character, _JSON_ESCAPES[character])
        text = concat('"', text, '"')
    if _has_parts(kind):
        text = pc.if_else(column.is_valid(), text, None)
    return pc.fill_null(text, "null")


def json_objects(names: Sequence[str], columns: Sequence[pa.Array]) -> pa.Array | str:
    """A JSON object for each row, or one for all if there are no columns."""
    parts: list[pa.Array | str] = []
    for name, column in zip(unique_names(names), columns, strict=True):
        key = f'"{name.translate(str.maketrans(_JSON_ESCAPES))}"'
        parts += [f"{',' if parts else '{'}{key}:", as_json(column)]
    return concat(*parts, "}") if parts else "{}"


def _has_parts(kind: pa.DataType) -> bool:
    return bool(pa.types.is_nested(kind) and not pa.types.is_union(kind))


def _iso_times(column: pa.Array) -> pa.Array:
    unit = column.type.unit
    naive = column.view(pa.timestamp(unit))  # the values are UTC whatever the zone
    try:
        text = naive.cast(pa.timestamp("s")).cast(pa.string())
    except pa.ArrowInvalid:  # some have a fraction
        text = pc.ascii_rtrim(pc.ascii_rtrim(naive.cast(pa.string()), "0"), ".")
    text = concat(pc.binary_replace_slice(text, 10, 11, "T"), "Z")
    seconds = pc.divide(column.view(pa.int64()), _PER_SECOND[unit])
    low, high = _FOUR_DIGIT_YEARS_S
    far = pc.or_(pc.less(seconds, low), pc.greater_equal(seconds, high))  # such as infinity
    return pc.if_else(far, by_duckdb("cell", naive), text) if far.true_count else text
