"""The kernels under the function transforms of `torch.func`. The operands are those of `ops`.

These autograd functions pass no kernel state from the forward pass to the backward pass, because
`vmap` cannot split it by row. The backward pass recomputes it.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from denn.nn import ops

BatchDims = tuple[int | None, ...]


def apply(*operands: Any) -> Tensor:
    """Return what `ops.apply` does, while a function transform is active."""
    if torch.compiler.is_compiling():  # it would ignore the `vmap` rules below
        return ops.compute_reference_output(*operands)
    return _Forward.apply(*operands)


class _Forward(torch.autograd.Function):
    @staticmethod
    def forward(*operands: Any) -> Tensor:
        return ops.dendritic(*operands)[0]

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, weight, _, *tables, ctx.branches, ctx.rectify = inputs
        ctx.save_for_backward(x, weight, *tables)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        operands = grads[0], *ctx.saved_tensors, ctx.branches, ctx.rectify
        needs_x, needs_weight = ctx.needs_input_grad[:2]
        if ops.is_forward_ad_active():
            grad_x, grad_weight = ops.compute_reference_gradients(*operands)
        else:
            grad_x, grad_weight = _Backward.apply(*operands, needs_x, needs_weight)
        return (
            grad_x if needs_x else None,
            grad_weight if needs_weight else None,
            grads[0].sum(0),
            *[None] * 4,
        )

    @staticmethod
    def vmap(info: Any, in_dims: BatchDims, *operands: Any) -> tuple[Tensor, int]:
        if any(dim is not None for dim in in_dims[1:]):
            return torch.stack(_map_batch(_Forward.apply, info.batch_size, in_dims, operands)), 0
        x = _move_batch_first(operands[0], in_dims[0], info.batch_size)
        return _Forward.apply(x.flatten(0, 1), *operands[1:]).unflatten(0, x.shape[:2]), 0


class _Backward(torch.autograd.Function):
    """Maps (grad, x, weight, ..., needs_x, needs_weight) to the gradients of `x` and `weight`.

    A gradient that is not needed is empty.
    """

    @staticmethod
    def forward(*operands: Any) -> tuple[Tensor, Tensor]:
        grad, x, weight, *wiring_args, needs_x, needs_weight = operands
        _, state = ops.dendritic(x, weight, weight.new_zeros(weight.shape[0]), *wiring_args)
        grad_x, grad_weight, _ = ops.dendritic_backward(
            grad, state, x, weight, *wiring_args, needs_x
        )
        return grad_x, grad_weight if needs_weight else weight.new_empty(0)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        *tensors, ctx.branches, ctx.rectify, ctx.needs_x, ctx.needs_weight = inputs
        ctx.save_for_backward(*tensors)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        grad, x, weight, *tables = ctx.saved_tensors

        def compute_gradients(*tensors: Tensor) -> tuple[Tensor, Tensor]:
            return ops.compute_reference_gradients(*tensors, *tables, ctx.branches, ctx.rectify)

        cotangents = (
            grads[0] if ctx.needs_x else torch.zeros_like(x),
            grads[1] if ctx.needs_weight else torch.zeros_like(weight),
        )
        return *torch.func.vjp(compute_gradients, grad, x, weight)[1](cotangents), *[None] * 6

    @staticmethod
    def vmap(info: Any, in_dims: BatchDims, *operands: Any) -> tuple[Any, BatchDims]:
        needs_x, needs_weight = operands[-2:]
        if needs_weight or not needs_x or any(dim is not None for dim in in_dims[2:]):
            results = _map_batch(_Backward.apply, info.batch_size, in_dims, operands)
            return tuple(map(torch.stack, zip(*results, strict=True))), (0, 0)
        grad, x = (_move_batch_first(operands[i], in_dims[i], info.batch_size) for i in (0, 1))
        grad_x, grad_weight = _Backward.apply(grad.flatten(0, 1), x.flatten(0, 1), *operands[2:])
        return (grad_x.view(x.shape), grad_weight), (0, None)


def _move_batch_first(tensor: Tensor, dim: int | None, batch_size: int) -> Tensor:
    return tensor.expand(batch_size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)


def _map_batch(
    function: Callable[..., Any], batch_size: int, in_dims: BatchDims, operands: tuple[Any, ...]
) -> list[Any]:
    """Call `function` once for each index of the batch dimension."""
    columns = [
        [operand] * batch_size if dim is None else operand.unbind(dim)
        for operand, dim in zip(operands, in_dims, strict=True)
    ]
    return list(map(function, *columns))
