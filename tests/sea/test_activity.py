import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from tests.contract import Case, StageContract
from tests.sea.voyages import activity, fleet, positions, sail, stage
from wakeline.core.flow import Flow
from wakeline.sea.activity_topic import ACTIVITY, MEASURES
from wakeline.sea.topics import POSITIONS


class TestContract(StageContract):
    @pytest.fixture(scope="class")
    @staticmethod
    def case():
        return Case(lambda: [stage()], {POSITIONS: fleet()})


def test_each_tracked_position_has_one_row_that_names_it():
    rows = fleet()
    written = activity(rows)
    tracked = np.flatnonzero(rows["track"].is_valid())
    assert 0 < len(tracked) < len(rows)
    assert written["parent_last"].to_pylist() == tracked.tolist()
    for name in ("time", "vessel", "lat", "lon", "track", "turn"):
        assert written[name].equals(rows[name].take(tracked))


def test_a_batch_of_late_positions_writes_nothing():
    flow = Flow([stage()])
    late = flow.stamp(POSITIONS, positions(sail([(5, 3, 0)]), track=None))
    assert ACTIVITY.name not in flow.step({POSITIONS.name: late})


def test_a_new_track_is_measured_as_a_new_vessel_would_be():
    before = positions(sail([(20, 15, 0), (300, 3, 90), (300, 3, 270)]))
    after = positions(sail([(10, 3, 45), (10, 3, 135)] * 9, sog=False), track=1)
    both = activity(pa.concat_batches([before, after])).slice(len(before))
    columns = [*MEASURES, "fishing", "score", "profile"]
    assert both.select(columns).equals(activity(after).select(columns))
    assert pc.min(both["parent_first"]).as_py() == len(before)


def test_the_parents_alone_give_the_same_measures():
    legs = [(50, 3, course) for course in np.random.default_rng(2).uniform(0, 360, 60)]
    rows = positions(sail(legs, every_s=50))
    last = activity(rows).to_pylist()[-1]
    assert 22 * 3600 < (last["parent_last"] - last["parent_first"]) * 50 < 26 * 3600
    again = activity(rows.slice(last["parent_first"])).to_pylist()[-1]
    assert [again[name] for name in MEASURES] == [last[name] for name in MEASURES]
