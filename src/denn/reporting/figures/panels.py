"""One panel: a metric against d, the epoch or the learning rate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from denn.core.formatting import format_number
from denn.plan.models import BASELINES, MODELS, format_model_label
from denn.reporting.figures import axes, style

BASELINE_DASHES = dict(zip(BASELINES, ["--", "-.", ":"], strict=False))
SERIES_MARKERS = "ov^sDP*X"
MAX_SHOWN_SAMPLES = 10  # With more samples than this, a point shows only its interval.
# An interval that fills more of the y axis than this says little, and would hide other lines.
MAX_BAR_HEIGHT, MAX_BAND_HEIGHT = 0.5, 0.125
OFF_SCALE_MARGIN = 0.12  # The share of the y axis that is kept free for off-scale markers.


@dataclass(frozen=True)
class Panel:
    """What a panel shows. `points` and `samples` are as `analysis.summary` returns them."""

    title: str
    metric: str
    points: pd.DataFrame
    samples: pd.DataFrame


@dataclass(frozen=True)
class Series:
    """One line of a panel, with its points in order of x."""

    label: str
    points: pd.DataFrame
    samples: pd.DataFrame
    line_style: dict[str, Any]
    is_constant: bool  # True for a network without d, drawn against d.


def fit_y_axis(ax: Axes, panels: Sequence[Panel], x: str) -> None:
    """Scale the y axis to the values of `panels`, and to both ends of every bar that they draw."""
    metric = panels[0].metric
    values = np.concatenate([_list_axis_values(panel, x) for panel in panels])
    axes.scale_y_axis(ax, metric, values)
    if x == "epoch":
        return
    points = pd.concat([panel.points for panel in panels])
    # A bar that widens the axis can bring another bar under MAX_BAR_HEIGHT.
    while (has_bar := _find_bars(ax, points) & ~_find_off_scale(ax, points)).any():
        values = np.concatenate([values, points.low[has_bar], points.high[has_bar]])
        axes.scale_y_axis(ax, metric, values)
        points = points[~has_bar]


def _list_axis_values(panel: Panel, x: str) -> np.ndarray:
    """Return the means and samples that the y axis must show.

    In an accuracy panel, points at chance are left out, since they would flatten all the others.
    """
    points, samples = panel.points, panel.samples
    if x == "epoch":
        return points["mean"].to_numpy()
    if panel.metric.endswith("accuracy") and 0 < (points.at_chance > 0).mean() < 1:
        values = np.concatenate(
            [points["mean"][points.at_chance == 0], samples.value[~samples.at_chance]]
        )
        low, high = pd.Series(values).agg(["min", "max"])
        return np.append(values, max(0, low - OFF_SCALE_MARGIN * (high - low)))
    if points.n.max() > MAX_SHOWN_SAMPLES:
        return points["mean"].to_numpy()
    return np.concatenate([points["mean"], samples.value])


def draw_panel(ax: Axes, panel: Panel, x: str, x_values: Sequence[float]) -> list[Line2D]:
    """Draw `panel` over `x_values`, after `fit_y_axis`. Return its legend entries."""
    series_list = list(_iterate_series(panel, x))
    # A constant series has its marker, interval and seeds to the right of the largest d.
    step = max(1.12, (x_values[-1] / x_values[0]) ** 0.055)
    constants = [series.label for series in series_list if series.is_constant]
    right_limit = x_values[-1] * step ** (len(constants) + 1.5)
    axes.scale_x_axis(ax, x, x_values, right_limit)
    ax.set_autoscale_on(False)
    ax.set_title(panel.title)
    ax.set_xlabel(style.AXIS_LABELS[x])
    ax.set_ylabel(style.AXIS_LABELS[panel.metric])
    if panel.points.empty:
        ax.text(0.5, 0.5, "not run", transform=ax.transAxes, ha="center", color="0.4")
    elif x == "lr":
        for rate in sorted(set(x_values) - set(panel.points.lr)):
            transform = ax.get_xaxis_transform()
            ax.text(
                rate, 0.4, "not run", transform=transform, ha="center", rotation=90, color="0.4"
            )
    for index, series in enumerate(series_list):
        if x == "epoch":
            _draw_curve(ax, series, index)
        elif series.is_constant:
            position = x_values[-1] * step ** (constants.index(series.label) + 1.7)
            _draw_constant(ax, series, position)
        else:
            _draw_sweep(ax, series, x, sample_shift=step ** (0.45 if index % 2 else -0.45))
    return [Line2D([], [], label=series.label, **series.line_style) for series in series_list]


def _iterate_series(panel: Panel, x: str) -> Iterator[Series]:
    points, samples = panel.points, panel.samples
    # Against d, a model is one series. Otherwise each d of each model is one.
    has_several_d = x != "d" and (points.groupby("model").d.nunique() > 1).any()
    branches = sorted(points.d.dropna().unique())
    colours = style.list_series_colours(len(branches))
    keys = ["model"] if x == "d" else ["model", "d"]
    samples_by_key = dict(iter(samples.fillna({"d": 0}).groupby(keys)))
    for key, rows in points.fillna({"d": 0}).groupby(keys, sort=False):
        model, d = key[0], 0 if x == "d" else key[1]
        label = format_model_label(model, d)
        line_style = {
            "color": MODELS[model].colour,
            "marker": MODELS[model].marker,
            "linestyle": BASELINE_DASHES.get(model, "-"),
            "markersize": 4.5,
            "markeredgewidth": 0,
        }
        if has_several_d and d:
            index = branches.index(d)
            label = f"d = {d}"
            line_style["color"] = colours[index]
            line_style["marker"] = SERIES_MARKERS[index % len(SERIES_MARKERS)]
        elif has_several_d:
            line_style |= {"color": "black", "marker": "none"}
        is_constant = x == "d" and not MODELS[model].has_branches
        yield Series(label, rows.sort_values(x), samples_by_key[key], line_style, is_constant)


def _draw_curve(ax: Axes, series: Series, index: int) -> None:
    points, colour = series.points, series.line_style["color"]
    epochs, stride = points.epoch.to_numpy(float), max(1, len(points) // 6)
    marker_spacing = (index * stride // 11 % stride, stride)
    ax.plot(
        epochs,
        points["mean"].to_numpy(),
        markevery=marker_spacing,
        label=series.label,
        **series.line_style,
    )
    _mark_divergence(ax, epochs[points.diverged > 0][:1], colour)
    if (intervals := points.dropna(subset="low")).empty:
        return
    if np.median(axes.measure_height(ax, intervals.low, intervals.high)) <= MAX_BAND_HEIGHT:
        ax.fill_between(epochs, points.low, points.high, color=colour, alpha=0.15, linewidth=0)
    else:
        seeds = series.samples.pivot(index="epoch", columns="seed", values="value")
        ax.plot(epochs, seeds.to_numpy(), color=colour, alpha=0.45, linewidth=0.4)


def _draw_sweep(ax: Axes, series: Series, x: str, sample_shift: float) -> None:
    points, samples = series.points, series.samples
    positions, means = points[x].to_numpy(float), points["mean"].to_numpy()
    is_off_scale = _find_off_scale(ax, points)
    visible_means = np.where(is_off_scale, np.nan, means)
    ax.plot(positions, visible_means, label=series.label, **series.line_style)
    for position, mean in zip(positions[is_off_scale], means[is_off_scale], strict=True):
        _mark_off_scale(ax, position, format_number(mean, 2), series, "center")
    samples = samples[samples[x].isin(points[x][_has_shown_samples(points)])]
    _draw_spread(ax, series, positions, samples[x].to_numpy(float) * sample_shift, samples)


def _draw_constant(ax: Axes, series: Series, position: float) -> None:
    points, samples = series.points, series.samples
    mean = points["mean"].iloc[0]
    if _find_off_scale(ax, points).any():
        text = f"{series.label} at chance: {format_number(mean, 2)}"
        _mark_off_scale(ax, position, text, series, "right")
    else:
        ends = [ax.get_xlim()[0], position]
        ax.plot(ends, [mean, mean], markevery=[1], label=series.label, **series.line_style)
    samples = samples if _has_shown_samples(points).all() else samples[:0]
    _draw_spread(ax, series, np.array([position]), np.full(len(samples), position), samples)


def _has_shown_samples(points: pd.DataFrame) -> pd.Series:
    return points.n.between(2, MAX_SHOWN_SAMPLES)


def _find_off_scale(ax: Axes, points: pd.DataFrame) -> np.ndarray:
    return ((points.at_chance > 0) & (points["mean"] < ax.get_ylim()[0])).to_numpy()


def _find_bars(ax: Axes, points: pd.DataFrame) -> np.ndarray:
    """Return a mask of the `points` whose interval is drawn as a bar."""
    is_short = axes.measure_height(ax, points.low, points.high) <= MAX_BAR_HEIGHT
    return is_short | (points.n > MAX_SHOWN_SAMPLES).to_numpy()


def _draw_spread(
    ax: Axes,
    series: Series,
    positions: np.ndarray,
    sample_positions: np.ndarray,
    samples: pd.DataFrame,
) -> None:
    """Draw the intervals of the series' points, its `samples`, and any divergence."""
    points, colour = series.points, series.line_style["color"]
    low, high = points.low.to_numpy(), points.high.to_numpy()
    if (has_bar := _find_bars(ax, points)).any():
        ax.vlines(positions[has_bar], low[has_bar], high[has_bar], colour, alpha=0.6, linewidth=1)
    if len(samples):
        dot_style = {"color": colour, "markersize": 2, "markeredgewidth": 0, "alpha": 0.7}
        ax.plot(sample_positions, samples.value.to_numpy(), "o", **dot_style)
    _mark_divergence(ax, positions[points.diverged > 0], colour)


def _mark_divergence(ax: Axes, positions: np.ndarray, colour: str) -> None:
    if len(positions):
        _draw_edge_markers(ax, positions, 1, "x", colour)


def _mark_off_scale(ax: Axes, position: float, text: str, series: Series, alignment: str) -> None:
    colour, transform = series.line_style["color"], ax.get_xaxis_transform()
    _draw_edge_markers(ax, np.array([position]), 0.015, "v", colour)
    ax.text(position, 0.045, text, color=colour, size=7, ha=alignment, transform=transform)


def _draw_edge_markers(
    ax: Axes, positions: np.ndarray, height: float, marker: str, colour: str
) -> None:
    """Draw markers at x `positions`, and at `height` as a share of the y axis."""
    ax.plot(
        positions,
        np.full(len(positions), height),
        marker,
        color=colour,
        markeredgewidth=1.5,
        transform=ax.get_xaxis_transform(),
        clip_on=False,
    )
