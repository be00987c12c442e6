"""The backward pass over every synapse: two matrix products with a mask on each term.

It works in input order, with the inputs along the vector lanes. A synapse receives a row's gradient
if its branch won (or was positive) in that row, and one vector comparison gives that mask for both
products.
"""

import numpy as np

from denn.nn.cpu import simd
from denn.nn.cpu.codegen import LANES
from denn.nn.cpu.layout import (
    CACHE_LINE_FLOATS,
    Array,
    Tile,
    inline_in_llvm,
    inline_in_numba,
    partition_range,
    transpose,
)

# The keys, weights and sums of two neurons fill the registers, and a block of `x` stays in L1.
WIDTH = (0,) * (3 if LANES == 16 else 2)
BLOCK_COLUMNS = len(WIDTH) * LANES
BLOCK_ROWS = 128
_ROW_BITS = (1 << np.arange(32)).astype(np.int32)

# Scratch memory holds a block of `x`, a block of `grad_x`, a padded tile, two neurons' row masks,
# and then the transposed gradient.
_GRAD_X_OFFSET = BLOCK_ROWS * BLOCK_COLUMNS
_PADDED_OFFSET = 2 * _GRAD_X_OFFSET
_MASKS_OFFSET = _PADDED_OFFSET + BLOCK_COLUMNS
_GRAD_OFFSET = _MASKS_OFFSET + 9 * BLOCK_COLUMNS


def get_scratch_size(out_features: int) -> int:
    """Return the number of floats of scratch memory that one thread needs."""
    return _GRAD_OFFSET + (out_features + 1) * BLOCK_ROWS


