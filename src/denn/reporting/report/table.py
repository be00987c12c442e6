"""The values that table.html, the report's section on Table A1, renders."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import pandas as pd

from denn.analysis import uci
from denn.analysis.results import Results
from denn.plan.catalogue import TABLE_OUTPUT
from denn.plan.models import format_model_label
from denn.reporting.figures import style, table_text
from denn.reporting.figures.uci import COMPARED_COLUMNS, draw_critical_differences
from denn.reporting.report.numbers import create_run_link


@dataclass(frozen=True)
class Column:
    """A column's heading and cells. `sorts_by_size` sorts by absolute value, largest first."""

    heading: str
    cells: list[str]
    sorts_by_size: bool = False


def describe_table(results: Results, shipped: Results | None) -> dict[str, Any]:
    """Return the template's values. `shipped` adds the shipped accuracies as further columns."""
    table, warnings = uci.build_table(results), results.list_warnings(TABLE_OUTPUT)
    columns = _list_columns(table, shipped)
    runs = defaultdict(list)
    for run, _ in results.list_finished(TABLE_OUTPUT):
        runs[run.data.name].append(create_run_link(results, run))
    # Results off the protocol cannot be ranked against published ones.
    is_ranked = not (
        results.plan.get_protocol_deviations(TABLE_OUTPUT)
        or uci.select_comparable_tasks(table, uci.OUR_COLUMNS).empty
    )
    if is_ranked:
        ranks = draw_critical_differences(table, warnings, bool(warnings))
    else:
        ranks = draw_critical_differences(None, [], False)
    return {
        "columns": columns,
        "rows": list(zip(*(column.cells for column in columns), strict=True)),
        "summary": uci.summarize_table(table),
        "warnings": warnings,
        "credit": table_text.CREDIT,
        "rescaled_tasks": uci.RESCALED_TASKS,
        "ranks_png": style.render_png(ranks),
        "runs": runs,
    }


def _list_columns(table: pd.DataFrame, shipped: Results | None) -> list[Column]:
    def format_column(source: pd.DataFrame, column: str) -> list[str]:
        return [table_text.format_cell(row, column) for row in source.to_dict("records")]

    columns = []
    for column, heading in table_text.HEADINGS.items():
        columns.append(Column(heading, format_column(table, column)))
        if column != uci.PRINTED_COLUMNS[-1]:
            continue
        for model, ours, printed in COMPARED_COLUMNS:
            cells = list(map(_format_difference, table[ours].round(4) - table[printed]))
            columns.append(Column(f"{format_model_label(model)} difference", cells, True))
    if shipped:
        shipped_table = uci.build_table(shipped).set_index("dataset").loc[table.dataset]
        columns += [
            Column(f"Shipped {format_model_label(model)}", format_column(shipped_table, column))
            for model, column in uci.MODEL_COLUMNS.items()
        ]
    return columns


def _format_difference(difference: float) -> str:
    return "" if pd.isna(difference) else f"{difference:+z.4f}"
