"""Loads a pipeline's compiled kernels before any row has to wait for them."""

from functools import partial

from wakeline.core.clock import Clock
from wakeline.core.columns import HOUR_US, columns_of, record_batch, to_numpy
from wakeline.core.decoder import Sample
from wakeline.core.flow import Flow
from wakeline.core.lines import Lines
from wakeline.core.pipeline import Context, Pipeline
from wakeline.core.settings import resolve
from wakeline.core.topic import Marker


def warm_up(pipeline: Pipeline) -> None:
    """Runs its example through throw-away stages."""
    settings = resolve(pipeline.settings, {})
    reference, sources = pipeline.example()
    for lines in map(Lines.split, sources):
        flow = Flow(pipeline.build(Context(settings, reference, lambda _: None)))
        sample = Sample("example", partial(iter, [lines]), settings, reference=reference)
        rows, clock = pipeline.recognise(sample).decode(lines).rows, Clock(tick_us=pipeline.tick_us)
        turns, _ = clock.order(to_numpy(rows["time"]))
        rows = record_batch(pipeline.rows.columns, columns_of(rows) | {"turn": turns})
        flow.step({pipeline.rows.name: flow.stamp(pipeline.rows, rows)})
        later = clock.run_on(clock.time_us + HOUR_US)
        for markers in filter(None, (later, clock.mark(Marker.END))):
            flow.step({pipeline.markers.name: flow.stamp(pipeline.markers, markers)})
