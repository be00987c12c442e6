"""The UCI tasks, with the splits of Klambauer et al."""

import functools
import hashlib
import io
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from denn.core.specs import DatasetSpec, SourceSpec
from denn.data import mirrors, scaling, search, splits
from denn.data.readers import uci_tasks
from denn.data.resolver import DataIntegrityError, FileResolver

FileReader = Callable[[str], bytes]


def read_source(source: SourceSpec, resolver: FileResolver) -> splits.Arrays:
    """Return `<task>.x`, `.y`, `.part` and `.classes` for each planned task, verified."""
    tasks = source.options["tasks"]
    local_paths = [
        path
        for path in search.find_uci_archives(resolver.search_directories)
        if uci_tasks.identify_tasks(path) == tasks
    ]
    return resolver.resolve_file(
        "uci", mirrors.UCI_URLS, local_paths, functools.partial(_read_archive, tasks)
    )


def _read_archive(tasks: Iterable[str], path: Path) -> splits.Arrays:
    if path.is_dir():
        return _read_tasks(tasks, lambda name: (path / name).read_bytes())
    with zipfile.ZipFile(path) as archive:
        members = uci_tasks.index_members(archive)
        return _read_tasks(tasks, lambda name: archive.read(members[name]))


def _read_tasks(tasks: Iterable[str], read_file: FileReader) -> splits.Arrays:
    arrays: dict[str, np.ndarray] = {}
    for task in tasks:
        task_arrays = parse_task(task, read_file)
        expected = uci_tasks.load_published_results()[task].sha256
        if expected and (actual := compute_task_sha256(task_arrays)) != expected:
            raise DataIntegrityError(
                f"the features, labels or folds of {task} have been altered: their SHA-256 is "
                f"{actual}, but must be {expected}"
            )
        arrays |= {f"{task}.{name}": array for name, array in task_arrays.items()}
    return arrays


def parse_task(task: str, read_file: FileReader) -> splits.Arrays:
    """Parse the four files of `task`, and check their shape against Table A1."""
    published = uci_tasks.load_published_results()[task]
    x, labels, test_folds, val_folds = (
        _parse_file(name, read_file, published.n) for name in uci_tasks.list_task_files(task)
    )
    if x.shape[1] != published.m:
        raise DataIntegrityError(
            f"{task} has {x.shape[1]} features, but Table A1 says {published.m}"
        )
    classes, y = np.unique(labels[:, 0], return_inverse=True)
    return {
        "x": x.astype(np.float32),
        "y": y,
        "part": np.where(test_folds[:, 0] == 1, 2, val_folds[:, 0] == 1),
        "classes": classes,
    }


def compute_task_sha256(arrays: splits.Arrays) -> str:
    """Hash the parsed values, so that a copy with other line endings or number formats passes."""
    digest = hashlib.sha256()
    for name, dtype in (("x", "<f4"), ("y", "<i8"), ("part", "<i8")):
        digest.update(arrays[name].astype(dtype).tobytes())
    return digest.hexdigest()


def _parse_file(name: str, read_file: FileReader, row_count: int) -> np.ndarray:
    try:
        content = io.BytesIO(read_file(name))
        table = np.loadtxt(content, delimiter=",", ndmin=2, encoding="utf-8-sig")
    except (KeyError, ValueError) as error:
        raise DataIntegrityError(f"{name} is missing or not a table of numbers") from error
    if len(table) != row_count:
        raise DataIntegrityError(f"{name} has {len(table)} rows, but Table A1 says {row_count}")
    return table


def split_dataset(dataset: DatasetSpec, arrays: splits.Arrays) -> splits.Split:
    """Use the first fold. The archive's features are already standardised."""
    x, y, parts, classes = (
        arrays[f"{dataset.name}.{name}"] for name in ("x", "y", "part", "classes")
    )
    return splits.create_scaled_split(
        x,
        y,
        splits.group_by_part(parts),
        description="the first fold of Klambauer et al.",
        scaling=scaling.IDENTITY,
        class_names=[f"{label:g}" for label in classes],
    )
