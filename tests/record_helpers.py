"""Synthetic training records with chosen metrics."""

from denn.core import files, provenance, records


def write_training_record(run, train_loss, val_accuracy, test_accuracy, diverged=False):
    """Write a record of three epochs. The second has the given metrics, and is the best."""
    has_validation = run.data.reader != "gaussian"
    history = {
        "train_loss": [3 * train_loss, train_loss, 2 * train_loss],
        "train_accuracy": [0.5, 1.0, 0.75],
        "val_accuracy": [0.0, val_accuracy, val_accuracy / 2] if has_validation else [],
    }
    fit = {
        "history": history,
        "diverged": diverged,
        "chosen_epoch": None if diverged else 2,
        "score": None if diverged else val_accuracy,
        "parameters": 100,
    }
    result = {
        "fits": [fit],
        "chosen": None if diverged else 0,
        "test_accuracy": test_accuracy if has_validation and not diverged else None,
    }
    dataset_summary = {
        "rows": {"train": 9, "val": 3, "test": 3},
        "features": 4,
        "classes": 2,
        "class_names": ["cat", "dog"],
        "split": "synthetic",
        "sha256": "0" * 64,
    }
    record = records.create_record(run, dataset_summary, result, provenance.RunTimer())
    files.write_json(run.record_path, record)
