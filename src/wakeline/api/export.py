"""Orbits and detections in the formats of space surveillance."""

from typing import BinaryIO

import pyarrow as pa

from wakeline.core.topic import RowId
from wakeline.errors import InputError
from wakeline.space.formats.opm import opm_text
from wakeline.space.formats.orbit_tle import tle_text
from wakeline.space.formats.tdm import tdm_header, tdm_segments
from wakeline.space.orbits import ORBITS
from wakeline.store.log import Log

_WRITERS = {"opm": opm_text, "tle": tle_text}


def orbit_text(log: Log, id: RowId, format: str) -> str:
    if format not in _WRITERS:
        raise InputError(f"An orbit cannot be written as {format!r}; choose opm or tle.")
    rows = log.take(ORBITS, id.shard, id.sequence, id.sequence)
    if id.topic != ORBITS.name or not len(rows):
        raise InputError(f"{id} is no orbit; take an id from the id column of {ORBITS.name}.")
    return _WRITERS[format](rows.to_pylist()[0])


def write_tdm(batches: pa.RecordBatchReader, out: BinaryIO) -> None:
    if "range_km" not in batches.schema.names:
        raise InputError("Only radar detections can be written as a TDM; choose another format.")
    out.write(tdm_header())
    out.writelines(map(tdm_segments, batches))
