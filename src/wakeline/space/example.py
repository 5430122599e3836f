"""Two objects passing over a radar on the equator: one whitelisted, the other unknown."""

import json
import math

import numpy as np
import pyarrow as pa

from wakeline.core.columns import TIME
from wakeline.core.decoder import Reference
from wakeline.space.elements import Elements, tle_lines
from wakeline.space.frames import gmst_rad, looks
from wakeline.space.sensor import read_sensors
from wakeline.tables.documents import DOCUMENTS

_EPOCH_US = 1_700_000_000_000_000
_RADAR = {"latitude_deg": 0, "longitude_deg": 0, "sigma_range_km": 0.02}
_RADAR |= {"sigma_azimuth_deg": 0.05, "sigma_elevation_deg": 0.05}
_MEASURES = ("azimuth_deg", "elevation_deg", "range_km", "range_rate_km_s")


def example() -> tuple[Reference, list[bytes]]:
    radar = [("radar", json.dumps(_RADAR).encode())]
    (sensor,) = read_sensors(radar).values()
    overhead_deg = math.degrees(gmst_rad(_EPOCH_US, 0.0))
    objects = Elements.from_kepler([1, 2], _EPOCH_US, [7000, 7400], 0.001, 50, overhead_deg, 0, 0)
    times_us = _EPOCH_US + 30_000 * np.arange(60)
    seen = np.concatenate(
        [looks(sensor.site, times_us, path) for path in objects.propagate(times_us)]
    )
    columns = {"epoch": pa.array(np.tile(times_us, 2), TIME), "track": np.repeat([1, 2], 60)}
    rows = pa.record_batch(columns | dict(zip(_MEASURES, seen.T, strict=True))).sort_by("epoch")
    known = [("known", "\n".join(tle_lines(objects, 0)).encode())]
    reference = {"sensor": radar, "whitelist": known, "catalog": known}
    return reference, [DOCUMENTS[format].whole(rows) for format in ("csv", "jsonl")]
