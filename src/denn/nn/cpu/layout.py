"""Functions that the kernels share: transposition, and the partition of work over threads."""

from typing import Any

import numba

from denn.nn.cpu import simd
from denn.nn.cpu.codegen import LANES

Array = Any
Tile = Any
# Only its length matters: the number of vectors in a tile, as a compile-time constant.
Width = tuple[int, ...]

CACHE_LINE_FLOATS = 16

inline_in_llvm = numba.njit(nogil=True, error_model="numpy", _nrt=False, forceinline=True)
# Slower to compile, but literal arguments stay literals.
inline_in_numba = numba.njit(inline="always")


@inline_in_llvm
def transpose(
    source: Array,
    source_offset: int,
    source_stride: int,
    target: Array,
    target_offset: int,
    target_stride: int,
    row_count: int,
    column_count: int,
) -> None:
    """Transpose a `row_count` × `column_count` block. A stride is the distance between rows."""
    vector_rows = row_count - row_count % LANES
    vector_columns = column_count - column_count % LANES
    for row in range(0, vector_rows, LANES):
        for column in range(0, vector_columns, LANES):
            simd.transpose_square(
                source,
                source_offset + row * source_stride + column,
                source_stride,
                target,
                target_offset + column * target_stride + row,
                target_stride,
            )
    for row in range(row_count):
        for column in range(vector_columns if row < vector_rows else 0, column_count):
            value = simd.load_scalar(source, source_offset + row * source_stride + column)
            simd.store_scalar(target, target_offset + column * target_stride + row, value)


@inline_in_llvm
def pack_rows(source: Array, first_row: int, target: Array, tile_rows: int) -> None:
    """Transpose `tile_rows` rows of `source` to `target`, with zeros for rows past its end."""
    row_count, column_count = min(tile_rows, source.shape[0] - first_row), source.shape[1]
    if row_count < tile_rows:
        for column in range(column_count):
            for row in range(max(0, tile_rows - LANES), tile_rows):
                simd.store_scalar(target, column * tile_rows + row, 0)
    offset = first_row * column_count
    transpose(source, offset, column_count, target, 0, tile_rows, row_count, column_count)


@inline_in_llvm
def unpack_rows(
    source: Array, tile_rows: int, target: Array, first_row: int, first_column: int, end_column: int
) -> None:
    """Invert `pack_rows`, for the columns [first_column, end_column) of `target`."""
    row_count, stride = min(tile_rows, target.shape[0] - first_row), target.shape[1]
    offset = first_row * stride + first_column
    transpose(source, 0, tile_rows, target, offset, stride, end_column - first_column, row_count)


@inline_in_llvm
def partition_range(count: int, thread: int, thread_count: int) -> tuple[int, int]:
    """Return the start and end of one thread's part of `range(count)`, in multiples of LANES."""
    vector_count = (count + LANES - 1) // LANES
    start = vector_count * thread // thread_count * LANES
    end = vector_count * (thread + 1) // thread_count * LANES
    return min(start, count), min(end, count)
