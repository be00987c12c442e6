"""The verdicts and headline numbers, as `dvc metrics show` and `dvc metrics diff` print them."""

import math
from typing import Any

from denn.analysis import tidy, uci, verdicts
from denn.analysis.results import Results
from denn.analysis.statistics import Evidence
from denn.analysis.summary import SMALLEST_LOSS


def compute_headline_metrics(results: Results) -> dict[str, Any]:
    """Return the content of metrics.json. A number whose runs are missing is left out.

    DVC prints a column for each key, so the verdicts are one string with a line for each.
    """
    entries = verdicts.evaluate_claims(results)
    lines = [f"{entry['verdict']:12} {_get_short_name(entry, entries)}" for entry in entries]
    if adopted_runs := {run_id for entry in entries for run_id in entry["adopted_runs"]}:
        lines += [f"{len(adopted_runs)} adopted runs verify nothing;", "claims.json lists them"]
    metrics: dict[str, Any] = {"verdicts": "\n".join(lines)}

    fit = next(entry for entry in entries if entry["dataset"] == "cifar10")
    if "networks" in fit:
        points = tidy.build_points(results, fit["output"])
        is_best_denn = (points.model == "denn") & (points.d == fit["networks"][0]["d"])
        means = points[is_best_denn].set_index("metric")["mean"]
        metrics["cifar10_log10_loss"] = round(math.log10(max(means.train_loss, SMALLEST_LOSS)), 4)
        metrics["cifar10_acc"] = round(means.test_accuracy, 4)
    scores = uci.select_comparable_tasks(uci.build_table(results), ["denn"])
    if not scores.empty:
        metrics["uci_acc"] = round(scores.denn.mean(), 4)
    return metrics


def _get_short_name(entry: Evidence, entries: list[Evidence]) -> str:
    is_unique = sum(other["id"] == entry["id"] for other in entries) == 1
    return entry["id"] if is_unique else f"{entry['id']}.{entry['dataset']}"
