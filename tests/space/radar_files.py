"""A small simulated radar on disk, for the tests of whole runs."""

import csv
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from wakeline.api.radar import SimulatedRadar


@dataclass
class RadarFiles:
    folder: Path

    @classmethod
    def make(cls, folder, hours=1.0, whitelisted=15, **changes):
        options = {
            "catalog": (), "objects": 3000, "sensor": None, "fence": "0,90,36,4", "tracking": False,
            "start": None, "rate_hz": 33, "outliers": 0, "breakup": None, "pieces": 30, "seed": 1,
        }  # fmt: skip
        SimulatedRadar(hours=hours, **options | changes).write(folder, whitelisted)
        return cls(folder)

    @property
    def detections(self):
        return self.folder / "detections.csv"

    @property
    def reference(self):
        names = {"sensor": "sensor.json", "whitelist": "whitelist.txt", "catalog": "catalog.tle"}
        return {role: self.folder / name for role, name in names.items()}

    @property
    def options(self):
        return [part for role, path in self.reference.items() for part in (f"--{role}", path)]

    @cached_property
    def rows(self):
        return read_csv(self.detections)

    @cached_property
    def truth(self):
        return {row["tracklet_id"]: row for row in read_csv(self.folder / "truth.csv")}

    @cached_property
    def wanted(self):
        return [row for row in self.rows if self.truth[row["tracklet_id"]]["whitelisted"] == "true"]

    def batches(self, count=None):
        rows = [
            {k: v if k == "epoch" else json.loads(v) for k, v in r.items()}
            for r in self.rows[:count]
        ]
        return [json.dumps(rows[at : at + 75]).encode() for at in range(0, len(rows), 75)]

    def check(self, ids):
        """Nothing but wanted detections, each once, and nearly all of them."""
        wanted = {row["detection_id"] for row in self.wanted}
        assert len(ids) == len(set(ids)) >= 0.98 * len(wanted) > 0
        assert set(ids) <= wanted


def read_csv(path):
    with path.open() as file:
        return list(csv.DictReader(file))
