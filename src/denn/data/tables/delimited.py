"""Parses delimited text: CSV, TSV and their variants."""

import csv
import io
import itertools
import math
import statistics
from collections.abc import Iterator

import charset_normalizer
import numpy as np
import pandas as pd

from denn.core.errors import DennError
from denn.data.tables import header
from denn.data.tables.columns import Column, normalize_name
from denn.data.tables.options import TableOptions

DELIMITERS = ",;\t|"
# Other code pages cannot be told from Windows-1252 by a few labels, so they need `encoding`.
DEFAULT_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# Parsing in chunks is faster for a long table, but takes time quadratic in the column count.
MAX_CHUNKED_COLUMNS = 500


def parse_delimited(content: bytes, source: str, options: TableOptions) -> list[Column]:
    """Return the named columns of the delimited text `content`."""
    text = _decode_text(content, source, options.encoding)
    content = text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n").encode()
    del text
    delimiter, top_rows, header_index = _find_delimiter(content, source, options.label)
    # pandas pads short rows silently, so their lengths are counted separately.
    row_lengths = np.fromiter(map(len, _iterate_rows(content, delimiter)), int)
    column_count = int(row_lengths.max())
    header.check_shape(source, len(row_lengths), column_count)
    try:
        cells = pd.read_csv(
            io.BytesIO(content),
            sep=delimiter,
            names=range(column_count),
            dtype="str",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=column_count <= MAX_CHUNKED_COLUMNS,
        )
    except pd.errors.ParserError as error:
        raise DennError(f"{source} has an unclosed quotation mark: {error}".strip()) from None
    cells.index += 1
    columns = [Column.from_series(source, "", values) for _, values in cells.items()]
    del cells
    columns = header.apply_header(columns, top_rows, header_index)
    _check_row_lengths(columns, row_lengths, options)
    return columns


def _decode_text(content: bytes, source: str, encoding: str | None) -> str:
    matches = charset_normalizer.from_bytes(
        content,
        cp_isolation=[encoding] if encoding else DEFAULT_ENCODINGS,
        threshold=math.inf,  # its measure of plausibility is for prose, and rejects valid tables
        preemptive_behaviour=False,
    )
    if not matches:
        expected = encoding or "UTF-8, UTF-16 or Windows-1252"
        raise DennError(f"{source} is not {expected} text; set `encoding`, or save it as UTF-8")
    # Most UTF-8 is valid Windows-1252 too, where it decodes to more characters.
    return min(map(str, matches), key=len)


def _iterate_rows(content: bytes, delimiter: str) -> Iterator[list[str]]:
    csv.field_size_limit(2**31 - 1)  # under a wrong delimiter, a field is a whole line
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _find_delimiter(content: bytes, source: str, label: str) -> tuple[str, header.Rows, int]:
    """Return the delimiter that gives the widest header, the first rows and the header's index."""

    def read_top_rows(delimiter: str) -> header.Rows:
        return list(itertools.islice(_iterate_rows(content, delimiter), header.MAX_HEADER_ROW))

    def get_median_width(rows: header.Rows) -> float:
        return statistics.median([len(row) for row in rows if row] or [0])

    previews = {delimiter: read_top_rows(delimiter) for delimiter in DELIMITERS}
    if all(get_median_width(rows) <= 1 for rows in previews.values()):
        previews[" "] = read_top_rows(" ")
    candidates = [
        (delimiter, rows, index)
        for delimiter, rows in previews.items()
        if (index := header.find_header(rows, label)) is not None
    ]
    if not candidates:
        raise header.create_header_error(
            source, max(previews.values(), key=get_median_width), label
        )
    return max(candidates, key=lambda candidate: len(candidate[1][candidate[2]]))


def _check_row_lengths(
    columns: list[Column], row_lengths: np.ndarray, options: TableOptions
) -> None:
    """Refuse a short row: the file may be truncated, or the row's cells in the wrong columns."""
    optional_keys = {"", *options.ignored_keys}
    expected = max(
        number
        for number, column in enumerate(columns, 1)
        if normalize_name(column.name) not in optional_keys
    )
    row_numbers = columns[0].text.index.to_numpy()
    short_rows = row_numbers[row_lengths[row_numbers - 1] < expected]
    if len(short_rows):
        row = short_rows[0]
        raise DennError(
            f"{columns[0].source}, row {row} has only {row_lengths[row - 1]} of the "
            f"{expected} required cells; complete or delete the row"
        )
