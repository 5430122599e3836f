"""Turns reports into flights, without repeats, spikes or impossible jumps."""

from typing import ClassVar

import numpy as np
import pyarrow as pa

from wakeline.air import track_state as ts
from wakeline.air.fleet import Fleet, in_order
from wakeline.air.following import CLOCK, LEGS_WRITTEN, POSITIONS_WRITTEN, Out, follow
from wakeline.air.report_topic import MARKERS, REPORTS
from wakeline.air.track_topics import DROPPED, LEGS, POSITIONS
from wakeline.core.blocks import padded_text
from wakeline.core.columns import SECOND_US, Array, columns_of, record_batch, text_column, to_numpy
from wakeline.core.settings import Setting, Settings
from wakeline.core.stage import Batch, Snapshot
from wakeline.core.topic import Marker, Topic
from wakeline.geo.sphere import KNOT_M_S

SETTINGS = (
    Setting("track.max_speed_kt", 800.0, "A position that implies a higher speed is a jump."),
    Setting("track.max_climb_ft_min", 8000.0, "An altitude that implies more is a spike."),
    Setting("track.gap_s", 180.0, "Positions further apart than this count as bridged."),
    Setting("track.hole_s", 3600.0, "A longer gap counts neither as flown nor as achieved."),
    Setting("track.turnaround_s", 1200.0, "The least time that an unseen stop takes."),
    Setting("flight.update_s", 600.0, "How often air.flights is revised during a flight."),
)

_FLOATS = ("altitude_ft", "ground_speed_kt", "track_deg", "vertical_rate_ft_min", "lat", "lon")
_REASONS, _STATUSES = pa.array(ts.REASONS), pa.array(ts.STATUSES)
_NO_TEXT = padded_text(pa.array([""]))
_LONG_AGO_US = -(1 << 62)


class TrackStage:
    """Every report with a position goes to either `air.positions` or `air.dropped`."""

    name: ClassVar[str] = "air.tracks"
    version: ClassVar[int] = 1
    inputs: ClassVar[tuple[Topic, ...]] = (REPORTS, MARKERS)
    outputs: ClassVar[tuple[Topic, ...]] = (POSITIONS, DROPPED, LEGS)

    def __init__(self, settings: Settings) -> None:
        self._limits = ts.Limits(
            settings["track.max_speed_kt"] * KNOT_M_S,
            settings["track.max_climb_ft_min"] / 60,
            settings["track.gap_s"] * SECOND_US,
            settings["track.hole_s"] * SECOND_US,
            settings["track.turnaround_s"],
            settings["flight.update_s"] * SECOND_US,
        )
        self._fleet = Fleet(ts.AIRCRAFT)
        self._clock_us = _LONG_AGO_US

    def step(self, batch: Batch) -> Batch:
        reports, markers = columns_of(batch[REPORTS.name]), batch[MARKERS.name]
        self._fleet.tidy()
        slots = self._fleet.slots(reports["aircraft"])
        crafts, kinds = self._fleet.records, to_numpy(markers["kind"])
        # Room for the most that can be written, of which little is ever touched.
        most_legs = 6 * len(slots) + (4 + np.count_nonzero(kinds == Marker.END)) * len(crafts)
        out = Out(
            np.empty(len(slots) + len(crafts), ts.POSITION),
            np.empty(most_legs, ts.LEG),
            np.zeros(5, np.int64),
        )
        out.now[CLOCK] = self._clock_us
        said = [reports[name] for name in ts.PARTICULARS]
        spoken = [field for field, column in enumerate(said) if column.null_count < len(column)]
        texts = [padded_text(said[at]) if at in spoken else _NO_TEXT for at in range(ts.FIELDS)]
        follow(
            crafts, self._fleet.blank, slots,
            tuple(to_numpy(reports[name]) for name in ("turn", "time", "sequence")),
            tuple(to_numpy(reports[name]) for name in _FLOATS),
            to_numpy(reports["on_ground"].cast(pa.int8())),
            tuple(data for data, _ in texts), tuple(offsets for _, offsets in texts),
            np.array(spoken, np.int64),
            (to_numpy(markers["turn"]), to_numpy(markers["time"]), kinds), self._limits, out,
        )  # fmt: skip
        self._clock_us = int(out.now[CLOCK])

        judged, written = in_order(out.positions[: out.now[POSITIONS_WRITTEN]]), {}
        is_dropped = judged["reason"] != ts.KEPT
        if is_dropped.any():
            dropped, judged = judged.compress(is_dropped), judged.compress(~is_dropped)
            columns = {
                "time": dropped["time"],
                "turn": dropped["turn"],
                "parent": dropped["parent_last"],
                "aircraft": self._fleet.keys().take(dropped["slot"]),
                "reason": _REASONS.take(dropped["reason"]),
            }
            written[DROPPED.name] = record_batch(DROPPED.columns, columns)
        if len(judged):
            written[POSITIONS.name] = record_batch(POSITIONS.columns, self._fleet.columns(judged))
        if len(legs := in_order(out.legs[: out.now[LEGS_WRITTEN]])):
            columns = self._fleet.columns(legs) | {"status": _STATUSES.take(legs["status"])}
            for field, name in enumerate(ts.PARTICULARS):
                first, end = ts.WORD_STARTS[field : field + 2]
                columns[name] = _text(legs["particulars"][:, first:end])
            written[LEGS.name] = record_batch(LEGS.columns, columns)
        return written

    def snapshot(self) -> Snapshot:
        clock = pa.table({"key": [""], "time_us": [self._clock_us]})
        return {"aircraft": self._fleet.snapshot(), "clock": clock}

    def restore(self, snapshot: Snapshot) -> None:
        self._fleet.restore(snapshot["aircraft"])
        self._clock_us = snapshot["clock"]["time_us"][0].as_py()


def _text(words: Array) -> pa.Array:
    """Text from rows of bytes that end in zeros."""
    data = np.ascontiguousarray(words).view(np.uint8)
    if (data > 127).any():  # a character may have been cut in two
        texts = [row.tobytes().replace(b"\0", b"").decode(errors="ignore") for row in data]
        return pa.array([text or None for text in texts], pa.string())
    offsets = np.concatenate([[0], np.count_nonzero(data, axis=1).cumsum()]).astype(np.int32)
    return text_column(data[data != 0], offsets)
