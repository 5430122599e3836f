"""What the clients of a broker tell the user about their link to it."""

import re
import time
from collections.abc import Callable, Iterable

from wakeline.errors import InputError

_HOST = r"(?:[\w.-]+|\[[\w:.]+\])(?::\d+)?"
_WELL_FORMED = re.compile(
    rf"([\w-]+://)(?:[^/?#]*@)?({_HOST}(?:,{_HOST})*(?:/[^?#@]*)?)(?:[?#].*)?", re.DOTALL
)


def without_secrets(url: str) -> str:
    """An address less what may be a password, even if it was not understood."""
    if parts := _WELL_FORMED.fullmatch(url):  # an @ in its query then ends no password
        return parts[1] + parts[2]
    return re.sub(r"(?<=://).*@|\?.*", "", url, flags=re.DOTALL)


class Outage:
    """Says once that a link is down and once that it is back, and keeps what no retry can cure."""

    def __init__(self, name: str, say: Callable[[str], None], secrets: Iterable[str]) -> None:
        self.name = name
        self.since: float | None = None
        self.fault = "no answer"
        self._say, self._secrets = say, sorted(filter(None, secrets), key=len, reverse=True)
        self._refusal: InputError | None = None

    def begin(self, fault: str | None = None) -> None:
        self.fault = self.plain(fault) if fault else self.fault
        if self.since is None and not self._refusal:
            self.since = time.monotonic()
            self._say(f"{self.name}: {self.fault}; trying again until it answers.")

    def end(self) -> None:
        if self.since is not None:
            self.since, self.fault = None, "no answer"
            self._say(f"{self.name} answers again.")

    def refuse(self, fault: str, cure: str) -> InputError:
        """Callbacks cannot raise, so `check` does it for them."""
        sentence = f"Cannot use {self.name} ({self.plain(fault)}); {cure}."
        self._refusal = self._refusal or InputError(sentence)
        return self._refusal

    def check(self) -> None:
        if self._refusal:
            raise self._refusal

    def plain(self, fault: str) -> str:
        for secret in self._secrets:
            fault = fault.replace(secret, "***")
        return fault.strip().rstrip(".")
