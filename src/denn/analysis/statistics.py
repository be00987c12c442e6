"""Paired tests and rankings. Every threshold here was fixed before the full runs."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

ALPHA = 0.05
UNBOUNDED = (-math.inf, math.inf)
Evidence = dict[str, Any]


def compute_interval(
    values: pd.Series, bounds: tuple[float, float] = UNBOUNDED
) -> list[float] | None:
    """Return Student's 95% interval for the mean, clipped to `bounds`; None for one value."""
    if len(values) < 2:
        return None
    margin = values.sem() * stats.t.ppf(1 - ALPHA / 2, len(values) - 1)
    return np.clip(values.mean() + np.array([-margin, margin]), *bounds).tolist()


def compute_t_p_value(
    differences: pd.Series, null_mean: float = 0.0, alternative: str = "two-sided"
) -> float:
    """Return the p-value of a one-sample t test of `differences` against `null_mean`."""
    if len(differences) < 2:
        return 1.0
    if np.ptp(differences.to_numpy()) < 1e-12:  # With zero variance, t is 0 or infinite.
        offset = differences.mean() - null_mean
        distance = {"two-sided": abs(offset), "greater": offset, "less": -offset}[alternative]
        return 0.0 if distance > 1e-12 else 1.0
    return float(stats.ttest_1samp(differences, null_mean, alternative=alternative).pvalue)


def correct_holm(p_values: list[float]) -> list[float]:
    """Return Holm-corrected p-values, in the order of `p_values`."""
    order = np.argsort(p_values)
    scaled = np.array(p_values)[order] * np.arange(len(p_values), 0, -1)
    return np.minimum(1, np.maximum.accumulate(scaled))[np.argsort(order)].tolist()


def run_paired_tests(
    differences: Mapping[str, pd.Series], test: str, bounds: tuple[float, float] = UNBOUNDED
) -> list[Evidence]:
    """Run a two-sided `wilcoxon` or `t` test on each named series, with Holm's correction.

    `direction` is the sign of a significant difference, else 0. Intervals are clipped to `bounds`.
    """
    rows: list[Evidence] = [
        {"comparison": name} | _run_paired_test(values.dropna().round(10), test, bounds)
        for name, values in differences.items()
    ]
    for row, p_holm in zip(rows, correct_holm([row["p"] for row in rows]), strict=True):
        row["p_holm"] = p_holm
        if p_holm >= ALPHA:
            row["direction"] = 0
    return rows


def _run_paired_test(differences: pd.Series, test: str, bounds: tuple[float, float]) -> Evidence:
    values = differences.to_numpy(float)
    nonzero = values[values != 0]
    if test == "t":
        p_value, statistic = compute_t_p_value(differences), values.sum()
    else:
        p_value = _compute_wilcoxon_p_value(nonzero)
        statistic = stats.rankdata(abs(nonzero)) @ np.sign(nonzero)
    return {
        "effect": differences.mean(),
        "interval": compute_interval(differences, bounds),
        "n": len(values),
        "wins": int((values > 0).sum()),
        "ties": len(values) - len(nonzero),
        "losses": int((values < 0).sum()),
        "p": p_value,
        "direction": int(np.sign(statistic)),
    }


def _compute_wilcoxon_p_value(nonzero: np.ndarray) -> float:
    return float(stats.wilcoxon(nonzero).pvalue) if len(nonzero) else 1.0


def rank_models(scores: pd.DataFrame) -> Evidence:
    """Return mean ranks (1 is best), Friedman's p-value and Nemenyi's critical difference.

    `scores` has a row for each task and a column for each model.
    """
    task_count, model_count = scores.shape
    friedman_p = 1.0
    if task_count > 1 and np.ptp(scores.to_numpy(), axis=1).any():
        friedman_p = float(stats.friedmanchisquare(*scores.to_numpy().T).pvalue)
    standard_error = math.sqrt(model_count * (model_count + 1) / (6 * task_count))
    return {
        "mean_ranks": scores.rank(axis=1, ascending=False).mean().to_dict(),
        "friedman_p": friedman_p,
        "critical_difference": _compute_nemenyi_quantile(model_count) * standard_error,
    }


@functools.cache
def _compute_nemenyi_quantile(model_count: int) -> float:
    return float(stats.studentized_range.ppf(1 - ALPHA, model_count, np.inf) / math.sqrt(2))
