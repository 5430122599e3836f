"""Events from whole tracks: simulated ones through every stage, and real ones by their labels."""

import io
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from tests.contract import Case, run
from wakeline.core.columns import record_batch
from wakeline.core.settings import resolve
from wakeline.core.topic import Marker
from wakeline.geo.shore import load_shore
from wakeline.geo.zones import Zones
from wakeline.sea import activity, events, profiles, tracks
from wakeline.sea.activity_topic import ACTIVITY
from wakeline.sea.events import EVENTS, EventStage
from wakeline.sea.simulate import simulate, truth, zones_geojson
from wakeline.sea.topics import MARKERS, MESSAGES

SETTINGS = resolve([*tracks.SETTINGS, *profiles.SETTINGS, *events.SETTINGS], {})


def final_revisions(build, topic, columns):
    """Each event's last row, once these columns and the end of input have gone through."""
    columns = {n: c.combine_chunks().cast(topic.columns.field(n).type) for n, c in columns.items()}
    count = len(columns["time"])
    end = {"kind": np.array([Marker.END], np.int8), "turn": np.array([count])}
    inputs = {
        topic: record_batch(topic.columns, columns | {"turn": np.arange(count)}),
        MARKERS: record_batch(MARKERS.columns, end),
    }
    rows = run(Case(build, inputs))[EVENTS.name].to_pylist()
    return list({row["event"]: row for row in rows}.values())


@pytest.mark.parametrize("seed", [0, 1])
def test_simulated_vessels_get_the_events_that_their_roles_call_for(seed):
    start = datetime(2026, 3, 1, tzinfo=UTC)
    table = pyarrow.csv.read_csv(io.BytesIO(b"".join(simulate(60, 6, seed, start, "noaa"))))
    names = {"time": "BaseDateTime", "vessel": "MMSI", "lat": "LAT", "lon": "LON"}
    names |= {"sog_kn": "SOG", "cog_deg": "COG", "nav_status": "Status"}
    zones = Zones.from_geojson([("zones", zones_geojson().encode())])
    found = final_revisions(
        lambda: [
            tracks.TrackStage(SETTINGS),
            activity.ActivityStage(SETTINGS, load_shore()),
            EventStage(SETTINGS, zones),
        ],
        MESSAGES,
        {ours: table[theirs] for ours, theirs in names.items()},
    )

    def seen(kind):
        return {(row["vessel"], row["zone"]) for row in found if row["kind"] == kind}

    fishers = {name: vessel for name, vessel in truth(60, seed).items() if vessel.fishes_from_s}
    silent = [name for name, v in fishers.items() if not (v.says_fishing or v.class_b)]
    poachers = {(name, vessel.zone) for name, vessel in fishers.items() if vessel.zone}
    assert seen("fishing") == {(name, None) for name in fishers}
    assert seen("unreported_fishing") == {(name, None) for name in silent}
    assert seen("fishing_in_zone") == poachers
    assert seen("zone_visit") > poachers


@pytest.mark.parametrize(
    "file", ["longline_dalhousie", "trawl_iceland", "dredge_pots_portugal", "creel_scotland"]
)
def test_events_cover_labelled_fishing_and_little_else(sea_data, file):
    table = pyarrow.csv.read_csv(sea_data / "labelled" / f"{file}.csv.gz")
    fishing = table["is_fishing"].cast(pa.bool_())
    columns = {name: table[name] for name in ("time", "vessel", "lat", "lon")}
    found = final_revisions(
        lambda: [EventStage(SETTINGS, Zones.from_geojson([]))],
        ACTIVITY,
        columns | {"fishing": fishing},
    )
    covered = np.zeros(len(table), bool)
    for row in found:
        covered[row["parent_first"] : row["parent_last"] + 1] = True
    fishing = fishing.to_numpy()
    assert covered[fishing].mean() > 0.85  # some survey tows have too few positions for an event
    assert fishing[covered].mean() > 0.7
