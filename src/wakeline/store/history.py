"""A following store's copy in a folder or in S3, from which another can start.

`index.db` is the store's database at one commit, and is replaced last. What it lists never changes:
Parquet under each topic's name, and `recent/`, `snapshots/` and `files/`.
"""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

from pyarrow import ArrowInvalid, fs

from wakeline.errors import CheckError, InputError
from wakeline.store.chunks import file_name
from wakeline.store.database import Database
from wakeline.store.files import has_file, keep_file, sync
from wakeline.store.log import consistently

_INDEX = "index.db"
_WHOLE_TABLES = ("topics", "views", "timelines", "chunks", "leaves", "loads", "sources")
_OPTIONS = "('cluster', 'offsets', 'news', 'missed')"
_SNAPSHOTS = "SELECT timeline, turn FROM snapshots"


@dataclass(frozen=True)
class _Stored:
    """A chunk that is a file."""

    topic: str
    shard: int
    first: int
    count: int
    timeline: int
    size: int
    file: str

    @property
    def suffix(self) -> str:
        """With the count, as two stores may cut a shard differently."""
        return f"-{self.count:d}{'.parquet' if self.file.endswith('.parquet') else '.arrow'}"

    @property
    def key(self) -> str:
        if not re.fullmatch(r"\w+(\.\w+)*", self.topic):
            raise CheckError("The history's index names an impossible topic; it was altered.")
        folder = self.topic if self.file.endswith(".parquet") else f"recent/{self.topic}"
        return f"{folder}/{self.shard:d}-{self.first:d}{self.suffix}"


