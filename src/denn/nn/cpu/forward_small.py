"""The forward pass for batches of at most LANES rows, which would not fill a vector.

A tile of `len(width)` vectors holds that many rows of LANES neurons: its element
`neuron * len(width) + row`. Every sum has the same order of operations as in `forward`, so a row's
output does not depend on the batch size, to the bit.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from denn.nn.cpu import codegen, simd
from denn.nn.cpu.codegen import LANES
from denn.nn.cpu.layout import Array, Width, inline_in_llvm, pack_rows, partition_range, transpose

_BLOCK_SIZE = LANES * LANES  # a block is LANES slots of LANES neurons
_ONE_VECTOR = (0,)


def get_scratch_size(in_features: int, width: Width) -> int:
    """Return the number of floats of scratch memory that one thread needs."""
    return 2 * _BLOCK_SIZE + in_features * len(width)


def compute_outputs(
    thread: int,
    thread_count: int,
    scratch: Array,
    width: Width,
    x: Array,
    weight: Array,
    bias: Array,
    inputs: Array,
    branches: int,
    rectify: bool,
    y: Array,
    state: Array,
) -> None:
    """Compute one thread's neurons for at most `len(width)` rows. An empty `state` is skipped."""
    (out_features, in_features), tile_rows = weight.shape, len(width)
    branch_size, remainder = divmod(in_features, branches)
    state_stride, needs_state = state.shape[1] * state.shape[2], state.size > 0
    weights, offsets = scratch, scratch[_BLOCK_SIZE:].view(np.int32)
    packed_x = scratch[2 * _BLOCK_SIZE :]
    zero = simd.fill(np.float32(0), width)
    initial_output = zero if rectify else simd.fill(np.float32(-np.inf), width)
    scale = np.float32(1 / branches if rectify else 1)
    first_neuron, end_neuron = partition_range(out_features, thread, thread_count)

    pack_rows(x, 0, packed_x, tile_rows)
    for neuron in range(first_neuron, end_neuron, LANES):
        neuron_count = min(LANES, end_neuron - neuron)
        sums, output, winner = zero, initial_output, simd.fill(np.int32(0), width)
        branch, slots_left = 0, branch_size + (remainder > 0)
        for first_slot in range(0, in_features, LANES):
            slot_count = min(LANES, in_features - first_slot)
            _pack_block(weight, inputs, neuron, first_slot, weights, offsets, tile_rows)
            prefetch_start = (neuron + LANES) * in_features + first_slot * LANES
            for slot in range(slot_count):
                simd.prefetch(weight, prefetch_start + slot * LANES)
                simd.prefetch(inputs, prefetch_start + slot * LANES)
                sums = _accumulate_slot(sums, packed_x, weights, offsets, slot)
                slots_left -= 1
                if slots_left:
                    continue
                if rectify:
                    output = simd.select_if_greater(sums, zero, simd.add(output, sums), output)
                    if needs_state:
                        offset = neuron * state_stride + branch * state.shape[2]
                        _store_positive_masks(state, offset, state_stride, neuron_count, sums)
                else:
                    if needs_state:
                        winner = simd.select_if_greater(sums, output, np.int32(branch), winner)
                    output = simd.select_if_greater(sums, output, sums, output)
                sums, branch = zero, branch + 1
                slots_left = branch_size + (branch < remainder)
        if branch < branches and not rectify:  # the first of the empty branches, which all tie
            winner = simd.select_if_greater(zero, output, np.int32(branch), winner)
            output = simd.select_if_greater(zero, output, zero, output)

        # The block's buffers are free now: `weights` holds the biases and then the outputs.
        for k in range(neuron_count):
            for row in range(tile_rows):
                simd.store_scalar(weights, k * tile_rows + row, simd.load_scalar(bias, neuron + k))
        simd.store(weights, 0, simd.fma(output, scale, simd.load(weights, 0, width)))
        transpose(weights, 0, tile_rows, y, neuron, out_features, neuron_count, len(x))
        if needs_state and not rectify:
            simd.store(offsets, 0, winner)
            for k in range(neuron_count):
                for row in range(tile_rows):
                    index = simd.load_scalar(offsets, k * tile_rows + row)
                    simd.store_scalar(state, (neuron + k) * state_stride + row, index)


