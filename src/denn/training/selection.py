"""Early stopping and epoch selection, from validation accuracies alone."""

from collections.abc import Sequence

import numpy as np


def smooth_accuracies(accuracies: Sequence[float], epochs: int, window_size: int) -> np.ndarray:
    """Return moving averages as `numpy.convolve(..., "same")` does; epochs not run count as 0."""
    padded = np.pad(accuracies, (0, epochs - len(accuracies)))
    means = np.convolve(padded, np.ones(window_size) / window_size)[(window_size - 1) // 2 :][
        :epochs
    ]
    return means.round(12)  # so that rounding errors, which vary by processor, break no tie


def select_epoch(accuracies: Sequence[float], epochs: int, window_size: int) -> tuple[int, float]:
    """Return the index and value of the first maximum of the smoothed accuracies."""
    means = smooth_accuracies(accuracies, epochs, window_size)[: len(accuracies)]
    return int(means.argmax()), float(means.max())


def get_candidate_epochs(accuracies: Sequence[float], epochs: int, window_size: int) -> set[int]:
    """Return the epochs that may still be selected: the best with a final average, and the rest."""
    final_count = max(1, len(accuracies) - window_size // 2)
    best = int(smooth_accuracies(accuracies, epochs, window_size)[:final_count].argmax())
    return {best, *range(final_count, len(accuracies))}


def should_stop_early(accuracies: Sequence[float], patience: int | None) -> bool:
    """Return whether `patience` epochs have passed since the best accuracy was first reached."""
    if patience is None or not accuracies:
        return False
    return len(accuracies) - 1 - int(np.argmax(accuracies)) >= patience
