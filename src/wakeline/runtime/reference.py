"""Notices when reference files change beneath a live run, and builds stages for the new ones."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from queue import SimpleQueue

from wakeline.connectors.files import InputFile, read_whole
from wakeline.core.decoder import Reference
from wakeline.core.stage import Stage
from wakeline.errors import InputError
from wakeline.runtime.job import Job
from wakeline.runtime.setup import Setup

Finders = Mapping[str, Callable[[], Sequence[InputFile]]]
"""By role, what lists its files as they are now."""

_POLL_S = 0.2


def read_reference(finders: Finders) -> Reference:
    return {role: [(f.name, read_whole(f)) for f in find()] for role, find in finders.items()}


class ReferenceWatch:
    def __init__(self, job: Job, finders: Finders) -> None:
        self.changes: SimpleQueue[tuple[Job, Sequence[Stage]]] = SimpleQueue()
        self._job, self._finders = job, finders

    def watch(self, closed: threading.Event) -> None:
        """A file is read once it has stayed the same for a moment, lest it be half written."""
        seen, taken = self._signs(), None
        while self._finders and not closed.wait(_POLL_S):
            before, seen = seen, self._signs()
            if seen == before != taken:
                taken = seen
                self.reload()

    def _signs(self) -> object:
        def signs(find: Callable[[], Sequence[InputFile]]) -> object:
            try:
                stats = [(file.name, file.path.stat()) for file in find()]
            except (InputError, OSError):
                return None
            return [(name, s.st_ino, s.st_size, s.st_mtime_ns) for name, s in stats]

        return [signs(find) for find in self._finders.values()]

    def reload(self) -> None:
        job, say = self._job, self._job.progress.say
        try:
            self._adopt(read_reference(self._finders))
        except InputError as error:
            # What grants permission may have been meant to take some away.
            voided: Reference = {role: [] for role in job.pipeline.permissions}
            until = f"the {', '.join(voided)} counts as empty" if voided else "nothing changes"
            say(f"{error} Until that is mended, {until}.")
            self._adopt({**job.context.reference, **voided})

    def _adopt(self, reference: Reference) -> None:
        job = self._job
        context = replace(job.context, reference=reference)
        setup = Setup.of(job.pipeline, context, job.setup.intake)
        if changed := setup.differences(job.setup):
            stages = job.pipeline.build(context)
            self._job = replace(job, context=context, setup=setup)
            self.changes.put((self._job, stages))
            job.progress.say(f"Now using the new {', '.join(changed)}.")
