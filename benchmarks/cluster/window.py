"""All that the peers compute: over a vessel's last 30 positions, path length over end distance."""

from math import asin, cos, radians, sin, sqrt

POSITIONS, EARTH_RADIUS_M, LEAST_CHORD_M = 30, 6_371_000, 15
COMMIT_S = 5  # Quix's default; Wakeline commits fifty times as often, which costs more


def _distance_m(lat, lon, other_lat, other_lon):
    across = cos(lat) * cos(other_lat) * sin((lon - other_lon) / 2) ** 2
    return 2 * EARTH_RADIUS_M * asin(sqrt(sin((lat - other_lat) / 2) ** 2 + across))


def slide(window, lat_deg, lon_deg):
    """The next window and its ratio. Each leg is measured once, and kept."""
    lat, lon = radians(lat_deg), radians(lon_deg)
    if not window:
        return ([lat], [lon], []), 0.0
    lats, lons, legs_m = window
    legs_m.append(_distance_m(lat, lon, lats[-1], lons[-1]))
    lats.append(lat)
    lons.append(lon)
    if len(lats) > POSITIONS:
        del lats[0], lons[0], legs_m[0]
    return window, sum(legs_m) / max(LEAST_CHORD_M, _distance_m(lat, lon, lats[0], lons[0]))
