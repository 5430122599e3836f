"""Real-time findings from sensor feeds, each traceable to its raw bytes."""

import os
from typing import TYPE_CHECKING

from wakeline.errors import CheckError, InputError, StoreError, WakelineError

if TYPE_CHECKING:
    from wakeline.api.store import Store

__all__ = ["CheckError", "InputError", "StoreError", "WakelineError", "open"]


def open(folder: str | os.PathLike[str] | None = None) -> "Store":
    """The store in a folder: by default $WAKELINE_STORE, else ./wakeline-store.

    The first `run` makes it.
    """
    from wakeline.api.store import Store  # slow to import, and `--help` does without

    return Store(folder or os.environ.get("WAKELINE_STORE") or "wakeline-store")
