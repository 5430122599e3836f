"""What apparent fishing looks like, as data: thresholds by profile, and profiles by gear."""

import re

from wakeline.core.settings import Setting
from wakeline.sea.activity_topic import MEASURES

PROFILES: dict[str, dict[str, float]] = {
    # Lines are set at nearly steaming speed, so only the day's doubling back gives them away.
    "longline": {
        "max_speed_kn": 8.5,
        "min_shore_m": 5000,
        "min_arch_chord_24h": 1.1,
        "min_top_speed_24h_kn": 0.5,
    },
    "line_haul": {
        "min_speed_kn": 0.3,
        "max_speed_kn": 5,
        "min_shore_m": 5000,
        "min_arch_chord_24h": 1.02,
        "min_top_speed_24h_kn": 0.5,
    },
    "trawl": {"min_speed_kn": 3, "max_speed_kn": 4.5, "min_shore_m": 500, "max_mean_speed_kn": 6},
    # Shrimp are towed for at the speed of a pause between tows, but steadily.
    "slow_trawl": {
        "min_speed_kn": 1.5,
        "max_speed_kn": 3,
        "min_shore_m": 500,
        "min_mean_speed_kn": 1.5,
        "max_mean_speed_kn": 3,
        "min_slow_motion_min": 25,
        "min_reach_m": 1200,
    },
    "dredge": {
        "min_speed_kn": 0.3,
        "max_speed_kn": 4.5,
        "min_shore_m": 50,
        "max_mean_speed_kn": 5.5,
        "min_reach_m": 20,
    },
    "pots": {
        "min_speed_kn": 0.3,
        "max_speed_kn": 5,
        "min_shore_m": 200,
        "max_mean_speed_kn": 7.5,
        "min_reach_m": 100,
    },
    # Creels lie against the rocks, nearer than the coastline is mapped.
    "creel": {"min_speed_kn": 0.1, "max_speed_kn": 2, "min_shore_m": 0, "min_reach_m": 100},
    "gillnet": {"min_speed_kn": 0.3, "max_speed_kn": 3, "min_shore_m": 200, "min_reach_m": 100},
    "purse_seine": {"max_speed_kn": 2.5, "min_shore_m": 500, "min_reach_m": 200},
    # The rest are for unknown gear. Few fishing vessels cruise above 14 kn; most merchant ships do.
    "working": {
        "min_speed_kn": 1,
        "max_speed_kn": 5,
        "min_shore_m": 1000,
        "min_slow_motion_min": 10,
        "min_mean_speed_kn": 1.2,
        "max_mean_speed_kn": 6.5,
        "min_reach_m": 300,
        "min_arch_chord_max": 1.2,
        "max_top_speed_24h_kn": 14,
    },
    "zigzag": {
        "min_speed_kn": 1.5,
        "max_speed_kn": 5,
        "min_shore_m": 1000,
        "min_slow_motion_min": 20,
        "min_mean_speed_kn": 1.5,
        "min_reach_m": 300,
        "min_arch_chord": 1.1,
        "min_mean_turn_deg": 8,
    },
    "circling": {
        "min_speed_kn": 1,
        "max_speed_kn": 4.5,
        "min_shore_m": 50,
        "min_slow_motion_min": 15,
        "min_mean_speed_kn": 1.2,
        "max_mean_speed_kn": 4,
        "min_reach_m": 30,
        "min_arch_chord": 2,
        "min_mean_turn_deg": 45,
    },
    "creeping": {
        "min_speed_kn": 0.3,
        "max_speed_kn": 2,
        "min_shore_m": 0,
        "min_slow_motion_min": 20,
        "min_slow_motion_3h_min": 30,
        "min_mean_speed_kn": 0.5,
        "max_mean_speed_kn": 4,
        "min_reach_m": 300,
        "min_arch_chord_max": 1.5,
        "max_top_speed_24h_kn": 14,
    },
    "ocean": {
        "max_speed_kn": 8.5,
        "min_shore_m": 100_000,
        "min_arch_chord_24h": 1.2,
        "min_top_speed_24h_kn": 1,
        "max_top_speed_24h_kn": 14,
    },
    # Evidence enough even against a vessel that says it is of another type.
    "long_zigzag": {
        "min_speed_kn": 1.5,
        "max_speed_kn": 5,
        "min_shore_m": 3000,
        "min_slow_motion_min": 20,
        "min_slow_motion_3h_min": 60,
        "min_mean_speed_kn": 1.5,
        "min_reach_m": 300,
        "min_arch_chord": 1.25,
        "min_mean_turn_deg": 10,
    },
    "long_tow": {
        "min_speed_kn": 2,
        "max_speed_kn": 5,
        "min_shore_m": 3000,
        "min_slow_motion_3h_min": 150,
        "min_mean_speed_kn": 1.5,
        "min_reach_m": 300,
        "min_arch_chord_max": 2,
    },
}
"""A position fits a profile if it meets every threshold: `min_` or `max_`, then a measure."""

UNKNOWN = "unknown"
OTHER_TYPE = "other ship type"

GEAR_PROFILES = {
    UNKNOWN: ("working", "zigzag", "circling", "creeping", "ocean", "long_tow"),
    OTHER_TYPE: ("long_zigzag", "long_tow"),
    "longline": ("longline", "line_haul", "working"),
    "trawl": ("trawl", "slow_trawl"),
    "dredge": ("dredge",),
    "pots": ("pots",),
    "creel": ("creel",),
    "gillnet": ("gillnet",),
    "purse_seine": ("purse_seine",),
}
"""A position is apparent fishing if it fits any profile of its gear."""

OTHER_SHIP_TYPES = (*range(31, 38), *range(40, 56), *range(58, 90))
"""Tugs, works, navy, yachts, fast craft, pilots, rescue, passenger ships, cargo ships, tankers."""

# Words, then the FAO's abbreviations. The first match wins.
_GEAR_WORDS = {
    "creel": r"creel",
    "longline": r"long ?lin|\bll[sd]?\b",
    "trawl": r"trawl|(danish|scottish) sein|\b(ot[bmt]|pt[bm]|tbb|sdn|ssc)\b",
    "dredge": r"dredge|\b(drb|hmd)\b",
    "pots": r"\b(pot(s|ter|ting)?|traps?|fpo)\b",
    "gillnet": r"(gill|drift|set) ?net|trammel|fixed gear|\b(gn[sd]?|gtr)\b",
    "purse_seine": r"purse|sein|\bps\b",
}

SETTINGS = (
    Setting("gear", UNKNOWN, "The gear of vessels whose rows name none.", (UNKNOWN, *_GEAR_WORDS)),
    *(
        Setting(
            f"{profile}.{name}",
            default,
            f"{'Lower' if name[:3] == 'min' else 'Upper'} limit on the {MEASURES[name[4:]]}.",
        )
        for profile, thresholds in PROFILES.items()
        for name, default in thresholds.items()
    ),
)


def recognise_gear(text: str) -> str | None:
    words = re.sub(r"[\W_]+", " ", text.lower())
    return next((gear for gear, pattern in _GEAR_WORDS.items() if re.search(pattern, words)), None)
