"""The benchmarks' inputs, which are made once, and a measured run of the command."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).parent / "work"
STORE = FOLDER / "store"
WAKELINE = str(Path(sys.executable).with_name("wakeline"))
NMEA_HOURS, TABLE_HOURS = 6.5, 16  # over 5 million sentences, and over 10 million rows


def traffic(layout="nmea", hours=NMEA_HOURS, vessels=3500):
    FOLDER.mkdir(exist_ok=True)
    path = FOLDER / f"{layout}-{vessels}-{hours:g}h"
    if not path.exists():
        options = f"--vessels {vessels} --hours {hours} --layout {layout}".split()
        shuffle = [] if layout == "nmea" else ["--shuffle"]
        zones = ["--zones", FOLDER / "zones.geojson"]
        subprocess.run(
            [WAKELINE, "simulate", "sea", *options, *shuffle, *zones, "-o", path], check=True
        )
    return path


def fresh_store():
    shutil.rmtree(STORE, ignore_errors=True)
    return STORE


def size_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


class Usage(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def measured(*arguments, **environment):
    """The whole process, from its start to its exit."""
    started = time.monotonic()
    process = subprocess.Popen(
        [WAKELINE, *map(str, arguments)], env=os.environ | environment,
        stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
    )  # fmt: skip
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"This failed: wakeline {' '.join(map(str, arguments))}")
    peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return Usage(time.monotonic() - started, usage.ru_utime + usage.ru_stime, peak_mb)
