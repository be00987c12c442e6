"""How a figure's panels are arranged, for each layout that the catalogue names."""

import string
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from denn.analysis import summary, tidy
from denn.analysis.results import Results
from denn.plan import catalogue
from denn.plan.models import BASELINES, MODELS, format_model_label
from denn.plan.schema import Params
from denn.reporting.figures import notes, panels, style
from denn.reporting.figures.panels import Panel

X_COLUMNS = {"loss_curves": "epoch", "accuracy_curves": "epoch", "fairness": "lr"}
ROW_HEIGHTS = {"loss_curves": 4.0, "transitions": 3.8, "fairness": 2.6}
SHARED_Y_LAYOUTS = ("loss_curves", "transitions_trained")


def draw_figure(results: Results, output: str) -> Figure:
    """Return the figure `output`, drawn from the records that exist."""
    plan, spec = results.plan, results.plan.figures[output]
    points = tidy.build_points(results, output)
    samples = summary.list_samples(tidy.build_table(results, output))
    datasets = plan.list_dataset_names(output)
    rows = [list(_iterate_panels(spec, points, samples, name, datasets)) for name in datasets]
    height = ROW_HEIGHTS.get(spec.layout, 3.2)
    figure, grid = style.create_fixed_figure(len(rows), max(map(len, rows)), height)
    x = X_COLUMNS.get(spec.layout, "d")
    letters = iter(string.ascii_lowercase)
    legend_entries: dict[object, Line2D] = {}
    for dataset, row, row_axes in zip(datasets, rows, grid, strict=True):
        for ax, panel in zip(row_axes, row, strict=False):
            panels.fit_y_axis(ax, row if spec.layout in SHARED_Y_LAYOUTS else [panel], x)
            title = f"({next(letters)}) {panel.title}" if grid.size > 1 else ""
            handles = panels.draw_panel(
                ax, replace(panel, title=title), x, _list_x_values(plan.params, x)
            )
            legend_entries |= {handle.get_label(): handle for handle in handles}
        for ax in row_axes[len(row) :]:
            ax.remove()
        if spec.layout == "fairness":
            rate_count = len(plan.params.fairness.lrs)
            _mark_best_rates(row_axes[: len(row)], points[points.dataset == dataset], rate_count)
    style.add_legend(figure, list(legend_entries.values()))
    warnings = [notes.describe_divergence(points), *results.list_warnings(output)]
    lines = [notes.describe_samples(results, output), notes.describe_chance(points), *warnings]
    style.add_heading(figure, plan.get_title(output), lines, any(warnings))
    return figure


def _list_x_values(params: Params, x: str) -> Sequence[float]:
    if x == "epoch":
        return [1, params.images.epochs]
    return sorted(params.branches if x == "d" else params.fairness.lrs)


def _iterate_panels(
    spec: catalogue.Figure,
    points: pd.DataFrame,
    samples: pd.DataFrame,
    dataset: str,
    datasets: list[str],
) -> Iterator[Panel]:
    """Yield the panels in the row of `dataset`."""

    def select_panel(title: str, metric: str, **allowed_values: list[str]) -> Panel:
        filters = allowed_values | {"dataset": [dataset], "metric": [metric]}
        masks = [
            np.all([frame[column].isin(values) for column, values in filters.items()], axis=0)
            for frame in (points, samples)
        ]
        return Panel(title, metric, points[masks[0]], samples[masks[1]])

    dataset_title = catalogue.TITLES.get(dataset, dataset) if len(datasets) > 1 else None
    if spec.layout == "loss_curves":
        for model in (spec.model, "maxout"):
            yield select_panel(format_model_label(model), "train_loss", model=[model, *BASELINES])
    elif spec.layout == "transitions_trained":
        for stage in ("untrained", "trained"):
            title = f"{dataset_title}: {stage}" if dataset_title else stage.capitalize()
            yield select_panel(title, "transitions", stage=[stage])
    else:
        for metric in spec.metrics:
            if dataset != "gaussian" or metric.startswith("train_"):  # It has training rows only.
                yield select_panel(dataset_title or style.AXIS_LABELS[metric], metric)


def _mark_best_rates(axes: Sequence[Axes], points: pd.DataFrame, rate_count: int) -> None:
    """Ring each network's best rate: by loss in the first panel, by validation in the last."""
    best = summary.select_learning_rates(points, rate_count)
    selections = [(axes[0], best.lr_by_loss, best.train_loss)]
    if len(axes) > 1:
        selections.append((axes[-1], best.lr_by_validation, best.test_accuracy))
    colours = [MODELS[model].colour for model in best.model]
    for ax, rates, values in selections:
        ax.scatter(rates, values, s=90, facecolors="none", edgecolors=colours)
