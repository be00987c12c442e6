"""Reads a prepared data set, and verifies it against the checksums stored with it."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np

from denn.core import files
from denn.core.errors import DennError
from denn.core.specs import DatasetSpec, hash_json

DATA_FILE_NAMES = (
    *(f"{part}_{axis}.npy" for part in ("train", "val", "test") for axis in "xy"),
    "preprocessing.json",
)


def write_summary(dataset: DatasetSpec, summary: dict[str, Any]) -> None:
    """Write checksums.json, and then data.json, whose existence marks `dataset` as complete."""
    checksums = {name: _compute_crc(dataset.directory / name) for name in DATA_FILE_NAMES}
    files.write_json(
        dataset.directory / "checksums.json", {**checksums, "summary": hash_json(summary)}
    )
    files.write_json(dataset.summary_path, summary)


def read_summary(dataset: DatasetSpec) -> dict[str, Any]:
    """Return the content of data.json: the row, feature and class counts, and the SHA-256."""
    return files.read_json(dataset.summary_path)


def load_array(dataset: DatasetSpec, name: str) -> np.ndarray:
    """Verify the array `name`, such as "train_x", and memory-map it so that processes share it."""
    _verify_files(dataset, f"{name}.npy")
    return np.load(dataset.directory / f"{name}.npy", mmap_mode="c")


def verify_dataset(dataset: DatasetSpec) -> None:
    """Raise DennError if any file of `dataset` is missing or differs from what was written."""
    _verify_files(dataset, *DATA_FILE_NAMES)


def _verify_files(dataset: DatasetSpec, *file_names: str) -> None:
    try:
        expected = files.read_json(dataset.directory / "checksums.json")
        actual: dict[str, int | str] = {
            name: _compute_crc(dataset.directory / name) for name in file_names
        }
        actual["summary"] = hash_json(read_summary(dataset))
    except FileNotFoundError as error:
        raise _create_damage_error(dataset, f"{error.filename} is missing") from error
    except DennError as error:
        raise _create_damage_error(dataset, "data.json or checksums.json is damaged") from error
    for name, checksum in actual.items():
        if checksum != expected.get(name):
            path = dataset.summary_path if name == "summary" else dataset.directory / name
            raise _create_damage_error(dataset, f"{path} is damaged: its checksum has changed")


def _create_damage_error(dataset: DatasetSpec, cause: str) -> DennError:
    return DennError(f"{cause}; delete {dataset.directory}, and it will be rebuilt")


def _compute_crc(path: Path) -> int:
    # Every run pays for this check. CRC-32 detects corruption, and is faster than SHA-256.
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(2**18):
            crc = zlib.crc32(chunk, crc)
    return crc
