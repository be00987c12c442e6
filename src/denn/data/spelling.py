"""Detects class or category names that are probably one name in two spellings."""

import re
import unicodedata
from collections.abc import Iterable


def fold_spelling(name: str) -> str:
    """Return `name` without letter case, character width, extra spaces or a final "." or ".0"."""
    folded = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub(r"(?<=\d)[.,]0+$|(?<=\w)\.$", "", folded)


def find_spelling_conflict(names: Iterable[str]) -> tuple[str, str] | None:
    """Return the first name that folds to the same text as an earlier one, and that earlier one."""
    first_spellings: dict[str, str] = {}
    for name in names:
        if (first := first_spellings.setdefault(fold_spelling(name), name)) != name:
            return name, first
    return None


def describe_difference(name: str, other: str) -> str:
    """Return how two conflicting spellings differ, as the predicate of an error message."""
    if name.casefold() == other.casefold():
        return "differ only in letter case"
    return "differ only in case, spacing, character width or punctuation"
