"""Reference files that are boiled down as they are read."""

import gzip

import pytest

from wakeline import InputError
from wakeline.api.sources import reference_finder


@pytest.fixture
def watched(tmp_path):
    calls, said = [], []

    def digest(name, blocks):
        calls.append(name)
        content = b"".join(blocks)
        if content == b"bad":
            raise InputError("It is bad.")
        return content.upper()

    finder = reference_finder(tmp_path, digest, said.append)
    return lambda: [content for _, content in finder.read()], calls, said


def test_a_folder_may_start_empty_and_only_changes_are_read(tmp_path, watched):
    read, calls, _ = watched
    assert read() == []
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"one"))
    assert read() == [b"ONE"]
    (tmp_path / "b").write_bytes(b"two")
    assert read() == read() == [b"ONE", b"TWO"]
    (tmp_path / "b").write_bytes(b"three")
    assert read() == [b"ONE", b"THREE"] and len(calls) == 3


def test_one_bad_file_does_not_hold_up_a_folder(tmp_path, watched):
    read, calls, said = watched
    (tmp_path / "a").write_bytes(b"bad")
    with pytest.raises(InputError, match="It is bad"):
        read()
    (tmp_path / "b").write_bytes(b"good")
    assert read() == read() == [b"GOOD"]
    assert said == ["Skipped: It is bad."] and len(calls) == 2


def test_a_role_with_no_digest_needs_a_file(tmp_path):
    with pytest.raises(InputError, match="holds no files"):
        reference_finder(tmp_path).read()
