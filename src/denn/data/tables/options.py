"""The settings of a table's entry in `own_data`."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from denn.data.tables.columns import normalize_name

# Case-sensitive, because "none" and "Na" are ordinary category names.
DEFAULT_MISSING_MARKERS = (
    *("", "?", ".", "-", "--", "–", "—"),
    *("NA", "na", "N/A", "n/a", "N/a", "N.A.", "n.a.", "<NA>", "<N/A>"),
    *("NaN", "nan", "NAN", "-nan", "-NaN", "NaT", "NULL", "Null", "null", "None", "\\N"),
    *("#N/A", "#NA", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"),
)


@dataclass(frozen=True)
class TableOptions:
    """How to read a table. docs/data.md describes each setting."""

    label: str
    ignore: Sequence[str] = ()
    types: Mapping[str, str] = field(default_factory=dict)
    missing: Sequence[str] = ()
    not_missing: Sequence[str] = ()
    decimal: str | None = None
    day_first: bool | None = None
    sheet: str | None = None
    encoding: str | None = None

    @functools.cached_property
    def ignored_keys(self) -> set[str]:
        """The normalised names in `ignore`, except that of the label."""
        return set(map(normalize_name, self.ignore)) - {normalize_name(self.label)}

    @property
    def missing_markers(self) -> list[str]:
        """The cell texts that denote a missing number, boolean or date."""
        return [*DEFAULT_MISSING_MARKERS, *self.missing]

    @property
    def missing_category_markers(self) -> list[str]:
        """The cell texts that denote a missing category or label."""
        return [text for text in self.missing_markers if not text or text not in self.not_missing]
