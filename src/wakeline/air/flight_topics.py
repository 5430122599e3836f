"""What the air pipeline finds out about flights."""

import pyarrow as pa

from wakeline.air.levels import PHASE_COLUMNS
from wakeline.air.track_topics import LEGS, OF_FLIGHT, POSITIONS, SPAN, typed
from wakeline.core.columns import TIME
from wakeline.core.topic import TURN, Citation, Parents, Topic

_TEXT, _FLAG, _F32, _F64 = pa.string(), pa.bool_(), pa.float32(), pa.float64()
_OF_LEG = [TURN, ("leg", pa.int64())]
_OF_MATCH = [*SPAN, ("match", pa.int64())]

_WHO = typed(_TEXT, "callsign airline origin destination aircraft_type status")
_WHENCE = [
    *typed(_TEXT, "icao24 registration flight_key origin_from destination_from type_from"),
    *typed(_F64, "origin_lat origin_lon destination_lat destination_lon"),
    ("departure_seen", _FLAG),  # first seen within 40 NM of the origin
    ("plan_file", _TEXT),
    ("plan_line", pa.int64()),
    *typed(_F64, "plan_flown_km plan_achieved_km plan_fuel_kg plan_charges_eur"),
    ("model", _TEXT),
    ("substitute", _FLAG),
    ("start_mass_kg", _F64),
    ("weather", _TEXT),
    ("forecast_time", TIME),
    *typed(_FLAG, "standard_atmosphere nearest_rates"),
]

# A row of `air.legs` with its plan, airports, model and forecast.
MATCHES = Topic(
    "air.matches",
    pa.schema(
        [
            *OF_FLIGHT,
            *_WHO,
            *_WHENCE,
            *typed(_TEXT, "plan_sha256 weather_sha256 plan_reason fuel_reason"),
            *typed(_F64, "origin_ft destination_ft weight_factor"),
            ("departure_time", TIME),  # which chooses the rates
            ("from_departure", _FLAG),  # whether fuel counts from the take-off
            *typed(_FLAG, "has_references closes"),
            *_OF_LEG,
        ]
    ),
    by="aircraft",
    key="flight",
    parents=(Parents(LEGS.name, "leg"),),
    cites=(
        Citation("plan", ("plan_file", "plan_line", "plan_sha256")),
        Citation("weather", ("weather", "weather_sha256", "forecast_time", "standard_atmosphere")),
        Citation("model", ("model", "substitute", "start_mass_kg")),
    ),
)

REFERENCE_TOTALS = ("distance_km", "time_s", "fuel_kg", "charges_eur", "cost_eur")
REFERENCE_POINTS = ("lat", "lon", "altitude_ft", "tas_kt", *REFERENCE_TOTALS)
REFERENCES = Topic(
    "air.references",
    pa.schema(
        [
            *OF_FLIGHT,
            *typed(_TEXT, "reference kind"),
            ("with_weather", _FLAG),
            *typed(_F32, " ".join([*REFERENCE_TOTALS, "top_ft"])),
            *((f"points_{name}", pa.list_(_F32)) for name in REFERENCE_POINTS),
            *_OF_LEG,
        ]
    ),
    by="aircraft",
    key="reference",
    parents=(Parents(LEGS.name, "leg"),),
)

_TRACED = (Parents(POSITIONS.name, "parent_first", "parent_last"), Parents(MATCHES.name, "match"))
INDICATORS = (
    "kea_pct kep_pct vea_pct fea_pct cea_pct fep_pct fea_fw_pct cea_cw2_pct fea_user_pct "
    "cea_user_pct flown_km achieved_km fuel_kg co2_kg cost_eur"
)
STATE = "tas_kt mass_kg fuel_flow_kg_h climb_level_s descent_level_s"
MARKS = "partial standard_atmosphere nearest_rates"
EFFICIENCY = Topic(
    "air.efficiency",
    pa.schema(
        [*OF_FLIGHT, *typed(_F32, f"{INDICATORS} {STATE}"), *typed(_FLAG, MARKS), *_OF_MATCH]
    ),
    by="aircraft",
    parents=_TRACED,
)

# The two sides of each ratio, so that groups of flights can be summed before dividing.
TOTALS = (
    "charges_eur geodesic_fuel_kg min_fuel_kg min_cost_eur mean_altitude_ft min_fuel_altitude_ft "
    "distance_km bridged_pct entry_km entry_lat entry_lon exit_km exit_lat exit_lon"
)
NO_ALTITUDES = "altitudes missing or too low for the speed"
PHASES = [f"{phase}_{name}" for phase in ("climb", "descent") for name in PHASE_COLUMNS]
FLIGHTS = Topic(
    "air.flights",
    pa.schema(
        [
            *OF_FLIGHT,
            *_WHO,
            ("complete", _FLAG),
            *typed(_F64, INDICATORS),
            *typed(_TEXT, "kea_reason fuel_reason plan_reason"),
            *typed(TIME, "start_time end_time"),
            ("positions", pa.int64()),
            ("arrival_seen", _FLAG),
            *typed(_F64, TOTALS),
            *((name, pa.int32() if name.endswith("offs") else _F64) for name in PHASES),
            *_WHENCE,
            ("retracted", _FLAG),  # its few positions have turned out to be wrong
            *_OF_MATCH,
        ]
    ),
    by="aircraft",
    key="flight",
    parents=_TRACED,
)

# One stay of a flight in an airspace. `time` is that of its exit, or of its last position so far.
CROSSINGS = Topic(
    "air.crossings",
    pa.schema(
        [
            *OF_FLIGHT,
            *typed(_TEXT, "crossing airspace"),
            ("entry_time", TIME),
            *typed(_F64, "entry_km entry_lat entry_lon exit_km exit_lat exit_lon"),
            *SPAN,
        ]
    ),
    by="aircraft",
    key="crossing",
    parents=_TRACED[:1],
)
