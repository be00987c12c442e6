"""The notes under a figure's title: how to read it, and what is missing or wrong."""

import pandas as pd

from denn.analysis import tidy
from denn.analysis.results import Results
from denn.core.formatting import format_count, format_list
from denn.plan.catalogue import TITLES
from denn.plan.models import format_model_label
from denn.reporting.figures.panels import MAX_SHOWN_SAMPLES

MAX_LISTED_POINTS = 6


def describe_samples(results: Results, output: str) -> str:
    """Return how many samples each point has, what the marks mean, and which runs are missing."""
    table, points = tidy.build_table(results, output), tidy.build_points(results, output)
    if points.empty:
        return "None of its runs is done."
    figure = results.plan.figures[output]
    counts = tidy.count_seeds(table).seed_count
    noun = ("trajectory", "trajectories") if figure.layout == "transitions" else ("seed", "seeds")
    text = f"{format_count(counts.max(), *noun)} a point."
    if counts.min() < counts.max():
        text = f"{counts.min()} to {text}"
    if points.n.max() > 1:
        text += f" {_describe_marks(figure.layout, points, counts)}"
        if "train_loss" in figure.metrics:
            text += " Means of losses are geometric."
    finished = results.list_finished(output)
    first_seed = min(run.seed for run, _ in finished)
    if missing_count := sum(run.seed == first_seed for run in results.list_missing(output)):
        text += f" Incomplete: seed {first_seed} lacks {missing_count} of its runs."
    if any("not the authors'" in record["data"]["split"] for _, record in finished):
        text += " CIFAR's validation split is not the authors'."
    return text


def _describe_marks(layout: str, points: pd.DataFrame, seed_counts: pd.Series) -> str:
    if layout.endswith("curves"):
        return "Bands are 95% intervals; where one would be wide, thin lines show the seeds."
    unit, qualifier = "seeds", ""
    if layout == "transitions" or seed_counts.max() == 1:
        unit = "trajectories"
    elif layout == "transitions_trained" and seed_counts.min() == 1:
        qualifier = " (for a single seed, trajectories)"
    if not points.n.between(2, MAX_SHOWN_SAMPLES).any():
        return f"Bars are 95% intervals over {unit}{qualifier}."
    return (
        f"Dots are {unit}{qualifier}; bars are 95% intervals, left out if over half a panel high."
    )


def describe_chance(points: pd.DataFrame) -> str | None:
    """Return a sentence that names the networks that stayed at chance, if any did."""
    if not (names := _list_points(points, "at_chance")):
        return None
    return f"At chance (▼ where off the scale): {names}."


def describe_divergence(points: pd.DataFrame) -> str | None:
    """Return a sentence that names the networks that diverged, if any did."""
    if not (names := _list_points(points, "diverged")):
        return None
    return f"× diverged, so no mean is drawn: {names}."


def _list_points(points: pd.DataFrame, count_column: str) -> str:
    has_several_datasets = points.dataset.nunique() > 1
    keys = [column for column in ("dataset", "model", "d", "lr") if column in points]
    flagged = points[points[count_column] > 0].sort_values(count_column, kind="stable")
    names = []
    for point in flagged.drop_duplicates(keys, keep="last").sort_index().to_dict("records"):
        name = format_model_label(point["model"], point["d"])
        if "lr" in point:
            name += f" from rate {point['lr']:g}"
        if has_several_datasets:
            name += f" on {TITLES.get(point['dataset'], point['dataset'])}"
        names.append(f"{name} ({point[count_column]} of {format_count(point['n'], 'seed')})")
    return format_list(names, MAX_LISTED_POINTS, "; ")
