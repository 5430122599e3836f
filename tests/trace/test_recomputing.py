"""A finding's measures follow from what its trace holds, by slow and obvious means."""

import json
import math
from datetime import datetime
from itertools import accumulate, pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from pytest import approx
from skyfield.api import EarthSatellite
from skyfield.sgp4lib import TEME

from tests.sea.event_model import km, knots
from tests.sea.test_measures import model
from tests.space.oracle import TIMESCALE, moment, place, sees
from tests.trace.worlds import AIRSPACE, BERLIN, EVERY_ROW, SEA_KINDS, world

TERMINAL_KM = 40 * 1.852
MU_KM3_S2, EARTH_KM, J2 = 398_600.4418, 6378.137, 1.08263e-3


class Traced:
    """A finding's `values` and those of its ancestors, from the trace alone."""

    def __init__(self, store, id):
        self.store, self.nodes = store, store.trace(id, EVERY_ROW)["nodes"]
        self.values = self.nodes[0]["values"]

    def of(self, topic):
        rows = [node for node in self.nodes if node["kind"] == "row"]
        rows = [node for node in rows if node["id"].startswith(f"{topic}/")]
        rows.sort(key=lambda node: int(node["id"].rpartition("/")[2]))
        return [node["values"] for node in rows]

    def cited(self, kind):
        return next(node["values"] for node in self.nodes if node["kind"] == kind)

    def file(self, role):
        (sha256,) = (f["sha256"] for f in self.nodes[0]["reference"] if f["role"] == role)
        return (self.store.folder / "files" / sha256).read_text()


def traced(topic, count=4, **equal):
    lineage = world(topic.partition(".")[0])
    return [Traced(lineage.store, id) for id in lineage.sample(topic, count, **equal)]


def us(text):
    return round(datetime.fromisoformat(text).timestamp() * 1e6)


def point(row, prefix):
    return {"lat": row[f"{prefix}_lat"], "lon": row[f"{prefix}_lon"]}


@pytest.mark.parametrize("fishing", [True, False])
def test_a_verdicts_measures(fishing):
    for verdict in traced("sea.activity", fishing=fishing):
        thinned = [], [], []
        for row in verdict.of("sea.positions"):
            if row.get("track") == verdict.values["track"]:
                here = SimpleNamespace(number=0, s=us(row["time"]) / 1e6, kn=row["sog_kn"], **row)
                for points, step_s in zip(thinned, (120, 720, 5760), strict=True):
                    if points and here.s - points[-1].s < step_s:
                        break
                    points.append(here)
        expected = model(*thinned) | {"speed_kn": here.kn}
        for name in expected.keys() - {"parent_first"}:
            slack = {"mean_turn_deg": 0.5, "reach_m": 1}.get(name, 1e-3)
            share = 0.02 if name.startswith("arch") else 1e-3
            close = None if expected[name] is None else approx(expected[name], share, slack)
            assert verdict.values.get(name) == close, name


@pytest.mark.parametrize("kind", SEA_KINDS)
def test_an_events_measures(kind):
    reaching_out = 0
    for found in traced("sea.events", 5, kind=kind):
        event, heard = found.values, found.of("sea.activity")
        evidence = [row for row in heard if row["fishing"] or kind == "zone_visit"]
        if kind == "unreported_fishing":
            evidence = [row for row in evidence if row.get("nav_status") not in (None, 7, 15)]
        inside = evidence
        if "zone" in event:
            zones = json.loads(found.file("zones"))["features"]
            (zone,) = (z["geometry"] for z in zones if z["properties"]["name"] == event["zone"])
            area = shapely.geometry.shape(zone)
            inside = [r for r in evidence if area.intersects(shapely.Point(r["lon"], r["lat"]))]
        if kind == "fishing_in_zone":  # the spell may hold an earlier visit too
            inside = [row for row in inside if us(row["time"]) >= us(event["start_time"])]
        assert (event["start_time"], event["end_time"]) == (inside[0]["time"], inside[-1]["time"])
        assert event["positions"] == len(inside)
        if kind == "zone_visit":
            continue
        length_km, span_us = (
            sum(km(*leg) for leg in pairwise(evidence)),
            us(evidence[-1]["time"]) - us(evidence[0]["time"]),
        )
        expected = {
            "fishing_minutes": span_us / 60e6, "fishing_positions": len(evidence),
            "fishing_km": length_km, "fishing_speed_kn": knots(length_km, span_us),
            "fishing_share": len(evidence) / len(heard),
        }  # fmt: skip
        assert {name: event[name] for name in expected} == approx(expected, rel=1e-4)
        reaching_out += len(evidence) > len(inside)
    assert reaching_out or kind != "fishing_in_zone"


