"""Gives a vessel one id, however a program or a spreadsheet has rewritten it as a number."""

import re
from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow as pa

from wakeline.core.blocks import item
from wakeline.core.columns import Array, text_buffers
from wakeline.jit import kernel
from wakeline.tables.cells import mend

_NOT_A_NUMBER, _ODD = -1, -2
_MAX_MMSI = 2**30 - 1  # what the field in a message holds
_NUMBER_BYTES = np.array([byte in b"0123456789.,+-eE " or byte > 127 for byte in range(256)])
_WHOLE = re.compile(r"(\d+|\d{1,3}(?:[,. \u202f]\d{3}){2,})(?:[.,]0*)?", re.ASCII)
_NO_ID = re.compile(r"-+|#+|#[A-Z/0]+[!?]")
_HASH = ord("#")
_EXPONENT = re.compile(r"\d(?:[.,]\d+[eE]\+?|[eE]\+)\d\d?", re.ASCII)


def vessel_ids(text: pa.Array, are_mmsis: bool) -> tuple[pa.Array, Array]:
    """The ids, and each as an MMSI or -1. Null if it has lost digits, or is a dash or #REF!."""
    numbers = np.empty(len(text), np.int32)
    _scan(*text_buffers(text), are_mmsis, numbers)
    if (odd := numbers == _ODD).any():
        text = mend(text, odd, partial(_respell, is_mmsi=are_mmsis))
        _scan(*text_buffers(text), False, numbers)
        numbers = np.maximum(numbers, _NOT_A_NUMBER)
    return text, numbers


def _respell(text: str, is_mmsi: bool) -> str | None:
    if _NO_ID.fullmatch(text):
        return None
    if _EXPONENT.fullmatch(text):
        number = Decimal(text.replace(",", "."))
        # Exact printers drop trailing zeros too, but a spreadsheet never leaves ten digits.
        if len(number.as_tuple().digits) < min(number.adjusted() + 1, 10):
            return None
        text = f"{number:f}"
    if not (whole := _WHOLE.fullmatch(text)):
        return text
    digits = re.sub(r"\D", "", whole[1])
    return (digits.lstrip("0") or "0") if is_mmsi else digits


@kernel
def _scan(data: Array, offsets: Array, are_mmsis: bool, numbers: Array) -> None:
    for row in range(len(numbers)):
        start, end = item(offsets, row), item(offsets, row + 1)
        value, digits, numeric = 0, start < end, start < end
        for at in range(start, end):
            byte = item(data, at)
            value = value * 10 + byte - 48
            digits &= (byte >= 48) & (byte <= 57)
            numeric &= _NUMBER_BYTES[np.uint64(byte)]
        if digits and not (are_mmsis and data[start] == 48):
            numbers[row] = value if (end - start <= 10) & (value <= _MAX_MMSI) else _NOT_A_NUMBER
        else:
            numbers[row] = (
                _ODD if numeric or (start < end and data[start] == _HASH) else _NOT_A_NUMBER
            )
