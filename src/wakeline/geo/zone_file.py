"""Reads named polygons from GeoJSON (RFC 7946), and from much that only resembles it."""

import gc
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from wakeline.core.columns import Array
from wakeline.errors import InputError
from wakeline.geo.zone_shapes import Polygon, valid_polygons

# The properties that name a zone, best first.
_NAME_KEYS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        "name",
        "navn|title|label|nom|nombre|naam|namn",
        "(name|navn)[_:].*|(area|site|zone|mpa|omr.+de|offisielt)_?(name|navn)",
        ".*(name|navn)",
        "id",
        ".*_id",
        "fid|gid|objectid|wdpaid|mrgid|code",
    )
]
# ETRS89 (4258) and NAD83 (4269, CRS83) are within 2 m of WGS84. Their projections are not.
_WGS84 = re.compile(
    r"CRS:?8[34]|\b(4326|4979|4258|4269)\b|^(WGS ?84|ETRS ?89|NAD ?83)$", re.IGNORECASE
)
_REPROJECT = "convert it with `ogr2ogr -t_srs EPSG:4326 out.geojson FILE`."
_MOST_NESTING = 32


class _Unusable(Exception):
    """The cause and the cure, to follow the file's name."""


def read_zones(files: Sequence[tuple[str, bytes]]) -> tuple[dict[str, list[Polygon]], list[str]]:
    """The valid polygons of each zone by name, and notes on what was repaired or skipped."""
    zones: dict[str, list[Polygon]] = {}
    notes: list[str] = []
    numbers = count(1)
    for file_name, content in files:
        collecting = gc.isenabled()
        gc.disable()  # or a third of the time goes on looking for cycles among the positions
        try:
            found, remarks = _read_file(content, numbers)
        except _Unusable as error:
            raise InputError(f"The zone file {file_name} {error}") from None
        finally:
            if collecting:
                gc.enable()
        for name, polygon in found:
            zones.setdefault(name, []).append(polygon)
        notes += [f"{what} in {file_name}: {_listed(names)}." for what, names in remarks.items()]
    return zones, notes


def _read_file(
    content: bytes, numbers: Iterator[int]
) -> tuple[list[tuple[str, Polygon]], dict[str, list[str]]]:
    found: list[tuple[str, Polygon]] = []
    remarks: dict[str, list[str]] = {}

    def note(name: str, what: str) -> None:
        remarks.setdefault(what, []).append(name)

    for feature in _members(_parsed(content), "FeatureCollection", "features"):
        number = next(numbers)
        name = _name(feature) or f"zone {number}"
        shape = feature.get("geometry", feature)
        for geometry in _members(shape, "GeometryCollection", "geometries"):
            polygons = _polygons(geometry, name)
            if not polygons:
                note(name, "Skipped what is not a polygon")
            for rings in polygons:
                found += [(name, part) for part in valid_polygons(rings, partial(note, name))]
    if not found:
        raise _Unusable("holds no polygon with an area; give GeoJSON Polygons or MultiPolygons.")
    return found, remarks


def _parsed(content: bytes) -> Any:
    try:
        return json.loads(content)
    except RecursionError:
        raise _Unusable("is nested too deeply to be GeoJSON; export it again.") from None
    except UnicodeDecodeError:
        raise _Unusable("is not UTF-8 text; export it as GeoJSON in UTF-8.") from None
    except ValueError as error:
        raise _Unusable(f"is not JSON ({error}); export it as GeoJSON.") from None


def _members(item: Any, collection: str, key: str, depth: int = 0) -> Iterator[dict[str, Any]]:
    """The objects in a collection or plain list, however nested, or else the object itself."""
    if depth > _MOST_NESTING:
        raise _Unusable("is nested too deeply to be GeoJSON; export it again.")
    if isinstance(item, list):
        for member in item:
            yield from _members(member, collection, key, depth + 1)
    elif isinstance(item, dict):
        _check_crs(item.get("crs"))
        if item.get("type") == collection:
            yield from _members(item.get(key), collection, key, depth + 1)
        else:
            yield item
    else:
        yield {}


def _check_crs(crs: Any) -> None:
    if isinstance(crs, dict) and isinstance(properties := crs.get("properties"), dict):
        crs = properties.get("name") or properties.get("code") or properties.get("href")
    if crs and not _WGS84.search(str(crs)):
        raise _Unusable(f"is in {str(crs)[:60]!r} rather than WGS84; {_REPROJECT}")


def _name(feature: dict[str, Any]) -> str | None:
    properties = feature.get("properties")
    pairs = list(properties.items()) if isinstance(properties, dict) else []
    pairs.append(("fid", feature.get("id")))  # often just a row number, so it comes last
    for pattern in _NAME_KEYS:
        for key, value in pairs:
            if type(value) in (str, int, float) and pattern.fullmatch(key):
                # JSON can spell half a surrogate pair, which UTF-8 cannot hold.
                text = str(value).encode(errors="replace").decode()
                if name := " ".join(text.replace("\0", " ").split()):  # dBASE pads with NUL
                    return unicodedata.normalize("NFC", name)
    return None


def _polygons(geometry: dict[str, Any], name: str) -> list[list[Array]]:
    """The rings of each polygon in a geometry."""
    kind, coordinates = geometry.get("type"), geometry.get("coordinates")
    if kind not in ("Polygon", "MultiPolygon") or not coordinates:
        return []
    try:
        parts = [coordinates] if kind == "Polygon" else coordinates
        return [[_ring(ring, name) for ring in rings] for rings in parts if rings]
    except (TypeError, ValueError, LookupError, OverflowError):
        raise _Unusable(
            f"has a {kind} ({name}) whose rings are not lists of [longitude, latitude]; "
            "export it again."
        ) from None


def _ring(positions: Any, name: str) -> Array:
    ring = np.array([[p[0] for p in positions], [p[1] for p in positions]], np.float64).T
    if ring.ndim != 2 or not np.isfinite(ring).all() or str in map(type, positions):
        raise ValueError
    outside = np.abs(ring) > (360.001, 90.001)
    if outside.any():
        lon, lat = ring[outside.any(axis=1)][0]
        swapped = abs(lon) <= 90 and abs(lat) <= 180
        raise _Unusable(
            f"has the position [{lon:.10g}, {lat:.10g}] ({name}), which is not a longitude and a "
            f"latitude in degrees; {'put the longitude first.' if swapped else _REPROJECT}"
        )
    return ring


def _listed(names: list[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - 3} more" if len(distinct) > 3 else ""
    return ", ".join(distinct[:3]) + more