def densely(track, parts=100):
    """Points a few tens of metres apart, each with the distance flown to it."""
    points = [
        {name: a[name] + (b[name] - a[name]) * part / parts for name in ("lat", "lon")}
        for a, b in pairwise(track)
        for part in range(parts)
    ] + [track[-1]]
    flown = accumulate((km(*leg) for leg in pairwise(points)), initial=0)
    return [each | {"km": far} for each, far in zip(points, flown, strict=True)]


@pytest.mark.parametrize(
    ("topic", "equal"), [("air.flights", {"complete": True}), ("air.efficiency", {})], ids=str
)
def test_a_flights_horizontal_efficiency(topic, equal):
    measured = 0
    for found in traced(topic, **equal):
        row, track, (match,) = found.values, found.of("air.positions"), found.of("air.matches")
        origin, destination = point(match, "origin"), point(match, "destination")
        path = densely(track)
        outside = [p for p in path if min(km(p, origin), km(p, destination)) > TERMINAL_KM]
        if "kea_pct" in row:
            n, x = outside[0], outside[-1]
            achieved = (km(n, destination) - km(x, destination) + km(x, origin) - km(n, origin)) / 2
            expected = x["km"] - n["km"], achieved
            assert (row["flown_km"], row["achieved_km"]) == approx(expected, abs=0.2)
            assert row["kea_pct"] == approx(100 * (expected[0] / achieved - 1), abs=0.02)
            measured += 1
        if topic == "air.flights":
            assert (row["positions"], row["end_time"]) == (len(track), track[-1]["time"])
            assert row["distance_km"] == approx(path[-1]["km"], rel=1e-4)
    assert measured


def test_a_crossings_length():
    area = shapely.Polygon(AIRSPACE)
    for found in traced("air.crossings"):
        row, track = found.values, found.of("air.positions")
        inside = [p for p in track if area.intersects(shapely.Point(p["lon"], p["lat"]))]
        path = [point(row, "entry"), *inside, point(row, "exit")]
        flown_km = sum(km(*leg) for leg in pairwise(path))
        assert row["exit_km"] - row["entry_km"] == approx(flown_km, abs=0.05) and inside


def test_a_leg_its_plan_and_its_geodesic():
    for found in traced("air.legs"):
        leg, reports = found.values, found.of("air.reports")
        assert (leg["lat"], leg["lon"]) == (reports[-1]["lat"], reports[-1]["lon"])
        assert leg["peak_ft"] == max(report["altitude_ft"] for report in reports)
    for found in traced("air.matches"):
        line = found.cited("plan")
        (plans,) = (f["name"] for f in found.nodes[0]["reference"] if f["role"] == "flights")
        text = (found.store.folder.parent / plans).read_text().splitlines()[line["plan_line"] - 1]
        assert found.of("air.reports")[-1]["callsign"] in text
        assert found.values["origin"] in text and found.values["destination"] in text
    for found in traced("air.references", kind="geodesic"):
        row, first = found.values, found.of("air.reports")[0]
        last = {"lat": row["points_lat"][-1], "lon": row["points_lon"][-1]}
        assert row["distance_km"] == approx(km(first, last), abs=0.5)


def satellite(found, norad_id):
    lines = found.file("catalog").splitlines()
    at = next(at for at, line in enumerate(lines) if line.startswith(f"1 {norad_id:05}"))
    return EarthSatellite(*lines[at : at + 2], ts=TIMESCALE)


