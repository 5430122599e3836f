"""Questions put to a store of 100 million rows. $WAKELINE_BIG_STORE says where it is kept."""

import os
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import wakeline
from benchmarks.work import FOLDER
from wakeline.sea.simulate import simulate, zones_geojson

ROWS = 100_000_000
_VESSELS, _HOURS = 3500, 28  # about 20 million sentences


def row_count(store):
    return sum(topic["rows"] for topic in store.status()["topics"])


def big_store():
    """Simulated AIS with zones, loaded and compacted once."""
    store = wakeline.open(os.environ.get("WAKELINE_BIG_STORE", FOLDER / "big-store"))
    store.folder.parent.mkdir(parents=True, exist_ok=True)
    start, hours = datetime.fromisoformat("2025-03-01"), _HOURS
    while not store.folder.exists() or row_count(store) < ROWS:
        with TemporaryDirectory(dir=store.folder.parent) as scratch:
            feed, zones = Path(scratch, f"{start:%F-%H}.nm4"), Path(scratch, "zones.geojson")
            zones.write_text(zones_geojson())
            with feed.open("wb") as file:
                file.writelines(simulate(_VESSELS, hours, 1, start, "nmea"))
            store.run("sea", feed, zones=zones)
        store.compact()
        start, hours = start + timedelta(hours=hours), 2
    return store
