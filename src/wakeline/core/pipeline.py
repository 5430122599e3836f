"""A pipeline: one intake, and stages wired by topic name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from wakeline.core.decoder import Decoder, Sample
from wakeline.core.settings import Setting, Settings
from wakeline.core.stage import Rule, Stage
from wakeline.core.topic import REJECTS, Topic, markers_topic, raw_topic


@dataclass(frozen=True)
class Context:
    """What stages are built from."""

    settings: Settings
    reference: Mapping[str, Sequence[tuple[str, bytes]]]
    """The names and contents of the reference files of each role, such as `zones`."""
    say: Callable[[str], None]
    """Tells the user of slow work, and of what was assumed."""


@dataclass(frozen=True)
class Pipeline:
    name: str
    rows: Topic
    """What the intake writes decoded input to."""
    stage_types: Sequence[type[Stage]]
    """Each after those that it reads."""
    build: Callable[[Context], Sequence[Stage]]
    recognise: Callable[[Sample], Decoder]
    """Raises InputError where the source is in no known format."""
    example: bytes
    """A few lines of input that reach every stage."""
    summarise: Callable[[Callable[[str], pa.Table]], list[str | pa.Table]]
    """Lines and tables that tell an analyst what a run found, given SQL over what it wrote."""
    settings: Sequence[Setting] = ()
    roles: Sequence[str] = ()
    """The kinds of reference file that it takes."""
    views: Mapping[str, str] = field(default_factory=dict)
    """SQL over its topics, by name."""
    explain: Mapping[str, Callable[[Mapping[str, Any], Settings], list[Rule]]] = field(
        default_factory=dict
    )
    """By topic, the rules behind one row."""

    @property
    def raw(self) -> Topic:
        return raw_topic(self.name)

    @property
    def markers(self) -> Topic:
        return markers_topic(self.name)

    @property
    def topics(self) -> list[Topic]:
        derived = [topic for stage in self.stage_types for topic in stage.outputs]
        return [self.raw, REJECTS, self.markers, self.rows, *derived]
