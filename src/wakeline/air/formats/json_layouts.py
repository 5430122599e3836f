"""One aircraft or point as readsb, dump1090, Flightradar24 and OpenSky lay it out in JSON.

Each function gives a record for `tidy_records`, or raises ValueError.
"""

import math
import re
from dataclasses import dataclass
from typing import Any

import msgspec

from wakeline.air.formats.fields import FOOT_M
from wakeline.geo.sphere import KNOT_M_S

Record = dict[str, Any]
_Number = float | None
_Text = str | None

_GNSS_ALTITUDE = 8  # among the flags of a trace's point
_STARTS_WITH_ID = re.compile(rb'\[\s*"[^"]*"\s*,\s*"')


@dataclass
class Envelope:
    """What a document says of all its items."""

    time_s: float = math.nan
    icao24: _Text = None
    registration: _Text = None
    aircraft_type: _Text = None


class _Aircraft(msgspec.Struct):
    hex: _Text = None
    flight: _Text = None
    r: _Text = None
    t: _Text = None
    squawk: _Text = None
    lat: _Number = None
    lon: _Number = None
    alt_baro: float | _Text = None
    alt_geom: _Number = None
    gs: _Number = None
    track: _Number = None
    baro_rate: _Number = None
    geom_rate: _Number = None
    seen: _Number = None
    seen_pos: _Number = None
    altitude: float | _Text = None  # these three are older versions' names
    speed: _Number = None
    vert_rate: _Number = None


class _Point(msgspec.Struct, array_like=True):
    after_s: float
    lat: _Number
    lon: _Number
    altitude: float | _Text
    speed: _Number
    track: _Number
    flags: int = 0
    rate: _Number = None
    details: _Aircraft | None = None
    source: _Text = None
    gnss_altitude: _Number = None


class _Flightradar(msgspec.Struct, array_like=True):
    address: _Text
    lat: _Number
    lon: _Number
    track: _Number
    altitude: _Number
    speed: _Number
    squawk: int | _Text
    receiver: Any
    aircraft_type: _Text
    registration: _Text
    time_s: _Number
    origin: _Text
    destination: _Text
    flight_number: _Text
    on_ground: int | bool | None
    rate: _Number
    callsign: _Text
    is_glider: Any = None
    airline: _Text = None


class _State(msgspec.Struct, array_like=True):
    address: str
    callsign: _Text
    country: _Text
    position_time_s: _Number
    time_s: _Number
    lon: _Number
    lat: _Number
    altitude_m: _Number
    on_ground: bool | None
    speed_m_s: _Number
    track: _Number
    rate_m_s: _Number
    sensors: Any
    gnss_altitude_m: _Number
    squawk: _Text


_read_aircraft = msgspec.json.Decoder(_Aircraft, strict=False).decode
_read_point = msgspec.json.Decoder(_Point, strict=False).decode
_read_flightradar = msgspec.json.Decoder(_Flightradar, strict=False).decode
_read_state = msgspec.json.Decoder(_State, strict=False).decode


def _either(value: Any, other: Any) -> Any:
    return other if value is None else value


def _height(altitude: float | _Text, column: str = "altitude_ft") -> Record:
    if isinstance(altitude, str):
        if "ground" in altitude.lower():
            return {"on_ground": True}
        altitude = float(altitude) if altitude else None
    return {} if altitude is None else {column: altitude, "on_ground": False}


def aircraft(text: bytes, envelope: Envelope) -> Record:
    if text.startswith(b"["):
        return flightradar(text, None)
    seen = _read_aircraft(text)
    age_s = seen.seen if seen.lat is None else _either(seen.seen_pos, seen.seen)
    return {
        "time": round(envelope.time_s - (age_s or 0), 3),
        "icao24": seen.hex,
        "callsign": seen.flight,
        "registration": seen.r,
        "aircraft_type": seen.t,
        "squawk": seen.squawk,
        "lat": seen.lat,
        "lon": seen.lon,
        "gnss_altitude_ft": seen.alt_geom,
        "ground_speed_kt": _either(seen.gs, seen.speed),
        "track_deg": seen.track,
        "vertical_rate_ft_min": _either(seen.baro_rate, _either(seen.vert_rate, seen.geom_rate)),
    } | _height(_either(seen.alt_baro, seen.altitude))


def trace_point(text: bytes, envelope: Envelope) -> Record:
    point = _read_point(text)
    column = "gnss_altitude_ft" if point.flags & _GNSS_ALTITUDE else "altitude_ft"
    return {
        "time": round(envelope.time_s + point.after_s, 3),
        "icao24": envelope.icao24,
        "callsign": point.details and point.details.flight,
        "registration": envelope.registration,
        "aircraft_type": envelope.aircraft_type,
        "squawk": point.details and point.details.squawk,
        "lat": point.lat,
        "lon": point.lon,
        "gnss_altitude_ft": point.gnss_altitude,
        "ground_speed_kt": point.speed,
        "track_deg": point.track,
        "vertical_rate_ft_min": point.rate,
    } | _height(point.altitude, column)


def flightradar(text: bytes, key: _Text) -> Record:
    if _STARTS_WITH_ID.match(text):
        _, first, rest = text.split(b'"', 2)
        key, text = first.decode(), b"[" + rest.partition(b",")[2]
    seen = _read_flightradar(text)
    measures = {
        "altitude_ft": None if seen.on_ground and not seen.altitude else seen.altitude,
        "ground_speed_kt": seen.speed,
        "track_deg": seen.track,
        "vertical_rate_ft_min": seen.rate,
        "on_ground": None if seen.on_ground is None else bool(seen.on_ground),
    }
    if not (seen.lat or seen.lon):  # then zero stands for unknown
        measures = {name: value or None for name, value in measures.items()}
    # A feeder's keys are addresses, and stay the same from one flight to the next.
    is_address = seen.address and key and key.lower().lstrip("x") == seen.address.lower()
    return measures | {
        "time": seen.time_s,
        "icao24": seen.address,
        "flight_key": None if is_address else key,
        "callsign": seen.callsign,
        "registration": seen.registration,
        "aircraft_type": seen.aircraft_type,
        "squawk": str(seen.squawk) if seen.squawk not in (None, 0, "0000") else None,
        "lat": seen.lat,
        "lon": seen.lon,
        "origin": seen.origin,
        "destination": seen.destination,
        "airline": seen.airline,
    }


def state_vector(text: bytes, envelope: Envelope) -> Record:
    state = _read_state(text)

    def scaled(value: _Number, unit: float) -> _Number:
        return None if value is None else round(value / unit, 6)

    return {
        "time": _either(state.position_time_s, state.time_s),
        "icao24": state.address,
        "callsign": state.callsign,
        "squawk": state.squawk,
        "lat": state.lat,
        "lon": state.lon,
        "altitude_ft": scaled(state.altitude_m, FOOT_M),
        "gnss_altitude_ft": scaled(state.gnss_altitude_m, FOOT_M),
        "ground_speed_kt": scaled(state.speed_m_s, KNOT_M_S),
        "track_deg": state.track,
        "vertical_rate_ft_min": scaled(state.rate_m_s, FOOT_M / 60),
        "on_ground": state.on_ground,
    }
