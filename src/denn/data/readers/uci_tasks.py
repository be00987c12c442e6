"""The 121 UCI tasks of Table A1, and which of them an archive holds.

uci_table_a1.csv quotes Table A1 of Wu, Liu, Li and Wu (NeurIPS 2018), whose `snn` column quotes
Klambauer et al. (2017). Only `checksum` and `sha256` are ours. They are empty for `miniboone`,
of which we have no copy.
"""

import csv
import functools
import zipfile
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from denn.core.errors import DennError
from denn.core.specs import hash_json


@dataclass(frozen=True)
class PublishedResult:
    """One row of Table A1: `n` examples, `m` features and three test accuracies.

    `sha256` verifies a copy of the task. `checksum` is what run records store for a verified
    copy, as `run.data.content`.
    """

    n: int
    m: int
    denn: float | None
    snn: float | None
    snn_our: float | None
    checksum: str
    sha256: str


@functools.cache
def load_published_results() -> dict[str, PublishedResult]:
    """Return the rows of Table A1 by task name."""
    with Path(__file__).with_name("uci_table_a1.csv").open() as file:
        rows = list(csv.DictReader(file))
    return {
        row["dataset"]: PublishedResult(
            n=int(row["n"]),
            m=int(row["m"]),
            checksum=row["checksum"],
            sha256=row["sha256"],
            **{key: float(row[key]) if row[key] else None for key in ("denn", "snn", "snn_our")},
        )
        for row in rows
    }


def list_task_files(task: str) -> list[str]:
    """Return the paths of the features, labels, test folds and validation folds of `task`."""
    stems = (task, "labels", "folds", "validation_folds")
    return [f"{task}/{stem}_py.dat" for stem in stems]


def index_members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """Return the members of `archive` by the last two components of their paths."""
    return {
        "/".join(PurePosixPath(member.filename).parts[-2:]): member for member in archive.infolist()
    }


def identify_tasks(path: Path) -> dict[str, str]:
    """Return the content ID of each complete task in the zip file or directory `path`."""
    if path.is_dir():
        names = {f"{file.parent.name}/{file.name}" for file in path.glob("*/*_py.dat")}
        return _identify_files(names, lambda name: zlib.crc32((path / name).read_bytes()))
    try:
        with zipfile.ZipFile(path) as archive:
            members = index_members(archive)
    except (zipfile.BadZipFile, OSError) as error:
        if path.name == "data_py.zip" or path.name.startswith("uci"):
            raise DennError(f"{path} is not a complete zip file; replace or remove it") from error
        return {}
    return _identify_files(members, lambda name: members[name].CRC)


def _identify_files(names: Collection[str], get_crc: Callable[[str], int]) -> dict[str, str]:
    # A task with a known SHA-256 is verified when it is read. Any other is identified by its CRCs.
    return {
        task: published.checksum or hash_json([get_crc(name) for name in list_task_files(task)])
        for task, published in load_published_results().items()
        if all(name in names for name in list_task_files(task))
    }
