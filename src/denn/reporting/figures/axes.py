"""Scales, limits and ticks of a panel's axes."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from denn.analysis.summary import SMALLEST_LOSS
from denn.core.formatting import format_number

SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
PADDING = 0.06  # The blank share of the y axis at each end.


def scale_y_axis(ax: Axes, metric: str, values: ArrayLike) -> None:
    """Set the scale, limits and ticks of the y axis so that it shows `values` of `metric`."""
    finite = np.asarray(values, float)
    finite = finite[np.isfinite(finite)]
    if not len(finite):
        ax.set_yticks([])
        return
    low, high = finite.min(), finite.max()
    if metric == "train_loss":
        _scale_log_axis(ax, max(low, SMALLEST_LOSS), max(high, SMALLEST_LOSS))
        return
    if metric == "transitions":
        ax.set_ylim(0, max(high, 1) * (1 + PADDING))
    else:
        padding = max((high - low) * PADDING, 0.001)
        ax.set_ylim(low - padding, high + padding)
    ticks = ticker.MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(*ax.get_ylim())
    upper_bound = min(ax.get_ylim()[1], 1 + 1e-9 if metric.endswith("accuracy") else math.inf)
    ax.set_yticks([tick for tick in ticks if max(0, ax.get_ylim()[0]) <= tick <= upper_bound])


def _scale_log_axis(ax: Axes, low: float, high: float) -> None:
    factor = max((high / low) ** PADDING, 1.02)
    low, high = low / factor, high * factor
    ax.set_yscale("log")
    ax.set_ylim(low, high)
    ax.yaxis.set_minor_locator(ticker.NullLocator())
    exponents = range(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)
    if len(exponents) >= 3:
        stride = math.ceil(len(exponents) / 7)
        shown = [exponent for exponent in exponents if exponent % stride == 0]
        labels = ["10" + str(exponent).translate(SUPERSCRIPTS) for exponent in shown]
        ax.set_yticks([10.0**exponent for exponent in shown], labels)
        return
    if high > 8 * low:
        locator: ticker.Locator = ticker.LogLocator(subs=(1, 2, 5), numticks=9)
    else:
        locator = ticker.MaxNLocator(5, steps=[1, 2, 5, 10])
    ticks = [tick for tick in locator.tick_values(low, high) if low <= tick <= high]
    ax.set_yticks(ticks, [format_number(tick) for tick in ticks])


def scale_x_axis(ax: Axes, x: str, values: Sequence[float], right_limit: float) -> None:
    """Set the x axis for `values` of `x`, which is "d", "lr" or "epoch"."""
    if x == "epoch":
        ax.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=True, min_n_ticks=1))
        padding = max(0.02 * values[-1], 0.1)
        ax.set_xlim(values[0] - padding, values[-1] + padding)
        return
    ax.set_xscale("log", base=2 if x == "d" else 10)
    ax.xaxis.set_minor_locator(ticker.NullLocator())
    ticks = values[:: math.ceil(len(values) / 8)]
    ax.set_xticks(ticks, [f"{value:g}" for value in ticks], size=7.5)
    ax.set_xlim(values[0] / (right_limit / values[-1] if x == "lr" else 1.35), right_limit)


def measure_height(ax: Axes, low: ArrayLike, high: ArrayLike) -> np.ndarray:
    """Return the height from `low` to `high`, as a share of the y axis."""
    scale = ax.yaxis.get_transform().transform
    bottom, top = scale(np.array(ax.get_ylim()))
    return (scale(np.asarray(high, float)) - scale(np.asarray(low, float))) / (top - bottom)
