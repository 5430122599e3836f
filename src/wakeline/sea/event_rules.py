"""The kinds of sea event, their thresholds, and how a stored event measures up to them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from wakeline.core.columns import HOUR_US, MINUTE_US
from wakeline.core.settings import Setting, Settings
from wakeline.core.stage import Rule
from wakeline.sea.topics import STATUS_FISHING, STATUS_UNDEFINED

KINDS = ("fishing", "unreported_fishing", "zone_visit", "fishing_in_zone")
FISHING, UNREPORTED_FISHING, ZONE_VISIT, FISHING_IN_ZONE = range(len(KINDS))

ENDINGS = (None, "stopped", "left", "reported", "silent", "jumped", "new_track", "zone_removed")
GOES_ON, STOPPED, LEFT, REPORTED, SILENT, JUMPED, NEW_TRACK, ZONE_REMOVED = range(len(ENDINGS))

SETTINGS = (
    Setting("fishing.min_minutes", 20, "Fishing becomes an event after this long."),
    Setting("fishing.min_positions", 6, "Positions judged as fishing that an event needs."),
    Setting("fishing.min_km", 0.5, "Distance that a vessel must cover while fishing."),
    Setting("fishing.max_mean_kn", 10, "Fishing must average less than this speed."),
    Setting("fishing.min_share", 0.3, "Share of positions that must be judged as fishing."),
    Setting("fishing.long_minutes", 60, "Fishing that lasts this long need cover no distance."),
    Setting("fishing.long_positions", 3, "Positions that are enough after fishing.long_minutes."),
    Setting("fishing.flicker_minutes", 10, "A shorter pause may take the vessel any distance."),
    Setting("fishing.pause_minutes", 60, "A pause this long ends a fishing event."),
    Setting("fishing.pause_km", 2, "A pause that takes the vessel this far ends a fishing event."),
    Setting("fishing.max_step_km", 10, "A longer step, above fishing.max_mean_kn, ends an event."),
    Setting(
        "zone.exit_m", 250, "A vessel has left once outside and this far from its last fix in."
    ),
    Setting("zone.rest_kn", 1, "Below this speed a vessel in a zone is at rest."),
    Setting("zone.rest_gap_hours", 24, "Time without evidence that ends a visit at rest."),
    Setting("events.gap_hours", 2, "Time without evidence that ends an event."),
    Setting(
        "events.sparse_gap_hours", 12, "The same for a vessel that is heard only now and then."
    ),
    Setting("events.revise_minutes", 15, "Time between revisions of an open event."),
)


class Limits(NamedTuple):
    """The settings in the form and units that kernels use."""

    min_us: int
    min_positions: float
    min_m: float
    max_mean_kn: float
    min_share: float
    long_us: int
    long_positions: float
    flicker_us: int
    pause_us: int
    pause_m: float
    max_step_m: float
    exit_m: float
    rest_kn: float
    rest_gap_us: int
    gap_us: int
    sparse_gap_us: int
    revise_us: int
    cites_spell: bool = True
    """In version 1, the parents of fishing in a zone were only the span inside the zone."""

    @classmethod
    def of(cls, settings: Settings) -> "Limits":
        return cls(
            min_us=round(settings["fishing.min_minutes"] * MINUTE_US),
            min_positions=float(settings["fishing.min_positions"]),
            min_m=1000.0 * settings["fishing.min_km"],
            max_mean_kn=float(settings["fishing.max_mean_kn"]),
            min_share=float(settings["fishing.min_share"]),
            long_us=round(settings["fishing.long_minutes"] * MINUTE_US),
            long_positions=float(settings["fishing.long_positions"]),
            flicker_us=round(settings["fishing.flicker_minutes"] * MINUTE_US),
            pause_us=round(settings["fishing.pause_minutes"] * MINUTE_US),
            pause_m=1000.0 * settings["fishing.pause_km"],
            max_step_m=1000.0 * settings["fishing.max_step_km"],
            exit_m=float(settings["zone.exit_m"]),
            rest_kn=float(settings["zone.rest_kn"]),
            rest_gap_us=round(settings["zone.rest_gap_hours"] * HOUR_US),
            gap_us=round(settings["events.gap_hours"] * HOUR_US),
            sparse_gap_us=round(settings["events.sparse_gap_hours"] * HOUR_US),
            revise_us=round(settings["events.revise_minutes"] * MINUTE_US),
        )


def explain(row: Mapping[str, Any], settings: Settings) -> list[Rule]:
    """Each rule behind one row of `sea.events`, with the row's value and the threshold."""
    rules = [] if row["kind"] == KINDS[ZONE_VISIT] else _fishing_rules(row, settings)
    if row["kind"] == KINDS[UNREPORTED_FISHING]:
        status = row["nav_status"]
        wanted = f"broadcast, and neither {STATUS_FISHING} (fishing) nor {STATUS_UNDEFINED}"
        passed = status not in (None, STATUS_FISHING, STATUS_UNDEFINED)
        rules.append(Rule("navigational status", status, wanted, passed))
    if row["zone"] is not None:
        inside = row["positions"]
        rules.append(Rule(f"positions inside {row['zone']}", inside, "at least 1", inside >= 1))
    return rules


def _fishing_rules(row: Mapping[str, Any], settings: Settings) -> list[Rule]:
    def at_least(name: str, column: str, setting: str, unit: str = "", why: str = "") -> Rule:
        least = settings[setting]
        return Rule(name, row[column], f"at least {least:g}{unit}{why}", row[column] >= least)

    long_minutes = settings["fishing.long_minutes"]
    positions = at_least("positions fishing", "fishing_positions", "fishing.min_positions")
    distance = at_least("distance fishing", "fishing_km", "fishing.min_km", " km")
    if row["fishing_minutes"] >= long_minutes:
        why = f" after {long_minutes:g} min"
        if not positions.passed:
            positions = at_least(
                positions.name, "fishing_positions", "fishing.long_positions", why=why
            )
        if not distance.passed:
            distance = Rule(distance.name, distance.value, f"any{why}", True)
    speed_kn, most_kn = row["fishing_speed_kn"], settings["fishing.max_mean_kn"]
    return [
        at_least("time fishing", "fishing_minutes", "fishing.min_minutes", " min"),
        positions,
        distance,
        Rule("mean speed", speed_kn, f"under {most_kn:g} kn", speed_kn < most_kn),
        at_least("share of positions fishing", "fishing_share", "fishing.min_share"),
    ]
