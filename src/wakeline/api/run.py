"""Runs a pipeline on files and feeds."""

import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from wakeline.api.sources import Locations, Sources, read_reference
from wakeline.core.pipeline import Context, Pipeline
from wakeline.core.settings import resolve
from wakeline.errors import InputError
from wakeline.jit import watch_compiler
from wakeline.runtime.job import Job, Report
from wakeline.runtime.live import run_feeds
from wakeline.runtime.load import load_files
from wakeline.runtime.progress import Progress
from wakeline.runtime.setup import IntakeOptions, Setup
from wakeline.store.database import Database, store_errors
from wakeline.store.files import scratch_folder


def context_for(
    pipeline: Pipeline,
    settings: Mapping[str, object],
    reference: Mapping[str, Locations | None],
    progress: Progress,
) -> Context:
    files = {role: read_reference(given) for role, given in reference.items() if given}
    if unknown := files.keys() - set(pipeline.roles):
        raise InputError(
            f"The {pipeline.name} pipeline takes no {min(unknown)}; "
            f"its reference files are {', '.join(pipeline.roles)}."
        )
    return Context(resolve(pipeline.settings, settings), files, progress.say)


def run(
    folder: Path, pipeline: Pipeline, names: list[str], context: Context, intake: IntakeOptions,
    progress: Progress, stop: threading.Event, *, speed: float | None, redo: bool,
    timeout_s: float, live: bool | None, compact: bool,
) -> Report:  # fmt: skip
    """Files are loaded first, so that the feeds continue from them."""
    with ExitStack() as cleanup:
        sources = Sources.open(names, cleanup, stop, progress.say, timeout_s, folder.resolve())
        cleanup.enter_context(watch_compiler(progress.compiling))
        cleanup.enter_context(store_errors(folder))
        database = cleanup.enter_context(closing(Database(folder, create=True)))
        scratch = cleanup.enter_context(scratch_folder(folder))
        setup = Setup.of(pipeline, context, intake)
        report = Report(pipeline.name)
        job = Job(pipeline, context, setup, database, scratch, progress, stop, compact, report)
        sources.settle_pipes(scratch, live)
        if sources.files:
            load_files(job, sources.files, redo, speed)
        if sources.feeds and not stop.is_set():
            run_feeds(job, sources.feeds)
        return report


@contextmanager
def stop_on(*signals: signal.Signals) -> Iterator[threading.Event]:
    """An event that the first such signal sets. A second one has its usual effect."""
    stop = threading.Event()
    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.getsignal(number) for number in signals if in_main_thread}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def on_signal(*_: object) -> None:
        restore()
        # From a thread, since the interrupted code may hold the event's lock.
        threading.Thread(target=stop.set).start()

    for number in previous:
        signal.signal(number, on_signal)
    try:
        yield stop
    finally:
        restore()
