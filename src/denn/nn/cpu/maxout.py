"""Maxout without its [rows, units, d] intermediate tensor, which is 50 MB a step at d = 256.

Each unit is the maximum of `d` linear *pieces*, which are adjacent rows of `weight`.
"""

import numpy as np
import torch
from torch import Tensor

from denn.nn.cpu import simd
from denn.nn.cpu.arrays import to_array
from denn.nn.cpu.codegen import LANES
from denn.nn.cpu.launch import split_rows
from denn.nn.cpu.layout import Array, Tile, Width, inline_in_numba, pack_rows, unpack_rows
from denn.nn.jit import Kernel

BLOCK_COLUMNS = 1024
MAX_TILE_VECTORS = 4 if LANES == 16 else 3
_ONE_VECTOR = (0,)


def _compute_outputs(
    scratch: Array,
    width: Width,
    first_row: int,
    end_row: int,
    x: Array,
    weight: Array,
    bias: Array,
    y: Array,
    winners: Array,
) -> None:
    """Compute four pieces at a time, so that they share each load of the input."""
    (piece_count, in_features), units, tile_rows = weight.shape, y.shape[1], len(width) * LANES
    packed_x, packed_y = scratch, scratch[in_features * tile_rows :]
    d, last = piece_count // units, piece_count - 1
    for row in range(first_row, end_row, tile_rows):
        pack_rows(x, row, packed_x, tile_rows)
        pool = 0, 0, simd.fill(np.float32(-np.inf), width), simd.fill(np.int32(0), width)
        for piece0 in range(0, piece_count, 4):
            piece1, piece2 = min(piece0 + 1, last), min(piece0 + 2, last)
            piece3 = min(piece0 + 3, last)
            sum0 = simd.fill(simd.load_scalar(bias, piece0), width)
            sum1 = simd.fill(simd.load_scalar(bias, piece1), width)
            sum2 = simd.fill(simd.load_scalar(bias, piece2), width)
            sum3 = simd.fill(simd.load_scalar(bias, piece3), width)
            for i in range(in_features):
                values = simd.load(packed_x, i * tile_rows, width)
                sum0 = simd.fma(simd.load_scalar(weight, piece0 * in_features + i), values, sum0)
                sum1 = simd.fma(simd.load_scalar(weight, piece1 * in_features + i), values, sum1)
                sum2 = simd.fma(simd.load_scalar(weight, piece2 * in_features + i), values, sum2)
                sum3 = simd.fma(simd.load_scalar(weight, piece3 * in_features + i), values, sum3)
            pool = _update_pool(pool, sum0, d, packed_y, winners, row, width)
            pool = _update_pool(pool, sum1, d, packed_y, winners, row, width)
            pool = _update_pool(pool, sum2, d, packed_y, winners, row, width)
            pool = _update_pool(pool, sum3, d, packed_y, winners, row, width)
        unpack_rows(packed_y, tile_rows, y, row, 0, units)


@inline_in_numba
def _update_pool(
    pool: tuple[int, int, Tile, Tile],
    sums: Tile,
    d: int,
    packed_y: Array,
    winners: Array,
    row: int,
    width: Width,
) -> tuple[int, int, Tile, Tile]:
    """Add the next piece to the running maximum, and store the unit after its last piece."""
    unit, piece, maximum, winner = pool
    winner = simd.select_if_greater(sums, maximum, np.int32(piece), winner)
    maximum, piece = simd.select_if_greater(sums, maximum, sums, maximum), piece + 1
    if piece == d and unit < len(winners):
        simd.store(packed_y, unit * len(width) * LANES, maximum)
        simd.store(winners, unit * winners.shape[1] + row, winner)
        unit, piece = unit + 1, 0
        maximum, winner = simd.fill(np.float32(-np.inf), width), simd.fill(np.int32(0), width)
    return unit, piece, maximum, winner


def _accumulate_gradients(
    grad: Array,
    winners: Array,
    x: Array,
    weight: Array,
    grad_x: Array,
    grad_weight: Array,
    grad_bias: Array,
) -> None:
    (rows, in_features), units = x.shape, len(winners)
    d = len(weight) // units
    for column in range(0, in_features, BLOCK_COLUMNS):
        count = min(BLOCK_COLUMNS, in_features - column)
        for unit in range(units):
            for row in range(rows):
                piece = unit * d + simd.load_scalar(winners, unit * winners.shape[1] + row)
                factor = simd.load_scalar(grad, row * units + unit)
                weight_offset, x_offset = piece * in_features + column, row * in_features + column
                _add_scaled(grad_weight, weight_offset, factor, x, x_offset, count)
                if grad_x.size:
                    _add_scaled(grad_x, x_offset, factor, weight, weight_offset, count)
                if column == 0:
                    simd.store_scalar(grad_bias, piece, simd.load_scalar(grad_bias, piece) + factor)


@inline_in_numba
def _add_scaled(
    target: Array, target_offset: int, factor: float, source: Array, source_offset: int, count: int
) -> None:
    vector_end = count - count % LANES
    for k in range(0, vector_end, LANES):
        values = simd.load(source, source_offset + k, _ONE_VECTOR)
        total = simd.load(target, target_offset + k, _ONE_VECTOR)
        simd.store(target, target_offset + k, simd.fma(factor, values, total))
    for k in range(vector_end, count):
        term = factor * simd.load_scalar(source, source_offset + k)
        offset = target_offset + k
        simd.store_scalar(target, offset, simd.load_scalar(target, offset) + term)


_run_forward = Kernel(_compute_outputs, _nrt=False)
_run_backward = Kernel(_accumulate_gradients, _nrt=False)


def forward(x: Tensor, weight: Tensor, bias: Tensor, units: int) -> tuple[Tensor, Tensor]:
    """Return the output [rows, units], and the winning pieces [units, rows padded to LANES].

    `x` is [rows, in_features], and `weight` is [units * d, in_features].
    """
    rows, in_features = x.shape
    y = x.new_empty(rows, units)
    winners = x.new_empty(units, -(-rows // LANES) * LANES, dtype=torch.int32)
    operands = [*map(to_array, (x, weight, bias, y, winners))]
    for first_row, end_row, width in split_rows(rows, MAX_TILE_VECTORS):
        scratch = to_array(x.new_empty((in_features + units) * len(width) * LANES))
        _run_forward(width, scratch, width, first_row, end_row, *operands)
    return y, winners


def backward(
    grad: Tensor, winners: Tensor, x: Tensor, weight: Tensor, needs_x: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the gradients of `x` (empty unless `needs_x`), of `weight` and of the bias."""
    grad_x = x.new_zeros(len(x) if needs_x else 0, x.shape[1])
    gradients = grad_x, torch.zeros_like(weight), weight.new_zeros(len(weight))
    _run_backward(None, *map(to_array, (grad, winners, x, weight, *gradients)))
    return gradients