def test_a_decision_a_release_and_a_task():
    for verdict in ("released", "withheld"):
        for found in traced("space.tracklets", verdict=verdict):
            row, seen = found.values, found.of("space.detections")
            ends = seen[0]["epoch"], seen[-1]["epoch"]
            assert (row["detections"], row["start_time"], row["end_time"]) == (len(seen), *ends)
            if verdict == "released":
                times_us = np.array([us(each["epoch"]) for each in seen])
                ranges_km = sees(BERLIN, satellite(found, row["norad_id"]), times_us)[:, 2]
                errors_km = ranges_km - [each["range_km"] for each in seen]
                assert np.abs(errors_km).max() < abs(row["lead_km"]) + 2
    for found in traced("space.released"):
        row = found.values
        lines = (node["text"].split(",") for node in found.nodes if node["kind"] == "raw")
        (cells,) = (cells for cells in lines if cells[0] == row["detection_id"])
        names = ("azimuth_deg", "elevation_deg", "range_km")
        assert [row[name] for name in names] == list(map(float, cells[3:6]))
    for found in traced("space.tasks", retracted=False):
        row, (decision,) = found.values, found.of("space.tracklets")
        body, peak_us = satellite(found, decision["norad_id"]), us(row["culmination_time"])
        _, elevation_deg, range_km, _ = sees(BERLIN, body, np.array([peak_us]))[0]
        assert row["culmination_elevation_deg"] == approx(elevation_deg, abs=0.02)
        assert row["culmination_range_km"] == approx(range_km, abs=0.2)


def state_of(orbit):
    names = ("x_km", "y_km", "z_km", "vx_km_s", "vy_km_s", "vz_km_s")
    return np.array([orbit[name] for name in names])


def flown(state, span_s):
    """Runge-Kutta steps under J2."""

    def rate(s):
        r, up = math.hypot(*s[:3]), 5 * s[2] ** 2 / (s[:3] @ s[:3])
        oblate = 1.5 * J2 * (EARTH_KM / r) ** 2 * (np.array([1, 1, 3]) - up)
        return np.r_[s[3:], -MU_KM3_S2 * s[:3] / r**3 * (1 + oblate)]

    h = span_s / (steps := int(abs(span_s) // 60) + 1)
    for _ in range(steps):
        c = rate(state + h / 2 * (b := rate(state + h / 2 * (a := rate(state)))))
        state = state + h / 6 * (a + 2 * b + 2 * c + rate(state + h * c))
    return state


def test_an_orbit_passes_through_its_detections():
    for found in traced("space.orbits"):
        orbit, seen = found.values, found.of("space.detections")
        errors_km = []
        for each in seen:
            at = moment(us(each["epoch"]))
            site_km = place(BERLIN).at(at).frame_xyz(TEME).km
            state = flown(state_of(orbit), (us(each["epoch"]) - us(orbit["epoch"])) / 1e6)
            errors_km.append(math.dist(state[:3], site_km) - each["range_km"])
        assert orbit["detections"] == len(seen)
        assert np.sqrt(np.mean(np.square(errors_km))) < 2 * BERLIN.sigma_range_km


def angle_deg(a, b):
    return math.degrees(math.acos(np.dot(a, b) / math.hypot(*a) / math.hypot(*b)))


def inclination_deg(state):
    return angle_deg(np.cross(state[:3], state[3:]), [0, 0, 1])


def test_a_candidate_and_a_breakup():
    for found in traced("space.candidates", retracted=False):
        row, orbits = found.values, found.of("space.orbits")
        assert row["tracklets"] == len({orbit["tracklet"] for orbit in orbits})
        assert us(row["first_seen"]) == min(us(orbit["epoch"]) for orbit in orbits)
        mean_deg = np.mean([inclination_deg(state_of(orbit)) for orbit in orbits])
        assert row["inclination_deg"] == approx(mean_deg, abs=0.3)
    for found in traced("space.events", 2):
        event, orbits = found.values, found.of("space.orbits")
        assert set(event["candidates"]) <= {orbit["tracklet"] for orbit in orbits}
        assert 2 < event["pieces"] <= len(event["candidates"])
        # One short arc says little of a piece's period, but its plane held the parent then.
        at_us = us(event["breakup_time"])
        where_km = satellite(found, event["suspects"][0]).at(moment(at_us)).frame_xyz(TEME).km
        states = [flown(state_of(o), (at_us - us(o["epoch"])) / 1e6) for o in orbits[:7]]
        normals = [np.cross(state[:3], state[3:]) for state in states]
        off_deg = [90 - angle_deg(normal, where_km) for normal in normals]
        sigmas_deg = [math.hypot(o["sigma_inclination_deg"], o["sigma_raan_deg"]) for o in orbits]
        assert np.median(np.abs(off_deg) / sigmas_deg[:7]) < 2
