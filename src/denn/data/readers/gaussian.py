"""Standard-normal vectors with random labels, which a network can only memorise."""

import numpy as np

from denn.core.specs import DatasetSpec, SourceSpec
from denn.data import scaling, splits
from denn.data.resolver import FileResolver


def read_source(source: SourceSpec, resolver: FileResolver) -> splits.Arrays:
    """Return the generator's settings, so that the noise is stored only once, prepared."""
    return {name: np.array(value) for name, value in source.options.items()}


def split_dataset(dataset: DatasetSpec, arrays: splits.Arrays) -> splits.Split:
    """Generate the noise. Every row is a training row."""
    row_count, feature_count, class_count, seed = (
        int(arrays[key]) for key in ("rows", "features", "classes", "seed")
    )
    rng = np.random.RandomState(seed)  # unlike Generator, stable across NumPy releases
    x = np.empty((row_count, feature_count), np.float32)
    for row in x:
        row[:] = rng.standard_normal(feature_count)
    return splits.create_scaled_split(
        x,
        rng.randint(class_count, size=row_count),
        splits.group_by_part(np.zeros(row_count)),
        description="training rows only",
        scaling=scaling.PER_ROW,
        class_names=[str(label) for label in range(class_count)],
    )
