"""A figure's numbers as a small table: a row for each point, with the runs behind it."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from denn.analysis import tidy
from denn.analysis.results import Results, is_adopted
from denn.core.formatting import format_estimate
from denn.core.specs import RunSpec
from denn.plan.catalogue import TITLES
from denn.plan.models import format_model_label
from denn.reporting.figures.style import AXIS_LABELS


@dataclass(frozen=True)
class RunLink:
    """A run's id, and the path of its record relative to the report."""

    run_id: str
    href: str
    is_adopted: bool


@dataclass
class Row:
    """A network's cells by column heading, and the runs that they are computed from."""

    cells: dict[str, str] = field(default_factory=dict)
    runs: list[RunLink] = field(default_factory=list)

    def list_cells(self, headings: list[str]) -> list[str]:
        """Return the cell under each of `headings`, which is empty if the row has none."""
        return [self.cells.get(heading, "") for heading in headings]


def create_run_link(results: Results, run: RunSpec) -> RunLink:
    """Return the link to the record of a finished run."""
    record = results.get_record(run)
    assert record is not None
    path = run.reference_path if results.is_shipped else run.record_path
    href = Path(os.path.relpath(path, results.plan.directory)).as_posix()
    return RunLink(record["id"], href, is_adopted(record))


def build_rows(results: Results, output: str, shipped: Results | None) -> dict[str, Row]:
    """Return the rows of the figure `output` by label, beside the `shipped` values if given."""
    rows = _build_cells(results, output)
    for run, _ in results.list_finished(output):
        point = {"dataset": run.data.name, "model": run.model, "d": run.d}
        if results.plan.figures[output].layout == "fairness":
            point["lr"] = run.settings["fits"][0]["lr"]
        rows[_format_label(results, output, point)].runs.append(create_run_link(results, run))
    for label, shipped_row in (_build_cells(shipped, output) if shipped else {}).items():
        cells = {f"{heading}, shipped": text for heading, text in shipped_row.cells.items()}
        rows.setdefault(label, Row()).cells.update(cells)
    return rows


def _build_cells(results: Results, output: str) -> dict[str, Row]:
    """Return rows without runs. A curve is given at its last epoch."""
    figure, points = results.plan.figures[output], tidy.build_points(results, output)
    points = points[points.metric.isin(figure.metrics)]
    points = points[points.epoch.isna() | (points.epoch == points.epoch.max())]
    seed_counts = tidy.count_seeds(tidy.build_table(results, output))
    sample_heading = "Trajectories" if figure.layout == "transitions" else "Seeds"
    rows = {
        _format_label(results, output, point): Row({sample_heading: str(point["seed_count"])})
        for point in seed_counts.to_dict("records")
    }
    for point in points.to_dict("records"):
        heading = AXIS_LABELS[point["metric"]] + (f", {point['stage']}" if "stage" in point else "")
        rows[_format_label(results, output, point)].cells[heading] = _format_value(point)
    return rows


def _format_label(results: Results, output: str, point: dict[Any, Any]) -> str:
    label = format_model_label(point["model"], point["d"])
    if "lr" in point:
        label += f", rate {point['lr']:g}"
    if len(results.plan.figures[output].datasets) > 1:
        label = f"{TITLES.get(point['dataset'], point['dataset'])}: {label}"
    return label


def _format_value(point: dict[Any, Any]) -> str:
    if point["diverged"]:
        return f"{point['diverged']} of {point['n']} diverged"
    interval = [point["low"], point["high"]] if point["n"] > 1 else None
    text = format_estimate(point["mean"], interval, 4 if "accuracy" in point["metric"] else 3)
    if point["at_chance"] and point["metric"].startswith("train_"):
        text += f"; {point['at_chance']} of {point['n']} at chance"
    return text
