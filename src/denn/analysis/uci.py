"""Table A1: our test accuracies beside the printed ones.

klambauer_table_a11.csv quotes the seven networks of Klambauer et al. (2017) on the same tasks.
"""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from denn.analysis.results import Results, is_adopted
from denn.analysis.tidy import ADOPTED_NOTE
from denn.core.records import Record
from denn.data.readers.uci_tasks import load_published_results
from denn.plan.models import format_model_label

MODEL_COLUMNS = {"denn": "denn", "snn": "snn_our", "relu": "relu"}
RUN_ID_COLUMNS = {"denn": "run_id", "snn": "snn_run_id", "relu": "relu_run_id"}
OUR_COLUMNS = list(MODEL_COLUMNS.values())
PRINTED_COLUMNS = ["paper_denn", "paper_snn", "paper_snn_our"]
SETTING_COLUMNS = ["denn_d", "snn_width", "snn_depth", "snn_lr", "snn_dropout"]
DISPLAY_COLUMNS = ["dataset", "n", "m", *OUR_COLUMNS, *PRINTED_COLUMNS, *SETTING_COLUMNS, "note"]
COLUMNS = [*DISPLAY_COLUMNS, "test_rows", *RUN_ID_COLUMNS.values(), "run_note"]
LABELS = {
    "denn": "our DENN",
    "snn_our": "our SNN",
    "relu": "our ReLU",
    "paper_denn": "printed DENN",
    "paper_snn": "printed SNN",
    "paper_snn_our": "printed SNN-our",
    "published_snn": "published SNN",
    "published_relu": "published ReLU",
    "published_highway": "published highway",
    "published_resnet": "published ResNet",
    "published_batch_norm": "published batch norm",
    "published_weight_norm": "published weight norm",
    "published_layer_norm": "published layer norm",
}
# The six networks that Klambauer et al. publish beside their SNN.
PUBLISHED_COLUMNS = [
    column for column in LABELS if column.startswith("published_") and column != "published_snn"
]
# In these tasks the test rows are scaled differently from the training rows.
RESCALED_TASKS = ("annealing", "monks-1", "monks-2", "monks-3", "spectf")
RESCALED_NOTE = "test rows scaled differently"


def load_published_table() -> pd.DataFrame:
    """Return the columns that Table A1 prints, with a row for each of the 121 tasks."""
    rows = [
        (task, result.n, result.m, result.denn, result.snn, result.snn_our)
        for task, result in load_published_results().items()
    ]
    return pd.DataFrame(rows, columns=["dataset", "n", "m", *PRINTED_COLUMNS])


def add_published_networks(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with a `published_*` column for each network of Klambauer et al."""
    path = Path(__file__).with_name("klambauer_table_a11.csv")
    networks = pd.read_csv(path, comment="#", index_col="dataset").add_prefix("published_")
    return table.join(networks, on="dataset")


@functools.lru_cache(maxsize=8)
def build_table(results: Results) -> pd.DataFrame:
    """Return Table A1, with a row for each requested task. Do not modify the result."""
    records: dict[str, dict[str, Record]] = {}
    for run, record in results.list_finished("tableA1"):
        records.setdefault(run.data.name, {})[run.model] = record
    rows = []
    for task in results.plan.datasets.requested_tasks:
        if task in records:
            row = _build_row(task, records[task])
        elif results.is_shipped:  # the records cannot tell whether the data had the task
            row = {"note": "not run", "run_note": ""}
        elif results.plan.datasets.get_uci_task(task) is None:
            row = {"note": "not run: the data in hand lacks it", "run_note": ""}
        else:
            row = {"note": "not run yet", "run_note": ""}
        rows.append(row | {"dataset": task})
    table = pd.DataFrame(rows).merge(load_published_table(), on="dataset").reindex(columns=COLUMNS)
    return table.astype(dict.fromkeys(["denn_d", "snn_width", "snn_depth", "test_rows"], "Int64"))


def _build_row(task: str, records: dict[str, Record]) -> dict[str, Any]:
    row: dict[str, Any] = {}
    notes, adopted_labels = [], []
    for model, column in MODEL_COLUMNS.items():
        label = format_model_label(model)
        if (record := records.get(model)) is None:
            notes.append(f"{label} not run yet")
            continue
        row[RUN_ID_COLUMNS[model]], row["test_rows"] = record["id"], record["data"]["rows"]["test"]
        if is_adopted(record):
            adopted_labels.append(label)
        if record["result"]["chosen"] is None:
            notes.append(f"{label} diverged")
        else:
            row |= {column: record["result"]["test_accuracy"]} | _get_chosen_settings(model, record)
    if task in RESCALED_TASKS:
        notes.append(RESCALED_NOTE)
    run_note = f"{', '.join(adopted_labels)} {ADOPTED_NOTE}" if adopted_labels else ""
    return row | {"note": "; ".join(notes), "run_note": run_note}


def _get_chosen_settings(model: str, record: Record) -> dict[str, Any]:
    config = record["run"]["settings"]["fits"][record["result"]["chosen"]]
    layers = config["network"]["hidden"]
    if model == "denn":
        return {"denn_d": layers[-1]["d"]}
    if model == "snn":
        return {
            "snn_width": layers[0]["width"],
            "snn_depth": len(layers),
            "snn_lr": config["lr"],
            "snn_dropout": layers[0]["dropout"],
        }
    return {}


def select_comparable_tasks(table: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Return `columns`, at the paper's four decimals, for the tasks that have all of them.

    `trains` is always left out, because the paper prints no accuracy for it.
    """
    complete = table.dropna(subset=[*columns, *PRINTED_COLUMNS])
    return complete.set_index("dataset")[list(columns)].astype(float).round(4)


def summarize_table(table: pd.DataFrame) -> str:
    """Return how many tasks were run, and each column's mean over the complete ones."""
    not_run_count = int(table.note.str.startswith("not run").sum())
    partial_count = int(table.note.str.contains("not run").sum()) - not_run_count
    text = f"{len(table) - not_run_count - partial_count} of {len(table)} tasks run, "
    if partial_count:
        text += f"{partial_count} for some models, "
    text += f"{not_run_count} not run."
    complete = select_comparable_tasks(table, [*OUR_COLUMNS, *PRINTED_COLUMNS])
    if complete.empty:
        return text
    means = ", ".join(f"{LABELS[column]} {mean:.4f}" for column, mean in complete.mean().items())
    return f"{text} Means over the {len(complete)} with every column: {means}."
