"""Named volumes of airspace, from DDR's `.are` polygons or GeoJSON."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wakeline.core.columns import Array
from wakeline.errors import InputError
from wakeline.geo.zone_index import build_index
from wakeline.geo.zones import ZoneIndex, Zones, zones_at
from wakeline.jit import inline
from wakeline.tables.header import fold

Levels = tuple[float, float]
"""The floor and the ceiling, in feet."""

_UNLIMITED: Levels = (-math.inf, math.inf)
_FLOOR_KEYS = ("minfl", "lowerfl", "flmin", "floorfl", "bottomfl")
_CEILING_KEYS = ("maxfl", "upperfl", "flmax", "ceilingfl", "topfl")
_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*[\[{]")
_HEADER_FIELDS = 15


class AirspaceIndex(NamedTuple):
    """What a kernel passes to `airspaces_at`. The other arrays go by zone."""

    zones: ZoneIndex
    airspaces: Array
    floors_ft: Array
    ceilings_ft: Array


@dataclass(frozen=True, eq=False)
class Airspace:
    """Polygons of one name make one airspace, each between its own levels."""

    names: list[str]
    index: AirspaceIndex
    notes: list[str]

    @property
    def room(self) -> int:
        """The length of the scratch array `found`."""
        return len(self.index.airspaces) + 1

    @classmethod
    def read(cls, files: Sequence[tuple[str, bytes]]) -> "Airspace":
        volumes: list[tuple[str, Levels]] = []
        zones, notes = Zones.from_geojson([]).index, []
        if files:  # only then is shapely imported
            from wakeline.geo.zone_file import read_zones
            from wakeline.geo.zone_shapes import edges_of

            shapes: list[Any] = []
            for name, content in files:
                for levels, geojson in _by_levels(name, content):
                    found, remarks = read_zones([(name, geojson)])
                    volumes += [(zone, levels) for zone in found]
                    shapes += found.values()
                    notes += remarks
            zones = build_index(*edges_of(shapes))
        numbers = {name: n for n, name in enumerate(dict.fromkeys(name for name, _ in volumes))}
        index = AirspaceIndex(
            zones,
            np.array([numbers[name] for name, _ in volumes], np.int32),
            np.array([levels[0] for _, levels in volumes], np.float64),
            np.array([levels[1] for _, levels in volumes], np.float64),
        )
        return cls(list(numbers), index, notes)


@inline
def airspaces_at(
    index: AirspaceIndex, lat: float, lon: float, altitude_ft: float, found: Array
) -> int:
    """Put the airspaces that hold a point into `found`, each once. Returns how many.

    A volume includes its floor but not its ceiling. A NaN altitude is at every level.
    """
    count = 0
    for place in range(zones_at(index.zones, lat, lon, found)):
        zone = found[place]
        wanted = not (altitude_ft < index.floors_ft[zone] or altitude_ft >= index.ceilings_ft[zone])
        for earlier in range(count):
            wanted &= found[earlier] != index.airspaces[zone]
        if wanted:
            found[count] = index.airspaces[zone]
            count += 1
    return count


def _by_levels(name: str, content: bytes) -> list[tuple[Levels, bytes]]:
    """A file as GeoJSON, in one document for each pair of levels."""
    document: Any = {"type": "FeatureCollection"}
    if _JSON.match(content):
        try:
            document = json.loads(content)
            features = [(_levels_of(f.get("properties") or {}), f) for f in document["features"]]
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return [(_UNLIMITED, content)]  # a bare shape, or else read_zones says what is wrong
    else:
        features = list(_are_polygons(name, content))
    groups = defaultdict(list)
    for levels, feature in features:
        if feature.get("geometry"):
            groups[levels].append(feature)
    return [
        (levels, json.dumps(document | {"features": members}).encode())
        for levels, members in (groups or {_UNLIMITED: []}).items()
    ]


def _levels_of(properties: dict[str, Any]) -> Levels:
    folded = {fold(key): str(value).upper().removeprefix("FL") for key, value in properties.items()}

    def level(keys: Sequence[str], otherwise: float) -> float:
        texts = (folded[key].strip() for key in keys if key in folded)
        return next((float(t) for t in texts if re.fullmatch(r"\d+\.?\d*", t)), otherwise)

    return _levels(level(_FLOOR_KEYS, 0), level(_CEILING_KEYS, 999))


def _levels(floor_fl: float, ceiling_fl: float) -> Levels:
    """Level 0 is the ground, which may be below it, and 999 or no ceiling is unlimited."""
    return (
        100 * floor_fl if floor_fl > 0 else -math.inf,
        100 * ceiling_fl if 0 < ceiling_fl < 999 else math.inf,
    )


def _are_polygons(name: str, content: bytes) -> Iterator[tuple[Levels, dict[str, Any]]]:
    """A header (vertex count; floor and ceiling 5th and 6th; name 15th), then `lat lon` lines in
    minutes of arc."""
    text = content.decode("utf-8-sig", errors="replace")
    rows = ((number, line.split()) for number, line in enumerate(text.splitlines(), 1))
    rows = ((number, row) for number, row in rows if row and not row[0].startswith(("#", "\x1a")))
    for number, header in rows:
        try:
            if len(header) < _HEADER_FIELDS:
                raise ValueError
            levels, ring = _levels(float(header[4]), float(header[5])), []
            for _ in range(int(header[0])):
                number, vertex = next(rows, (number + 1, []))
                lat, lon = vertex
                ring.append([float(lon) / 60, float(lat) / 60])
        except ValueError:
            raise InputError(
                f"{name} is not GeoJSON, and from line {number} on not the .are layout (a header "
                "of 15 fields, then as many `lat lon` lines as it counts); export it again."
            ) from None
        properties = {"name": " ".join(header[_HEADER_FIELDS - 1 :])}
        geometry = {"type": "Polygon", "coordinates": [ring]}
        yield levels, {"type": "Feature", "properties": properties, "geometry": geometry}
