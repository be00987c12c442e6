"""Markdown tables."""

from collections.abc import Iterable, Sequence


def format_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table. Columns that are empty in every row are left out."""
    cells = [[str(cell) for cell in row] for row in rows]
    indices = [index for index in range(len(headings)) if any(row[index] for row in cells)]
    lines = [headings, ["---"] * len(headings), *cells]
    return "\n".join(f"| {' | '.join(line[index] for index in indices)} |" for line in lines)
