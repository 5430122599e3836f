"""Decodes JSON messages, which need not all have the same keys."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from wakeline.core.columns import TIME, columns_of, empty_batch, to_numpy
from wakeline.core.decoder import PARENT_LINES, Decoded, Decoder, Reject, one_line_each
from wakeline.core.lines import Lines
from wakeline.errors import InputError
from wakeline.runtime.job import Job
from wakeline.runtime.posted import JSON_KEY

_MOST_LAYOUTS = 256
_SAMPLE_LINES = 100
_NO_ROWS = empty_batch(pa.schema([("time", TIME), PARENT_LINES]))


class JsonMessages:
    """Each set of keys has a decoder of its own, so that a key that comes late is read, and one
    odd message does not change how the others are."""

    format = "JSON messages"

    def __init__(self, job: Job, name: str, example: bytes | None) -> None:
        self.example = example
        """A line with every needed key. Those that lack some, like a vessel's name with no
        position, are read as they would be in one file with it."""
        self._job, self._name = job, name
        self._decoders: dict[tuple[bytes, ...], Decoder] = {}
        self._has_refused = False

    def decode(self, lines: Lines) -> Decoded:
        texts = lines.text.to_pylist()
        layouts: dict[tuple[bytes, ...], list[int]] = {}
        for index, text in enumerate(texts):
            layouts.setdefault(tuple(JSON_KEY.findall(text)), []).append(index)
        refusals = {}
        for layout, places in layouts.items():
            if layout not in self._decoders:
                sample = [texts[index] for index in places[:_SAMPLE_LINES]]
                try:
                    self._decoders[layout] = self._recognise(sample)
                    self.example = self.example or sample[0]
                except InputError as error:
                    refusals[layout] = sample, error
        for layout, (sample, refusal) in refusals.items():
            try:
                self._decoders[layout] = self._recognise([self.example or b"\n", *sample])
            except InputError:
                if not self._has_refused:
                    self._has_refused = True
                    self._job.progress.say(str(refusal))
        parts = [self._decode(lines, layout, places) for layout, places in layouts.items()]
        while len(self._decoders) > _MOST_LAYOUTS:
            self._job.report.note(*self._decoders.pop(next(iter(self._decoders))).notes())
        return _joined(parts)

    def finish(self) -> Decoded:
        return Decoded(_NO_ROWS, 0, 0, [])

    def notes(self) -> list[str]:
        return list(dict.fromkeys(n for each in self._decoders.values() for n in each.notes()))

    def _recognise(self, texts: Sequence[bytes]) -> Decoder:
        sample = Lines(pa.array(texts, pa.binary()), 1)
        decoder = self._job.recognise(self._name, lambda: iter([sample]))
        if "JSON" not in decoder.format:
            raise InputError(f"{self._name} has JSON in it; send only {decoder.format}.")
        return decoder

    def _decode(self, lines: Lines, layout: tuple[bytes, ...], places: list[int]) -> Decoded:
        numbers = (lines.first + np.array(places)).tolist()
        if layout not in self._decoders:
            rejects = [Reject(number, "unknown format", lines.line(number)) for number in numbers]
            return Decoded(_NO_ROWS, 0, 0, rejects)
        part = self._decoders[layout].decode(Lines(lines.text.take(places), 1))
        parents = np.take(numbers, to_numpy(part.rows["parents"].flatten()) - 1)
        rows = pa.record_batch(columns_of(part.rows) | {"parents": one_line_each(parents)})
        rejects = [reject._replace(line=numbers[reject.line - 1]) for reject in part.rejects]
        return Decoded(rows, part.decoded, part.ignored, rejects)


def _joined(parts: Sequence[Decoded]) -> Decoded:
    """In the order of their lines."""
    batches = [part.rows for part in parts if len(part.rows)] or [_NO_ROWS]
    rows = batches[0]
    if len(batches) > 1:
        table = pa.concat_tables(map(pa.table, batches), promote_options="permissive")
        (rows,) = table.combine_chunks().to_batches()
        rows = rows.take(np.argsort(to_numpy(rows["parents"].flatten())))
    decoded, ignored = sum(p.decoded for p in parts), sum(p.ignored for p in parts)
    return Decoded(rows, decoded, ignored, sorted(r for part in parts for r in part.rejects))
