"""What message headers cost: in sinks, in the intake, and in traces."""

import json
import tempfile
import time
from pathlib import Path

import wakeline
from benchmarks.work import traffic
from wakeline.trace.header import new_message

MESSAGES = 30_000


def timed(work, *arguments, **options):
    started = time.process_time()
    return work(*arguments, **options), time.process_time() - started


def main():
    log = traffic("nmea", 2, 30)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        store = wakeline.open(folder / "store")
        store.run("sea", log)
        for topic in ("sea.positions", "sea.activity"):
            report, cpu_s = timed(store.run, "sea", log, to=f"{topic}=messages:{folder / topic}")
            print(f"{topic} to a file: {report.delivered[0][2] / cpu_s:,.0f} a CPU-second")
        tree = [new_message("tree", {"n": 0}, [store.message("sea.positions/0/3")])]
        for n in range(1, MESSAGES):
            tree.append(new_message("tree", {"n": n}, [tree[(n - 1) // 2]]))
        (folder / "tree").write_text("".join(json.dumps(message) + "\n" for message in tree))
        _, cpu_s = timed(store.run, "outside", folder / "tree")
        print(f"intake: {MESSAGES / cpu_s:,.0f} a CPU-second")
        for name, (_, cpu_s) in {
            "backward from a message": timed(store.trace, tree[-1]["messageId"]),
            "forward from another row": timed(store.trace, "sea.positions/0/500", forward=True),
            "check-messages": timed(store.check_messages),
        }.items():
            print(f"{name}, among {MESSAGES:,}: {cpu_s:.2f} CPU-s")
