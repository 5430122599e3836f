"""Files that survive a power cut, scratch folders, and reference files named by their SHA-256."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from wakeline.errors import CheckError


def sync(path: Path) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk."""
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def try_lock(path: Path, timeout_s: float = 0) -> FileLock | None:
    """A lock that ends with its process, or None if another holds it."""
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(timeout_s)
    except Timeout:
        return None
    return lock


@contextmanager
def scratch_folder(store: Path) -> Iterator[Path]:
    """A folder on the store's disk. Those that killed processes left are cleared first."""
    parent = store / "scratch"
    with FileLock(parent / "lock"):
        for left in parent.glob("run-*"):
            if abandoned := try_lock(left / "lock"):
                abandoned.release()
                shutil.rmtree(left, ignore_errors=True)
        folder = Path(tempfile.mkdtemp(prefix="run-", dir=parent))
        lock = FileLock(folder / "lock", thread_local=False)
        lock.acquire()
    try:
        yield folder
    finally:
        with FileLock(parent / "lock"):
            lock.release()
            shutil.rmtree(folder, ignore_errors=True)


def has_file(store: Path, sha256: str) -> bool:
    return (store / "files" / sha256).exists()


def keep_file(store: Path, scratch: Path, content: bytes) -> None:
    path = store / "files" / hashlib.sha256(content).hexdigest()
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        draft = scratch / path.name
        draft.write_bytes(content)
        sync(draft)
        draft.replace(path)
        sync(path.parent)


def read_file(store: Path, sha256: str) -> bytes:
    path = store / "files" / sha256
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != sha256:
        raise CheckError(f"{path} has been altered; restore it from a backup.")
    return content