class History:
    def __init__(self, location: str) -> None:
        """A folder, or s3://BUCKET/PREFIX with credentials in the usual AWS variables or files."""
        if "://" not in location:
            location = str(Path(location).expanduser().resolve())
        elif urlsplit(location).scheme != "s3" or "@" in location:
            raise InputError(
                "A history is a folder or s3://BUCKET/PREFIX; put credentials in "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        self.location = location

    def add(self, store: Path, scratch: Path) -> None:
        """Bring it up to a store's last commit, unless it is further already."""
        with self._opened(), closing(Database(store)) as database, _copies(scratch) as folder:
            present = self._sizes()
            if _INDEX in present:
                with closing(self._index(folder / "old", database)) as old:
                    if not _is_ahead(database, old):
                        return
                    has_new_gap = old.option("missed") != database.option("missed")
                    if has_new_gap and not _has_all_of(database, old):
                        raise InputError(
                            f"This store lacks rows that {self.location} has; start a new store "
                            "from it, and let that one add to it."
                        )
            with closing(Database(folder / "new", create=True)) as index:
                _copy_tables(index, store, "x''")
                chunks, snapshots = _stored(index), index.rows(_SNAPSHOTS)
                index.rows("VACUUM INTO ?", str(folder / _INDEX))
            for chunk in chunks:
                if present.get(chunk.key) != chunk.size:
                    self._put(chunk.key, (store / chunk.file).read_bytes())
            for place in snapshots:
                query = "SELECT {} FROM snapshots WHERE timeline = ? AND turn = ?"
                if present.get(_snapshot_key(*place)) != database.value(
                    query.format("length(state)"), *place
                ):
                    self._put(_snapshot_key(*place), database.value(query.format("state"), *place))
            for path in (store / "files").glob("*"):
                if present.get(f"files/{path.name}") != path.stat().st_size:
                    self._put(f"files/{path.name}", path.read_bytes())
            self._put(draft := f"recent/{uuid4().hex}", (folder / _INDEX).read_bytes())
            self._files.move(self._path(draft), self._path(_INDEX))
            self._sync(".")
            for key in present.keys() - {chunk.key for chunk in chunks}:
                if key.startswith("recent/"):
                    self._files.delete_file(self._path(key))

    def restore(self, database: Database, scratch: Path) -> bool:
        """Make a store what the history is, if that is further. Returns whether it did."""
        with self._opened():
            return consistently(lambda: self._restore(database, scratch))

    def _restore(self, database: Database, scratch: Path) -> bool:
        store, present = database.folder, self._sizes()
        if _INDEX not in present:
            return False
        with _copies(scratch) as folder, closing(self._index(folder, database)) as index:
            if not _is_ahead(index, database):
                return False
            for chunk in _stored(index):
                name = file_name(
                    int(chunk.timeline), chunk.topic, chunk.shard, chunk.first, chunk.suffix
                )
                if len(content := self._get(chunk.key)) != chunk.size:
                    raise CheckError(f"{self.location}/{chunk.key} has been altered.")
                (draft := folder / "chunk").write_bytes(content)
                sync(draft)
                (store / name).parent.mkdir(parents=True, exist_ok=True)
                sync(draft.replace(store / name).parent)
                index.rows("UPDATE chunks SET file = ? WHERE file = ?", name, chunk.file)
            for place in index.rows(_SNAPSHOTS):
                query = "UPDATE snapshots SET state = ? WHERE timeline = ? AND turn = ?"
                index.rows(query, self._get(_snapshot_key(*place)), *place)
            for key in present:
                if key.startswith("files/") and not has_file(store, Path(key).name):
                    keep_file(store, scratch, self._get(key))
            _copy_tables(database, folder, "state")
        return True

    def _index(self, folder: Path, database: Database) -> Database:
        folder.mkdir(exist_ok=True)
        (folder / "wakeline.db").write_bytes(self._get(_INDEX))
        index = Database(folder)
        if index.option("cluster") != database.option("cluster"):
            index.close()
            raise InputError(f"{self.location} is the history of another cluster; name another.")
        return index

    @contextmanager
    def _opened(self) -> Iterator[None]:
        try:
            self._files, self._root = fs.FileSystem.from_uri(self.location)
            yield
        except (OSError, ArrowInvalid) as error:
            reason = " ".join(str(error).replace(";", ",").split())
            raise InputError(
                f"Cannot use the history in {self.location} ({reason}); check the place and the "
                "right to it."
            ) from error

    def _sizes(self) -> dict[str, int]:
        root = self._root.rstrip("/")
        listed = self._files.get_file_info(fs.FileSelector(root, True, recursive=True))
        return {info.path[len(root) + 1 :]: info.size for info in listed if info.is_file}

    def _path(self, key: str) -> str:
        return f"{self._root.rstrip('/')}/{key}"

    def _get(self, key: str) -> bytes:
        with self._files.open_input_stream(self._path(key), compression=None) as stream:
            return bytes(stream.read())

    def _put(self, key: str, content: bytes) -> None:
        if isinstance(self._files, fs.LocalFileSystem):
            Path(self._path(key)).parent.mkdir(parents=True, exist_ok=True)
        with self._files.open_output_stream(self._path(key), compression=None) as stream:
            stream.write(content)
        self._sync(key)
        self._sync(str(Path(key).parent))

    def _sync(self, key: str) -> None:
        if isinstance(self._files, fs.LocalFileSystem):
            sync(Path(self._path(key)))


@contextmanager
def _copies(scratch: Path) -> Iterator[Path]:
    (folder := scratch / uuid4().hex).mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def _copy_tables(database: Database, store: Path, snapshot_state: str) -> None:
    """Replace a database's log with that of another store, at one commit of each."""
    database.rows("ATTACH ? AS other", str(store / "wakeline.db"))
    try:
        with database.transaction(write=False):  # or it would lock the other store too
            for table in _WHOLE_TABLES:
                database.rows(f"DELETE FROM main.{table}")
                database.rows(f"INSERT INTO main.{table} SELECT * FROM other.{table}")
            database.rows(
                f"""DELETE FROM main.snapshots;
                    INSERT INTO main.snapshots
                    SELECT timeline, turn, time_us, position, {snapshot_state} FROM other.snapshots;
                    DELETE FROM main.options WHERE name IN {_OPTIONS};
                    INSERT INTO main.options SELECT * FROM other.options WHERE name IN {_OPTIONS}"""
            )
    finally:
        database.rows("DETACH other")


def _stored(database: Database) -> list[_Stored]:
    query = (
        "SELECT topic, shard, first, count, timeline, size, file FROM chunks WHERE file NOT NULL"
    )
    return [_Stored(*row) for row in database.rows(query)]


def _snapshot_key(timeline: int, turn: int) -> str:
    return f"snapshots/{timeline:d}-{turn:d}"


def _is_ahead(one: Database, other: Database) -> bool:
    """Whether it has followed further, taking all partitions together."""
    ours, theirs = (sum(json.loads(each.option("offsets") or "[]")) for each in (one, other))
    return bool(ours > theirs)


def _has_all_of(store: Database, index: Database) -> bool:
    """Whether a store that has accepted a gap still has every row that a history lists."""
    rows = "SELECT topic, shard, sum(count), max(first + count) FROM chunks GROUP BY 1, 2"
    ours = """SELECT total(min(count, ?3 - first)) FROM chunks
              WHERE topic = ?1 AND shard = ?2 AND first < ?3"""
    return all(store.value(ours, *place, end) >= count for *place, count, end in index.rows(rows))
