"""Lets kernels read text many bytes at a time, which numba does not arrange by itself.

A block may reach past the text that it is wanted for, so buffers come from `padded`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from llvmlite import ir  # type: ignore[import-untyped]
from numba import extending, types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros

from wakeline.core.columns import Array, text_buffers
from wakeline.jit import inline, kernel

BLOCK = 32
_intrinsic: Callable[[Any], Any] = extending.intrinsic
_BLOCK = ir.VectorType(ir.IntType(8), BLOCK)
_INT64 = ir.IntType(64)
_MIXER = 0x5851F42D4C957F2D
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(8)] + [-1])


def padded(data: Array) -> Array:
    """A read-only copy in which a block can start at any byte, or just after the last."""
    copy = np.concatenate([data, np.zeros(BLOCK + 1, np.uint8)])
    copy.flags.writeable = False
    return copy


def padded_text(column: pa.Array) -> tuple[Array, Array]:
    """The `text_buffers` of a column, padded."""
    data, offsets = text_buffers(column)
    return padded(data[offsets[0] : offsets[-1]]), offsets - offsets[0]


def _pointer(context: Any, builder: Any, array_type: Any, place: Any, to: Any) -> Any:
    array, at = place
    start = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(start, [at]), to.as_pointer())


@_intrinsic
def on_stack(_: Any, length: Any, dtype: Any) -> Any:
    """A pointer to room for a constant number of values, until the kernel returns."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once(
            builder, context.get_data_type(dtype.dtype), length.literal_value
        )

    if not isinstance(length, types.IntegerLiteral):
        return None
    return types.CPointer(dtype.dtype)(length, dtype), build


@_intrinsic
def _load(_: Any, data: Any, at: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, data, values, _INT64), align=1, typ=_INT64)

    return types.int64(data, types.int64), build


@_intrinsic
def _compare(_: Any, data: Any, at: Any, byte: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, data, values[:2], _BLOCK)
        wanted = builder.insert_element(_BLOCK(None), values[2], ir.IntType(32)(0))
        wanted = builder.shuffle_vector(wanted, wanted, ir.VectorType(ir.IntType(32), BLOCK)(None))
        equal = builder.icmp_unsigned("==", builder.load(pointer, align=1, typ=_BLOCK), wanted)
        return builder.zext(builder.bitcast(equal, ir.IntType(BLOCK)), _INT64)

    return types.int64(data, types.int64, types.uint8), build


@_intrinsic
def _copy(_: Any, data: Any, at: Any, target: Any, to: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = _pointer(context, builder, data, values[:2], _BLOCK)
        block = builder.load(source, align=1, typ=_BLOCK)
        builder.store(block, _pointer(context, builder, target, values[2:], _BLOCK), align=1)

    return types.void(data, types.int64, target, types.int64), build


@inline
def item(array: Array, at: int) -> int:
    # An unsigned index spares numba's test for a negative one.
    return np.int64(array[np.uint64(at)])  # type: ignore[return-value]


@inline
def read_digits(data: Array, at: int, end: int, value: int) -> tuple[int, int]:
    """`value` with the digits from `at` on put after it, and where they end."""
    while at < end:
        digit = item(data, at) - 48
        if np.uint64(digit) > 9:
            break
        value, at = value * 10 + digit, at + 1
    return value, at


# Each use of `item` below costs nothing, and lets NUMBA_BOUNDSCHECK see the last byte touched.


@inline
def first_bytes(data: Array, start: int, end: int) -> int:
    """Up to eight bytes of a span, the first one lowest."""
    item(data, start + 7)
    return _load(data, start) & item(_LOW_BYTES, min(end - start, 8))  # type: ignore[no-any-return]


@inline
def matches(data: Array, start: int, end: int, byte: int) -> int:
    """A bit for each place in the first block of a span that holds `byte`."""
    item(data, start + BLOCK - 1)
    return _compare(data, start, byte) & ((1 << min(end - start, BLOCK)) - 1)  # type: ignore[no-any-return]


@inline
def hash_span(data: Array, start: int, end: int) -> int:
    """A 64-bit hash, whose high bits are the well mixed ones."""
    key = (end - start + 1) * _MIXER
    while start < end:
        key = (key ^ key >> 29 ^ first_bytes(data, start, end)) * _MIXER
        start += 8
    return key


@inline
def lowest_bit(bits: int) -> int:
    return trailing_zeros(bits)  # type: ignore[no-any-return]


@inline
def find(data: Array, at: int, end: int, byte: int) -> int:
    """The first place in a span that holds `byte`, or else its end."""
    while at < end:
        found = matches(data, at, end, byte)
        if found:
            return at + lowest_bit(found)
        at += BLOCK
    return end


@inline
def copy_span(data: Array, start: int, end: int, target: Array, to: int) -> None:
    """Copies whole blocks, so it also overwrites some bytes of `target` after the span."""
    while start < end:
        item(data, start + BLOCK - 1), item(target, to + BLOCK - 1)
        _copy(data, start, target, to)
        start, to = start + BLOCK, to + BLOCK


@kernel
def places_after(data: Array, byte: int, places: Array) -> int:
    """Note the place after each `byte` in unpadded data, while there is room. Returns the count."""
    count, whole = 0, len(data) - len(data) % BLOCK
    for at in range(0, len(data), BLOCK):
        found = matches(data, at, at + BLOCK, byte) if at < whole else 0
        for rest in range(whole, len(data) if at == whole else whole):
            found |= (item(data, rest) == byte) << (rest - at)
        while found:
            if count < len(places):
                places[np.uint64(count)] = at + lowest_bit(found) + 1
            count, found = count + 1, found & (found - 1)
    return count
