"""Tells OpenLineage of a run and its datasets, from a thread, so that it never holds the run up."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

from wakeline.connectors.outage import without_secrets
from wakeline.core.pipeline import Pipeline
from wakeline.errors import InputError, WakelineError
from wakeline.runtime.job import Job, Report
from wakeline.store.database import Database
from wakeline.store.log import Log

Event = dict[str, Any]

RUNNING_EVERY_S = 60.0
_REQUEST_S, _LAST_WAIT_S = 5.0, 2.0
_SPEC = "https://openlineage.io/spec"
_FACETS = {
    "jobType": ("2-0-4", "JobTypeJobFacet"),
    "errorMessage": ("1-0-1", "ErrorMessageRunFacet"),
    "schema": ("1-2-0", "SchemaDatasetFacet"),
    "version": ("1-0-1", "DatasetVersionDatasetFacet"),
    "outputStatistics": ("1-0-2", "OutputStatisticsOutputDatasetFacet"),
}
_URL = re.compile(r"[\w-]{2,}://\S+")


class Reporter:
    """One run's events. They are sent in order, once each; one that fails is told and dropped."""

    def __init__(
        self, place: str, pipeline: Pipeline, report: Report, sources: Sequence[str],
        sinks: Sequence[str], say: Callable[[str], None], cluster: str | None = None,
    ) -> None:  # fmt: skip
        """With a `cluster`, topics are named after it, and only the intake's rows are counted."""
        self._place, self._send = without_secrets(place), _sender(place)
        self._pipeline, self._report, self._say = pipeline, report, say
        self._sources, self._sinks, self._cluster = sources, sinks, cluster
        self._run_id, self._producer = str(uuid4()), f"urn:wakeline:{version('wakeline')}"
        self._job: Job | None = None
        self._is_live = self._has_complained = False
        self._lengths: dict[str, int] = {}
        self._ending: tuple[str, str | None] = ("COMPLETE", None)
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._tell, name="openlineage", daemon=True)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Around a run. One that fails before `start` still has its START."""
        try:
            yield
            if self._report.interrupted:
                self._ending = ("ABORT", None)
        except BaseException as error:
            # Only our own sentences are known to be free of secrets.
            text = str(error) if isinstance(error, WakelineError) else type(error).__name__
            text = _URL.sub(lambda url: without_secrets(url[0]), text)
            self._ending = ("FAIL", text) if isinstance(error, Exception) else ("ABORT", None)
            raise
        finally:
            self._ended.set()
            if self._job is None:
                self._thread.start()
            self._thread.join(_LAST_WAIT_S)
            if self._thread.is_alive():
                self._complain("no answer in time")

    def start(self, job: Job, is_live: bool) -> None:
        self._lengths = _lengths(job.database, self._pipeline)
        self._job, self._is_live = job, is_live
        self._thread.start()

    def _tell(self) -> None:
        self._try(lambda: self._run_event("START"))
        while not self._ended.wait(RUNNING_EVERY_S):
            self._try(lambda: self._run_event("RUNNING"))
        self._try(lambda: self._run_event(*self._ending))
        for topic in self._topics() if self._job else ():
            self._try(lambda: self._event("DatasetEvent", dataset=topic))  # noqa: B023

    def _try(self, event: Callable[[], Event]) -> None:
        try:
            self._send(json.dumps(event()).encode())
        except Exception as error:
            known = getattr(error, "strerror", None) or type(error).__name__
            self._complain(str(error) if isinstance(error, WakelineError) else known)

    def _complain(self, fault: str) -> None:
        if not self._has_complained:
            self._has_complained = True
            self._say(f"Not every OpenLineage event has reached {self._place} ({fault}).")

    def _run_event(self, kind: str, error: str | None = None) -> Event:
        pace = "STREAMING" if self._is_live else "BATCH"
        job_type = self._facet("jobType", processingType=pace, integration="WAKELINE")
        failure = self._facet("errorMessage", message=error, programmingLanguage="python")
        namespace = os.environ.get("OPENLINEAGE_NAMESPACE") or "wakeline"
        outputs, written = self._topics(), {} if kind == "START" else self._written()
        for output in outputs:
            if output["name"] in written:
                count = written[output["name"]]
                output["outputFacets"] = self._facet("outputStatistics", rowCount=count)
        return self._event(
            "RunEvent",
            eventType=kind,
            run={"runId": self._run_id, "facets": failure if error else {}},
            job={"namespace": namespace, "name": self._pipeline.name, "facets": job_type},
            inputs=self._inputs(),
            outputs=[*outputs, *map(_dataset, self._sinks)],
        )

    def _inputs(self) -> list[Event]:
        versions: dict[str, str | None] = dict.fromkeys(self._sources)
        versions |= {s.name: s.sha256 for s in list(self._report.sources) if s.name in versions}
        for files in self._job.setup.reference.values() if self._job else ():
            versions |= {file[0]: file[1] for file in files}
        return [
            _dataset(name) | {"facets": self._facet("version", datasetVersion=sha) if sha else {}}
            for name, sha in versions.items()
        ]

    def _topics(self) -> list[Event]:
        if self._job is None:
            return []
        store = self._job.database.folder.resolve().as_posix()
        namespace = without_secrets(self._cluster) if self._cluster else f"wakeline://{store}"
        return [
            {
                "namespace": namespace,
                "name": topic.name,
                "facets": self._facet(
                    "schema", fields=[{"name": f.name, "type": str(f.type)} for f in topic.schema]
                ),
            }
            for topic in self._pipeline.topics
        ]

    def _written(self) -> dict[str, int]:
        """Counted in this run's own shards, as other runs may be writing theirs."""
        if self._job is None:
            return {}
        with closing(Database(self._job.database.folder)) as database:
            lengths = _lengths(database, self._pipeline)
        timelines = {load.timeline for load in list(self._report.loads)}
        sources = {source.id for source in list(self._report.sources)}
        return {
            topic.name: sum(
                lengths.get(place, 0) - self._lengths.get(place, 0)
                for shard in (sources if topic.name == self._pipeline.raw.name else timelines)
                for place in [f"{topic.name}/{shard}"]
            )
            for topic in self._job.pipeline.topics
        }

    def _event(self, kind: str, **parts: Any) -> Event:
        return {
            "eventTime": datetime.now(UTC).isoformat(),
            "producer": self._producer,
            "schemaURL": f"{_SPEC}/2-0-2/OpenLineage.json#/$defs/{kind}",
            **parts,
        }

    def _facet(self, key: str, **fields: Any) -> Event:
        edition, name = _FACETS[key]
        schema = f"{_SPEC}/facets/{edition}/{name}.json#/$defs/{name}"
        return {key: {"_producer": self._producer, "_schemaURL": schema, **fields}}


