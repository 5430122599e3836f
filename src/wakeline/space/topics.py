"""What the intake and the filter of the space pipeline write."""

import pyarrow as pa

from wakeline.core.columns import SECOND_US, TIME
from wakeline.core.decoder import PARENT_LINES
from wakeline.core.topic import TURN, Parents, Topic, markers_topic, raw_topic

RAW = raw_topic("space")
MARKERS = markers_topic("space")
TICK_US = SECOND_US

MEASURED = pa.schema(
    [
        ("detection_id", pa.string()),
        ("tracklet_id", pa.string()),
        ("epoch", TIME),
        ("azimuth_deg", pa.float64()),
        ("elevation_deg", pa.float64()),
        ("range_km", pa.float64()),
        ("range_rate_km_s", pa.float64()),
        ("rcs_m2", pa.float64()),
        ("snr_db", pa.float64()),
    ]
)
"""What a sensor says of a detection. The epoch, the angles and the range are never null."""

DETECTIONS = Topic(
    "space.detections",
    pa.schema(
        [
            ("time", TIME),  # the epoch
            ("sensor", pa.string()),
            *MEASURED,
            ("format", pa.string()),  # csv, json, jsonl or tdm
            TURN,
            ("source", pa.int32()),
            PARENT_LINES,
        ]
    ),
    by="sensor",
    parents=(Parents(RAW.name, "parents", shard="source"),),
)

TRACKLETS = Topic(
    "space.tracklets",
    pa.schema(
        [
            ("time", TIME),  # of this decision
            ("tracklet", pa.string()),  # the key: made from sensor, id and start time
            ("sensor", pa.string()),
            ("tracklet_id", pa.string()),
            ("start_time", TIME),
            ("end_time", TIME),
            ("status", pa.string()),  # open, or closed in its one last revision
            ("verdict", pa.string()),  # released, withheld or undecided
            ("reason", pa.string()),
            ("norad_id", pa.int64()),  # the object that fits best; null if none fits
            ("rival_id", pa.int64()),
            ("log10_odds", pa.float64()),
            ("element_epoch", TIME),
            ("detections", pa.int32()),
            ("released", pa.int32()),  # how many of them were let out before or by this revision
            ("ending", pa.string()),  # why it closed; or end_of_input, with the status open
            ("chi_square", pa.float64()),  # of the object's elements against the tracklet
            ("scatter_sigmas", pa.float64()),  # of the detections about their own orbit
            ("lead_km", pa.float64()),  # how far the object is ahead of its elements
            ("predicted_error_km", pa.float64()),
            ("box", pa.string()),  # the whitelist's bounds that the orbit lies in, or may lie in
            ("strays", pa.list_(pa.int32())),  # places in `parents` of outliers and late rows
            TURN,
            ("parents", pa.list_(pa.int64())),
        ]
    ),
    by="sensor",
    key="tracklet",
    parents=(Parents(DETECTIONS.name, "parents"),),
)

RELEASED = Topic(
    "space.released",
    pa.schema(
        [
            ("time", TIME),  # of the release, by the sensor's clock
            ("sensor", pa.string()),
            *MEASURED,
            ("norad_id", pa.int64()),
            ("format", pa.string()),
            TURN,
            ("parent", pa.int64()),
            ("decision", pa.int64()),
        ]
    ),
    by="sensor",
    parents=(Parents(TRACKLETS.name, "decision"), Parents(DETECTIONS.name, "parent")),
)
