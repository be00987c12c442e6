"""Parses numbers with either decimal mark, thousands separators and a unit."""

import dataclasses
import re
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from denn.core.errors import DennError
from denn.data.tables.columns import Column, match_pattern

MAX_MAGNITUDE = 1e38  # the range of float32
THOUSANDS_SEPARATORS = {".": ",", ",": "."}  # by decimal mark
PATTERNS = {
    mark: rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:\{separator}[0-9]{{2,3}})*"
    rf"\{separator}[0-9]{{3}})(?:\{mark}[0-9]*)?|\{mark}[0-9]+)(?:[eE][+-]?[0-9]+)?"
    for mark, separator in THOUSANDS_SEPARATORS.items()
}
PLAIN_PATTERN = r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"
NUMBER_PATTERN = "|".join(f"(?:{pattern})" for pattern in PATTERNS.values())
_FORMATTED_NUMBER = re.compile(
    rf"(?P<sign>[+-]?)(?P<currency>[$€£¥₹₩]?) ?(?P<digits>{NUMBER_PATTERN}) ?"
    r"(?P<unit>[%$€£¥₹₩]|(?:°|[^\W\d_])(?:[/°]|[^\W\d_]){0,9})?"
)
_GROUP_SEPARATOR = re.compile(r"(?<=[0-9])[ '](?=[0-9]{3}(?![0-9]))")
_ASCII_EQUIVALENTS = {
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)},  # full-width characters
    **str.maketrans("−–\xa0\u2009\u202f\u2019", "--   '"),
}


@dataclasses.dataclass(frozen=True)
class NumberCells:
    """A column's cells as bare numbers. `units` is None for a cell that is not a number."""

    original: Column
    digits: pd.Series
    units: np.ndarray
    is_plain: bool = False  # every cell matches PLAIN_PATTERN, which saves further passes

    def match_decimal_mark(self, mark: str) -> np.ndarray:
        """Return a mask of the cells that are valid numbers with the decimal mark `mark`."""
        if self.is_plain and mark == ".":
            return np.ones(len(self.digits), bool)
        return match_pattern(self.digits, PATTERNS[mark]) | self.original.is_native

    def get_common_unit(self) -> str:
        """Return the most frequent unit, which is "" for bare numbers."""
        if self.is_plain:
            return ""
        counts = Counter(self.units.tolist())
        del counts[None]
        return max(counts, key=counts.__getitem__, default="")


def split_units(column: Column) -> NumberCells:
    """Separate each cell of `column` into its digits and its unit or currency."""
    units = np.full(len(column.text), "", object)
    if match_pattern(column.text, PLAIN_PATTERN).all():
        return NumberCells(column, column.text, units, is_plain=True)
    is_formatted = ~match_pattern(column.text, NUMBER_PATTERN)
    if not is_formatted.any():
        return NumberCells(column, column.text, units)
    codes, distinct = pd.factorize(column.text[is_formatted])
    parsed = np.array([_split_cell(cell) for cell in distinct.tolist()], object)[codes]
    digits = column.text.to_numpy(object, copy=True)
    digits[is_formatted], units[is_formatted] = parsed.T
    return NumberCells(column, pd.Series(digits, column.text.index, dtype="str"), units)


def _split_cell(cell: str) -> tuple[str, str | None]:
    cell = _GROUP_SEPARATOR.sub("", cell.translate(_ASCII_EQUIVALENTS))
    if cell.startswith("(") and cell.endswith(")"):  # a negative amount in accounting
        cell = f"-{cell[1:-1]}"
    elif cell.endswith("-"):
        cell = f"-{cell[:-1]}"
    match = _FORMATTED_NUMBER.fullmatch(cell)
    if not match or (match["sign"] and match["digits"][0] in "+-"):
        return "", None
    return match["sign"] + match["digits"], match["currency"] + (match["unit"] or "")


def list_decimal_marks(cells: NumberCells) -> list[str]:
    """Return the decimal marks under which every cell is a valid number."""
    allows_comma = cells.original.is_native[0] or re.fullmatch(PATTERNS[","], cells.digits.array[0])
    if cells.is_plain and not allows_comma:
        return ["."]
    return [mark for mark in PATTERNS if cells.match_decimal_mark(mark).all()]


def choose_decimal_mark(cells: NumberCells, valid_marks: list[str], table_marks: set[str]) -> str:
    """Return the decimal mark of a column whose `valid_marks` are both marks, or neither.

    `table_marks` holds the marks of the table's unambiguous columns, which decide whether 1.200 or
    1,200 has a thousands separator. Raises DennError if they do not decide it.
    """
    if not valid_marks:
        return max(PATTERNS, key=lambda mark: cells.match_decimal_mark(mark).sum())
    if table_marks == {","}:
        return ","
    is_text = ~cells.original.is_native
    has_separator = is_text & match_pattern(cells.digits, ".*[.,].*")
    if not has_separator.any():
        return "."
    digits, with_separator = cells.digits[is_text], cells.digits[has_separator]
    if with_separator.str.contains(",", regex=False).any():
        is_ambiguous = table_marks != {"."}
    else:
        # A program writes either 1.200 and 950.000, or 1.2 and 950.
        integers = digits[match_pattern(digits, "[+-]?[1-9][0-9]*")]
        has_padding = with_separator.str.endswith("0").any()
        has_large_integers = integers.str.contains("[0-9]{3}").any()
        is_ambiguous = not integers.empty and (
            has_padding or (has_large_integers and table_marks != {"."})
        )
    if is_ambiguous:
        raise DennError(
            f"{cells.original.location}, row {with_separator.index[0]}: "
            f"{with_separator.iloc[0]!r} may have a decimal mark or a thousands separator; set "
            '`decimal` to "." or ","'
        )
    return "."


def parse_numbers(cells: NumberCells, decimal: str) -> np.ndarray:
    """Return the value of each cell as float64, with `decimal` as the decimal mark."""
    column, digits = cells.original, cells.digits
    column.check_cells(
        cells.match_decimal_mark(decimal), f"is not a number when `decimal` is {decimal!r}"
    )
    original = pa.array(digits.array)
    text = pc.replace_substring(original, THOUSANDS_SEPARATORS[decimal], "")
    if decimal == ",":
        text = pc.if_else(column.is_native, original, pc.replace_substring(text, ",", "."))
    # Arrow's cast is faster, but can differ in the last bit from the arrays of stored runs.
    values = pd.to_numeric(np.asarray(text), errors="coerce").astype(np.float64)
    column.check_cells(np.abs(values) < MAX_MAGNITUDE, "is not a finite number within ±1e38")
    return values
