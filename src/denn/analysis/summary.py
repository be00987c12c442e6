"""Means and 95% intervals of a tidy table."""

import numpy as np
import pandas as pd
from scipy import stats

SMALLEST_LOSS = 1e-16  # A loss of exactly zero has no logarithm.
SAMPLE_COLUMNS = ("seed", "trajectory", "value", "run_id", "at_chance", "run_note")


def compute_log_loss(losses: pd.Series) -> pd.Series:
    """Return log10 of `losses`, which are first clipped at SMALLEST_LOSS."""
    return np.log10(losses.clip(lower=SMALLEST_LOSS))


def list_point_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns of a tidy table that identify a point of a figure."""
    return [column for column in table if column not in SAMPLE_COLUMNS]


def list_samples(table: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each independent sample of each point.

    A sample is a seed. Where trajectories were counted in a single seed, it is a trajectory.
    """
    table = table[table.metric != "diverged"]
    if "at_chance" not in table:
        table = table.assign(at_chance=False)
    if "trajectory" not in table:
        return table
    keys = list_point_columns(table)
    seed_counts = table.groupby(keys, dropna=False).seed.transform("nunique")
    table = table.assign(trajectory=table.trajectory.where(seed_counts == 1))
    samples = table.groupby([*keys, "seed", "trajectory"], dropna=False, sort=False)
    return samples.agg(value=("value", "mean"), at_chance=("at_chance", "any")).reset_index()


def compute_means(table: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each point, with its `mean` and Student's interval from `low` to `high`.

    `n` counts the samples, of which `diverged` diverged and `at_chance` stayed at chance. A point
    has no mean if a sample diverged. Losses span decades, so their means are geometric.
    """
    samples = list_samples(table)
    is_loss = samples.metric == "train_loss"
    samples = samples.assign(value=samples.value.mask(is_loss, compute_log_loss(samples.value)))
    groups = samples.groupby(list_point_columns(samples), dropna=False, sort=False)
    points = groups.value.agg(["mean", "sem", "size", "count"])
    points = points.assign(at_chance=groups.at_chance.sum()).reset_index()

    mean = points["mean"].where(points["size"] == points["count"]).to_numpy(float)
    margin = points["sem"].to_numpy(float) * stats.t.ppf(0.975, points["size"] - 1)
    estimates = np.column_stack([mean, mean - margin, mean + margin])
    metrics = points.metric.astype(str)
    is_loss, is_accuracy = metrics == "train_loss", metrics.str.endswith("accuracy")
    estimates[is_loss] = 10 ** estimates[is_loss].clip(-30, 30)
    estimates[is_accuracy] = estimates[is_accuracy].clip(max=1)
    points[["mean", "low", "high"]] = estimates.clip(min=0)  # No metric can be negative.
    points = points.assign(n=points["size"], diverged=points["size"] - points["count"])
    return points.drop(columns=["sem", "size", "count"])


def select_learning_rates(points: pd.DataFrame, rate_count: int) -> pd.DataFrame:
    """Return each network's best initial rate by training loss, and by validation accuracy.

    A network is left out until all `rate_count` rates have been run.
    """
    rows = []
    for (dataset, model, d), group in points.groupby(
        ["dataset", "model", "d"], dropna=False, sort=False
    ):
        by_rate = group.pivot(index="lr", columns="metric", values="mean").dropna()
        if group.lr.nunique() != rate_count or by_rate.empty:
            continue
        row = {"dataset": dataset, "model": model, "d": d, "rates_run": rate_count}
        row["lr_by_loss"], row["train_loss"] = by_rate.train_loss.idxmin(), by_rate.train_loss.min()
        if "val_accuracy" in by_rate:  # Gaussian noise has no validation rows.
            row["lr_by_validation"] = by_rate.val_accuracy.idxmax()
            row["test_accuracy"] = by_rate.test_accuracy[row["lr_by_validation"]]
        rows.append(row)
    columns = ["dataset", "model", "d", "rates_run", "lr_by_loss", "train_loss"]
    columns += ["lr_by_validation", "test_accuracy"]
    return pd.DataFrame(rows, columns=columns).astype({"d": "Int64"})
