"""Parses the columns that hold names: the label, categorical features and booleans."""

import unicodedata

import numpy as np
import pandas as pd

from denn.core.errors import DennError
from denn.data import spelling, splits
from denn.data.tables.columns import Column

BOOLEAN_VALUES = {
    **dict.fromkeys(("true", "yes", "t", "y", "1"), 1.0),
    **dict.fromkeys(("false", "no", "f", "n", "0"), 0.0),
}


def parse_booleans(column: Column) -> np.ndarray:
    """Return 1 for each true cell, 0 for each false one and NaN for any other."""
    codes, distinct = pd.factorize(column.text)
    return np.array([BOOLEAN_VALUES.get(cell.lower(), np.nan) for cell in distinct.tolist()])[codes]


def factorize_names(column: Column) -> tuple[np.ndarray, list[str]]:
    """Return each cell's index into the column's distinct names, and those names.

    Names are in order of first appearance, so that their spelling cannot change a result.
    """
    codes, distinct = pd.factorize(column.text)
    normalized = [unicodedata.normalize("NFC", name) for name in distinct.tolist()]
    merged_codes, names = pd.factorize(np.array(normalized, object))
    return merged_codes[codes], names.tolist()


def check_spelling(column: Column, codes: np.ndarray, names: list[str]) -> None:
    """Raise DennError if two of `names` may be one name in two spellings."""
    if conflict := spelling.find_spelling_conflict(names):
        described = _describe_names(column, codes, names)
        first, second = (described[names.index(name)] for name in conflict)
        raise DennError(
            f"{column.location}: {first} and {second} {spelling.describe_difference(*conflict)}; "
            "use one spelling or, if they are distinct, set the column to `categorical` in `types`"
        )


def parse_labels(
    column: Column, missing_markers: list[str], allow_similar_names: bool
) -> tuple[np.ndarray, list[str]]:
    """Return each row's class index, and the class names."""
    missing = column.text[~column.find_present(missing_markers)]
    if not missing.empty:
        rows = ", ".join(map(str, missing.index[:10]))
        if len(missing) > 10:
            rows += f" and {len(missing) - 10:,} more"
        remedy = "fill it in, or delete the row"
        if markers := [text for text in missing.unique() if text]:
            remedy += f". If it is a class, set `not_missing: {markers}`"
        noun = "row" if len(missing) == 1 else "rows"
        raise DennError(f"{column.location}, {noun} {rows}: the label is missing; {remedy}")
    y, class_names = factorize_names(column)
    if not allow_similar_names:
        check_spelling(column, y, class_names)
    counts = dict(
        zip(_describe_names(column, y, class_names), np.bincount(y).tolist(), strict=True)
    )
    splits.check_class_counts(column.location, counts)
    return y, class_names


def _describe_names(column: Column, codes: np.ndarray, names: list[str]) -> list[str]:
    first_rows = column.text.index[np.unique(codes, return_index=True)[1]]
    return [f"{name[:60]!r} (row {row})" for name, row in zip(names, first_rows, strict=True)]
