"""Hashes of rows that depend on neither chopping nor storage, and the RFC 6962 tree over them."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from wakeline.core.columns import Array, text_buffers

BLOCK_ROWS = 32_768
"""Leaf n of a shard covers the sequences from n * BLOCK_ROWS."""

IMPLIED_COLUMNS = ("shard", "sequence")  # by a leaf's place in the ledger


def block_hash(rows: pa.Table | pa.RecordBatch) -> bytes:
    """The RFC 6962 leaf hash of some rows in canonical form.

    The form is the row count, then each column in name order: its name, type and count of nulls, a
    bitmap of the rows that are not null (if any is), and their little-endian values. Text and
    lists give their lengths first. All-null columns are left out, so adding one changes no hash.
    """
    digest = hashlib.sha256(b"\x00%d\n" % len(rows))
    for name in sorted(rows.schema.names):
        column = rows[name]
        if name in IMPLIED_COLUMNS or column.null_count == len(column):
            continue
        for part in _canonical(name, getattr(column, "chunks", [column])):
            digest.update(part)
    return digest.digest()


def tree_head(leaves: Sequence[bytes]) -> bytes:
    """The Merkle tree hash of RFC 6962, section 2.1, over leaves that are already hashed."""
    level = list(leaves) or [hashlib.sha256().digest()]
    while len(level) > 1:
        pairs = zip(level[::2], level[1::2], strict=False)
        odd = level[-1:] if len(level) % 2 else []
        level = [hashlib.sha256(b"\x01" + left + right).digest() for left, right in pairs] + odd
    return level[0]


def _canonical(name: str, pieces: list[pa.Array]) -> Iterator[bytes | memoryview]:
    """Of a column in pieces, which are not joined, as that would take as long as hashing them."""
    kind, nulls = pieces[0].type, sum(piece.null_count for piece in pieces)
    is_list = pa.types.is_list(kind)
    yield f"{name} {'list' if is_list else kind} {nulls}\n".encode()
    if nulls:
        yield _bits([piece.is_valid() for piece in pieces]).data
        pieces = [piece.drop_null() if piece.null_count else piece for piece in pieces]
    if is_list:
        yield from (np.diff(piece.offsets.to_numpy()).data for piece in pieces if len(piece))
        yield from _canonical("item", [piece.flatten() for piece in pieces])
    elif pa.types.is_string(kind) or pa.types.is_binary(kind):
        buffers = [text_buffers(piece) for piece in pieces if len(piece)]
        yield from (np.diff(offsets).data for _, offsets in buffers)
        yield from (data[offsets[0] : offsets[-1]].data for data, offsets in buffers)
    elif pa.types.is_boolean(kind):
        yield _bits(pieces).data
    else:
        for piece in filter(len, pieces):
            width = kind.byte_width
            yield memoryview(piece.buffers()[1].slice(piece.offset * width, len(piece) * width))


def _bits(pieces: list[pa.BooleanArray]) -> Array:
    flags = pa.concat_arrays(pieces)
    if len(flags) % 8 == 0:
        return np.frombuffer(flags.buffers()[1], np.uint8, len(flags) // 8)
    return np.packbits(flags.to_numpy(zero_copy_only=False), bitorder="little")
