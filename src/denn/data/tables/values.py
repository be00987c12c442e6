"""Parses the cells of a feature whose type is known. Training and prediction both use it."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from denn.data.tables import categories, dates, numeric
from denn.data.tables.columns import Column

# A JSON object with the feature's `name` and `type`, and what docs/data.md lists for that type.
Feature = dict[str, Any]


def parse_values(feature: Feature, column: Column, missing_markers: Sequence[str]) -> np.ndarray:
    """Return a numeric, boolean or date column as float64, with NaN for missing cells."""
    values = np.full(len(column.text), np.nan)
    is_present = column.find_present(missing_markers)
    if not is_present.any():
        return values
    present = column.select_rows(is_present)
    match feature["type"]:
        case "numeric":
            cells = numeric.split_units(present)
            present.check_cells(
                (cells.units == "") | (cells.units == feature["unit"]),
                describe_invalid_number(feature["unit"]),
            )
            values[is_present] = numeric.parse_numbers(cells, feature["decimal"])
            values[np.isin(values, _list_numeric_markers(tuple(missing_markers)))] = np.nan
        case "boolean":
            values[is_present] = parsed = categories.parse_booleans(present)
            present.check_cells(~np.isnan(parsed), "is neither true nor false")
        case "date":
            values[is_present] = dates.parse_dates(present, feature["day_first"])
    return values


def describe_invalid_number(unit: str) -> str:
    """Return the predicate of the error message for a cell that is not a number in `unit`."""
    expected = f"a number in {unit!r}" if unit else "a number"
    return f"is not {expected}, unlike the rest of the column"


@functools.cache
def _list_numeric_markers(missing_markers: tuple[str, ...]) -> np.ndarray:
    """Return the markers that are numbers, so that -999 also matches a cell "-999.0"."""
    values = pd.to_numeric(np.array(missing_markers, object), errors="coerce")
    return values[~np.isnan(values)]
