"""The values that experiments.html, the report's section on experiments, renders."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from denn.analysis import experiments
from denn.analysis.experiments import ExperimentSummary
from denn.analysis.results import Results
from denn.core.formatting import format_estimate
from denn.plan.outputs import ExperimentOutput
from denn.reporting.figures.experiments import list_warnings
from denn.reporting.figures.style import AXIS_LABELS
from denn.reporting.report.numbers import create_run_link


def list_experiment_sections(
    results: Results, get_png: Callable[[str], bytes]
) -> list[dict[str, Any]]:
    """Return the template's values for each experiment. `get_png` returns an output's image."""
    return [
        _describe_experiment(results, output, get_png)
        for output in results.plan.outputs.values()
        if isinstance(output, ExperimentOutput)
    ]


def _describe_experiment(
    results: Results, output: ExperimentOutput, get_png: Callable[[str], bytes]
) -> dict[str, Any]:
    plan, experiment = results.plan, experiments.summarize_experiment(results, output)
    metrics = ["val_accuracy", "test_accuracy"] if experiment.has_validation else ["train_accuracy"]
    metrics.append("train_loss")
    rows = _build_rows(results, output, experiment, metrics)
    return {
        "name": output.name,
        "title": plan.get_title(output.name),
        "caption": plan.get_caption(output.name),
        "command": f"snakemake {plan.list_files(output.name)[0].as_posix()}",
        "png": get_png(output.name) if len(experiment.runs) else None,
        "warnings": [*list_warnings(experiment), *results.list_warnings(output.name)],
        "has_validation": experiment.has_validation,
        "headings": ["Setting", "Seeds", *(AXIS_LABELS[metric] for metric in metrics)],
        "best_rows": [rows[setting] for setting in experiment.select_best().index],
        "all_rows": list(rows.values()),
        "comparisons": experiment.compare_models(),
    }


def _build_rows(
    results: Results, output: ExperimentOutput, experiment: ExperimentSummary, metrics: list[str]
) -> dict[int, dict[str, Any]]:
    """Return the cells and run links of each setting, by its index."""
    finished = results.list_finished(output.name)
    links = {record["id"]: create_run_link(results, run) for run, record in finished}
    run_ids = experiment.runs.groupby("setting").run_id.agg(list)
    return {
        index: {
            "cells": [
                experiments.describe_setting(setting, experiment.axes),
                setting.seed_count,
                *(_format_cell(setting, metric) for metric in metrics),
            ],
            "runs": [links[run_id] for run_id in run_ids[index]],
        }
        for index, setting in experiment.settings.iterrows()
    }


def _format_cell(setting: pd.Series, metric: str) -> str:
    if setting.diverged_count:
        return f"{setting.diverged_count} of {setting.seed_count} diverged"
    interval = [setting[f"{metric}_low"], setting[f"{metric}_high"]]
    return format_estimate(setting[metric], interval if setting.seed_count > 1 else None, digits=4)
