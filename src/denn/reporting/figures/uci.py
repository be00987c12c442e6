"""Our UCI accuracies against the printed ones, and the critical-difference diagram."""

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from denn.analysis import rules, statistics, uci
from denn.analysis.claims import SNN_CAVEAT
from denn.core.formatting import format_count, format_list, format_number
from denn.plan.models import MODELS
from denn.reporting.figures import style

# The model, our column and the printed column of each panel.
COMPARED_COLUMNS = [("denn", "denn", "paper_denn"), ("snn", "snn_our", "paper_snn")]
MAX_OUTLIERS, MIN_OUTLIER_DIFFERENCE = 6, 0.05


def draw_scatter_plot(table: pd.DataFrame, notes: list[str], warning: bool) -> Figure:
    """Return our accuracy against the printed one for each task, with outliers named."""
    figure, axes = style.create_fixed_figure(1, 2, 3.8)
    for ax, letter, (model, ours, printed) in zip(axes.flat, "ab", COMPARED_COLUMNS, strict=True):
        scores = uci.select_comparable_tasks(table, [ours, printed])
        is_rescaled = scores.index.isin(uci.RESCALED_TASKS)
        ax.plot([0, 1], [0, 1], color="0.6", linewidth=0.8, zorder=1)
        colour = MODELS[model].colour
        sns.scatterplot(scores[~is_rescaled], x=printed, y=ours, color=colour, s=16, ax=ax)
        rescaled = scores[is_rescaled]
        ax.scatter(
            rescaled[printed], rescaled[ours], s=24, c="white", marker="D", edgecolors=colour
        )
        _label_outliers(ax, scores[printed], scores[ours])
        ax.set(xlim=(0, 1.03), ylim=(0, 1.03))
        ax.set(xlabel="Printed test accuracy", ylabel="Our test accuracy")
        ax.set_title(f"({letter}) {MODELS[model].label}, {format_count(len(scores), 'task')}")
    if rescaled_tasks := [task for task in table.dataset if task in uci.RESCALED_TASKS]:
        rescaled_note = "◇ Test rows are scaled differently from training rows in "
        notes = [*notes, f"{rescaled_note}{format_list(rescaled_tasks)}."]
    style.add_heading(figure, "Table A1: ours against the paper's", notes, warning)
    return figure


def _label_outliers(ax: Axes, printed: pd.Series, ours: pd.Series) -> None:
    """Number the outliers, and list their names in the empty upper-left corner."""
    differences = rules.select_largest(ours - printed, MAX_OUTLIERS)
    differences = differences[differences.abs() >= MIN_OUTLIER_DIFFERENCE]
    for index, (task, difference) in enumerate(differences.items()):
        offset = -0.025 if difference > 0 else 0.025  # Away from the diagonal.
        position = printed[str(task)] + offset, ours[str(task)] - offset
        ax.text(*position, str(index + 1), size=7, ha="center", va="center")
        name = f"{index + 1}  {task} ({format_number(difference, 2)})"
        ax.text(0.02, 0.985 - 0.045 * index, name, size=6.5, va="center")


def draw_critical_differences(
    table: pd.DataFrame | None, notes: list[str], warning: bool
) -> Figure:
    """Return the mean ranks on the printed table, below those of our `table` if it is given."""
    published = ["published_snn", *uci.PUBLISHED_COLUMNS]
    rows = [(uci.load_published_table(), uci.PRINTED_COLUMNS, "The printed table")]
    if table is not None:
        rows.insert(0, (table, uci.OUR_COLUMNS, "Our runs"))
    figure, axes = style.create_fixed_figure(len(rows), 2, 2.9)
    for (left, right), (source, columns, title) in zip(axes, rows, strict=True):
        source = uci.add_published_networks(source)
        _draw_ranks(left, uci.select_comparable_tasks(source, columns), title)
        scores = uci.select_comparable_tasks(source, [columns[0], *published])
        _draw_ranks(right, scores, "With Klambauer et al.")
    lines = [
        "Each bar is one critical difference long. Nemenyi's test at the 5% level tells two "
        "networks apart only if their bars do not overlap. The verdicts use Wilcoxon's test.",
        "The published networks are quoted from Klambauer et al. (2017).",
        SNN_CAVEAT if table is not None else None,
        *notes,
    ]
    style.add_heading(figure, "Critical differences", lines, warning)
    return figure


def _draw_ranks(ax: Axes, scores: pd.DataFrame, title: str) -> None:
    ranking = statistics.rank_models(scores)
    ranks = pd.Series(ranking["mean_ranks"]).sort_values(kind="stable")
    half_length, model_count = ranking["critical_difference"] / 2, len(ranks)
    for index, (column, rank) in enumerate(ranks.items()):
        colour = MODELS["denn"].colour if "denn" in str(column) else "0.35"
        ends = [max(1, rank - half_length), rank, min(model_count, rank + half_length)]
        ax.plot(ends, [index] * 3, "o-", color=colour, markevery=[1], markersize=4)
        label = f"{uci.LABELS[str(column)]}, {rank:.2f}"
        ax.text(rank, index - 0.03 * model_count, label, size=7, ha="center", color=colour)
    ax.set(xlim=(1, model_count), ylim=(model_count - 0.5, -0.9), yticks=[])
    ax.set_xticks(range(1, model_count + 1))
    ax.set_xlabel(f"Mean rank; critical difference {2 * half_length:.2f}")
    ax.set_title(f"{title}: {format_count(len(scores), 'task')}")
    ax.spines["left"].set_visible(False)
