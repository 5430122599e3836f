"""The speed of the air decoders, of reading a day of plans, and of the simulator."""

import os
import resource
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from wakeline.air.formats.recognise import recognise
from wakeline.air.plans import DIGESTS, Plans
from wakeline.air.simulate import Simulation
from wakeline.api.sources import reference_finder
from wakeline.connectors.files import InputFile
from wakeline.core.decoder import Sample

DATA = Path(os.environ.get("WAKELINE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
RECORDINGS = (
    "feeds/sbs_basestation_20161209.sbs.gz",
    "tracks/paris_20211007.csv.gz",
    "tracks/europe_20180101.so6.gz",
    "tracks/radar_cpr_20170205.txt.gz",
    "feeds/readsb_trace_ac671b.json.gz",
    "feeds/modes_lfpg_lfbo_20240706.jsonl.gz",
)


def cpu_s(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def opened(name):
    return InputFile(name, DATA / "air" / name)


def decoding(name):
    batches = list(opened(name).lines())
    decoder, counts = recognise(Sample(name, lambda: iter(batches), {})), []

    def work():
        parts = [*map(decoder.decode, batches), decoder.finish()]
        counts.append(sum(len(part.rows) for part in parts))

    best_s = min(cpu_s(work) for _ in range(4))
    print(f"{decoder.format}: {counts[0] / best_s:,.0f} rows a CPU second")


def plans():
    """A day of 1.3 GB, made by repeating the real sample."""
    version, *flights = b"".join(opened("ddr/sample_v5.ALL_FT+.gz").blocks()).splitlines(True)
    Plans.read({"flights": [("warm-up", version + flights[0])]})
    with tempfile.NamedTemporaryFile() as day:
        day.write(version)
        while day.tell() < 1.3e9:
            day.writelines(flights)
        day.flush()
        finder, before = reference_finder(day.name, DIGESTS["flights"]), peak_mb()
        seconds = cpu_s(lambda: Plans.read({"flights": finder.read()}))
    print(f"1.3 GB of ALLFT+: {seconds:.1f} CPU s, {peak_mb() - before:.0f} MB more at the peak")


def peak_mb():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def simulating():
    day, counts = Simulation(20_841, 24, 1, datetime(2025, 3, 1, tzinfo=UTC)), []
    seconds = cpu_s(lambda: counts.extend(block.count(b"\n") for block in day.reports()))
    print(f"Simulating 20,841 flights: {sum(counts):,} reports in {seconds:.0f} CPU s")


def main():
    plans()
    for recording in RECORDINGS:
        decoding(recording)
    simulating()


if __name__ == "__main__":
    main()
