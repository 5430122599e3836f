"""Inputs for the orbit and discovery stages, with tracklets closed from a simulation's truth."""

import numpy as np
import pyarrow as pa

from wakeline.core.columns import SECOND_US, columns_of, record_batch
from wakeline.core.topic import Marker
from wakeline.space.topics import DETECTIONS, MARKERS, TRACKLETS

QUIET_US = 2 * SECOND_US


def stage_inputs(simulations, known_ids, ends_us=()):
    """Rows by Topic from simulations by sensor name, and each tracklet's true object.

    A tracklet closes at the first tick after it has been quiet, and an END comes at each of
    `ends_us` and last of all. Objects that are not in `known_ids` match nothing.
    """
    parts, truth = [], {}
    for sensor, simulation in simulations.items():
        for rows in simulation.batches():
            columns = columns_of(rows) | {
                "time": rows["epoch"],
                "sensor": pa.repeat(sensor, len(rows)),
            }
            parts.append(record_batch(DETECTIONS.columns, columns))
        for row in simulation.truth.to_pylist():
            truth[f"{sensor}/{row['tracklet_id']}"] = row["norad_id"]
    detections = pa.Table.from_batches(parts).sort_by("time").combine_chunks().to_batches()[0]
    times_us = detections["time"].view(pa.int64()).to_numpy()
    keys = pa.compute.binary_join_element_wise(detections["sensor"], detections["tracklet_id"], "/")
    keys = keys.dictionary_encode()
    order = np.argsort(keys.indices.to_numpy(), kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(keys.indices.to_numpy()))[:-1])

    seconds = np.unique(times_us // SECOND_US) * SECOND_US
    ticks_us = np.union1d(seconds, seconds + QUIET_US + SECOND_US)
    marks_us = np.r_[ticks_us, ends_us, ticks_us[-1]].astype(np.int64)
    kinds = np.where(np.arange(len(marks_us)) < len(ticks_us), Marker.TICK, Marker.END)
    places = np.argsort(np.r_[marks_us, times_us], kind="stable").argsort()
    mark_turns, turns = places[: len(marks_us)], places[len(marks_us) :]

    known, decisions = set(np.asarray(known_ids).tolist()), []
    for key, rows in zip(keys.dictionary.to_pylist(), groups, strict=True):
        closing = int(np.searchsorted(ticks_us, times_us[rows[-1]] + QUIET_US))
        for mark in [*range(len(ticks_us), len(marks_us)), closing]:
            if turns[rows[0]] < mark_turns[mark] <= mark_turns[closing]:
                sensor, tracklet_id = key.split("/")
                decision = {
                    "time": int(marks_us[mark]),
                    "tracklet": key,
                    "sensor": sensor,
                    "tracklet_id": tracklet_id,
                    "status": "closed" if mark == closing else "open",
                    "norad_id": truth[key] if truth[key] in known else None,
                    "turn": int(mark_turns[mark]),
                    "parents": rows[turns[rows] < mark_turns[mark]],
                }
                decisions.append(decision)
    markers = {"time": marks_us, "kind": kinds.astype(np.int8), "turn": mark_turns}
    inputs = {
        DETECTIONS: record_batch(DETECTIONS.columns, columns_of(detections) | {"turn": turns}),
        TRACKLETS: pa.RecordBatch.from_pylist(decisions, TRACKLETS.columns).sort_by("turn"),
        MARKERS: record_batch(MARKERS.columns, markers).sort_by("turn"),
    }
    return inputs, truth
