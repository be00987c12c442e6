"""Selects the kernel and the tile sizes of each pass. No choice depends on the thread count."""

import functools

import torch
from torch import Tensor

from denn.nn.cpu import backward_dense, forward_small, threads
from denn.nn.cpu import forward as forward_large
from denn.nn.cpu.arrays import to_array
from denn.nn.cpu.codegen import LANES
from denn.nn.cpu.layout import Array, Width

MAX_TILE_VECTORS = 4
MAX_GROUP_SIZE = 4
# The accumulators of a group. Short branches get fewer, to leave registers for the pooling.
GROUP_VECTORS, SHORT_BRANCH_GROUP_VECTORS = 12, 8
# For each synapse, the dense backward pass costs about `rows + DENSE_FIXED_COST`, and the sparse
# one `SPARSE_TERM_COST * rows / branches`.
DENSE_FIXED_COST = 40
SPARSE_TERM_COST = 56 if LANES == 16 else 22
SPARSE_BLOCK_FLOATS = 2**19  # the block of `x` that the sparse kernel reads at random


@functools.lru_cache(maxsize=256)
def split_rows(rows: int, max_vectors: int) -> list[tuple[int, int, Width]]:
    """Split a batch into at most two (first_row, end_row, width), whose widths differ by one."""
    vector_count = -(-rows // LANES)
    tile_count = -(-vector_count // max_vectors)
    tile_vectors, remainder = divmod(vector_count, tile_count)
    boundary = remainder * (tile_vectors + 1) * LANES
    ranges = [(0, boundary, (0,) * (tile_vectors + 1)), (boundary, rows, (0,) * tile_vectors)]
    return [(start, end, width) for start, end, width in ranges if start < end]


def forward(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    inputs: Tensor,
    branches: int,
    rectify: bool,
    y: Tensor,
    state: Tensor,
) -> None:
    """Write the layer's output to `y` and, unless it is empty, what `backward` needs to `state`."""
    rows, in_features = x.shape
    outputs = to_array(y), to_array(state)
    operands = (*map(to_array, (x, weight, bias, inputs)), branches, rectify, *outputs)
    if rows <= LANES:
        width = (0,) * (1 << (rows - 1).bit_length())
        scratch_size = forward_small.get_scratch_size(in_features, width)
        threads.run_forward_small(width, weight.numel(), scratch_size, width, *operands)
        return
    group_vectors = SHORT_BRANCH_GROUP_VECTORS if in_features < 4 * branches else GROUP_VECTORS
    for first_row, end_row, width in split_rows(rows, MAX_TILE_VECTORS):
        widths = width, width * min(group_vectors // len(width), MAX_GROUP_SIZE)
        work = weight.numel() * -(-(end_row - first_row) // LANES)
        scratch_size = forward_large.get_scratch_size(in_features, width)
        threads.run_forward(widths, work, scratch_size, *widths, first_row, end_row, *operands)


def backward(
    grad: Tensor,
    state: Tensor,
    x: Tensor,
    weight: Tensor,
    inputs: Tensor,
    branch: Tensor,
    branches: int,
    rectify: bool,
    grad_x: Tensor,
    grad_weight: Tensor,
    grad_bias: Tensor,
) -> None:
    """Write `grad_weight` and `grad_bias`, and `grad_x` unless it is empty."""
    torch.sum(grad, 0, out=grad_bias)
    (rows, in_features), out_features = x.shape, weight.shape[0]
    *saved, weights, indices = map(to_array, (grad, state, x, weight, inputs))
    outputs = to_array(grad_x.view(-1, in_features)), to_array(grad_weight)
    work = weight.numel() * -(-rows // LANES)
    if not rectify and SPARSE_TERM_COST * rows < branches * (rows + DENSE_FIXED_COST):
        block_rows = min(128, max(16, SPARSE_BLOCK_FLOATS // in_features))
        operands = (*saved, weights, indices, branches, block_rows, *outputs)
        threads.run_backward_sparse(None, work, out_features * min(rows, block_rows), *operands)
        return

    def permute(source: Array, target: Array, to_slot_order: bool) -> None:
        threads.run_permute(None, source.size, in_features, source, indices, target, to_slot_order)

    ordered_weights = weights  # only the input gradient reads its values
    if grad_x.numel():
        ordered_weights = to_array(torch.empty_like(weight))
        permute(weights, ordered_weights, to_slot_order=False)
    operands = (*saved, ordered_weights, to_array(branch), branches, rectify, *outputs)
    threads.run_backward_dense(None, work, backward_dense.get_scratch_size(out_features), *operands)
    permute(outputs[1], outputs[1], to_slot_order=True)
