# mypy: ignore-errors
"""Maxout with few inputs and many kernels, where a dense product's output is most of the cost.

The interface is that of `cpu.maxout`.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from denn.nn.cuda import COMPILE_OPTIONS

BLOCK_ROWS, TILE_SIZE = 128, 1024


@triton.jit(do_not_specialize=["row_count", "unit_count", "d"])
def maxout_forward_kernel(
    x_ptr,
    weight_ptr,
    bias_ptr,
    y_ptr,
    winners_ptr,
    row_count,
    unit_count,
    d,
    N: tl.constexpr,
    BLOCK_INPUTS: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
):
    """Write one unit's output and winning kernel for BLOCK_ROWS rows."""
    program, column = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK_INPUTS)[None, :]
    unit = program % unit_count
    row = program // unit_count * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)[:, None]
    values = tl.load(x_ptr + row * N + column, mask=(row < row_count) & (column < N), other=0.0)
    best = tl.full([BLOCK_ROWS, 1], float("-inf"), tl.float32)
    winner = tl.zeros([BLOCK_ROWS, 1], tl.int32)
    for k in tl.range(d, loop_unroll_factor=8):
        weights = tl.load(weight_ptr + (unit * d + k) * N + column, mask=column < N, other=0.0)
        sums = tl.sum(values * weights, axis=1, keep_dims=True) + tl.load(bias_ptr + unit * d + k)
        is_better = (sums > best) | (sums != sums)
        best, winner = tl.where(is_better, sums, best), tl.where(is_better, k, winner)
    tl.store(y_ptr + row * unit_count + unit, best, mask=row < row_count)
    tl.store(winners_ptr + unit * row_count + row, winner, mask=row < row_count)


@triton.jit(do_not_specialize=["row_count", "unit_count", "d"])
def maxout_weight_gradient_kernel(
    grad_ptr,
    winners_ptr,
    x_ptr,
    grad_weight_ptr,
    grad_bias_ptr,
    row_count,
    unit_count,
    d,
    N: tl.constexpr,
    BLOCK_INPUTS: tl.constexpr,
    BLOCK_KERNELS: tl.constexpr,
):
    """Write the gradients of BLOCK_KERNELS kernels of one unit."""
    program, kernel_block_count = tl.program_id(0).to(tl.int64), tl.cdiv(d, BLOCK_KERNELS)
    unit, column = program // kernel_block_count, tl.arange(0, BLOCK_INPUTS)[None, :]
    first_kernel = (program % kernel_block_count).to(tl.int32) * BLOCK_KERNELS
    k = first_kernel + tl.arange(0, BLOCK_KERNELS)[:, None]
    products = tl.zeros([BLOCK_KERNELS, BLOCK_INPUTS], tl.float32)
    sums = tl.zeros([BLOCK_KERNELS, 1], tl.float32)
    for row in tl.range(row_count.to(tl.int64), loop_unroll_factor=4):
        is_winner = tl.load(winners_ptr + unit * row_count + row) == k
        grad = tl.where(is_winner, tl.load(grad_ptr + row * unit_count + unit), 0.0)
        products += grad * tl.load(x_ptr + row * N + column, mask=column < N, other=0.0)
        sums += grad
    tl.store(grad_weight_ptr + (unit * d + k) * N + column, products, mask=(k < d) & (column < N))
    tl.store(grad_bias_ptr + unit * d + k, sums, mask=k < d)


@triton.jit(do_not_specialize=["row_count", "unit_count", "d"])
def maxout_input_gradient_kernel(
    grad_ptr,
    winners_ptr,
    weight_ptr,
    grad_x_ptr,
    row_count,
    unit_count,
    d,
    N: tl.constexpr,
    BLOCK_INPUTS: tl.constexpr,
    BLOCK_UNITS: tl.constexpr,
):
    """Write one row's input gradient."""
    row, column = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK_INPUTS)[None, :]
    total = tl.zeros([BLOCK_UNITS, BLOCK_INPUTS], tl.float32)
    for first_unit in range(0, unit_count, BLOCK_UNITS):
        unit = first_unit + tl.arange(0, BLOCK_UNITS)[:, None].to(tl.int64)
        has_unit = unit < unit_count
        kernel = unit * d + tl.load(winners_ptr + unit * row_count + row, mask=has_unit, other=0)
        weights = tl.load(weight_ptr + kernel * N + column, mask=has_unit & (column < N), other=0.0)
        total += weights * tl.load(grad_ptr + row * unit_count + unit, mask=has_unit, other=0.0)
    tl.store(grad_x_ptr + row * N + column, tl.sum(total, axis=0, keep_dims=True), mask=column < N)


def forward(x: Tensor, weight: Tensor, bias: Tensor, unit_count: int) -> tuple[Tensor, Tensor]:
    """Return the output, and the winning kernels as [units, rows]."""
    (row_count, n), d = x.shape, len(weight) // unit_count
    y = x.new_empty(row_count, unit_count)
    winners = x.new_empty(unit_count, row_count, dtype=torch.int32)
    shape = (row_count, unit_count, d, n, triton.next_power_of_2(n))
    with torch.cuda.device_of(x):
        maxout_forward_kernel[(triton.cdiv(row_count, BLOCK_ROWS) * unit_count,)](
            x, weight, bias, y, winners, *shape, BLOCK_ROWS, **COMPILE_OPTIONS
        )
    return y, winners


def backward(
    grad: Tensor, winners: Tensor, x: Tensor, weight: Tensor, needs_x: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the gradients of the input (empty unless `needs_x`), the weight and the bias."""
    (row_count, n), unit_count = x.shape, len(winners)
    d, block_inputs = len(weight) // unit_count, triton.next_power_of_2(n)
    grad_x = x.new_empty(row_count if needs_x else 0, n)
    grad_weight, grad_bias = torch.empty_like(weight), weight.new_empty(len(weight))
    shape, kernels = (row_count, unit_count, d, n, block_inputs), TILE_SIZE // 2 // block_inputs
    with torch.cuda.device_of(x):
        maxout_weight_gradient_kernel[(unit_count * triton.cdiv(d, kernels),)](
            grad, winners, x, grad_weight, grad_bias, *shape, kernels, **COMPILE_OPTIONS
        )
        if needs_x:
            maxout_input_gradient_kernel[(row_count,)](
                grad, winners, weight, grad_x, *shape, TILE_SIZE // block_inputs, **COMPILE_OPTIONS
            )
    return grad_x, grad_weight, grad_bias
