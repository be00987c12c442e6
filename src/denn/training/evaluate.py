"""The only code that reads test labels."""

import numpy as np

from denn.core.specs import DatasetSpec
from denn.data import prepared


def compute_test_accuracy(data: DatasetSpec, predictions: np.ndarray) -> float | None:
    """Return the test accuracy, or None if there is no test set or training diverged."""
    if not len(predictions):
        return None
    return float(np.mean(predictions == prepared.load_array(data, "test_y")))
