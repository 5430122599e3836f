"""Raw frames, against the examples in "The 1090 Megahertz Riddle" and a decoded recording."""

import json

import numpy as np
import pytest
from pytest import approx

from tests.air.decoding import content, decode, decoder_for, utc
from tests.contract import DecoderContract
from wakeline.connectors.splitter import LineSplitter

EVEN, ODD = "8D40621D58C382D690C8AC2863A7", "8D40621D58C386435CC412692AD6"
SURFACE = ("8C4841753AAB238733C8CD4020B1", "8C4841753A8A35323FAEBDAC702D")
VELOCITY, IDENTITY = "8D485020994409940838175B284F", "8D4840D6202CC371C32CE0576098"
REPLY = "A000083E202CC371C31DE0AA1CCF"


def beast(frames):
    """The clock is full of the bytes that could be mistaken for an edge."""
    bodies = (b"\x1a\n\r\x1a3\0\x1a" + bytes.fromhex(frame) for frame in frames)
    kinds = {9: b"1", 14: b"2", 21: b"3"}
    return b"".join(b"\x1a" + kinds[len(b)] + b.replace(b"\x1a", b"\x1a\x1a") for b in bodies)


class TestContract(DecoderContract):
    @pytest.fixture
    def feed(self):
        frames = [EVEN, ODD, *SURFACE, VELOCITY, IDENTITY, REPLY] * 20
        data = "".join(f"{1457996400 + n / 2},{f}\n" for n, f in enumerate(frames)).encode()
        return lambda: decoder_for(data), data


def test_a_pair_gives_a_position_that_names_both_lines():
    first, second = decode(f"1457996400,{ODD}\n1457996402,{EVEN}\n").rows
    assert "lat" not in first
    assert (second["lat"], second["lon"]) == approx((52.25720, 3.91937), abs=1e-5)
    assert (second["altitude_ft"], second["parents"]) == (38000, [1, 2])
    assert second["time"] == utc("2016-03-14 23:00:02")


def test_frames_over_ten_seconds_apart_are_not_paired():
    assert decode(f"1457996400,{ODD}\n1457996411,{EVEN}\n").table["lat"].null_count == 2


def test_a_surface_pair_is_placed_at_the_airport():
    row = decode(f"1457996410 {SURFACE[0]}\n1457996412 {SURFACE[1]}\n").rows[1]
    assert (row["lat"], row["lon"], row["on_ground"]) == (approx(52.320607), approx(4.734735), True)


@pytest.mark.parametrize(
    "written",
    [
        lambda frames: "".join(f"*{frame};\r\n" for frame in frames),
        lambda frames: "".join(f"@0000001A2B3C{frame};\n" for frame in frames),
        lambda frames: "message\n" + "\n".join(frames).lower(),
        beast,
        lambda frames: beast([ODD])[7:] + beast(["1234", *frames]),
    ],
    ids=["avr", "avr with a clock", "bare", "beast", "beast from mid-frame"],
)
def test_frames_with_no_times_need_two_pairs_that_agree(written):
    result = decode(written([VELOCITY, IDENTITY, REPLY, EVEN, ODD, EVEN, EVEN[:-1] + "8"]))
    velocity, identity, *positions = result.rows
    assert (velocity["ground_speed_kt"], velocity["track_deg"]) == approx((159.2, 182.88), abs=0.01)
    assert (velocity["vertical_rate_ft_min"], identity["callsign"]) == (-832, "KLM1023")
    assert [row.get("lat") for row in positions] == [None, None, approx(52.25720)]
    assert result.reasons["damaged Mode S frame"] == 1
    assert "1 Mode S frame whose address" in result.notes[0]


def test_a_beast_stream_is_cut_at_its_frames_however_it_arrives():
    frames = [beast([frame]) for frame in (EVEN, "5D484FDEA248F5", "1234", ODD)]
    for size in (1, 7, 30):
        data, splitter = b"".join(frames[:1] + frames), LineSplitter()
        blocks = [data[at : at + size] for at in range(0, len(data), size)]
        lines = [line for block in blocks for line in splitter.split(block).text.to_pylist()]
        assert lines == frames[:1] + frames


@pytest.fixture(scope="module")
def recording(real_data):
    data = content(real_data / "air/feeds/modes_lfpg_lfbo_20240706.jsonl.gz")
    return data, [json.loads(line) for line in data.splitlines()]


def errors_deg(table, messages):
    ours = np.column_stack([table[name].to_numpy() for name in ("lat", "lon")])
    theirs = np.array([[m.get("latitude"), m.get("longitude")] for m in messages], float)
    return abs(ours - theirs).max(axis=1)[~np.isnan(theirs[:, 0])]


def test_a_flight_from_ground_to_ground_agrees_with_its_recorded_values(recording):
    data, messages = recording
    result = decode(data)
    assert (len(result.table), result.reasons) == (57_793, {})
    errors = errors_deg(result.table, messages)
    assert np.nanmax(errors) < 1e-9 and np.isnan(errors).mean() < 0.005
    squawks = zip(result.table["squawk"].to_pylist(), messages, strict=True)
    assert [ours for ours, m in squawks if ours != m.get("squawk")] == ["4546"]  # as its bits say


def test_the_same_flight_with_no_times_and_poor_coverage_has_no_wrong_position(recording):
    heard = [m for m in recording[1] if m["df"] == "17" and m["timestamp"] % 60 < 8]
    errors = errors_deg(decode(beast([m["frame"] for m in heard])).table, heard)
    assert np.nanmax(errors) < 1e-9 and np.isnan(errors).mean() < 0.5
