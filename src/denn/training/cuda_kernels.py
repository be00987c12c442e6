# mypy: ignore-errors
"""Triton kernels for the parts of a training step outside the network: the loss and Adam."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from denn.nn.cuda import COMPILE_OPTIONS

# PyTorch's fused Adam gives a block 65,536 elements, which leaves most of a GPU idle here.
ADAM_BLOCK_SIZE = 1024


@triton.jit
def adam_kernel(
    weight_ptrs,
    grad_ptrs,
    exp_avg_ptrs,
    exp_avg_sq_ptrs,
    sizes,
    coefficients_ptr,
    BETA1: tl.constexpr,
    BETA2: tl.constexpr,
    EPSILON: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
):
    """Update every tensor in one launch; programs take the tensors' blocks in order."""
    decay, step_size = tl.load(coefficients_ptr), tl.load(coefficients_ptr + 1)
    bias_correction = tl.load(coefficients_ptr + 2)
    block = tl.program_id(0)
    for i in tl.static_range(len(sizes)):
        block_count = (sizes[i] + BLOCK_SIZE - 1) // BLOCK_SIZE
        if (block >= 0) & (block < block_count):
            offsets = block.to(tl.int64) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
            mask = offsets < sizes[i]
            grad = tl.load(grad_ptrs[i] + offsets, mask, 0.0)
            weight = tl.load(weight_ptrs[i] + offsets, mask, 0.0)
            exp_avg = tl.load(exp_avg_ptrs[i] + offsets, mask, 0.0)
            exp_avg_sq = tl.load(exp_avg_sq_ptrs[i] + offsets, mask, 0.0)
            exp_avg = BETA1 * exp_avg + (1 - BETA1) * grad
            exp_avg_sq = BETA2 * exp_avg_sq + (1 - BETA2) * grad * grad
            # Triton's default square root and division are approximate.
            denominator = tl.div_rn(tl.sqrt_rn(exp_avg_sq), bias_correction) + EPSILON
            weight = weight * decay - tl.div_rn(step_size * exp_avg, denominator)
            tl.store(weight_ptrs[i] + offsets, weight, mask)
            tl.store(exp_avg_ptrs[i] + offsets, exp_avg, mask)
            tl.store(exp_avg_sq_ptrs[i] + offsets, exp_avg_sq, mask)
        block -= block_count


def apply_adam(
    weights: list[Tensor],
    grads: list[Tensor],
    exp_avgs: list[Tensor],
    exp_avg_sqs: list[Tensor],
    coefficients: Tensor,
    betas: tuple[float, float],
    epsilon: float,
) -> None:
    """Take one Adam step in place.

    `coefficients` holds the weight decay factor, the bias-corrected learning rate, and the square
    root of the second moment's bias correction.
    """
    sizes = tuple(weight.numel() for weight in weights)
    adam_kernel[(sum(triton.cdiv(size, ADAM_BLOCK_SIZE) for size in sizes),)](
        tuple(weights),
        tuple(grad.contiguous() for grad in grads),
        tuple(exp_avgs),
        tuple(exp_avg_sqs),
        sizes,
        coefficients,
        *betas,
        epsilon,
        ADAM_BLOCK_SIZE,
        **COMPILE_OPTIONS,
    )


@triton.jit(do_not_specialize=["class_count"], do_not_specialize_on_alignment=["labels_ptr"])
def cross_entropy_gradient_kernel(
    logits_ptr, labels_ptr, out_ptr, class_count, scale, BLOCK_CLASSES: tl.constexpr
):
    """Write `scale * (softmax(logits) - one_hot(label))` for one row."""
    row, column = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK_CLASSES)
    offsets, mask = row * class_count + column, column < class_count
    logits = tl.load(logits_ptr + offsets, mask, float("-inf"))
    exponentials = tl.exp(logits - tl.max(logits, axis=0))
    probabilities = tl.div_rn(exponentials, tl.sum(exponentials, axis=0))
    is_label = column == tl.load(labels_ptr + row)
    tl.store(out_ptr + offsets, (probabilities - is_label.to(tl.float32)) * scale, mask)


def compute_cross_entropy_gradient(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the gradient of the mean cross-entropy: one launch, where autograd takes seven."""
    logits = logits.contiguous()
    (row_count, class_count), gradient = logits.shape, torch.empty_like(logits)
    cross_entropy_gradient_kernel[(row_count,)](
        logits,
        labels,
        gradient,
        class_count,
        1 / row_count,
        triton.next_power_of_2(class_count),
        num_warps=1,
        **COMPILE_OPTIONS,
    )
    return gradient
