"""Every number in a figure, with a row for each seed or trajectory.

A run that diverged has empty values, and a row with the metric `diverged` and the epoch.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from denn.analysis import summary
from denn.analysis.results import Results, is_adopted
from denn.analysis.run_metrics import compute_run_metrics
from denn.core.records import Record
from denn.core.specs import RunSpec
from denn.plan.catalogue import Figure

COLUMNS = ["dataset", "model", "d", "seed", "epoch", "metric", "value"]
LAYOUT_COLUMNS = {"fairness": ["lr"], "transitions_trained": ["stage", "trajectory"]}
ADOPTED_NOTE = "adopted from the shipped records; verifies nothing"
# A run is at chance if its best training accuracy is below both limits, for chance = 1 / classes.
CHANCE_FACTOR, CHANCE_MARGIN = 1.2, 0.02
Rows = Iterator[dict[str, Any]]


@functools.lru_cache(maxsize=64)
def build_table(results: Results, output: str) -> pd.DataFrame:
    """Return the numbers of the figure `output`. The result is cached, so do not modify it."""
    figure, rows = results.plan.figures[output], []
    for run, record in results.list_finished(output):
        shared = {
            "dataset": run.data.name,
            "model": run.model,
            "d": run.d,
            "seed": run.seed,
            "run_id": record["id"],
            "at_chance": is_at_chance(record),
            "run_note": ADOPTED_NOTE if is_adopted(record) else "",
        }
        if run.kind == "train":
            rows += [shared | row for row in _iterate_training_rows(run, record, figure)]
        else:
            rows += [shared | row for row in _iterate_count_rows(run, record)]
    columns = [*COLUMNS, *LAYOUT_COLUMNS.get(figure.layout, []), "run_id", "at_chance", "run_note"]
    dtypes = {"d": "Int64", "epoch": "Int64", "value": float, "at_chance": bool}
    return pd.DataFrame(rows, columns=columns).astype(dtypes)


@functools.lru_cache(maxsize=64)
def build_points(results: Results, output: str) -> pd.DataFrame:
    """Return `summary.compute_means` of the figure's table. Do not modify the result."""
    return summary.compute_means(build_table(results, output))


def count_seeds(table: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each network, data set and learning rate, with its `seed_count`."""
    keys = [column for column in ("dataset", "model", "d", "lr") if column in table]
    counts = table.groupby(keys, dropna=False, sort=False).seed.nunique()
    return counts.reset_index(name="seed_count")


def format_csv(table: pd.DataFrame) -> str:
    """Return `table` as CSV. The column `run_note` is written only if a run is adopted."""
    if "run_note" in table and not table.run_note.any():
        table = table.drop(columns="run_note")
    return table.drop(columns="at_chance", errors="ignore").to_csv(index=False)


def is_at_chance(record: Record) -> bool:
    """Return whether a training run never classified its training rows better than by guessing."""
    fits = record["result"].get("fits")
    if not fits or any(fit["diverged"] for fit in fits):
        return False
    chance = 1 / record["data"]["classes"]
    best_accuracy = max(max(fit["history"]["train_accuracy"]) for fit in fits)
    return bool(best_accuracy < min(chance * CHANCE_FACTOR, chance + CHANCE_MARGIN))


def _iterate_training_rows(run: RunSpec, record: Record, figure: Figure) -> Rows:
    (fit,), (config,) = record["result"]["fits"], run.settings["fits"]
    history, lr = fit["history"], config["lr"]
    if figure.layout.endswith("curves"):
        yield from _iterate_curve_rows(history, figure.metrics, config["epochs"])
    else:
        values = compute_run_metrics(record)
        for metric in figure.metrics:
            if metric in ("val_accuracy", "test_accuracy") and not record["data"]["rows"]["val"]:
                continue  # Gaussian noise has training rows only.
            yield {"metric": metric, "value": values[metric], "lr": lr}
    if fit["diverged"]:
        yield {"metric": "diverged", "value": 1, "epoch": len(history["train_loss"]) + 1, "lr": lr}


def _iterate_curve_rows(
    history: dict[str, list[float]], metrics: Sequence[str], epoch_count: int
) -> Rows:
    for metric in metrics:
        padding = [math.nan] * (epoch_count - len(history[metric]))
        for epoch, value in enumerate(history[metric] + padding, 1):
            yield {"epoch": epoch, "metric": metric, "value": value}


def _iterate_count_rows(run: RunSpec, record: Record) -> Rows:
    if not (trajectories := record["result"]["trajectories"]):
        yield {"metric": "transitions", "value": math.nan, "stage": "trained"}
        yield {"metric": "diverged", "value": 1, "stage": "trained"}
    for index, stages in enumerate(trajectories):
        for stage, layer_counts in stages.items():
            # An untrained network is drawn anew for each trajectory, so that index is its seed.
            sample = {"stage": stage, "trajectory": index} if run.parent else {"seed": index}
            yield sample | {"metric": "transitions", "value": sum(layer_counts)}
            for layer, count in enumerate(layer_counts, 1):
                yield sample | {"metric": f"transitions_layer{layer}", "value": count}
