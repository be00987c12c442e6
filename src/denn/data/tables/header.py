"""Finds a table's header row, which may follow a title or other metadata."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from denn.core.errors import DennError
from denn.data.tables.columns import Column, match_values, normalize_name

MAX_HEADER_ROW = 100
MAX_COLUMNS = 20_000
MAX_CELLS = 250 * 10**6
Rows = Sequence[Sequence[str]]


def find_header(rows: Rows, label: str) -> int | None:
    """Return the index of the first row that names `label` and is too wide to be a title."""
    key, cell_counts = normalize_name(label), [count_cells(row) for row in rows]
    title_index = None
    for index, row in enumerate(rows):
        if key in map(normalize_name, row):
            if 2 * cell_counts[index] > max(cell_counts):
                return index
            title_index = index
    return title_index


def count_cells(row: Sequence[str]) -> int:
    """Return the number of cells in `row` that are not empty."""
    return sum(map(bool, row))


def create_header_error(source: str, rows: Rows, label: str) -> DennError:
    """Return the error for a table in whose first `rows` no header was found."""
    if not any(map(count_cells, rows)):
        return DennError(f"{source} is empty")
    cells = [cell.strip()[:40] for cell in max(rows, key=count_cells)[:12]]
    return DennError(
        f"{source}: a header row must name the label column {label!r}, but the table starts with "
        f"{cells}; set `label` to the name of the column to predict"
    )


def check_shape(source: str, row_count: int, column_count: int) -> None:
    """Raise DennError if a table exceeds the limits on columns or cells."""
    if column_count > MAX_COLUMNS:
        raise DennError(f"{source} has {column_count:,} columns; the limit is {MAX_COLUMNS:,}")
    if (cell_count := row_count * column_count) > MAX_CELLS:
        raise DennError(f"{source} has {cell_count:,} cells; the limit is {MAX_CELLS:,}")


def apply_header(columns: list[Column], rows: Rows, header_index: int) -> list[Column]:
    """Name `columns` after `rows[header_index]`, and keep only the data rows below it."""
    _check_skipped_rows(columns[0].source, rows, header_index)
    names = [column.text.array[header_index] for column in columns]
    is_data = np.zeros(len(columns[0].text), bool)
    is_header = ~is_data  # concatenated files repeat their header
    for column, name in zip(columns, names, strict=True):
        is_data |= column.find_present([""])
        if name and is_header[header_index + 1 :].any():
            is_header &= match_values(column.text, [name])
    is_data &= ~is_header
    is_data[: header_index + 1] = False
    return [
        dataclasses.replace(column.select_rows(is_data), name=name)
        for column, name in zip(columns, names, strict=True)
    ]


def _check_skipped_rows(source: str, rows: Rows, header_index: int) -> None:
    """Refuse to skip a row that may be data, or the real header above a row of data."""
    header_row = rows[header_index]
    for index, row in enumerate(rows[:header_index]):
        if count_cells(row) >= count_cells(header_row) > 2 and any(
            re.fullmatch(r"[+-]?\d[\d.,]*", cell.strip()) for cell in (*row, *header_row)
        ):
            raise DennError(
                f"{source}: row {header_index + 1} names the label column, but row {index + 1} "
                "above it is too wide to be a title; check `label`, or move the header to the top"
            )
