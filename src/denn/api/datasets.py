"""Reads a finished run's data set again, and verifies that it has not changed."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from denn.core.errors import DennError
from denn.core.records import Record
from denn.core.specs import DatasetSpec, SourceSpec
from denn.data import prepare, search
from denn.data.image_layout import infer_layout
from denn.data.resolver import FileResolver
from denn.data.splits import Preprocessing
from denn.plan.datasets import DatasetRegistry
from denn.plan.params import load_params


@dataclass(frozen=True)
class VerifiedDataset:
    """A data set's fitted preprocessing, and the rows of each part as indices or image paths."""

    preprocessing: Preprocessing
    rows: dict[str, np.ndarray]


def reload_dataset(record: Record, project: Path) -> VerifiedDataset:
    """Read the data set of `record` as params.yaml now defines it, in memory and offline.

    Raises:
        DennError: No scale's definition gives arrays with the checksum in `record`.
    """
    expected = DatasetSpec(**record["run"]["data"])
    search.clear_cache()  # the caller's process may outlive changes to the files
    with contextlib.chdir(project):  # the paths in params.yaml are relative
        for dataset, source, resolver in _iterate_definitions(expected):
            split = prepare.read_split(source, dataset, resolver)
            if prepare.summarize_split(dataset, split)["sha256"] != record["data"]["sha256"]:
                continue
            rows = split.indices._asdict()
            if dataset.reader == "images":
                root = Path(source.options["path"])
                layout = infer_layout(root, search.list_dataset_images(root))
                paths = np.array([project / path for path in layout.labels], dtype=object)
                rows = {part: paths[indices] for part, indices in rows.items()}
            return VerifiedDataset(split.preprocessing, rows)
    raise DennError(
        f"the data set {expected.name!r} has changed since the run, or is now read differently: "
        f"its arrays no longer have the SHA-256 {record['data']['sha256'][:12]}"
    )


def _iterate_definitions(
    expected: DatasetSpec,
) -> Iterator[tuple[DatasetSpec, SourceSpec, FileResolver]]:
    """Yield each distinct definition of the data set among the scales."""
    source_ids = set()
    for params in load_params().values():
        if expected.reader in prepare.USER_DATA_READERS:
            params.check_entry("own_data", expected.name)
            if expected.name not in (params.own_data or {}):
                continue
        registry = DatasetRegistry(params)
        dataset = registry.find_local_dataset(expected)
        if dataset is None or dataset.reader != expected.reader:
            continue
        source = registry.sources[dataset.id]
        if source.id not in source_ids:
            source_ids.add(source.id)
            resolver = FileResolver(registry.search_directories, offline=True)
            yield replace(dataset, options=expected.options), source, resolver
    if not source_ids:
        raise DennError(f"params.yaml no longer defines the data set {expected.name!r}")
