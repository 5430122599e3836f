"""The rules of docs/events.md in plain Python, keeping every position of every episode."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from math import asin, cos, radians, sin, sqrt

import shapely

from wakeline.core.topic import Marker

MINUTE, HOUR = 60e6, 3600e6
KINDS = ["fishing", "unreported_fishing", "zone_visit", "fishing_in_zone"]


def km(a, b):
    lat_a, lat_b, across = radians(a["lat"]), radians(b["lat"]), radians(a["lon"] - b["lon"])
    haversine = sin((lat_a - lat_b) / 2) ** 2 + cos(lat_a) * cos(lat_b) * sin(across / 2) ** 2
    return 2 * 6371.0088 * asin(sqrt(haversine))


def knots(length_km, duration_us):
    return length_km / 1.852 / (max(duration_us, 1e6) / HOUR)


@dataclass
class Episode:
    evidence: list = field(default_factory=list)
    since: list = field(default_factory=list)
    heard: int = 0
    due: float = 0
    opened_by: int | None = None
    published_time: int = 0
    published_count: int = 0
    measures: dict = field(default_factory=dict)
    spell: list = field(default_factory=list)


class Model:
    def __init__(self, settings, areas):
        self.settings, self.areas = settings, areas
        self.episodes = defaultdict(dict)
        self.last_time, self.sparse_from = {}, {}
        self.rows = []

    def marker(self, marker):
        for episodes in self.episodes.values():
            for key, episode in list(episodes.items()):
                if marker["kind"] == Marker.TICK and marker["time"] > episode.due:
                    self.publish(key, episodes.pop(key), episode.due, marker["turn"], "silent")
                elif marker["kind"] == Marker.END and self.has_changed(episode):
                    self.publish(key, episode, 0, marker["turn"])

    def position(self, row):
        episodes, gap = self.episodes[row["vessel"]], self.allowed_gap(row)
        point = shapely.Point(row["lon"], row["lat"])
        zones = [name for name, area in self.areas.items() if area.intersects(point)]
        supported = [("zone_visit", zone) for zone in zones]
        if row["fishing"]:
            supported += [("fishing", None)] + [("fishing_in_zone", zone) for zone in zones]
            if row["nav_status"] not in (None, 7, 15):
                supported.append(("unreported_fishing", None))

        endings = {}
        for key in sorted(episodes, key=lambda key: KINDS.index(key[0])):
            episode = episodes[key]
            if key not in supported:
                episode.since.append(row)
                episode.heard += 1
            endings[key] = self.ending(key, episode, row, key in supported, zones)
            if key[0] == "fishing_in_zone":
                endings[key] = endings[key] or endings["fishing", None]
            if endings[key]:
                time = min(row["time"], episode.due)
                self.publish(key, episodes.pop(key), time, row["turn"], endings[key])

        for key in supported:
            self.add(key[0], episodes.setdefault(key, Episode()), row, gap)

        for key in sorted(episodes, key=lambda key: KINDS.index(key[0])):
            kind, episode = key[0], episodes[key]
            if kind == "zone_visit":
                enough = True
            elif kind == "fishing_in_zone" and row["fishing"]:
                episode.measures = episodes["fishing", None].measures
                episode.spell = list(episodes["fishing", None].evidence)
                enough = self.convincing(episode.measures)
            elif key in supported:
                enough = self.convincing(episode.measures)
            else:
                continue
            waited = row["time"] - episode.published_time
            if episode.opened_by is None and enough:
                episode.opened_by = row["sequence"]
                self.publish(key, episode, row["time"], row["turn"])
            elif self.has_changed(episode) and waited >= self["events.revise_minutes"] * MINUTE:
                self.publish(key, episode, row["time"], row["turn"])

    def __getitem__(self, name):
        return self.settings[name]

    def allowed_gap(self, row):
        vessel, time = row["vessel"], row["time"]
        usual, sparse = self["events.gap_hours"] * HOUR, self["events.sparse_gap_hours"] * HOUR
        if vessel in self.last_time and usual / 2 <= time - self.last_time[vessel] <= sparse:
            self.sparse_from[vessel] = time
        self.last_time[vessel] = time
        is_sparse = vessel in self.sparse_from and 0 <= time - self.sparse_from[vessel] < 24 * HOUR
        return max(usual, sparse) if is_sparse else usual

    def ending(self, key, episode, row, supported, zones):
        (kind, zone), last = key, episode.evidence[-1]
        away_km, is_open = km(last, row), episode.opened_by is not None
        if row["time"] > episode.due:
            return "silent"
        if row["track"] != last["track"]:
            return "new_track"
        if zone:
            left = is_open and zone not in zones and away_km * 1000 > self["zone.exit_m"]
            return "left" if left else None
        if kind == "unreported_fishing" and row["nav_status"] == 7:
            return "reported"
        if supported:
            fast = knots(away_km, row["time"] - last["time"]) >= self["fishing.max_mean_kn"]
            return "jumped" if fast and away_km > self["fishing.max_step_km"] else None
        minutes = (row["time"] - episode.since[0]["time"]) / MINUTE
        moved_on = minutes >= self["fishing.flicker_minutes"] and away_km > self["fishing.pause_km"]
        rare = len(episode.evidence) < self["fishing.min_share"] * episode.heard
        return "stopped" if moved_on or rare or minutes >= self["fishing.pause_minutes"] else None

    def add(self, kind, episode, row, gap):
        episode.evidence.append(row)
        episode.since = []
        episode.heard += 1
        if kind == "zone_visit":
            if row["speed_kn"] is None or row["speed_kn"] < self["zone.rest_kn"]:
                gap = max(gap, self["zone.rest_gap_hours"] * HOUR)
            episode.due = row["time"] + gap
            return
        episode.due = max(episode.due, row["time"] + gap)
        duration = row["time"] - episode.evidence[0]["time"]
        length_km = sum(km(a, b) for a, b in pairwise(episode.evidence))
        episode.measures = {
            "fishing_minutes": duration / MINUTE,
            "fishing_positions": len(episode.evidence),
            "fishing_km": length_km,
            "fishing_speed_kn": knots(length_km, duration),
            "fishing_share": len(episode.evidence) / episode.heard,
        }

    def convincing(self, measures):
        minutes, positions, length_km, speed_kn, _ = measures.values()
        if minutes < self["fishing.min_minutes"] or speed_kn >= self["fishing.max_mean_kn"]:
            return False
        if minutes >= self["fishing.long_minutes"] and positions >= self["fishing.long_positions"]:
            return True
        return positions >= self["fishing.min_positions"] and length_km >= self["fishing.min_km"]

    @staticmethod
    def has_changed(episode):
        return len(episode.evidence) > episode.published_count

    def publish(self, key, episode, time, turn, ending=None):
        if episode.opened_by is None:
            return
        first, last = episode.evidence[0], episode.evidence[-1]
        episode.published_time = max(time, episode.published_time, last["time"])
        episode.published_count = len(episode.evidence)
        row = {
            "turn": turn,
            "vessel": first["vessel"],
            "kind": key[0],
            "zone": key[1],
            "status": "closed" if ending else "open",
            "ending": ending,
            "time": episode.published_time,
            "start_time": first["time"],
            "end_time": last["time"],
            "positions": len(episode.evidence),
            "nav_status": last["nav_status"],
            "parent_first": (episode.spell or episode.evidence)[0]["sequence"],
            "parent_last": (episode.spell or episode.evidence)[-1]["sequence"],
            "opened_by": episode.opened_by,
            "points": [(row["lon"], row["lat"]) for row in episode.evidence],
        }
        self.rows.append(row | episode.measures)
