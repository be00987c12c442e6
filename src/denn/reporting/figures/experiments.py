"""An experiment's figure: a row of panels for each varied key, and a column for each metric."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from denn.analysis.experiments import ExperimentSummary, format_value
from denn.analysis.results import Results
from denn.plan.models import MODELS
from denn.plan.outputs import ExperimentOutput
from denn.reporting.figures import style
from denn.reporting.figures.axes import scale_y_axis

KEY_LABELS = {
    "d": style.AXIS_LABELS["d"],
    "depth": "Hidden layers",
    "width": "Width",
    "lr": style.AXIS_LABELS["lr"],
    "final_lr": "Final learning rate",
    "batch_size": "Batch size",
    "epochs": "Epochs",
    "weight_decay": "Weight decay",
    "dropout": "Dropout",
    "optimiser": "Optimiser",
    "model": "Model",
}
MAX_TICK_COUNT = 9
MAX_LOSS_FACTOR, MAX_ACCURACY_MARGIN = 10, 0.05  # how far the y axis extends past the means
DODGE_WIDTH = 0.3  # the horizontal spread of the models at one value, in tick intervals


def draw_experiment(
    results: Results, output: ExperimentOutput, experiment: ExperimentSummary
) -> Figure:
    """Return the figure of `experiment`, which summarizes `output`."""
    models = output.get_experiment(results.plan).models
    grid_axes = experiment.axes or {"model": models}
    metrics = ["test_accuracy" if experiment.has_validation else "train_accuracy", "train_loss"]
    figure, axes = style.create_figure(len(grid_axes), len(metrics), 2.6)
    figure.set_layout_engine("constrained", h_pad=0.12)  # separates an x label from the next row
    for row, (key, values) in zip(axes, grid_axes.items(), strict=True):
        for ax, metric in zip(row, metrics, strict=True):
            _draw_panel(ax, experiment, models, key, values, metric)
    handles = [
        Line2D([], [], label=MODELS[model].label, **_get_line_style(model)) for model in models
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=min(4, len(handles)))
    warnings = [*list_warnings(experiment), *results.list_warnings(output.name)]
    notes = [_describe_marks(experiment), *warnings]
    style.add_heading(figure, results.plan.get_title(output.name), notes, bool(warnings))
    return figure


def list_warnings(experiment: ExperimentSummary) -> list[str]:
    """Return a sentence for missing runs and one for diverged runs, if there are any."""
    warnings, finished_count = [], len(experiment.runs)
    if finished_count < experiment.planned_count:
        warnings.append(
            f"Incomplete: {finished_count:,} of {experiment.planned_count:,} runs are done, and "
            "a setting is selected only if all its seeds are."
        )
    if diverged_count := experiment.settings.diverged_count.sum():
        warnings.append(
            f"{diverged_count:,} of {finished_count:,} runs diverged (×); their settings have no "
            "mean, and are never selected."
        )
    return warnings


def _describe_marks(experiment: ExperimentSummary) -> str:
    if experiment.seed_count == 1:
        text = "One seed a point."
    else:
        text = f"Means of {experiment.seed_count} seeds; bars are 95% intervals."
    criterion = "validation accuracy" if experiment.has_validation else "training loss"
    if len(experiment.axes) > 1:
        text += f" Lines join the best setting at each value, by {criterion}; dots are the others."
    if experiment.axes:
        text += f" A ring marks each model's best setting by {criterion}."
    return text


def _get_line_style(model: str) -> dict[str, Any]:
    return {"color": MODELS[model].colour, "marker": MODELS[model].marker, "markersize": 4}


def _draw_panel(
    ax: Axes,
    experiment: ExperimentSummary,
    models: list[str],
    key: str,
    values: list[Any],
    metric: str,
) -> None:
    """Draw `metric` against the evenly spaced `values` of `key`."""
    settings = experiment.settings
    settings = settings.assign(
        is_on_line=settings.index.isin(experiment.select_best(*{key} - {"model"}).index),
        is_best=settings.index.isin(experiment.select_best().index) & bool(experiment.axes),
    )
    positions = {value: index for index, value in enumerate(values)}
    for index, model in enumerate(models):
        rows = settings[settings.model == model]
        if key == "d" and not MODELS[model].has_branches:
            _draw_baseline(ax, rows[rows.is_on_line], model, metric)
            continue
        offset = 0 if key == "model" else DODGE_WIDTH * ((index + 0.5) / len(models) - 0.5)
        rows = rows.assign(position=rows[key].map(positions).astype(float))
        _draw_model(ax, rows, model, metric, np.arange(len(values)), offset)

    labels = [MODELS[value].label if key == "model" else format_value(value) for value in values]
    stride = math.ceil(len(values) / MAX_TICK_COUNT)
    ax.set_xticks(range(0, len(values), stride), labels[::stride])
    if sum(map(len, labels[::stride])) > 36:
        ax.tick_params(axis="x", labelrotation=45, labelrotation_mode="xtick")
    ax.set(xlabel=KEY_LABELS[key], ylabel=style.AXIS_LABELS[metric], xlim=(-0.5, len(values) - 0.5))
    scale_y_axis(ax, metric, _list_y_values(settings, metric))


def _list_y_values(settings: pd.DataFrame, metric: str) -> pd.Series:
    """Return the values that the y axis must show: every mean, and the lines' intervals."""
    means, on_line = settings[metric], settings[settings.is_on_line]
    bounds = pd.concat([on_line[f"{metric}_low"], on_line[f"{metric}_high"]])
    # An interval from two or three seeds can be wide enough to flatten the lines.
    if metric == "train_loss":
        bounds = bounds.clip(means.min() / MAX_LOSS_FACTOR, means.max() * MAX_LOSS_FACTOR)
    else:
        bounds = bounds.clip(means.min() - MAX_ACCURACY_MARGIN, means.max() + MAX_ACCURACY_MARGIN)
    return pd.concat([means, bounds])


def _draw_baseline(ax: Axes, best: pd.DataFrame, model: str, metric: str) -> None:
    """Draw a model that has no d as a horizontal line, at its best setting."""
    for _, setting in best.iterrows():
        colour = MODELS[model].colour
        ax.axhline(setting[metric], color=colour, linestyle="--")
        if pd.notna(low := setting[f"{metric}_low"]):
            ax.axhspan(low, setting[f"{metric}_high"], color=colour, alpha=0.12, linewidth=0)


def _draw_model(
    ax: Axes, rows: pd.DataFrame, model: str, metric: str, positions: np.ndarray, offset: float
) -> None:
    colour = MODELS[model].colour
    others, best = rows[~rows.is_on_line], rows[rows.is_best]
    ax.scatter(others.position + offset, others[metric], s=6, color=colour, alpha=0.3, linewidth=0)
    # Reindexing leaves a gap in the line at a value that has no eligible setting.
    line = rows[rows.is_on_line].set_index("position").reindex(positions)
    ax.plot(positions + offset, line[metric], **_get_line_style(model))
    ax.vlines(positions + offset, line[f"{metric}_low"], line[f"{metric}_high"], colour, alpha=0.5)
    ax.scatter(best.position + offset, best[metric], s=90, facecolors="none", edgecolors=colour)
    if len(diverged := rows.position[rows.diverged_count > 0].unique()):
        transform = ax.get_xaxis_transform()
        top = np.ones(len(diverged))
        ax.scatter(diverged + offset, top, marker="x", c=colour, transform=transform, clip_on=False)
