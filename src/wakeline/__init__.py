"""Real-time findings from sensor feeds, each traceable to its raw bytes."""

import os
from typing import TYPE_CHECKING, overload

from wakeline.errors import CheckError, GapWarning, InputError, StoreError, WakelineError

if TYPE_CHECKING:
    from wakeline.api.cluster import ClusterStore
    from wakeline.api.store import Store

__all__ = ["CheckError", "GapWarning", "InputError", "StoreError", "WakelineError", "open"]


@overload
def open(
    folder: str | os.PathLike[str] | None = None, *, cluster: str, history: str | None = None
) -> "ClusterStore": ...
@overload
def open(
    folder: str | os.PathLike[str] | None = None,
    *,
    cluster: str | None = None,
    history: str | None = None,
) -> "Store": ...
def open(
    folder: str | os.PathLike[str] | None = None,
    *,
    cluster: str | None = None,
    history: str | None = None,
) -> "Store":
    """The store in a folder: by default $WAKELINE_STORE, else ./wakeline-store.

    The first `run` makes it. With a `cluster`, as in kafka://HOST:PORT/NAME, runs feed that
    cluster, and everything else reads its results. `history` is where a copy of those is kept.
    """
    # These are slow to import, and `--help` does without.
    folder = folder or os.environ.get("WAKELINE_STORE") or "wakeline-store"
    if cluster is not None:
        from wakeline.api.cluster import ClusterStore

        return ClusterStore(folder, cluster, history)
    if history:
        raise InputError("Only a cluster has a history; name it with --cluster.")
    from wakeline.api.store import Store

    return Store(folder)
