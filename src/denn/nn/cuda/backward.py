# mypy: ignore-errors
"""The gradients, as dense products in input order that skip the terms of inactive branches.

Each output belongs to one program, so there are no atomics and every sum has a fixed order.
`dendritic_forward_kernel` describes the state. Without RECTIFY, D is unused.
"""

import triton
import triton.language as tl

from denn.nn.cuda.forward import clamp_index, load_vector

BIAS_BLOCK_ROWS = tl.constexpr(256)


@triton.jit(do_not_specialize=["row_count", "words_per_branch"])
def weight_gradient_kernel(
    grad_ptr,
    state_ptr,
    x_ptr,
    branch_ptr,
    out_ptr,
    row_count,
    neuron_count,
    words_per_branch,
    N: tl.constexpr,
    D: tl.constexpr,
    RECTIFY: tl.constexpr,
    BLOCK_NEURONS: tl.constexpr,
    BLOCK_INPUTS: tl.constexpr,
    VECTOR: tl.constexpr,
    UNROLL: tl.constexpr,
):
    """Write the weight gradient in input order.

    VECTOR divides `neuron_count`. That many adjacent neurons share each load of their gradients and
    winners, so tiles are tuples: element `j` holds the neurons `VECTOR * i + j`.
    """
    # Programs with adjacent ids share their columns of x.
    neuron_block_count = tl.cdiv(neuron_count, BLOCK_NEURONS)
    VECTOR_COUNT: tl.constexpr = BLOCK_NEURONS // VECTOR
    vector = (
        tl.program_id(0) % neuron_block_count * VECTOR_COUNT + tl.arange(0, VECTOR_COUNT)[:, None]
    )
    # Past the last neuron, a program repeats it, and stores the same values again.
    vector = tl.minimum(vector, neuron_count // VECTOR - 1)
    neuron = vector.to(tl.int64) * VECTOR
    column = (
        tl.program_id(0) // neuron_block_count * BLOCK_INPUTS + tl.arange(0, BLOCK_INPUTS)[None, :]
    )
    # Every large load has this shape, and so one layout: no conversion lands in the loop.
    column = tl.broadcast_to(column, [VECTOR_COUNT, BLOCK_INPUTS])
    has_column = column < N
    branches, totals = (), ()
    for j in tl.static_range(VECTOR):
        branches += (tl.load(branch_ptr + (neuron + j) * N + column, mask=has_column, other=0),)
        totals += (tl.zeros([VECTOR_COUNT, BLOCK_INPUTS], tl.float32),)

    chunk_size = 32 if RECTIFY else row_count  # a word of the state covers 32 rows
    for first_row in range(0, row_count, chunk_size):
        if RECTIFY:
            words = ()
            for j in tl.static_range(VECTOR):
                segment = (neuron + j) * D + clamp_index(branches[j], D)
                offsets = segment * words_per_branch + first_row // 32
                words += (tl.load(state_ptr + tl.max_contiguous(offsets, [1, 2])),)
        for index in tl.range(
            tl.minimum(chunk_size, row_count - first_row), loop_unroll_factor=UNROLL
        ):
            row = tl.cast(first_row + index, tl.int64)
            x = tl.load(x_ptr + row * N + column, mask=has_column)
            grads = load_vector(grad_ptr + row * neuron_count, vector, None, VECTOR)
            if not RECTIFY:
                winners = load_vector(state_ptr + row * neuron_count, vector, None, VECTOR)
            updated = ()
            for j in tl.static_range(VECTOR):
                if RECTIFY:
                    is_active = words[j] & (tl.cast(1, tl.int32) << index) != 0
                else:
                    is_active = winners[j] == branches[j]
                updated += (tl.where(is_active, tl.fma(grads[j], x, totals[j]), totals[j]),)
            totals = updated
    for j in tl.static_range(VECTOR):
        total = totals[j] / D if RECTIFY else totals[j]
        tl.store(out_ptr + (neuron + j) * N + column, total, mask=has_column)


@triton.jit(do_not_specialize=["row_count"])
def permute_kernel(
    grad_ptr,
    grad_bias_ptr,
    inputs_ptr,
    ordered_grad_ptr,
    grad_weight_ptr,
    weight_ptr,
    ordered_weight_ptr,
    row_count,
    N: tl.constexpr,
    SCATTER_WEIGHT: tl.constexpr,
    BLOCK_SLOTS: tl.constexpr,
):
    """Gather one neuron's gradient into slot order, and scatter its weights into input order.

    The program also sums the neuron's bias gradient, which saves a launch.
    """
    neuron = tl.program_id(0).to(tl.int64)
    totals = tl.zeros([BIAS_BLOCK_ROWS], tl.float32)
    for first_row in range(0, row_count, BIAS_BLOCK_ROWS):
        row = first_row + tl.arange(0, BIAS_BLOCK_ROWS).to(tl.int64)
        totals += tl.load(grad_ptr + row * tl.num_programs(0) + neuron, row < row_count, 0.0)
    tl.store(grad_bias_ptr + neuron, tl.sum(totals))
    base = neuron * N
    for first_slot in range(0, N, BLOCK_SLOTS):
        slot = first_slot + tl.arange(0, BLOCK_SLOTS)
        mask = slot < N
        column = clamp_index(tl.load(inputs_ptr + base + slot, mask=mask, other=0), N)
        tl.store(
            grad_weight_ptr + base + slot, tl.load(ordered_grad_ptr + base + column), mask=mask
        )
        if SCATTER_WEIGHT:
            weight = tl.load(weight_ptr + base + slot, mask=mask)
            tl.store(ordered_weight_ptr + base + column, weight, mask=mask)


@triton.jit(do_not_specialize=["row_count", "words_per_branch"])
def input_gradient_kernel(
    grad_ptr,
    state_ptr,
    weight_ptr,
    branch_ptr,
    out_ptr,
    row_count,
    neuron_count,
    words_per_branch,
    N: tl.constexpr,
    D: tl.constexpr,
    RECTIFY: tl.constexpr,
    SPLIT: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_INPUTS: tl.constexpr,
    UNROLL: tl.constexpr,
):
    """Write the input gradient. `weight` is in input order, and BLOCK_ROWS divides 32.

    The neurons are divided into SPLIT interleaved groups, whose sums are added once at the end.
    """
    COLUMN_BLOCK_COUNT: tl.constexpr = (N + BLOCK_INPUTS - 1) // BLOCK_INPUTS
    first_row = tl.program_id(0) // COLUMN_BLOCK_COUNT * BLOCK_ROWS
    group = tl.arange(0, SPLIT)[:, None, None]
    row = first_row + tl.arange(0, BLOCK_ROWS)[None, :, None]
    column = (
        tl.program_id(0) % COLUMN_BLOCK_COUNT * BLOCK_INPUTS
        + tl.arange(0, BLOCK_INPUTS)[None, None, :]
    )
    row_offsets = tl.minimum(row, row_count - 1).to(tl.int64) * neuron_count + group
    weight_offsets = group * N + column
    grad_ptrs, winner_ptrs = grad_ptr + row_offsets, state_ptr + row_offsets
    weight_ptrs, branch_ptrs = weight_ptr + weight_offsets, branch_ptr + weight_offsets
    total = tl.zeros([SPLIT, BLOCK_ROWS, BLOCK_INPUTS], tl.float32)
    for first_neuron in tl.range(0, neuron_count, SPLIT, loop_unroll_factor=UNROLL):
        has_neuron = group < neuron_count - first_neuron
        mask = has_neuron & (column < N)
        branch = tl.load(branch_ptrs, mask=mask, other=0)
        if RECTIFY:
            word_offsets = (
                (first_neuron + group).to(tl.int64) * D + clamp_index(branch, D)
            ) * words_per_branch
            word = tl.load(
                state_ptr + tl.max_contiguous(word_offsets + first_row // 32, [1, 1, 2]),
                mask=has_neuron,
                other=0,
            )
            is_active = word & (1 << row % 32) != 0
        else:
            is_active = tl.load(winner_ptrs, mask=has_neuron, other=-1) == branch
        grad, weight = tl.load(grad_ptrs, mask=has_neuron), tl.load(weight_ptrs, mask=mask)
        total = tl.where(is_active, tl.fma(grad, weight, total), total)
        grad_ptrs += SPLIT
        winner_ptrs += SPLIT
        weight_ptrs += SPLIT * N
        branch_ptrs += SPLIT * N
    summed = tl.sum(total, axis=0, keep_dims=True)
    mask = (row < row_count) & (column < N)
    tl.store(out_ptr + row.to(tl.int64) * N + column, summed / D if RECTIFY else summed, mask=mask)
