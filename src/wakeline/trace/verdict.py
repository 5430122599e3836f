"""What `verify` found."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

_PROBLEMS_SHOWN = 50


@dataclass(frozen=True)
class Problem:
    kind: str
    """One of altered, removed, added, reordered, different (on replay) and untrusted."""
    what: str
    why: str


@dataclass
class Verdict:
    checked: dict[str, int] = field(default_factory=dict)
    """How many of each thing."""
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Among them, whatever could not be checked."""
    whole: bool = True
    """False if some of a store had no hash to check against."""
    signer: str | None = None
    """The fingerprint of the key that signed the head or bundle."""
    trusted: bool = False
    """Whether that is the public key that the caller gave."""
    replay: str | None = None
    """Of a bundle: identical, similar (but for floats), different, or None if not replayed."""

    @property
    def ok(self) -> bool:
        return not self.problems

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok} | asdict(self)

    def lines(self) -> Iterator[str]:
        for problem in self.problems[:_PROBLEMS_SHOWN]:
            yield f"{problem.kind.upper():<10} {problem.what}: {problem.why}."
        if more := len(self.problems[_PROBLEMS_SHOWN:]):
            yield f"And {more:,} more, which --format json lists."
        if counts := [f"{name}: {count:,}" for name, count in self.checked.items() if count]:
            yield f"Checked {'; '.join(counts)}."
        yield from self.notes
        if self.ok:
            scope = "" if self.whole else " that could be checked"
            yield f"Nothing{scope} has been altered, removed or reordered."
