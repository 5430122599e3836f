"""Turns ADS-B's compact position reports into positions, as frames arrive.

A frame gives a position within a zone. Even and odd frames use different zones, so a pair tells
which zone it is, if the aircraft has hardly moved between them. On the ground the zones are a
quarter the size, and a pair leaves eight places on Earth.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from wakeline.air.airports import Airports
from wakeline.geo.sphere import distance_m

Position = tuple[float, float]

_STEPS = 1 << 17  # across a zone
_PAIR_S, _SURFACE_PAIR_S = 10.0, 25.0
_RECENT_S = 120.0  # in which no aircraft crosses half a zone
_AGREEING_M, _AIRPORT_M = 30_000.0, 5_000.0


class Frame(NamedTuple):
    line: int
    time_s: float
    """NaN if unknown."""
    odd: int
    on_surface: bool
    lat_steps: int
    lon_steps: int

    @property
    def span_deg(self) -> int:
        return 90 if self.on_surface else 360


@dataclass
class Locator:
    """Follows one aircraft."""

    frames: list[Frame | None] = field(default_factory=lambda: [None, None])
    solutions: list[Position | None] = field(default_factory=lambda: [None, None])
    last: Position | None = None
    last_time_s: float = math.nan

    def locate(self, frame: Frame) -> tuple[Position | None, Frame | None]:
        """Where a frame puts the aircraft, if that is certain, and the other frame it took."""
        self.frames[frame.odd], other = frame, self.frames[1 - frame.odd]
        window_s = _SURFACE_PAIR_S if frame.on_surface else _PAIR_S
        if other and (
            other.on_surface != frame.on_surface or abs(frame.time_s - other.time_s) > window_s
        ):
            other = None
        position = self._near_last(frame) if frame.on_surface or not other else None
        if position:
            other = None
        elif other:
            position = _at_airport(frame, other) if frame.on_surface else _paired(frame, other)
            if math.isnan(frame.time_s - other.time_s):
                # With no times, a stale pair shows itself by disagreeing with the next.
                self.solutions[frame.odd], check = position, self.solutions[1 - frame.odd]
                agreed = position and check and distance_m(*position, *check) < _AGREEING_M
                position = position if agreed else None
        if position is None:
            return None, None
        self.last, self.last_time_s = position, frame.time_s
        return position, other

    def _near_last(self, frame: Frame) -> Position | None:
        recent = abs(frame.time_s - self.last_time_s) <= _RECENT_S
        if not (self.last and (recent or frame.on_surface)):
            return None
        position = _near(frame, self.last)
        sure = abs(position[0]) <= 90 and (recent or distance_m(*position, *self.last) < _AIRPORT_M)
        return position if sure else None


def _zones(lat: float) -> int:
    """How many even zones of longitude there are at a latitude."""
    if abs(lat) >= 87:
        return 2 if abs(lat) == 87 else 1
    cosine = 1 - (1 - math.cos(math.pi / 30)) / math.cos(math.radians(lat)) ** 2
    return min(59, int(2 * math.pi / math.acos(cosine)))


def _wrapped(lon: float) -> float:
    return (lon + 180) % 360 - 180


def _near(frame: Frame, reference: Position) -> Position:
    def closest(known: float, size: float, steps: int) -> float:
        return size * (round(known / size - steps / _STEPS) + steps / _STEPS)

    lat = closest(reference[0], frame.span_deg / (60 - frame.odd), frame.lat_steps)
    size = frame.span_deg / max(1, _zones(lat) - frame.odd)
    return lat, _wrapped(closest(reference[1], size, frame.lon_steps))


def _paired(frame: Frame, other: Frame, southern: bool = False) -> Position | None:
    even, odd = (other, frame) if frame.odd else (frame, other)
    zone, lats = math.floor((59 * even.lat_steps - 60 * odd.lat_steps) / _STEPS + 0.5), []
    for one in (even, odd):
        lat = frame.span_deg * (zone % (60 - one.odd) + one.lat_steps / _STEPS) / (60 - one.odd)
        lats.append(lat - frame.span_deg * (southern or lat >= 270))
    count = _zones(lats[0])
    if max(map(abs, lats)) > 90 or count != _zones(lats[1]):
        return None
    zone = math.floor(((count - 1) * even.lon_steps - count * odd.lon_steps) / _STEPS + 0.5)
    count = max(1, count - frame.odd)
    lon = frame.span_deg * (zone % count + frame.lon_steps / _STEPS) / count
    return lats[frame.odd], _wrapped(lon)


def _at_airport(frame: Frame, other: Frame) -> Position | None:
    airports, pairs = Airports.read(), (_paired(frame, other, south) for south in (False, True))
    places = [(p[0], _wrapped(p[1] + 90 * quarter)) for p in pairs if p for quarter in range(4)]
    places = [place for place in places if airports.nearest(*place, _AIRPORT_M / 1000)]
    return places[0] if len(places) == 1 else None
