"""The two data jobs: store a source's verified arrays, and write the arrays that runs read."""

import hashlib
import io
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

import numpy as np

from denn.core import files
from denn.core.errors import DennError
from denn.core.logging import log
from denn.core.specs import DatasetSpec, SourceSpec
from denn.data import prepared
from denn.data.registry import load_reader
from denn.data.resolver import FileResolver
from denn.data.splits import Arrays, Split

CHUNK_VALUES = 2**22
USER_DATA_READERS = ("table", "images")


def fetch_source(source: SourceSpec, resolver: FileResolver) -> None:
    """Read and verify the raw data of `source`, and store it in `source.directory`."""
    arrays = load_reader(source.reader).read_source(source, resolver)
    with files.open_atomic(source.directory / "arrays.npz") as file:
        np.savez(file, **arrays)
    files.write_json(source.directory / "source.json", asdict(source))


def preprocess_dataset(dataset: DatasetSpec, raw_directory: Path) -> None:
    """Split and transform the arrays in `raw_directory`, and store them in `dataset.directory`."""
    with _open_raw_arrays(raw_directory) as arrays:
        split = load_reader(dataset.reader).split_dataset(dataset, arrays)
    for name, reason in split.preprocessing.get("excluded", {}).items():
        log.info("%s: %r is excluded: %s", dataset.name, name, reason)
    summary = _write_arrays(
        dataset, split, lambda name: files.open_atomic(dataset.directory / name)
    )
    files.write_json(dataset.directory / "preprocessing.json", split.preprocessing)
    prepared.write_summary(dataset, summary)


def read_split(source: SourceSpec, dataset: DatasetSpec, resolver: FileResolver) -> Split:
    """Read `source` and split it as `dataset`, in memory."""
    reader = load_reader(dataset.reader)
    return reader.split_dataset(dataset, reader.read_source(source, resolver))


def summarize_split(dataset: DatasetSpec, split: Split) -> dict[str, Any]:
    """Return the summary that `preprocess_dataset` would store, without writing any file."""
    return _write_arrays(dataset, split, lambda name: _NullFile())


class _NullFile(io.BytesIO):
    def write(self, content: Any) -> int:
        return len(content)


class _RawArrays(Arrays):
    """The members of arrays.npz. Each is read, and its CRC checked, when it is accessed."""

    def __init__(self, archive: Arrays, path: Path) -> None:
        self._archive, self._path = archive, path

    def __getitem__(self, name: str) -> np.ndarray:
        with _report_damage(self._path):
            return self._archive[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._archive)

    def __len__(self) -> int:
        return len(self._archive)


@contextmanager
def _open_raw_arrays(raw_directory: Path) -> Iterator[Arrays]:
    path = raw_directory / "arrays.npz"
    with ExitStack() as stack:
        with _report_damage(path):
            archive = np.lib.npyio.NpzFile(stack.enter_context(path.open("rb")))
        yield _RawArrays(archive, path)


@contextmanager
def _report_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, EOFError, FileNotFoundError, KeyError, ValueError) as error:
        raise DennError(
            f"{path} is damaged or missing; delete {path.parent}, and it will be rebuilt"
        ) from error


def _write_arrays(
    dataset: DatasetSpec,
    split: Split,
    open_file: Callable[[str], AbstractContextManager[IO[bytes]]],
) -> dict[str, Any]:
    """Write each part's features and labels with `open_file`, and return the summary."""
    feature_count = split.transform(split.x[:1]).shape[1]
    chunk_rows = max(1, CHUNK_VALUES // feature_count)
    digest = hashlib.sha256()
    parts = split.indices._asdict()
    for part, rows in parts.items():
        with open_file(f"{part}_x.npy") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (len(rows), feature_count)}
            np.lib.format.write_array_header_1_0(file, header)
            for start in range(0, len(rows), chunk_rows):
                features = split.transform(split.x[rows[start : start + chunk_rows]])
                chunk = features.astype("<f4").tobytes()
                file.write(chunk)
                digest.update(chunk)
        labels = split.y[rows].astype("<i8")
        with open_file(f"{part}_y.npy") as file:
            np.save(file, labels)
        digest.update(labels.tobytes())
    is_user_data = dataset.reader in USER_DATA_READERS
    return {
        "rows": {part: len(rows) for part, rows in parts.items()},
        "features": feature_count,
        "classes": int(split.y.max()) + 1,
        "class_names": split.preprocessing["class_names"] if is_user_data else None,
        "split": split.description,
        "sha256": digest.hexdigest(),
    }
