"""Dense, Maxout and SELU layers, with faster kernels than PyTorch's defaults."""

import functools
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from denn.nn import ops

_HAS_ONEDNN = (
    torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()
)
_ONEDNN_MIN_MULTIPLICATIONS = 2**21
_CUDA_MAXOUT_MAX_INPUTS = 16  # with more, a dense product is the faster Maxout on a GPU


def _compute_onednn_linear(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `a @ b.T + bias`. On AMD processors oneDNN is twice as fast as `torch.mm`'s MKL."""
    return torch.ops.mkldnn._linear_pointwise.default(a, b, bias, "none", [], "")


class _LinearFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _compute_onednn_linear(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        return _compute_linear_gradients(grad, x, weight, ctx.needs_input_grad[0])


def _compute_linear_gradients(
    grad: Tensor, x: Tensor, weight: Tensor, needs_x: bool
) -> tuple[Tensor | None, Tensor, Tensor]:
    return (
        _compute_onednn_linear(grad, weight.T) if needs_x else None,
        _compute_onednn_linear(grad.T, x.T),
        grad.sum(0),
    )


class Dense(nn.Module):
    """`nn.Linear` with uninitialised weights, computed by oneDNN where that is faster."""

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(out_features, in_features))
        self.bias = nn.Parameter(torch.zeros(out_features))

    def forward(self, x: Tensor) -> Tensor:
        has_kernel = _HAS_ONEDNN and x.is_cpu and x.dtype == torch.float32
        if has_kernel and len(x) * self.weight.numel() >= _ONEDNN_MIN_MULTIPLICATIONS:
            return _LinearFunction.apply(x, self.weight, self.bias)
        return nn.functional.linear(x, self.weight, self.bias)


@functools.cache
def _get_maxout_backend(device: torch.device, n: int) -> ModuleType:
    if device.type == "cpu":
        from denn.nn.cpu import maxout as cpu

        return cpu
    from denn.nn.cuda import maxout as cuda
    from denn.nn.cuda.selfcheck import check_maxout

    check_maxout(device, n=n)
    return cuda


class _MaxoutFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, units: int) -> Tensor:
        y, winners = _get_maxout_backend(x.device, x.shape[1]).forward(x, weight, bias, units)
        ctx.save_for_backward(winners, x, weight)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, Tensor, None]:
        needs_x = ctx.needs_input_grad[0]
        winners, x, weight = ctx.saved_tensors
        if _HAS_ONEDNN and x.is_cpu and len(weight) == 2 * len(winners):
            # With two kernels, a dense product is faster than the sparse kernel.
            second_grad = grad * winners[:, : len(x)].T
            kernel_grads = torch.stack([grad - second_grad, second_grad], dim=2).flatten(1)
            return *_compute_linear_gradients(kernel_grads, x, weight, needs_x), None
        backend = _get_maxout_backend(x.device, x.shape[1])
        grad_x, grad_weight, grad_bias = backend.backward(
            grad.contiguous(), winners, x, weight, needs_x
        )
        return grad_x if needs_x else None, grad_weight, grad_bias, None


class Maxout(Dense):
    """Each unit is the largest of `d` dense kernels, which are adjacent rows of `weight`."""

    def __init__(self, in_features: int, units: int, d: int) -> None:
        super().__init__(in_features, units * d)
        self.units, self.d = units, d

    def compute_kernel_outputs(self, x: Tensor) -> Tensor:
        """Return the outputs before pooling, as [rows, units, d]."""
        return super().forward(x).unflatten(1, (self.units, self.d))

    def forward(self, x: Tensor) -> Tensor:
        rows, n = x.shape
        has_kernel = ops.has_kernel(x) and (x.is_cpu or n <= _CUDA_MAXOUT_MAX_INPUTS)
        if has_kernel and rows and n == self.weight.shape[1]:
            return _MaxoutFunction.apply(x.contiguous(), self.weight, self.bias, self.units)
        return self.compute_kernel_outputs(x).max(dim=2).values


class UnpooledMaxout(Maxout):
    """The first layer of the authors' A2 network: it outputs every kernel, without pooling."""

    def forward(self, x: Tensor) -> Tensor:
        return self.compute_kernel_outputs(x).flatten(1)


class Selu(nn.Module):
    """`nn.SELU` spends half of an SNN's step in expm1; exp is seven times as fast."""

    SCALE, ALPHA = 1.0507009873554805, 1.6732632423543772

    def forward(self, x: Tensor) -> Tensor:
        positive = x.relu()
        return torch.add(positive, (x - positive).exp() - 1, alpha=self.ALPHA) * self.SCALE
