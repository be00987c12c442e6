"""The scalar metrics of a training run, from its record."""

import math
from typing import Any

from denn.core.records import Record

RUN_METRICS = ("train_loss", "train_accuracy", "val_accuracy", "test_accuracy")


def get_chosen_index(record: Record) -> int:
    """Return the index of the configuration that validation chose, or 0 if all diverged."""
    return record["result"]["chosen"] or 0


def compute_run_metrics(record: Record) -> dict[str, Any]:
    """Return RUN_METRICS for the chosen configuration. NaN marks divergence, or no such split.

    The training metrics are the best over all epochs. The validation and test accuracies are
    those of the epoch that validation chose.
    """
    fit = record["result"]["fits"][get_chosen_index(record)]
    if fit["diverged"]:
        return dict.fromkeys(RUN_METRICS, math.nan)
    history, test_accuracy = fit["history"], record["result"]["test_accuracy"]
    # Unless validation accuracy is smoothed, the chosen epoch is that of its maximum.
    val_accuracies = history["val_accuracy"]
    return {
        "train_loss": min(history["train_loss"]),
        "train_accuracy": max(history["train_accuracy"]),
        "val_accuracy": val_accuracies[fit["chosen_epoch"] - 1] if val_accuracies else math.nan,
        "test_accuracy": math.nan if test_accuracy is None else test_accuracy,
    }
