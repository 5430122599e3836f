"""Named areas of the Earth, such as marine reserves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wakeline.core.columns import Array
from wakeline.geo.zone_index import EDGE, ZoneIndex, build_index, zones_at
from wakeline.jit import kernel

__all__ = ["ZoneIndex", "Zones", "zones_at"]


@dataclass(frozen=True, eq=False)
class Zones:
    """Zones may overlap or nest. Kernels ask `zones_at(zones.index, lat, lon, found)`."""

    names: list[str]
    """In order of first mention. The index numbers zones by their place here."""
    index: ZoneIndex
    notes: list[str]
    """What was repaired or skipped. Whole sentences."""

    @classmethod
    def from_geojson(cls, files: Sequence[tuple[str, bytes]]) -> "Zones":
        """Read files, each given as its name for messages and its uncompressed content."""
        if not files:
            return cls([], build_index(np.empty(0, EDGE), np.empty(0, np.int32)), [])
        # Only a run with zones pays for importing shapely.
        from wakeline.geo.zone_file import read_zones
        from wakeline.geo.zone_shapes import edges_of

        shapes, notes = read_zones(files)
        return cls(list(shapes), build_index(*edges_of(list(shapes.values()))), notes)

    def at(self, lat: float, lon: float) -> list[str]:
        """The names of the zones that hold one point."""
        found = np.empty(len(self.names), np.int32)
        count = _zones_at(self.index, float(lat), float(lon), found)
        return [self.names[zone] for zone in found[:count]]


@kernel
def _zones_at(index: ZoneIndex, lat: float, lon: float, found: Array) -> int:
    return zones_at(index, lat, lon, found)
