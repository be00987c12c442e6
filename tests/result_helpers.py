"""Results that are built from synthetic records."""

from helpers import TINY, create_plan, write_fake_record

from denn.analysis.results import Results
from denn.core import files

SMALL_SETTINGS = (TINY, {"seeds": [0, 1, 2], "branches": [2, 4, 8]})


def create_results(output, settings=SMALL_SETTINGS, include=None, diverges=None, modify=None):
    """Write a record for each run of `output` that `include` accepts, and return the results.

    `modify(run, record)` may change each record in place.
    """
    plan = create_plan(*settings)
    for run in filter(include, plan.list_runs(output)):
        write_fake_record(run, bool(diverges and diverges(run)))
        if modify:
            modify(run, record := files.read_json(run.record_path))
            files.write_json(run.record_path, record)
    return Results(plan)


def set_metrics(record, train_loss=None, train_accuracy=None, test_accuracy=None):
    """Set each given metric of a training record, at every epoch."""
    history = record["result"]["fits"][0]["history"]
    for metric, value in [("train_loss", train_loss), ("train_accuracy", train_accuracy)]:
        if value is not None:
            history[metric] = [value] * len(history[metric])
    if test_accuracy is not None:
        record["result"]["test_accuracy"] = test_accuracy
