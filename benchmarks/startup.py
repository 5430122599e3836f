"""How long small commands take, warm and on a first run."""

import tempfile
from itertools import islice
from statistics import median

from benchmarks.work import FOLDER, STORE, fresh_store, measured, traffic


def main():
    small = FOLDER / "small"
    for layout in ("noaa", "nmea"):
        with traffic(layout, 1, 60).open("rb") as file:
            small.write_bytes(b"".join(islice(file, 1000)))
        with tempfile.TemporaryDirectory() as cache:
            runs = [
                measured("run", "sea", small, "--store", fresh_store(), WAKELINE_CACHE=cache)
                for _ in range(6)
            ]
        warm_s = median(run.wall_s for run in runs[1:])
        print(
            f"run sea, 1,000 lines of {layout}: {warm_s:.2f} s warm; "
            f"{runs[0].wall_s:.0f} s and {runs[0].peak_mb:.0f} MB on a first run"
        )
    query = "SELECT count(*) FROM sea.positions"
    for command in (["--help"], ["sql", query], ["status"], ["trace", "sea.activity/0/100"]):
        runs = [measured(*command, WAKELINE_STORE=str(STORE)) for _ in range(5)]
        print(f"{command[0]}: {median(run.wall_s for run in runs):.2f} s")
    fresh_store()
