"""Table A1 as Markdown and LaTeX. Its cells hold only numbers, and names that we define."""

from typing import Any

import pandas as pd

from denn.analysis import uci
from denn.plan.models import format_model_label

ACCURACY_COLUMNS = [*uci.OUR_COLUMNS, *uci.PRINTED_COLUMNS]
HEADINGS = {
    "dataset": "Task",
    "n": "N",
    "m": "M",
    **{
        column: uci.LABELS[column][0].upper() + uci.LABELS[column][1:]
        for column in ACCURACY_COLUMNS
    },
    "denn_d": "DENN d",
    "snn_width": "SNN width",
    "snn_depth": "SNN layers",
    "snn_lr": "SNN rate",
    "snn_dropout": "SNN dropout",
    "note": "Note",
}
CREDIT = (
    "N counts a task's rows, and M its features. The printed columns quote Wu, Liu, Li and Wu "
    "(NeurIPS 2018), whose SNN column quotes Klambauer et al. (2017). The columns from DENN d to "
    "SNN dropout are the settings chosen on validation data."
)
MAX_CAPTION_TASKS = 10
_MODEL_LABELS = {column: format_model_label(model) for model, column in uci.MODEL_COLUMNS.items()}


def format_rows(table: pd.DataFrame) -> list[list[str]]:
    """Return the text of each cell under HEADINGS, row by row."""
    return [[format_cell(row, column) for column in HEADINGS] for row in table.to_dict("records")]


def format_cell(row: dict[Any, Any], column: str) -> str:
    """Return the text of one cell. A missing accuracy says why it is missing."""
    value = row[column]
    if pd.isna(value):
        if column in uci.OUR_COLUMNS:
            return "diverged" if f"{_MODEL_LABELS[column]} diverged" in row["note"] else "not run"
        return "NA" if column in uci.PRINTED_COLUMNS else ""
    if column in ACCURACY_COLUMNS:
        return f"{value:.4f}"
    return f"{value:g}" if isinstance(value, float) else str(value)


def render_markdown(table: pd.DataFrame, notes: list[str]) -> str:
    """Return the table as a Markdown page."""
    alignments = [":--", *["--:"] * (len(HEADINGS) - 2), ":--"]
    rows = [list(HEADINGS.values()), alignments, *format_rows(table)]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n\n".join(["# Table A1", *notes, CREDIT, "\n".join(lines)]) + "\n"


def render_latex(table: pd.DataFrame, notes: list[str]) -> str:
    """Return the table as a `longtable`. Row notes are in the caption, as they do not fit a row."""
    row_notes = [
        f"{', '.join(rows.dataset)}: {note}."
        for note, rows in table.groupby("note")
        if note and len(rows) <= MAX_CAPTION_TASKS
    ]
    header = " & ".join(
        r"\shortstack{" + name.replace(" ", r"\\") + "}" for name in list(HEADINGS.values())[:-1]
    )
    lines = [
        r"% Needs \usepackage{booktabs,longtable}, and a text width of 14 cm",
        r"\begingroup\tiny\setlength{\tabcolsep}{1.5pt}\setlength{\LTcapwidth}{\textwidth}",
        r"\begin{longtable}{l" + "r" * (len(HEADINGS) - 2) + "}",
        r"\caption{" + " ".join([*notes, *row_notes, CREDIT]) + r"}\\",
        rf"\toprule {header} \\ \midrule \endfirsthead",
        rf"\toprule {header} \\ \midrule \endhead",
        r"\bottomrule \endfoot",
        *(" & ".join(row[:-1]) + r" \\" for row in format_rows(table)),
        r"\end{longtable}\endgroup",
    ]
    return "\n".join(lines).replace("_", r"\_") + "\n"
