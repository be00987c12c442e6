"""The classes of CIFAR-10 and CIFAR-100."""

import csv
import functools
from pathlib import Path


@functools.cache
def load_checksums(dataset_name: str) -> dict[str, str]:
    """Return the checksum of each class's images by class name, in label order."""
    with Path(__file__).with_name("cifar_classes.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["dataset"] == dataset_name]
    return {row["class"]: row["sha256"] for row in rows}
