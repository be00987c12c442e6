"""Table A1 as A4 pages."""

import functools
import math
from collections.abc import Iterator
from typing import cast

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D

from denn.reporting.figures import style, table_text

# All lengths are in inches.
PAGE_WIDTH, PAGE_HEIGHT, MARGIN, ROW_HEIGHT = 11.69, 8.27, 0.1, 0.15
RIGHT_EDGES = (2.5, 2.85, 3.45, 4.05, 4.65, 5.3, 5.9, 6.55, 7.05, 7.55, 8.05, 8.5, 9.05)
NOTE_EDGE = 9.2


class TableRows(Artist):
    """Rows of cells, drawn directly, since a `Text` artist for each cell is many times slower."""

    def __init__(self, rows: list[list[str]], top: float) -> None:
        super().__init__()
        self._rows, self._top, self._font = rows, top, FontProperties(size=7.5)

    def draw(self, renderer: RendererBase) -> None:
        """Draw each row's task and note aligned left, and its other cells aligned right."""
        context, dpi = renderer.new_gc(), cast(float, renderer.points_to_pixels(72))

        @functools.cache
        def measure_width(text: str) -> float:
            return renderer.get_text_width_height_descent(text, self._font, False)[0] / dpi

        for index, (task, *values, note) in enumerate(self._rows):
            y = self._top - ROW_HEIGHT * (index + 1)
            y = PAGE_HEIGHT - y if renderer.flipy() else y
            aligned = zip(RIGHT_EDGES, values, strict=True)
            cells = [(edge - measure_width(text), text) for edge, text in aligned if text]
            for x, text in [(MARGIN, task), *cells, (NOTE_EDGE, note)]:
                if text:
                    renderer.draw_text(context, x * dpi, y * dpi, text, self._font, 0)
        context.restore()


def draw_pages(table: pd.DataFrame, notes: list[str], warning: bool) -> Iterator[Figure]:
    """Yield the pages of the table, each with its heading."""
    style.apply_theme()
    words = [heading.rpartition(" ") for heading in table_text.HEADINGS.values()]
    header = [[first for first, _, _ in words], [last for _, _, last in words]]
    rows = table_text.format_rows(table)
    while rows:
        page = Figure((PAGE_WIDTH, PAGE_HEIGHT))
        title = "Table A1: test accuracy on the UCI tasks"
        top = PAGE_HEIGHT - style.add_heading(page, title, [table_text.CREDIT, *notes], warning)
        rule_y = top - 2.3 * ROW_HEIGHT
        row_count = math.floor((rule_y - 2 * MARGIN) / ROW_HEIGHT)
        page.add_artist(TableRows(header, top))
        page.add_artist(TableRows(rows[:row_count], rule_y))
        rule = Line2D([MARGIN, PAGE_WIDTH - MARGIN], [rule_y] * 2, color="black", linewidth=0.6)
        rule.set_transform(page.dpi_scale_trans)
        page.add_artist(rule)
        rows = rows[row_count:]
        yield page
