"""Errors that users can act on. Each message is one sentence with the cause and the cure."""


class WakelineError(Exception):
    """Base of every error that Wakeline raises on purpose."""


class InputError(WakelineError, ValueError):
    """Unusable input or usage."""


class StoreError(WakelineError):
    """The store cannot be opened or written."""


class CheckError(WakelineError):
    """The log disagrees with what was recomputed from it."""


class GapWarning(UserWarning):
    """A store that follows a cluster lacks some of its rows."""
