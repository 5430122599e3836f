"""Made-up flights, the pipeline's stages run in memory, and KEA worked out the slow way."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from tests.contract import Case, run
from wakeline.air.airports import Airports
from wakeline.air.pipeline import PIPELINE
from wakeline.air.report_topic import MARKERS, REPORTS
from wakeline.core.clock import Clock
from wakeline.core.columns import columns_of, record_batch, to_numpy
from wakeline.core.pipeline import Context
from wakeline.core.settings import resolve
from wakeline.core.topic import Marker

START_S = 1_709_287_200  # 2024-03-01 10:00 UTC
RADIUS_KM, KM_S_PER_KT = 6371.0088, 1.852 / 3600


def where(place):
    return Airports.read().find(place)[1:3] if isinstance(place, str) else place


def vector(lat, lon):
    lat, lon = np.radians(lat), np.radians(lon)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)


def km(a, b):
    return 2 * RADIUS_KM * np.arcsin(np.linalg.norm(a - b, axis=-1) / 2)


def along(places, distances_km):
    """Unit vectors at some distances along great circles through the places."""
    turns = np.array([vector(*where(place)) for place in places])
    marks = np.concatenate([[0], np.cumsum(km(turns[:-1], turns[1:]))])
    leg = np.clip(np.searchsorted(marks, distances_km) - 1, 0, len(turns) - 2)
    done, left = (distances_km - marks[leg], marks[leg + 1] - distances_km)
    points = turns[leg] * np.sin(left / RADIUS_KM)[:, None]
    points += turns[leg + 1] * np.sin(done / RADIUS_KM)[:, None]
    return points / np.linalg.norm(points, axis=1)[:, None]


def length_km(places):
    turns = np.array([vector(*where(place)) for place in places])
    return km(turns[:-1], turns[1:]).sum()


def journey(*places, start_s=0, every_s=10, top_ft=35_000, taxi=0, height=None, **said):
    """Reports of a flight that climbs, cruises and descends. `height` is feet by km flown."""
    total_km, distances_km = length_km(places), [0.0]
    height = height or (lambda at: min(300 + 170 * min(at, total_km - at), top_ft))

    def speed_kt(at):
        return min(160 + height(at) / 90, 450)

    while distances_km[-1] < total_km:
        step_km = speed_kt(distances_km[-1]) * KM_S_PER_KT * every_s
        distances_km.append(min(distances_km[-1] + step_km, total_km))
    rolls_km = np.arange(1, taxi + 1) * 15 * KM_S_PER_KT * every_s
    points = along(places, np.concatenate([-rolls_km[::-1], distances_km, total_km + rolls_km]))
    lats, lons = np.degrees([np.arcsin(points[:, 2]), np.arctan2(points[:, 1], points[:, 0])])
    states = [None] * taxi + distances_km + [None] * taxi
    return [
        {"time": START_S + start_s + at * every_s, "aircraft": "abc123", "callsign": "ABC1"}
        | {"lat": lat, "lon": lon, "on_ground": flown is None}
        | {"altitude_ft": None if flown is None else height(flown)}
        | {"ground_speed_kt": 15 if flown is None else speed_kt(flown)}
        | said
        for at, (lat, lon, flown) in enumerate(zip(lats, lons, states, strict=True))
    ]


def filed(origin, destination, aircraft_type="A320"):
    return {"origin": origin, "destination": destination, "aircraft_type": aircraft_type}


def case_of(reports, settings=None, **reference):
    """The reports are taken in the order given."""
    timed = [r | {"time": r["time"] and round(r["time"] * 1e6)} for r in reports]
    rows, clock = pa.RecordBatch.from_pylist(timed, REPORTS.columns), Clock()
    turns, ticks = clock.order(to_numpy(rows["time"]))
    inputs = {
        REPORTS: record_batch(REPORTS.columns, columns_of(rows) | {"turn": turns}),
        MARKERS: pa.concat_batches([ticks, clock.mark(Marker.END)]),
    }
    context = Context(resolve(PIPELINE.settings, settings or {}), reference, lambda _: None)
    return Case(lambda: PIPELINE.build(context), inputs)


def analyse(reports, settings=None, **reference):
    """Each topic as a list of rows. `flights` has the last revision of each."""
    written = run(case_of(reports, settings, **reference))
    found = {t.name[4:]: [] for t in PIPELINE.topics}
    found |= {name[4:]: rows.to_pylist() for name, rows in written.items()}
    latest = {row["flight"]: row for row in found["flights"]}.values()
    found["flights"] = [row for row in latest if not row["retracted"]]
    found["reasons"] = [row["reason"] for row in found["dropped"]]
    return SimpleNamespace(**found)


def flight_of(reports, settings=None, **reference):
    (flight,) = analyse(reports, settings, **reference).flights
    return flight


def as_csv(reports):
    names = list(dict.fromkeys(name for report in reports for name in report))
    rows = [["icao24" if name == "aircraft" else name for name in names]]
    rows += [["" if r.get(name) is None else str(r[name]) for name in names] for r in reports]
    return "".join(",".join(row) + "\n" for row in rows).encode()


def slow_kea(*places, origin=None, destination=None):
    """The km flown and achieved en route, from a point every 20 m."""
    points = along(places, np.arange(0, length_km(places), 0.02))
    start, end = vector(*where(origin or places[0])), vector(*where(destination or places[-1]))
    out, to_go = km(points, start), km(points, end)
    n, x = np.flatnonzero(out > 74.08)[0], np.flatnonzero(to_go > 74.08)[-1]
    return 0.02 * (x - n), (to_go[n] - to_go[x] + out[x] - out[n]) / 2
