import resource

import pytest

from denn.core import files, records
from denn.core.errors import DennError


def test_a_failed_write_names_the_file_and_keeps_its_old_content(tmp_path):
    files.write_atomic(path := tmp_path / "record.json", "old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(DennError, match=r"cannot write .*record\.json"):
            files.write_atomic(path, "new" * 100)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_a_record_from_a_later_release_is_refused(tmp_path):
    files.write_json(tmp_path / "r.json", {"format": 99, "run": 0, "result": 0, "provenance": 0})
    with pytest.raises(DennError, match="a newer denn"):
        records.read_record(tmp_path / "r.json")
