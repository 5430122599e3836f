"""The window in Quix Streams, row by row and exactly once: BROKER SOURCE SINK FOLDER."""

import sys

from quixstreams import Application

from benchmarks.cluster.window import COMMIT_S, slide


def _measure(row, state):
    window, ratio = slide(state.get("window"), row["lat"], row["lon"])
    state.set("window", window)
    return {"number": row["number"], "vessel": row["vessel"], "ratio": ratio}


def main(broker, source, sink, folder):
    app = Application(
        broker, consumer_group=source, processing_guarantee="exactly-once", state_dir=folder,
        auto_offset_reset="earliest", commit_interval=COMMIT_S, loglevel="WARNING",
    )  # fmt: skip
    app.dataframe(app.topic(source)).apply(_measure, stateful=True).to_topic(app.topic(sink))
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
