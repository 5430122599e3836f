"""The story of the Welder's Arc traceability paper, simulated. It needs no data and no network.

An operator asks for a search around a satellite that has gone silent. A radar looks, and Wakeline
finds a breakup. Two outside algorithms, which see only messages, confirm it and name a new object.
The trace of that object leads back to the breakup, the radar's own lines and the request.

    python examples/discovery.py [--pieces 12] [--hours 8] [--seed 1] [--keep FOLDER]
"""

import argparse
import json
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow.csv

import wakeline
from wakeline.api.store import Store
from wakeline.connectors.posts import Posts
from wakeline.core.columns import HOUR_US, MINUTE_US
from wakeline.errors import InputError, WakelineError
from wakeline.server.serving import serving
from wakeline.space.elements import tle_lines
from wakeline.space.frames import EARTH_RADIUS_KM
from wakeline.space.sensor import Sensor
from wakeline.space.simulate import Breakup, Tracking, invented_catalog, simulate
from wakeline.space.topics import MEASURED
from wakeline.trace.tree import tree_lines

Message = dict[str, Any]
Publish = Callable[..., Message]

START_US = int(datetime.fromisoformat("2025-03-01T00:00Z").timestamp()) * 1_000_000
BREAKUP_US = START_US + 17 * MINUTE_US
NAME = "POLARNET-7"
SENSOR = Sensor("kiruna", 67.86, 20.43, 400)
CATALOG = invented_catalog(3000, 1, START_US)
SATELLITE = CATALOG.take(CATALOG.name == NAME)


def search(store: Store, folder: Path, request: Message, pieces: int, seed: int) -> None:
    """The radar follows what passes near the satellite's orbit; findings leave as messages."""
    asked = request["dataPayload"]
    (folder / "sensor.json").write_text(json.dumps(asdict(SENSOR)))
    (folder / "catalog.tle").write_text("\n".join([NAME, *tle_lines(SATELLITE, 0), ""]))
    radar = simulate(
        SATELLITE, SENSOR, Tracking(max_track_s=30), BREAKUP_US + HOUR_US, asked["hours"], seed, 1,
        breakup=Breakup(asked["norad_id"], BREAKUP_US, pieces),
    )  # fmt: skip
    with pyarrow.csv.CSVWriter(folder / "detections.csv", MEASURED) as writer:
        for batch in radar.batches():
            writer.write(batch)
    store.run(
        "space", folder / "detections.csv", sensor=folder / "sensor.json",
        whitelist=folder / "catalog.tle", catalog=folder / "catalog.tle",
        to=[f"space.{name}=messages:{folder / name}.jsonl" for name in ("events", "candidates")],
        openlineage=folder / "openlineage.jsonl",
    )  # fmt: skip


def latest(path: Path, key: str) -> list[Message]:
    messages = map(json.loads, path.read_text().splitlines())
    return list({message["dataPayload"][key]: message for message in messages}.values())


def screen(publish: Publish, request: Message, events: list[Message]) -> Message:
    """An outside algorithm: is there a breakup of the satellite that the operator asked about?"""
    for event in events:
        found = event["dataPayload"]
        if found.get("norad_id") == request["dataPayload"]["norad_id"]:
            verdict = {name: found[name] for name in ("name", "breakup_time", "candidates")}
            return publish("ss2.breakup.confirmed", verdict, [request, event], subsystem="ss2")
    raise InputError("The radar has seen no breakup yet; give more --hours or --pieces.")


def discover(publish: Publish, breakup: Message, candidates: list[Message]) -> Message:
    """Another: the piece that was tracked most often becomes a new object."""
    keys = breakup["dataPayload"]["candidates"]
    pieces = [piece for piece in candidates if piece["dataPayload"]["candidate"] in keys]
    best = max(pieces, key=lambda piece: piece["dataPayload"]["tracklets"])
    orbit = best["dataPayload"]
    axis_km, eccentricity = orbit["semi_major_axis_km"], orbit["eccentricity"]
    found = {
        "name": f"{breakup['dataPayload']['name']} DEB",
        "tracklets": orbit["tracklets"],
        "perigee_km": axis_km * (1 - eccentricity) - EARTH_RADIUS_KM,
        "apogee_km": axis_km * (1 + eccentricity) - EARTH_RADIUS_KM,
    }
    return publish("ss2.object.discovered", found, [breakup, best], subsystem="ss2")


@contextmanager
def bus(store: Store) -> Iterator[Publish]:
    """What `wakeline run outside --serve` does, on a free port of this machine."""
    ready, stop = threading.Event(), threading.Event()
    posts = Posts(on_ready=ready.set)
    with serving(store, 0, {"outside": posts}) as address, ThreadPoolExecutor(1) as pool:
        run = pool.submit(store.run, "outside", posts, stop=stop)
        run.add_done_callback(lambda _: ready.set())
        try:
            ready.wait()
            yield partial(wakeline.publish, address.url, token=address.token)
        finally:
            stop.set()
            run.result()


def story(folder: Path, pieces: int = 12, hours: float = 8, seed: int = 1) -> tuple[Store, Message]:
    """The store, and the message that tells of the new object."""
    store = wakeline.open(folder / "store")
    with bus(store) as publish:
        asked = {"norad_id": int(SATELLITE.norad_id[0]), "hours": hours, "why": "no telemetry"}
        request = publish("ss3.task.request", asked, dataProvider="operator", subsystem="ss3")
        search(store, folder, request, pieces, seed)
        breakup = screen(publish, request, latest(folder / "events.jsonl", "event"))
        return store, discover(publish, breakup, latest(folder / "candidates.jsonl", "candidate"))


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pieces", type=int, default=12)
    parser.add_argument("--hours", type=float, default=8)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder for the inputs and the store")
    options = parser.parse_args(arguments)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            folder = options.keep or Path(scratch)
            folder.mkdir(parents=True, exist_ok=True)
            if any(folder.iterdir()):
                raise InputError(f"{folder} is not empty; give --keep a new folder.")
            store, found = story(folder, options.pieces, options.hours, options.seed)
            print(f"$ wakeline trace {found['messageId']} --limit 1")
            print("\n".join(tree_lines(store.trace(found["messageId"], limit=1))))
            print(f"\nProblems with hashes or parents: {len(store.check_messages())}")
    except (WakelineError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
