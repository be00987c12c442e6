"""Evaluates one trained run: its record is its training record with the test accuracy added."""

import numpy as np

from denn.core import files, records
from denn.core.errors import DennError
from denn.core.logging import log
from denn.core.specs import RunSpec
from denn.training.evaluate import compute_test_accuracy


def evaluate_run(run: RunSpec) -> None:
    """Score the stored predictions of `run` against the test labels, and write its record."""
    record = records.read_record(run.training_record_path)
    predictions_path = run.directory / "predictions.npy"
    try:
        predictions = np.load(predictions_path)
    except (ValueError, EOFError, FileNotFoundError) as error:
        raise DennError(
            f"{predictions_path} is damaged or missing; "
            f"`snakemake -f {run.training_record_path}` trains it again"
        ) from error
    record["result"]["test_accuracy"] = accuracy = compute_test_accuracy(run.data, predictions)
    files.write_json(run.record_path, record)
    log.debug("test accuracy: %s", accuracy)
