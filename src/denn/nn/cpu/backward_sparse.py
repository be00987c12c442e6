"""The backward pass of `max` over the winning branches only: 1/d of the terms, but scalar."""

from denn.nn.cpu import simd
from denn.nn.cpu.layout import (
    CACHE_LINE_FLOATS,
    Array,
    inline_in_llvm,
    inline_in_numba,
    partition_range,
    transpose,
)


def compute_sparse_gradients(
    thread: int,
    thread_count: int,
    scratch: Array,
    grad: Array,
    state: Array,
    x: Array,
    weight: Array,
    inputs: Array,
    branches: int,
    block_rows: int,
    grad_x: Array,
    grad_weight: Array,
) -> None:
    """Compute one thread's neurons of `grad_weight`, and its rows of `grad_x` unless that is empty.

    No sum is split between threads, so the results do not depend on `thread_count`.
    """
    (batch_size, in_features), out_features = x.shape, weight.shape[0]
    branch_size, remainder = divmod(in_features, branches)

    first_neuron, end_neuron = partition_range(out_features, thread, thread_count)
    for first_row in range(0, batch_size, block_rows):
        rows, offset = min(block_rows, batch_size - first_row), first_row * out_features
        neuron_count = end_neuron - first_neuron
        transpose(grad, offset + first_neuron, out_features, scratch, 0, rows, rows, neuron_count)
        for neuron in range(first_neuron, end_neuron):
            base = neuron * in_features
            _prefetch_neuron(inputs, grad_weight, neuron + 1)
            if first_row == 0:
                for slot in range(base, base + in_features):
                    simd.store_scalar(grad_weight, slot, 0)
            for row in range(first_row, first_row + rows):
                factor = simd.load_scalar(scratch, (neuron - first_neuron) * rows + row - first_row)
                start, end = _get_winner_slots(state, neuron, row, branches, branch_size, remainder)
                for slot in range(base + start, base + end):
                    offset = row * in_features + simd.load_index(inputs, slot, in_features)
                    term = factor * simd.load_scalar(x, offset)
                    simd.store_scalar(grad_weight, slot, simd.load_scalar(grad_weight, slot) + term)

    if grad_x.size == 0:
        return
    end_row = batch_size * (thread + 1) // thread_count
    for first_row in range(batch_size * thread // thread_count, end_row, block_rows):
        rows = min(block_rows, end_row - first_row)
        for offset in range(first_row * in_features, (first_row + rows) * in_features):
            simd.store_scalar(grad_x, offset, 0)
        transpose(
            grad, first_row * out_features, out_features, scratch, 0, rows, rows, out_features
        )
        for neuron in range(out_features):
            base = neuron * in_features
            _prefetch_neuron(inputs, weight, neuron + 1)
            for row in range(first_row, first_row + rows):
                factor = simd.load_scalar(scratch, neuron * rows + row - first_row)
                start, end = _get_winner_slots(state, neuron, row, branches, branch_size, remainder)
                for slot in range(base + start, base + end):
                    offset = row * in_features + simd.load_index(inputs, slot, in_features)
                    term = factor * simd.load_scalar(weight, slot)
                    simd.store_scalar(grad_x, offset, simd.load_scalar(grad_x, offset) + term)


@inline_in_llvm
def _prefetch_neuron(inputs: Array, values: Array, neuron: int) -> None:
    in_features = inputs.shape[1]
    for offset in range(neuron * in_features, (neuron + 1) * in_features, CACHE_LINE_FLOATS):
        simd.prefetch(inputs, offset)
        simd.prefetch(values, offset)


@inline_in_numba
def _get_winner_slots(
    state: Array, neuron: int, row: int, branches: int, branch_size: int, remainder: int
) -> tuple[int, int]:
    winner = simd.load_index(state, neuron * state.shape[2] + row, branches)
    start = winner * branch_size + min(winner, remainder)
    return start, start + branch_size + (winner < remainder)
