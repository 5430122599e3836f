"""Named objects in a folder or in S3."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from pyarrow import fs

from wakeline.store.files import sync

T = TypeVar("T")

_TRANSFERS = 8  # at once, as most of the time of each is waiting


class Bucket:
    """Its methods raise OSError."""

    def __init__(self, location: str) -> None:
        self._files, root = fs.FileSystem.from_uri(location)
        self._root, self._is_folder = root.rstrip("/"), "://" not in location

    def listed(self) -> set[str]:
        listed = self._files.get_file_info(fs.FileSelector(self._root, True, recursive=True))
        return {info.path[len(self._root) + 1 :] for info in listed if info.is_file}

    def get(self, key: str) -> bytes:
        with self._files.open_input_stream(f"{self._root}/{key}", compression=None) as stream:
            return bytes(stream.read())

    def put(self, key: str, content: bytes) -> None:
        """Whole or not at all, and durable once it returns."""
        if self._is_folder:
            path = Path(self._root, key)
            path.parent.mkdir(parents=True, exist_ok=True)
            (draft := path.with_name(f".{path.name}.part")).write_bytes(content)
            sync(draft)
            sync(draft.replace(path).parent)
        else:
            with self._files.open_output_stream(f"{self._root}/{key}", compression=None) as stream:
                stream.write(content)

    def delete(self, key: str) -> None:
        self._files.delete_file(f"{self._root}/{key}")


def transfer(move: Callable[[T], None], items: Iterable[T]) -> None:
    pool = ThreadPoolExecutor(_TRANSFERS, "transfer")
    try:
        list(pool.map(move, items))
    finally:
        pool.shutdown(cancel_futures=True)