def compute_dense_gradients(
    thread: int,
    thread_count: int,
    scratch: Array,
    grad: Array,
    state: Array,
    x: Array,
    weight: Array,
    branch: Array,
    branches: int,
    rectify: bool,
    grad_x: Array,
    grad_weight: Array,
) -> None:
    """Compute one thread's columns of both gradients. An empty `grad_x` is skipped.

    `weight` and `grad_weight` are in input order. Neurons are processed in pairs `a` and `b`.
    """
    (batch_size, in_features), out_features, needs_x = x.shape, len(weight), grad_x.size > 0
    block, padded = scratch, scratch[_PADDED_OFFSET:]
    masks, packed_grad = scratch[_MASKS_OFFSET:].view(np.int32), scratch[_GRAD_OFFSET:]
    zero = simd.fill(np.float32(0), WIDTH)
    block_count = -(-in_features // BLOCK_COLUMNS)
    first_column = thread * block_count // thread_count * BLOCK_COLUMNS
    end_column = (thread + 1) * block_count // thread_count * BLOCK_COLUMNS
    if first_column == end_column:
        return

    for first_row in range(0, batch_size, BLOCK_ROWS):
        rows = min(BLOCK_ROWS, batch_size - first_row)
        _pack_gradient(grad, first_row, rows, branches, rectify, packed_grad)
        for column in range(first_column, end_column, BLOCK_COLUMNS):
            count = min(BLOCK_COLUMNS, in_features - column)
            for row in range(rows):
                values = _load_tile(x, (first_row + row) * in_features + column, count, padded)
                simd.store(block, row * BLOCK_COLUMNS, values)
                simd.store(block, _GRAD_X_OFFSET + row * BLOCK_COLUMNS, zero)
            for a in range(0, out_features, 2):
                b = min(a + 1, out_features - 1)
                offset_a, offset_b = a * in_features + column, b * in_features + column
                _prefetch_pair(weight, branch, grad_weight, offset_a + 4 * in_features, needs_x)
                sums = weights = (zero, zero)
                if first_row:
                    sums = _load_pair(grad_weight, offset_a, offset_b, count, padded)
                if needs_x:
                    weights = _load_pair(weight, offset_a, offset_b, count, padded)
                grads = packed_grad, a * rows, (a + 1) * rows
                if rectify:
                    _gather_masks(state, branch, a, column, count, first_row, masks, 0)
                    _gather_masks(
                        state, branch, b, column, count, first_row, masks, 4 * BLOCK_COLUMNS
                    )
                    for word in range((rows + 31) // 32):
                        keys = (
                            simd.load_every_fourth(masks, word, WIDTH),
                            simd.load_every_fourth(masks, word + 4 * BLOCK_COLUMNS, WIDTH),
                        )
                        row_range = 32 * word, min(32 * word + 32, rows)
                        bits = _ROW_BITS, -32 * word, -32 * word
                        sums = _accumulate_rows(
                            sums, keys, True, bits, grads, weights, block, row_range, needs_x
                        )
                else:
                    keys = _load_pair(branch, offset_a, offset_b, count, masks)
                    winners = state, a * state.shape[2] + first_row, b * state.shape[2] + first_row
                    sums = _accumulate_rows(
                        sums, keys, False, winners, grads, weights, block, (0, rows), needs_x
                    )
                # `a` is stored last, because `b` equals it for the last of an odd `out_features`.
                _store_tile(grad_weight, offset_b, count, padded, sums[1])
                _store_tile(grad_weight, offset_a, count, padded, sums[0])
            if needs_x:
                for row in range(rows):
                    total = simd.load(block, _GRAD_X_OFFSET + row * BLOCK_COLUMNS, WIDTH)
                    offset = (first_row + row) * in_features + column
                    _store_tile(grad_x, offset, count, padded, total)


@inline_in_numba
def _accumulate_rows(
    sums: tuple[Tile, Tile],
    keys: tuple[Tile, Tile],
    is_bitmask: bool,
    probes: tuple[Array, int, int],
    grads: tuple[Array, int, int],
    weights: tuple[Tile, Tile],
    block: Array,
    row_range: tuple[int, int],
    needs_x: bool,
) -> tuple[Tile, Tile]:
    """Add the rows' terms to two neurons' weight gradients `sums`, and to the block of `grad_x`.

    `probes` and `grads` are each an array, and the offsets of the two neurons' first rows in it.
    """
    (sum_a, sum_b), (key_a, key_b), (start, end) = sums, keys, row_range
    # One of these loops is empty. LLVM does not hoist a test of `needs_x`, which halves the speed.
    for row in range(start, start if needs_x else end):
        probe_a, probe_b = _load_scalar_pair(probes, row)
        grad_a, grad_b = _load_scalar_pair(grads, row)
        values = simd.load(block, row * BLOCK_COLUMNS, WIDTH)
        sum_a = simd.fma_if_match(key_a, probe_a, is_bitmask, grad_a, values, sum_a)
        sum_b = simd.fma_if_match(key_b, probe_b, is_bitmask, grad_b, values, sum_b)
    for row in range(start, end if needs_x else start):
        probe_a, probe_b = _load_scalar_pair(probes, row)
        grad_a, grad_b = _load_scalar_pair(grads, row)
        values = simd.load(block, row * BLOCK_COLUMNS, WIDTH)
        total = simd.load(block, _GRAD_X_OFFSET + row * BLOCK_COLUMNS, WIDTH)
        sum_a = simd.fma_if_match(key_a, probe_a, is_bitmask, grad_a, values, sum_a)
        total = simd.fma_if_match(key_a, probe_a, is_bitmask, grad_a, weights[0], total)
        sum_b = simd.fma_if_match(key_b, probe_b, is_bitmask, grad_b, values, sum_b)
        total = simd.fma_if_match(key_b, probe_b, is_bitmask, grad_b, weights[1], total)
        simd.store(block, _GRAD_X_OFFSET + row * BLOCK_COLUMNS, total)
    return sum_a, sum_b


@inline_in_llvm
def _pack_gradient(
    grad: Array, first_row: int, rows: int, branches: int, rectify: bool, packed_grad: Array
) -> None:
    """Transpose rows of `grad`, and append a zero neuron that completes an odd `out_features`."""
    out_features = grad.shape[1]
    transpose(
        grad, first_row * out_features, out_features, packed_grad, 0, rows, rows, out_features
    )
    if rectify:
        for offset in range(out_features * rows):
            scaled = simd.load_scalar(packed_grad, offset) * np.float32(1 / branches)
            simd.store_scalar(packed_grad, offset, scaled)
    for row in range(rows):
        simd.store_scalar(packed_grad, out_features * rows + row, 0)


@inline_in_llvm
def _prefetch_pair(
    weight: Array, branch: Array, grad_weight: Array, start: int, needs_x: bool
) -> None:
    for line in range(start, start + BLOCK_COLUMNS, CACHE_LINE_FLOATS):
        for offset in (line, line + weight.shape[1]):
            simd.prefetch(branch, offset)
            simd.prefetch(grad_weight, offset)
            if needs_x:
                simd.prefetch(weight, offset)


@inline_in_llvm
def _gather_masks(
    state: Array,
    branch: Array,
    neuron: int,
    column: int,
    count: int,
    first_row: int,
    masks: Array,
    masks_offset: int,
) -> None:
    """Copy, for each synapse, the four words that mark the rows in which its branch is positive."""
    _, branches, word_count = state.shape
    start = neuron * branch.shape[1] + column
    for k in range(count):
        index = neuron * branches + simd.load_index(branch, start + k, branches)
        offset = index * word_count + first_row // 32
        simd.copy_four_words(state, offset, masks, masks_offset + 4 * k)


@inline_in_llvm
def _load_scalar_pair(source: tuple[Array, int, int], row: int) -> tuple[float, float]:
    array, offset_a, offset_b = source
    return simd.load_scalar(array, offset_a + row), simd.load_scalar(array, offset_b + row)


@inline_in_llvm
def _load_pair(
    array: Array, offset_a: int, offset_b: int, count: int, padded: Array
) -> tuple[Tile, Tile]:
    return _load_tile(array, offset_a, count, padded), _load_tile(array, offset_b, count, padded)


@inline_in_llvm
def _load_tile(array: Array, offset: int, count: int, padded: Array) -> Tile:
    """Load `count` elements. A partial tile is padded with zeros, through the buffer `padded`."""
    if count == BLOCK_COLUMNS:
        return simd.load(array, offset, WIDTH)
    for k in range(BLOCK_COLUMNS):
        simd.store_scalar(padded, k, simd.load_scalar(array, offset + k) if k < count else 0)
    return simd.load(padded, 0, WIDTH)


@inline_in_llvm
def _store_tile(array: Array, offset: int, count: int, padded: Array, tile: Tile) -> None:
    if count == BLOCK_COLUMNS:
        simd.store(array, offset, tile)
        return
    simd.store(padded, 0, tile)
    for k in range(count):
        simd.store_scalar(array, offset + k, simd.load_scalar(padded, k))


def permute_weights(
    thread: int,
    thread_count: int,
    scratch: Array,
    source: Array,
    inputs: Array,
    target: Array,
    to_slot_order: bool,
) -> None:
    """Permute one thread's rows between slot order and input order. `target` may be `source`."""
    out_features, in_features = source.shape
    first_neuron, end_neuron = partition_range(out_features, thread, thread_count)
    for start in range(first_neuron * in_features, end_neuron * in_features, in_features):
        for slot in range(in_features):
            simd.store_scalar(scratch, slot, simd.load_scalar(source, start + slot))
        if to_slot_order:
            for offset in range(start, start + in_features):
                index = simd.load_index(inputs, offset, in_features)
                simd.store_scalar(target, offset, simd.load_scalar(scratch, index))
        else:
            for slot in range(in_features):
                index = simd.load_index(inputs, start + slot, in_features)
                simd.store_scalar(target, start + index, simd.load_scalar(scratch, slot))
