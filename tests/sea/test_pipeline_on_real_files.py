import gzip

import pytest

import wakeline
from tests.stores import one


@pytest.mark.parametrize("folder", ["nmea", "layouts", "labelled"])
def test_every_line_of_every_file_is_kept_and_accounted_for(sea_data, tmp_path, folder):
    for path in sorted((sea_data / folder).iterdir()):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        store = wakeline.open(tmp_path / path.name)
        report = store.run("sea", path)
        (source,) = report.sources
        raw = store.sql("SELECT text FROM sea.raw ORDER BY line")["text"].to_pylist()
        assert (b"".join(raw), source.pending) == (content, 0)
        assert (
            source.read
            == len(raw)
            == content.rstrip(b"\n").count(b"\n")
            + max(1, len(content) - len(content.rstrip(b"\n")))
        )
        assert one(store, "SELECT count(*) FROM rejects") == source.rejected < source.read / 100
        assert one(store, "SELECT count(*) FROM sea.positions") > 0
        assert f"{source.decoded:,} decoded" in store.summary(report)


def test_real_days_in_order_out_of_order_and_twice(store, sea_data):
    first, second, third, _ = sorted((sea_data / "nmea").glob("vernon*"))
    for day in (first, third, second, first):
        report = store.run("sea", day, timezone="europe/paris")
    assert report.already_loaded == [str(first)]
    shards = store.sql("SELECT DISTINCT source, shard FROM sea.messages ORDER BY 1")["shard"]
    assert shards.to_pylist() == [0, 0, 1]
    assert one(store, "SELECT count_if(late) FROM sea.positions") == 0
    clock_error_s = "SELECT median(abs(epoch(time) - epoch(reported_time))) FROM sea.messages"
    assert one(store, clock_error_s) < 60
    # The counts of bad sentences are those that the data's own description gives.
    assert (
        one(store, "SELECT count(*) FROM rejects WHERE reason = 'bad checksum'") == 180 + 211 + 169
    )
