"""Lets kernels read text many bytes at a time, which numba does not arrange by itself.

A block may reach past the text that it is wanted for, so buffers come from `padded`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import extending, types
from numba.cpython.unsafe.numbers import trailing_zeros

from wakeline.core.columns import Array
from wakeline.jit import inline

BLOCK = 32
_intrinsic: Callable[[Any], Any] = extending.intrinsic
_BLOCK = ir.VectorType(ir.IntType(8), BLOCK)
_INT64 = ir.IntType(64)
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(8)] + [-1])


def padded(data: Array) -> Array:
    """A read-only copy in which a block can start at any byte, or just after the last."""
    copy = np.concatenate([data, np.zeros(BLOCK + 1, np.uint8)])
    copy.flags.writeable = False
    return copy


def _pointer(context: Any, builder: Any, array_type: Any, place: Any, to: Any) -> Any:
    array, at = place
    start = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(start, [at]), to.as_pointer())


@_intrinsic
def borrowed(_: Any, array: Any) -> Any:
    """A kernel's argument without its reference count, which helpers would update on each call."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        view = context.make_array(array)(context, builder, values[0])
        view.meminfo = view.meminfo.type(None)
        return view._getvalue()

    return array(array), build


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
def lowest_bit(bits: int) -> int:
    return trailing_zeros(bits)  # type: ignore[no-any-return]


@inline
def copy_span(data: Array, start: int, end: int, target: Array, to: int) -> None:
    """Copies whole blocks, so it also overwrites some bytes of `target` after the span."""
    while start < end:
        item(data, start + BLOCK - 1), item(target, to + BLOCK - 1)
        _copy(data, start, target, to)
        start, to = start + BLOCK, to + BLOCK
