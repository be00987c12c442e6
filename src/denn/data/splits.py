"""Training, validation and test splits."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from denn.core.errors import DennError
from denn.data.scaling import Scaling, apply_scaling

Arrays = Mapping[str, np.ndarray]
Preprocessing = dict[str, Any]
PREPROCESSING_FORMAT = 1
MAX_VALUES = 10**9
MAX_CLASSES = 1000
MIN_CLASS_SIZE = 3
STRATIFIED_DESCRIPTION = (
    "70% training, 10% validation, 20% test in each class, drawn with a fixed seed"
)


class SplitIndices(NamedTuple):
    """The row indices of each part of a data set."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Split:
    """A data set's raw rows and labels, with their split and their fitted preprocessing.

    `preprocessing` is stored as preprocessing.json, which docs/data.md describes. `transform`
    applies it to any rows of `x`.
    """

    x: np.ndarray
    y: np.ndarray
    indices: SplitIndices
    description: str
    preprocessing: Preprocessing
    transform: Callable[[np.ndarray], np.ndarray]


def create_scaled_split(
    x: np.ndarray,
    y: np.ndarray,
    indices: SplitIndices,
    *,
    description: str,
    scaling: Scaling,
    class_names: Sequence[str],
    image: dict[str, Any] | None = None,
) -> Split:
    """Return a Split whose only transform is `scaling`. `image` is the pixel format, if any."""
    preprocessing = {
        "format": PREPROCESSING_FORMAT,
        "kind": "image" if image else "array",
        "class_names": list(class_names),
        "input_features": x.shape[1],
        "scaling": scaling,
    }
    if image:
        preprocessing["image"] = image
    transform = functools.partial(apply_scaling, scaling)
    return Split(x, y, indices, description, preprocessing, transform)


def split_stratified(
    y: np.ndarray, val_fraction: float = 0.1, test_fraction: float = 0.2
) -> SplitIndices:
    """Split each class with a fixed seed. A nonzero fraction gets at least one row of each."""
    order = np.random.RandomState(0).permutation(len(y))
    shuffled_labels = y[order]
    parts = np.zeros(len(y), np.int8)
    for label in np.unique(y):
        rows = order[shuffled_labels == label]
        val_count, test_count = (
            max(1, round(fraction * len(rows))) if fraction else 0
            for fraction in (val_fraction, test_fraction)
        )
        parts[rows[:val_count]] = 1
        parts[rows[val_count : val_count + test_count]] = 2
    return group_by_part(parts)


def group_by_part(parts: np.ndarray) -> SplitIndices:
    """Return the indices where `parts` is 0 (training), 1 (validation) and 2 (test)."""
    return SplitIndices(*(np.flatnonzero(parts == part) for part in range(3)))


def check_class_counts(location: str, counts: Mapping[str, int]) -> None:
    """Raise DennError unless the classes in `counts` can be split three ways and trained on."""
    if not 2 <= len(counts) <= MAX_CLASSES:
        raise DennError(f"{location} has {len(counts):,} classes, but needs 2 to {MAX_CLASSES:,}")
    for name, count in counts.items():
        if count < MIN_CLASS_SIZE:
            raise DennError(
                f"{location}: class {name} needs at least {MIN_CLASS_SIZE} examples, "
                f"but has {count}"
            )
