"""A worker: stays in the cluster's group, and starts afresh after every fault."""

import gc
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from wakeline.core.pipeline import Pipeline
from wakeline.core.stage import Stage
from wakeline.errors import WakelineError
from wakeline.runtime.kafka.cluster import Cluster, Unreachable
from wakeline.runtime.kafka.messages import Pipelines, SetupChange
from wakeline.runtime.kafka.state import StaleState
from wakeline.runtime.setup import Setup
from wakeline.runtime.warm_up import warm_up
from wakeline.store.files import scratch_folder

with warnings.catch_warnings(record=True):  # of deprecations among the engine's own imports
    from wakeline.runtime.kafka.engine import Engine, engine_errors, restore_offsets

_TICK_S, _RETRY_S, _TRIM_S = 0.1, 0.5, 60.0


def work(
    cluster: Cluster, pipelines: Pipelines, folder: Path, stop: threading.Event,
    say: Callable[[str], None], beat: Callable[[], None] = lambda: None,
) -> None:  # fmt: skip
    """Until `stop` is set. `folder` is only a cache. `beat` is called while all is well."""

    def build(pipeline: Pipeline, change: SetupChange) -> Sequence[Stage]:
        cluster.fetch_files(change.files, folder, scratch)
        return Setup.from_json(change.value).build(pipeline, folder, lambda _: None, change.live)

    with scratch_folder(folder) as scratch:
        warm: set[str] = set()
        said = None
        while not stop.is_set():
            beat()
            cluster = cluster.apart()  # after a fault, it must find its brokers anew
            try:
                shards = cluster.connect(create=True).shards
                for name in cluster.pipelines() - warm:  # before joining, so that no shard waits
                    warm_up(pipelines(name))
                    warm.add(name)
                restore_offsets(cluster, shards)
                said = None
                with TemporaryDirectory(dir=scratch) as state, engine_errors(cluster):
                    _serve(
                        Engine(cluster, shards, pipelines, build, Path(state), say),
                        cluster,
                        stop,
                        beat,
                    )
            except (Unreachable, StaleState) as error:
                if str(error) != said and not stop.is_set():
                    say(f"{(said := str(error)).rstrip('.')}. Starting again.")
                stop.wait(_RETRY_S)
            gc.collect()  # an engine's clients and stages go only with its cycles


def _serve(
    engine: Engine, cluster: Cluster, stop: threading.Event, beat: Callable[[], None]
) -> None:
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(_TICK_S):
            if stop.is_set():
                engine.stop()  # again and again, as starting undoes it
            if engine.polled.is_set():
                engine.polled.clear()
                beat()

    def trim() -> None:
        while not ended.wait(_TRIM_S):
            with suppress(WakelineError):  # any worker's next attempt will do
                cluster.trim()

    for chore in (watch, trim):
        threading.Thread(target=chore, daemon=True).start()
    try:
        engine.run()
    finally:
        ended.set()
