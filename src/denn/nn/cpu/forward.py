"""The forward pass for batches of more than LANES rows.

The rows of the batch lie along the vector lanes, so a synapse is one broadcast weight times one
contiguous row of the transposed input, for any wiring. A group of neurons is computed together,
which hides the latency of each neuron's chain of additions.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from denn.nn.cpu import codegen, simd
from denn.nn.cpu.codegen import LANES
from denn.nn.cpu.layout import Array, Width, pack_rows, partition_range, unpack_rows

BLOCK_NEURONS = 64  # the outputs that are transposed together


def get_scratch_size(in_features: int, width: Width) -> int:
    """Return the number of floats of scratch memory that one thread needs."""
    return (in_features + BLOCK_NEURONS) * len(width) * LANES


def compute_outputs(
    thread: int,
    thread_count: int,
    scratch: Array,
    width: Width,
    group_width: Width,
    first_row: int,
    end_row: int,
    x: Array,
    weight: Array,
    bias: Array,
    inputs: Array,
    branches: int,
    rectify: bool,
    y: Array,
    state: Array,
) -> None:
    """Compute one thread's neurons for the rows [first_row, end_row).

    A tile of `width` vectors holds rows of one neuron, and one of `group_width` those of a group.
    An empty `state` is skipped.
    """
    out_features, in_features = weight.shape
    tile_rows, group_size = len(width) * LANES, len(group_width) // len(width)
    branch_size, remainder = divmod(in_features, branches)
    state_stride, needs_state = state.shape[2], state.size > 0
    packed_x, packed_y = scratch[: in_features * tile_rows], scratch[in_features * tile_rows :]
    zero = simd.fill(np.float32(0), group_width)
    initial_output = zero if rectify else simd.fill(np.float32(-np.inf), group_width)
    scale = np.float32(1 / branches if rectify else 1)
    first_neuron, end_neuron = partition_range(out_features, thread, thread_count)

    for row in range(first_row, end_row, tile_rows):
        pack_rows(x, row, packed_x, tile_rows)
        for block_start in range(first_neuron, end_neuron, BLOCK_NEURONS):
            neuron, block_end = block_start, min(block_start + BLOCK_NEURONS, end_neuron)
            while neuron < block_end:
                # With fewer than `group_size` neurons left, all members compute the same neuron.
                step = 1 if neuron + group_size <= block_end else 0
                start, next_group = neuron * in_features, (neuron + group_size) * in_features
                output, winner = initial_output, simd.fill(np.int32(0), group_width)
                # All empty branches tie, so `max` needs only the first.
                for branch in range(branches if rectify else min(branches, in_features + 1)):
                    sums, end = zero, start + branch_size + (branch < remainder)
                    for slot in range(start, end):
                        prefetch_offset = next_group + (slot - neuron * in_features) * group_size
                        simd.prefetch(weight, prefetch_offset)
                        simd.prefetch(inputs, prefetch_offset)
                        sums = _accumulate_slot(
                            sums,
                            packed_x,
                            weight,
                            inputs,
                            slot,
                            step * in_features,
                            in_features,
                            width,
                        )
                    start = end
                    if rectify:
                        output = simd.select_if_greater(sums, zero, simd.add(output, sums), output)
                        if needs_state:
                            byte_offset = (neuron * branches + branch) * state_stride * 4 + row // 8
                            byte_stride = step * branches * state_stride * 4
                            simd.store_positive_mask(state, byte_offset, byte_stride, sums, width)
                    else:
                        winner = simd.select_if_greater(sums, output, np.int32(branch), winner)
                        output = simd.select_if_greater(sums, output, sums, output)
                if needs_state and not rectify:
                    offset = neuron * state_stride + row
                    simd.store_rows(state, offset, step * state_stride, winner, width)
                offset = (neuron - block_start) * tile_rows
                simd.store_rows(packed_y, offset, step * tile_rows, output, width)
                neuron += group_size if step else 1
            for neuron in range(block_start, block_end):
                offset = (neuron - block_start) * tile_rows
                pooled = simd.load(packed_y, offset, width)
                simd.store(
                    packed_y, offset, simd.fma(pooled, scale, simd.load_scalar(bias, neuron))
                )
            unpack_rows(packed_y, tile_rows, y, row, block_start, block_end)


@intrinsic
def _accumulate_slot(
    _: Any,
    sums: Any,
    packed_x: Any,
    weight: Any,
    inputs: Any,
    slot: Any,
    stride: Any,
    in_features: Any,
    width: Any,
) -> Any:
    """Add `weight[s] * packed_x[inputs[s]]`, where `s = slot + k * stride`, to row `k` of `sums`.

    The rows of `sums` and `packed_x` are `width` vectors long.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def get_address(position: int, offset: Any) -> Any:
            array_type = signature.args[position]
            return codegen.get_address(context, builder, array_type, args[position], offset)

        vectors, (slot, stride, in_features) = codegen.unpack_tile(builder, args[0]), args[4:7]
        for first in range(0, sums.count, width.count):
            factor = codegen.broadcast_scalar(builder, builder.load(get_address(2, slot)))
            index = codegen.load_clamped_index(builder, get_address(3, slot), in_features)
            address = get_address(1, builder.mul(index, index.type(width.count * LANES)))
            for k in range(width.count):
                values = codegen.load_vector(builder, address, k)
                vectors[first + k] = codegen.multiply_add(
                    builder, factor, values, vectors[first + k]
                )
            slot = builder.add(slot, stride)
        return cgutils.pack_array(builder, vectors)

    return sums(sums, packed_x, weight, inputs, types.intp, types.intp, types.intp, width), generate
