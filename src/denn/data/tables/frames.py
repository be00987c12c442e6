"""Parses the rows that a trained network is asked to classify."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from denn.core.errors import DennError
from denn.data import spelling
from denn.data.splits import Preprocessing
from denn.data.tables import categories, values
from denn.data.tables.columns import Column, normalize_name


def parse_rows(preprocessing: Preprocessing, rows: Any) -> np.ndarray:
    """Return `rows` as the matrix that `encoding.encode_rows` takes. Rows are numbered from 0."""
    features = preprocessing["columns"]
    frame = _convert_to_frame(rows, [feature["name"] for feature in features])
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns_by_key = defaultdict(list)
    for name, series in frame.reset_index(drop=True).items():
        columns_by_key[normalize_name(str(name))].append(series)
    absent = [f["name"] for f in features if normalize_name(f["name"]) not in columns_by_key]
    if absent:
        raise DennError(f"rows lacks {len(absent)} of the feature columns: {absent[:12]}")

    x = np.empty((len(frame), len(features)))
    for index, feature in enumerate(features):
        series, *duplicates = columns_by_key[normalize_name(feature["name"])]
        if not all(series.equals(duplicate) for duplicate in duplicates):
            raise DennError(f"rows has two columns named {feature['name']!r}")
        column = Column.from_series("rows", feature["name"], series)
        if feature["type"] == "categorical":
            markers = preprocessing["missing_category_markers"]
            x[:, index] = _index_categories(column, feature["categories"], markers)
        else:
            x[:, index] = values.parse_values(feature, column, preprocessing["missing_markers"])
    return x


def _convert_to_frame(rows: Any, names: list[str]) -> pd.DataFrame:
    if isinstance(rows, pd.DataFrame):
        return rows
    if isinstance(rows, pd.Series):
        return rows.to_frame().T.reset_index(drop=True)
    if isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping):
        return pd.DataFrame(rows)
    array = rows if isinstance(rows, np.ndarray) else np.array(rows, object)
    if array.shape[1:] != (len(names),):
        raise DennError(
            f"rows must be a DataFrame, or an array of shape (rows, {len(names)}) with the columns "
            f"{names[:12]}, but is a {type(rows).__name__} of shape {array.shape}"
        )
    return pd.DataFrame(array, columns=names)


def _index_categories(
    column: Column, known_names: list[str | None], missing_markers: list[str]
) -> np.ndarray:
    """Return each cell's index in `known_names`, or -1 for an unknown category."""
    exact = {name: index for index, name in enumerate(known_names)}
    # pandas.read_csv turns the category "007" into the number 7, and "TRUE" into True.
    folded = {_fold_value(name): index for name, index in exact.items() if name is not None}

    def find_index(name: str) -> int:
        if name in missing_markers:
            return exact.get(None, -1)
        return exact[name] if name in exact else folded.get(_fold_value(name), -1)

    codes, names = categories.factorize_names(column)
    return np.array([find_index(name) for name in names], int)[codes]


def _fold_value(name: str) -> str | float:
    try:
        return float(name)
    except ValueError:
        return spelling.fold_spelling(name)
