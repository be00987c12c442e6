"""Parses a table file into named columns. The format is recognised by its signature."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

import pandas as pd
import pyarrow as pa
from compression import zstd

from denn.core.errors import DennError
from denn.data import search
from denn.data.tables import header
from denn.data.tables.columns import Column, normalize_name
from denn.data.tables.delimited import parse_delimited
from denn.data.tables.options import TableOptions

ZIP_SIGNATURE = b"PK\x03\x04"
PARQUET_SIGNATURE = b"PAR1\x15"
DECOMPRESSORS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
# (offset, signature): description
UNSUPPORTED_FORMATS = {
    (0, b"\xd0\xcf\x11\xe0"): "an .xls workbook, or a workbook with a password",
    (0, b"%PDF-"): "a PDF file",
    (0, b"ARROW1"): "a Feather file",
    (0, b"SQLite format"): "an SQLite database",
    (30, b"mimetypeapplication/vnd.oasis"): "an OpenDocument file",
    (257, b"ustar"): "a tar archive",
}
_DECOMPRESSION_ERRORS = (
    EOFError,
    OSError,
    RuntimeError,  # an encrypted zip member, or an unknown compression method
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
    zstd.ZstdError,
)


def parse_table(content: bytes, source: str, options: TableOptions) -> list[Column]:
    """Return the columns of the file `content`. `source` names the file in messages."""
    _check_supported(content, source)
    try:
        content = _decompress(content, source)
    except _DECOMPRESSION_ERRORS as error:
        raise DennError(f"{source} is truncated, damaged or encrypted: {error}") from error
    _check_supported(content, source)
    if content.startswith(ZIP_SIGNATURE):
        return _parse_workbook(content, source, options)
    if content.startswith(PARQUET_SIGNATURE):
        return _parse_parquet(content, source, options.label)
    return parse_delimited(content, source, options)


def _check_supported(content: bytes, source: str) -> None:
    for (offset, signature), description in UNSUPPORTED_FORMATS.items():
        if content.startswith(signature, offset):
            raise DennError(f"{source} is {description}; save the table as CSV, .xlsx or Parquet")


def _decompress(content: bytes, source: str) -> bytes:
    """Return the file inside a compressed file or a zip archive, or else `content` itself."""
    for signature, open_compressed in DECOMPRESSORS.items():
        if content.startswith(signature):
            with open_compressed(io.BytesIO(content)) as file:
                content = file.read(search.MAX_TABLE_BYTES + 1)
            _check_size(len(content), source)
            return content
    if not content.startswith(ZIP_SIGNATURE):
        return content
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()), source)
        if "[Content_Types].xml" in archive.namelist():  # a workbook
            return content
        names = [
            name
            for name in archive.namelist()
            if not name.endswith("/") and not any(map(search.is_hidden, PurePosixPath(name).parts))
        ]
        if len(names) != 1:
            raise DennError(
                f"{source} must hold one file, but holds {len(names)}: {names[:12]}; extract the "
                "table, and set `table` to its path"
            )
        return archive.read(names[0])


def _check_size(byte_count: int, source: str) -> None:
    if byte_count > search.MAX_TABLE_BYTES:
        limit_mb = search.MAX_TABLE_BYTES // 10**6
        raise DennError(f"{source} is larger than the limit of {limit_mb} MB when decompressed")


def _parse_workbook(content: bytes, source: str, options: TableOptions) -> list[Column]:
    previews = {
        name: cells.fillna("").map(str).to_numpy().tolist()
        for name, cells in _read_sheets(content, source, nrows=header.MAX_HEADER_ROW).items()
    }
    if options.sheet is not None:
        if options.sheet not in previews:
            raise DennError(f"{source} has no sheet {options.sheet!r}, only {list(previews)}")
        previews = {options.sheet: previews[options.sheet]}
    header_indices = {
        name: index
        for name, rows in previews.items()
        if (index := header.find_header(rows, options.label)) is not None
    }
    if not header_indices:
        raise header.create_header_error(source, max(previews.values(), key=len), options.label)
    if len(header_indices) > 1:
        raise DennError(
            f"{source}: the sheets {list(header_indices)} all have a column {options.label!r}; "
            "set `sheet` to one of them"
        )
    [(name, header_index)] = header_indices.items()
    cells = _read_sheets(content, source, sheet_name=[name])[name]
    header.check_shape(source, *cells.shape)
    _fill_merged_cells(cells, content, name, first_row=header_index + 1)
    cells.index += 1
    columns = [Column.from_series(source, "", values) for _, values in cells.items()]
    return header.apply_header(columns, previews[name], header_index)


def _fill_merged_cells(cells: pd.DataFrame, content: bytes, sheet: str, first_row: int) -> None:
    """Repeat the value of each merged data cell down its rows, which pandas leaves empty."""
    import openpyxl  # slow to import, and most tables are text

    # Only openpyxl's slow mode reports merged cells, so first check that the file has any.
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = (name for name in archive.namelist() if "worksheets/" in name)
        if not any(b"mergeCell " in archive.read(name) for name in names):
            return
    for area in openpyxl.load_workbook(io.BytesIO(content))[sheet].merged_cells.ranges:
        row, column = area.min_row - 1, area.min_col - 1
        if first_row <= row < cells.shape[0] and column < cells.shape[1]:
            cells.iloc[row : area.max_row, column] = cells.iloc[row, column]


def _read_sheets(
    content: bytes, source: str, sheet_name: list[str] | None = None, nrows: int | None = None
) -> dict[str, pd.DataFrame]:
    try:
        return pd.read_excel(
            io.BytesIO(content),
            sheet_name=sheet_name,
            nrows=nrows,
            header=None,
            dtype=object,
            na_filter=False,
            engine="openpyxl",
        )
    except (*_DECOMPRESSION_ERRORS, KeyError, SyntaxError, TypeError, ValueError) as error:
        raise DennError(f"{source} is not a readable .xlsx workbook: {error}") from error


def _parse_parquet(content: bytes, source: str, label: str) -> list[Column]:
    from pyarrow import parquet  # slow to import, and most tables are text

    try:
        file = parquet.ParquetFile(pa.BufferReader(content))
        header.check_shape(source, file.metadata.num_rows, file.metadata.num_columns)
        # Without pandas' metadata, a stored index is a column, as it is in a CSV file.
        frame = file.read().to_pandas(ignore_metadata=True)
    except (pa.ArrowException, OSError) as error:
        raise DennError(f"{source} is not a readable Parquet file: {error}") from error
    if normalize_name(label) not in map(normalize_name, frame.columns):
        raise header.create_header_error(source, [list(frame.columns)], label)
    frame.index += 1
    return [Column.from_series(source, name.strip(), values) for name, values in frame.items()]
