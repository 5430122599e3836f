"""Made-up tracks, and the activity stage's rows for them."""

from functools import cache

import numpy as np
import pyarrow as pa
import shapely

from wakeline.core.columns import record_batch
from wakeline.core.flow import Flow
from wakeline.core.settings import resolve
from wakeline.geo.shore import build_shore
from wakeline.sea.activity import ActivityStage
from wakeline.sea.activity_topic import ACTIVITY
from wakeline.sea.fishing import SETTINGS
from wakeline.sea.topics import POSITIONS

DEGREE_M = 111_195.08
KNOT_M_S = 1852 / 3600

# The only land is a square whose north coast runs along the equator.
RIVER, BEACH, COAST, OCEAN = (-1, 0), (0.002, 0), (0.2, 0), (20, 179.99)


@cache
def island():
    return build_shore(shapely.to_wkb(shapely.MultiPolygon([shapely.box(-5, -10, 5, 0)])))


def sail(legs, start=COAST, every_s=10, jitter_m=0.0, sog=True, seed=0):
    """Positions along legs of (minutes, knots, course in degrees)."""
    minutes, knots, course = np.array(legs, float).T
    seconds = np.arange(0, 60 * minutes.sum() + 1e-6, every_s)
    ends_s = np.r_[0, np.cumsum(60 * minutes)]
    length_m = 60 * minutes * knots * KNOT_M_S
    random = np.random.default_rng(seed)
    north_m, east_m = (
        np.interp(seconds, ends_s, np.r_[0, np.cumsum(length_m * part(np.radians(course)))])
        + random.normal(0, jitter_m, len(seconds))
        for part in (np.cos, np.sin)
    )
    lat = start[0] + north_m / DEGREE_M
    lon = start[1] + east_m / DEGREE_M / np.cos(np.radians(start[0]))
    leg = np.maximum(np.searchsorted(ends_s, seconds) - 1, 0).clip(max=len(knots) - 1)
    return {
        "time": (1.7e15 + 1e6 * seconds).astype(np.int64),
        "lat": lat,
        "lon": (lon + 180) % 360 - 180,
        "sog_kn": knots[leg] if sog else np.full(len(seconds), np.nan),
    }


def positions(track, /, **constants):
    count = len(track["time"])
    columns = {"turn": np.arange(count)} | track
    for name, value in ({"vessel": "1", "track": 0} | constants).items():
        columns.setdefault(name, pa.array([value] * count, POSITIONS.columns.field(name).type))
    return record_batch(POSITIONS.columns, columns)


def stage(settings=None):
    return ActivityStage(resolve(SETTINGS, settings or {}), island())


def activity(rows, settings=None):
    flow = Flow([stage(settings)])
    return flow.step({POSITIONS.name: flow.stamp(POSITIONS, rows)})[ACTIVITY.name]


def fleet(vessels=24, seed=1):
    """Interleaved vessels of every kind, with gaps, equal times, new tracks and late rows."""
    random = np.random.default_rng(seed)
    gears = [None, None, None, "tug", "longline", "trawl", "dredge", "pots", "creel", "gillnet"]
    gears += ["purse_seine", None]
    batches = []
    for number in range(vessels):
        usual_kn = random.choice([0.8, 2.2, 3.5, 3.5, 7])
        legs = [
            (random.uniform(2, 30), usual_kn * random.choice([0, 1, 1, 1, 1, 1, 1, 1.2, 3]), course)
            for course in random.uniform(0, 360, 24)
        ]
        start = [BEACH, COAST, COAST, COAST, OCEAN][number % 5]
        track = sail(legs, start, random.choice([40, 70, 180]), 3, number % 3 > 0, seed=number)
        count = len(track["time"])
        pauses_s = random.choice([0, 1200, 20_000, 3e6], count, p=[0.99, 0.005, 0.003, 0.002])
        track["time"] += np.cumsum(1e6 * pauses_s).astype(np.int64)
        track["time"][20] = track["time"][19]
        numbers = np.cumsum(random.random(count) < 0.003).astype(np.int32)
        track["time"] -= numbers * np.int64(3_600_000_000)
        track["track"] = pa.array(numbers, mask=random.random(count) < 0.02)
        track["turn"] = np.sort(random.integers(0, 10**9, count))
        ship_type = [None, 30, 70][number // 2 % 3]
        batches.append(
            positions(track, vessel=str(number), gear=gears[number % 12], ship_type=ship_type)
        )
    rows = pa.concat_batches(batches).sort_by("turn")
    return rows.set_column(rows.schema.get_field_index("turn"), "turn", pa.array(range(len(rows))))