@inline_in_llvm
def _pack_block(
    weight: Array,
    inputs: Array,
    first_neuron: int,
    first_slot: int,
    weights: Array,
    offsets: Array,
    tile_rows: int,
) -> None:
    """Write a block's `weights` as [slot, neuron], and its inputs' `offsets` as [neuron, slot]."""
    out_features, in_features = weight.shape
    start = first_neuron * in_features + first_slot
    if first_neuron + LANES > out_features or first_slot + LANES > in_features:
        neuron_count = min(LANES, out_features - first_neuron)
        slot_count = min(LANES, in_features - first_slot)
        _pack_partial_block(
            weight, inputs, start, neuron_count, slot_count, weights, offsets, tile_rows
        )
        return
    simd.transpose_square(weight, start, in_features, weights, 0, LANES)
    for neuron in range(LANES):
        indices = simd.load(inputs, start + neuron * in_features, _ONE_VECTOR)
        scaled = simd.scale_indices(indices, np.int32(in_features - 1), np.int32(tile_rows))
        simd.store(offsets, neuron * LANES, scaled)


@inline_in_llvm
def _pack_partial_block(
    weight: Array,
    inputs: Array,
    start: int,
    neuron_count: int,
    slot_count: int,
    weights: Array,
    offsets: Array,
    tile_rows: int,
) -> None:
    in_features = weight.shape[1]
    for offset in range(0, _BLOCK_SIZE, LANES):
        simd.store(weights, offset, simd.fill(np.float32(0), _ONE_VECTOR))
        simd.store(offsets, offset, simd.fill(np.int32(0), _ONE_VECTOR))
    for neuron in range(neuron_count):
        for slot in range(slot_count):
            source = start + neuron * in_features + slot
            simd.store_scalar(weights, slot * LANES + neuron, simd.load_scalar(weight, source))
            index = simd.load_index(inputs, source, in_features)
            simd.store_scalar(offsets, neuron * LANES + slot, index * tile_rows)


@intrinsic
def _accumulate_slot(
    _: Any, sums: Any, packed_x: Any, weights: Any, offsets: Any, slot: Any
) -> Any:
    """Add `weights[slot, neuron] * packed_x[offsets[neuron, slot] + row]` to each element.

    Separate loads are faster than a gather instruction, which takes about 50 cycles on a Skylake.
    """
    tile_rows = sums.count
    neurons_per_vector = LANES // tile_rows

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        slot, intp = args[4], args[4].type
        x_address = codegen.get_address(context, builder, packed_x, args[1], intp(0))
        offset_address = codegen.get_address(context, builder, offsets, args[3], slot)
        weight_offset = builder.mul(slot, intp(LANES))
        weight_address = codegen.get_address(context, builder, weights, args[2], weight_offset)

        def load_rows(neuron: int) -> Any:
            offset = builder.load(builder.gep(offset_address, [intp(neuron * LANES)]))
            address = builder.gep(x_address, [builder.zext(offset, intp)])
            return codegen.load_vector(builder, address, length=tile_rows)

        vectors = codegen.unpack_tile(builder, args[0])
        for index in range(tile_rows):
            neurons = range(index * neurons_per_vector, (index + 1) * neurons_per_vector)
            values = codegen.concatenate_vectors(builder, list(map(load_rows, neurons)))
            factors = codegen.load_vector(builder, weight_address, index, neurons_per_vector)
            lanes = [lane // tile_rows for lane in range(LANES)]
            factors = codegen.shuffle_lanes(builder, factors, factors, lanes)
            vectors[index] = codegen.multiply_add(builder, factors, values, vectors[index])
        return cgutils.pack_array(builder, vectors)

    return sums(sums, packed_x, weights, offsets, types.intp), generate


@intrinsic
def _store_positive_masks(
    _: Any, state: Any, offset: Any, stride: Any, neuron_count: Any, sums: Any
) -> Any:
    """Store a word for each neuron, `stride` apart, with a bit for each positive or NaN row."""
    tile_rows = sums.count

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = codegen.get_address(context, builder, state, *args[:2])
        stride, neuron_count = args[2:4]
        masks = []
        for vector in codegen.unpack_tile(builder, args[4]):
            is_positive = builder.fcmp_unordered(">", vector, ir.Constant(vector.type, None))
            bits = builder.zext(builder.bitcast(is_positive, ir.IntType(LANES)), codegen.INT32)
            masks += [builder.lshr(bits, bits.type(lane)) for lane in range(0, LANES, tile_rows)]
        # Bits past `tile_rows` belong to other neurons, and the backward pass never reads them.
        done = builder.append_basic_block()
        for neuron, mask in enumerate(masks):
            builder.store(mask, address)
            address, following = builder.gep(address, [stride]), builder.append_basic_block()
            is_last = builder.icmp_signed("==", neuron_count, neuron_count.type(neuron + 1))
            builder.cbranch(is_last, done, following)
            builder.position_at_end(following)
        builder.branch(done)
        builder.position_at_end(done)

    return types.void(state, types.intp, types.intp, types.intp, sums), generate
