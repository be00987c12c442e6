"""A column of cells as text: the form that every file format and DataFrame is converted to."""

import dataclasses
import datetime
import functools
import numbers
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from denn.core.errors import DennError

# ASCII and Unicode spaces, the zero-width space, a byte-order mark and the DOS end-of-file mark.
PADDING = (
    " \t\n\r\v\f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff\x1a"
    "\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u200b"
)


@dataclass(frozen=True)
class Column:
    """`text` is trimmed, and indexed by the row numbers that error messages cite.

    `is_native` marks the cells that were stored as numbers. Their text has a decimal point,
    whatever the decimal mark of the other cells is.
    """

    source: str
    name: str
    text: pd.Series
    is_native: np.ndarray

    @classmethod
    def from_series(cls, source: str, name: str, values: pd.Series) -> Self:
        """Convert `values`, of any dtype, to text. A null value becomes an empty cell."""
        is_native = np.zeros(len(values), bool)
        if isinstance(values.dtype, pd.StringDtype):
            text = values
        elif values.dtype.kind in "iuf":
            strings = pa.array(values, from_pandas=True).cast(pa.string())
            text, is_native = pd.Series(strings, values.index, dtype="str"), ~is_native
        elif values.dtype.kind == "M":
            text = values.astype("str")
        else:
            cells = values.astype(object).where(values.notna(), "").tolist()
            text = pd.Series([_format_cell(cell) for cell in cells], values.index, dtype="str")
            is_native = np.array([isinstance(cell, numbers.Number) for cell in cells], bool)
        trimmed = pc.utf8_trim(pa.array(text.array, pa.large_string()).fill_null(""), PADDING)
        return cls(source, name, pd.Series(trimmed, values.index, dtype="str"), is_native)

    @property
    def location(self) -> str:
        """The file and the column, as a prefix for messages."""
        return f"{self.source}, column {self.name!r}"

    def select_rows(self, mask: np.ndarray) -> Self:
        """Return the cells where `mask` is true."""
        if mask.all():
            return self
        return dataclasses.replace(self, text=self.text[mask], is_native=self.is_native[mask])

    def find_present(self, missing_markers: Sequence[str]) -> np.ndarray:
        """Return a mask of the cells that are not in `missing_markers`."""
        return ~match_values(self.text, missing_markers)

    def check_cells(self, is_valid: np.ndarray | pd.Series, problem: str) -> None:
        """Raise DennError for the first cell that is not valid. `problem` follows its text."""
        if not is_valid.all():
            index = int(np.argmin(is_valid))
            row, cell = self.text.index[index], self.text.iloc[index]
            raise DennError(f"{self.location}, row {row}: {cell[:40]!r} {problem}")


# These call Arrow directly. The equivalent Series methods have an overhead of milliseconds, which
# would be minutes for a wide table.
def match_values(text: pd.Series, values: Sequence[str]) -> np.ndarray:
    """Return a mask of the cells of `text` that are in `values`."""
    return np.asarray(pc.is_in(pa.array(text.array), _create_array(tuple(values))), bool)


@functools.lru_cache(maxsize=8)
def _create_array(values: tuple[str, ...]) -> pa.Array:
    return pa.array(values, pa.large_string())


def match_pattern(text: pd.Series, pattern: str) -> np.ndarray:
    """Return a mask of the cells of `text` that match the RE2 expression `pattern` in full."""
    return np.asarray(pc.match_substring_regex(pa.array(text.array), f"^(?:{pattern})$"), bool)


def normalize_name(name: str) -> str:
    """Return the key by which column names are compared, ignoring letter case and spacing."""
    return " ".join(unicodedata.normalize("NFC", name.strip(PADDING)).casefold().split())


def _format_cell(cell: Any) -> str:
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell)