def _lengths(database: Database, pipeline: Pipeline) -> dict[str, int]:
    log = Log(database)
    return {f"{t.name}/{s}": end for t in pipeline.topics for s, end in log.ends(t.name).items()}


def _dataset(place: str) -> Event:
    """By OpenLineage's naming: `file` and a path, or a server and what it calls the data."""
    if not _URL.match(place):
        path = "standard input" if place == "-" else Path(place).expanduser().resolve().as_posix()
        return {"namespace": "file", "name": path}
    scheme, _, rest = without_secrets(place).partition("://")
    host, _, name = rest.partition("/")
    return {"namespace": f"{scheme.lower()}://{host.split(',')[0]}", "name": name or "/"}


def _sender(place: str) -> Callable[[bytes], None]:
    client: Any = None

    def append(event: bytes) -> None:
        with Path(place).expanduser().open("ab", buffering=0) as file:
            file.write(event + b"\n")

    def post(event: bytes) -> None:
        import httpx

        nonlocal client
        client = client or httpx.Client(
            timeout=_REQUEST_S, limits=httpx.Limits(max_keepalive_connections=0)
        )
        headers = {"Content-Type": "application/json"}
        if key := os.environ.get("OPENLINEAGE_API_KEY"):
            headers["Authorization"] = f"Bearer {key}"
        url = httpx.URL(place)
        url = url.copy_with(path="/api/v1/lineage") if url.path == "/" else url
        if not (answer := client.post(url, content=event, headers=headers)).is_success:
            raise WakelineError(f"{answer.status_code} {answer.reason_phrase}")

    if "://" not in place:
        return append
    if not re.match(r"https?://[^/?#]", place, re.IGNORECASE):
        raise InputError(
            f"OpenLineage events cannot go to {without_secrets(place)}; give a file or an "
            "http:// address."
        )
    return post
