# mypy: ignore-errors
"""The forward pass. Each neuron reads the inputs in its own order, so L1 bandwidth bounds it.

A program computes BLOCK_NEURONS neurons for BLOCK_ROWS rows. Inputs ascend within a branch, so
branches that advance together read a sliding window of the packed input, which stays in L1.
"""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["row_count"])
def pack_input_kernel(
    x_ptr,
    packed_ptr,
    row_count,
    N: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_INPUTS: tl.constexpr,
):
    """Copy `x` from [row_count, N] to [row block, N, BLOCK_ROWS], padded with zeros."""
    COLUMN_BLOCK_COUNT: tl.constexpr = (N + BLOCK_INPUTS - 1) // BLOCK_INPUTS
    first_row = (tl.program_id(0) // COLUMN_BLOCK_COUNT).to(tl.int64) * BLOCK_ROWS
    column = (
        tl.program_id(0) % COLUMN_BLOCK_COUNT * BLOCK_INPUTS + tl.arange(0, BLOCK_INPUTS)[:, None]
    )
    lane = tl.arange(0, BLOCK_ROWS)[None, :]
    mask = (column < N) & (first_row + lane < row_count)
    values = tl.load(x_ptr + first_row * N + (lane * N + column), mask=mask, other=0.0)
    tl.store(packed_ptr + first_row * N + (column * BLOCK_ROWS + lane), values, mask=column < N)


@triton.jit(do_not_specialize=["row_count", "neuron_count", "words_per_branch"])
def dendritic_forward_kernel(
    packed_ptr,
    weight_ptr,
    bias_ptr,
    inputs_ptr,
    y_ptr,
    state_ptr,
    row_count,
    neuron_count,
    words_per_branch,
    N: tl.constexpr,
    D: tl.constexpr,
    RECTIFY: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_NEURONS: tl.constexpr,
    BLOCK_BRANCHES: tl.constexpr,
    SPLIT: tl.constexpr,
    VECTOR: tl.constexpr,
    UNROLL: tl.constexpr,
):
    """Write the output, and the state that the backward pass needs.

    A *segment* is one branch of one neuron. SPLIT *readers* share a segment, and each loads VECTOR
    adjacent slots at a time; VECTOR divides N. The state is the winning branch as
    [row_count, neuron_count] or, with RECTIFY, a bit for each row in which a branch is active, as
    [neuron_count, D, words_per_branch].
    """
    BRANCH_SIZE: tl.constexpr = N // D
    REMAINDER: tl.constexpr = N % D
    SEGMENT_COUNT: tl.constexpr = BLOCK_NEURONS * BLOCK_BRANCHES
    IS_ALIGNED: tl.constexpr = REMAINDER == 0 and BRANCH_SIZE % VECTOR == 0
    # An unaligned branch may start at the last slot of a vector.
    SLOT_SPAN: tl.constexpr = (
        BRANCH_SIZE if IS_ALIGNED else BRANCH_SIZE + (REMAINDER > 0) + VECTOR - 1
    )
    STRIDE: tl.constexpr = SPLIT * VECTOR
    IS_MASKED: tl.constexpr = (
        not IS_ALIGNED or SLOT_SPAN % (STRIDE * UNROLL) != 0 or D % BLOCK_BRANCHES != 0
    )

    neuron_block_count = tl.cdiv(neuron_count, BLOCK_NEURONS)
    first_row = (tl.program_id(0) // neuron_block_count).to(tl.int64) * BLOCK_ROWS
    first_neuron = (tl.program_id(0) % neuron_block_count).to(tl.int64) * BLOCK_NEURONS
    last_neuron = (neuron_count - 1 - first_neuron).to(tl.int32)  # relative to first_neuron
    lane = tl.arange(0, BLOCK_ROWS)[None, :]
    x_ptrs = packed_ptr + first_row * N + lane
    weight_ptr += first_neuron * N
    inputs_ptr += first_neuron * N

    reader = tl.arange(0, SEGMENT_COUNT * SPLIT)[:, None]
    segment = tl.arange(0, SEGMENT_COUNT)[:, None]
    neuron_offset = tl.minimum(reader // (BLOCK_BRANCHES * SPLIT), last_neuron) * N
    pooled = tl.full([SEGMENT_COUNT, BLOCK_ROWS], 0.0 if RECTIFY else float("-inf"), tl.float32)
    winner = tl.zeros([SEGMENT_COUNT, BLOCK_ROWS], tl.int32)
    for first_branch in range(0, D, BLOCK_BRANCHES):
        reader_branch = first_branch + reader // SPLIT % BLOCK_BRANCHES
        start = neuron_offset + reader_branch * BRANCH_SIZE + tl.minimum(reader_branch, REMAINDER)
        stop = tl.where(
            reader_branch < D, start + BRANCH_SIZE + (reader_branch < REMAINDER).to(tl.int32), 0
        )
        first_vector = start // VECTOR + reader % SPLIT
        partial_sums = tl.zeros([SEGMENT_COUNT * SPLIT, BLOCK_ROWS], tl.float32)
        for iteration in range((SLOT_SPAN + STRIDE * UNROLL - 1) // (STRIDE * UNROLL)):
            for k in tl.static_range(UNROLL):
                vector = first_vector + (iteration * UNROLL + k) * SPLIT
                is_needed = vector * VECTOR < stop if IS_MASKED else None
                weights = load_vector(weight_ptr, vector, is_needed, VECTOR)
                indices = load_vector(inputs_ptr, vector, is_needed, VECTOR)
                for j in tl.static_range(VECTOR):
                    weight, pointers = weights[j], x_ptrs + clamp_index(indices[j], N) * BLOCK_ROWS
                    if IS_MASKED:
                        slot = vector * VECTOR + j
                        is_in_branch = (slot >= start) & (slot < stop)
                        weight = tl.where(is_in_branch, weight, 0.0)
                        partial_sums += weight * tl.load(pointers, mask=is_in_branch, other=0.0)
                    else:
                        partial_sums += weight * tl.load(pointers)
        if SPLIT > 1:
            sums = tl.sum(tl.reshape(partial_sums, [SEGMENT_COUNT, SPLIT, BLOCK_ROWS]), axis=1)
        else:
            sums = partial_sums
        branch = first_branch + segment % BLOCK_BRANCHES
        if RECTIFY:
            is_active = ~(sums <= 0)  # true for NaN, which must reach the output
            pooled += tl.where(is_active, sums, 0.0)
            bits = tl.where(is_active, 1 << lane % 16, 0)
            half_words = tl.sum(tl.reshape(bits, [SEGMENT_COUNT, BLOCK_ROWS // 16, 16]), axis=2)
            segment_neuron = first_neuron + segment // BLOCK_BRANCHES
            offsets = (segment_neuron * D + branch) * words_per_branch * 2 + first_row // 16
            tl.store(
                state_ptr.to(tl.pointer_type(tl.int16))
                + offsets
                + tl.arange(0, BLOCK_ROWS // 16)[None, :],
                half_words.to(tl.int16),
                mask=(branch < D) & (segment_neuron < neuron_count),
            )
        else:
            is_better = ((sums > pooled) | (sums != sums)) & (branch < D)
            winner, pooled = tl.where(is_better, branch, winner), tl.where(is_better, sums, pooled)

    neuron, row = first_neuron + tl.arange(0, BLOCK_NEURONS)[:, None], first_row + lane
    offsets, mask = row * neuron_count + neuron, (neuron < neuron_count) & (row < row_count)
    pooled = tl.reshape(pooled, [BLOCK_NEURONS, BLOCK_BRANCHES, BLOCK_ROWS])
    if RECTIFY:
        y = tl.sum(pooled, axis=1) / D
    else:
        winner = tl.reshape(winner, [BLOCK_NEURONS, BLOCK_BRANCHES, BLOCK_ROWS])
        y, best_branch = tl.reduce((pooled, winner), 1, _select_best_branch)
        tl.store(state_ptr + offsets, best_branch, mask=mask)
    tl.store(y_ptr + offsets, y + tl.load(bias_ptr + neuron, mask=neuron < neuron_count), mask=mask)


@triton.jit
def load_vector(pointer, vector, mask, VECTOR: tl.constexpr):
    """Return the VECTOR elements from `pointer + vector * VECTOR` as a tuple, in one load."""
    pointers = pointer + vector * VECTOR
    if VECTOR > 1:
        pointers = pointers[:, :, None] + tl.arange(0, VECTOR)[None, None, :]
    if mask is None:
        values = tl.load(pointers)
    else:
        values = tl.load(pointers, mask=mask[:, :, None] if VECTOR > 1 else mask, other=0)
    if VECTOR == 1:
        elements = (values,)
    elif VECTOR == 2:
        elements = tl.split(values)
    else:
        even, odd = tl.split(tl.reshape(values, [vector.shape[0], 1, 2, 2]))
        first, third = tl.split(even)
        second, fourth = tl.split(odd)
        elements = (first, second, third, fourth)
    return elements


@triton.jit
def _select_best_branch(a, a_branch, b, b_branch):
    """NaN is greater than any number, and the lower branch wins a tie."""
    keep_a = (a > b) | ((a == b) & (a_branch < b_branch))
    keep_a |= (a != a) & ((b == b) | (a_branch < b_branch))
    return tl.where(keep_a, a, b), tl.where(keep_a, a_branch, b_branch)


@triton.jit
def clamp_index(index, COUNT: tl.constexpr):
    """Clamp to [0, COUNT), so that a corrupt wiring table cannot address memory out of bounds."""
    return tl.minimum(index.to(tl.uint32), COUNT - 1).to(tl.int32)
