"""The kernels as PyTorch operators, and the eager path that calls them without the dispatcher.

The functions here share their operands: `x` is [rows, in_features], `weight` is
[out_features, in_features] in slot order, `bias` is [out_features], and `inputs` and `branch` are
the tables of `denn.nn.wiring`. `rectify` selects `relu_mean` instead of `max`.
"""

import functools
import importlib.util
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, float32, int32
from torch.autograd import forward_ad

from denn.nn import reference, wiring
from denn.nn.buffers import to_plain_tensor

_HAS_TRITON = importlib.util.find_spec("triton") is not None
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
# The CPU kernels skip the state if it is empty, which makes inference faster.
_EMPTY_STATE = torch.from_numpy(np.empty((0, 0, 0), np.int32))

_WIRING_SCHEMA = "Tensor inputs, Tensor branch, int branches, bool rectify"
torch.library.define(
    "denn::dendritic",
    f"(Tensor x, Tensor weight, Tensor bias, {_WIRING_SCHEMA}) -> (Tensor, Tensor)",
)
torch.library.define(
    "denn::dendritic_backward",
    f"(Tensor grad, Tensor state, Tensor x, Tensor weight, {_WIRING_SCHEMA}, bool needs_x)"
    " -> (Tensor, Tensor, Tensor)",
)
dendritic = torch.ops.denn.dendritic.default
dendritic_backward = torch.ops.denn.dendritic_backward.default


def has_kernel(x: Tensor) -> bool:
    """Return whether there is a kernel for the dtype and device of `x`."""
    return x.dtype is float32 and (x.is_cpu or (x.is_cuda and _HAS_TRITON))


def is_forward_ad_active() -> bool:
    """Return whether tensors may carry tangents, which a kernel would drop."""
    return forward_ad._current_level >= 0


def apply(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    inputs: Tensor,
    branch: Tensor,
    branches: int,
    rectify: bool,
) -> Tensor:
    """Return the output of `dendritic`, bypassing the dispatcher unless something intercepts it."""
    if (
        torch.compiler.is_compiling()
        or not (_is_plain(x) and _is_plain(weight) and _is_plain(bias))
        or torch._C._len_torch_dispatch_stack()  # PyTorch has no public test for a dispatch mode
        or torch.jit.is_tracing()
    ):
        inputs, branch = to_plain_tensor(inputs), to_plain_tensor(branch)
        return dendritic(x, weight, bias, inputs, branch, branches, rectify)[0]
    if torch.is_grad_enabled():
        return _EagerFunction.apply(x, weight, bias, (inputs, branch, branches, rectify))
    state = _EMPTY_STATE if x.is_cpu else None
    return _run_forward(x, weight, bias, inputs, branch, branches, rectify, state)[0]


def compute_reference_output(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    inputs: Tensor,
    branch: Tensor,
    branches: int,
    rectify: bool,
) -> Tensor:
    """Return what `apply` does, for any dtype and device, and differentiable in every mode."""
    _check_operand("inputs", inputs, weight.shape, int32, weight.device)
    _check_operand("branch", branch, weight.shape, int32, weight.device)
    inputs, branch = to_plain_tensor(inputs), to_plain_tensor(branch)
    weight, nonlinearity = wiring.to_input_order(weight, inputs), "relu_mean" if rectify else "max"
    return reference.dendritic_linear(x, weight, branch.long(), bias, branches, nonlinearity)


def compute_reference_gradients(
    grad: Tensor, x: Tensor, weight: Tensor, *wiring_args: Any
) -> tuple[Tensor, Tensor]:
    """Return differentiable gradients of `x` and `weight`, given the output's gradient `grad`."""

    def compute_output(x: Tensor, weight: Tensor) -> Tensor:
        return compute_reference_output(x, weight, x.new_zeros(()), *wiring_args)

    return torch.func.vjp(compute_output, x, weight)[1](grad)


def _is_plain(tensor: Tensor) -> bool:
    """Return whether the memory of `tensor` holds its values, so that a kernel may read it.

    A lazily negated tensor holds their opposites, and a lazy zero, such as the gradient of
    `torch.sgn`, has no memory. The dispatcher materialises both.
    """
    return type(tensor) in _PLAIN_TYPES and not (tensor.is_neg() or tensor._is_zerotensor())


@functools.cache
def _get_backend(
    device: torch.device, shape: tuple[int, int], branches: int, rectify: bool
) -> ModuleType:
    if device.type == "cpu":
        from denn.nn.cpu import launch as cpu

        return cpu
    from denn.nn.cuda import launch as cuda
    from denn.nn.cuda.selfcheck import check_dendritic

    # Triton specialises on these arguments, and on out_features only by divisibility by 16.
    out_features, in_features = shape
    neurons = 16 + out_features % 16 if out_features > 1 else 1
    check_dendritic(device, n=in_features, neurons=neurons, branches=branches, forms=[rectify])
    return cuda


def _check_operand(
    name: str, tensor: Tensor, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device
) -> None:
    if tensor.shape != shape or tensor.dtype is not dtype or tensor.device != device:
        raise ValueError(
            f"{name} is {tensor.dtype} {tuple(tensor.shape)} on {tensor.device}, "
            f"but must be {dtype} {tuple(shape)} on {device}"
        )


def _check_operands(
    x: Tensor, weight: Tensor, inputs: Tensor, branch: Tensor, device: torch.device
) -> tuple[int, int, int]:
    """Return (rows, out_features, in_features). The kernels do no bounds checks of their own."""
    out_features, in_features = shape = inputs.shape
    rows = x.shape[0]
    _check_operand("input", x, (rows, in_features), float32, device)
    _check_operand("weight", weight, shape, float32, device)
    _check_operand("inputs", inputs, shape, int32, device)
    _check_operand("branch", branch, shape, int32, device)
    return rows, out_features, in_features


def _run_forward(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    inputs: Tensor,
    branch: Tensor,
    branches: int,
    rectify: bool,
    state: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    device = x.device
    rows, out_features, in_features = _check_operands(x, weight, inputs, branch, device)
    _check_operand("bias", bias, (out_features,), float32, device)
    y = x.new_empty(rows, out_features)
    if state is None:
        state_shape = wiring.get_state_shape(rows, out_features, branches, rectify)
        state = torch.empty(*state_shape, dtype=int32, device=device)
    if rows:
        _get_backend(device, (out_features, in_features), branches, rectify).forward(
            x.contiguous(),
            weight.contiguous(),
            bias.contiguous(),
            inputs.contiguous(),
            branches,
            rectify,
            y,
            state,
        )
    return y, state


def _run_backward(
    grad: Tensor,
    state: Tensor,
    x: Tensor,
    weight: Tensor,
    inputs: Tensor,
    branch: Tensor,
    branches: int,
    rectify: bool,
    needs_x: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    x, weight = x.contiguous(), weight.contiguous()
    grad_x = torch.empty_like(x) if needs_x else x.new_empty(0)
    grad_weight, grad_bias = torch.empty_like(weight), weight.new_empty(weight.shape[0])
    if not x.shape[0]:
        return grad_x, grad_weight.zero_(), grad_bias.zero_()
    _get_backend(x.device, weight.shape, branches, rectify).backward(
        grad.contiguous(),
        state.contiguous(),
        x,
        weight,
        inputs.contiguous(),
        branch.contiguous(),
        branches,
        rectify,
        grad_x,
        grad_weight,
        grad_bias,
    )
    return grad_x, grad_weight, grad_bias


def _compute_gradients(ctx: Any, grad: Tensor, is_eager: bool) -> tuple[Tensor | None, ...]:
    """Return the gradients of `x`, `weight` and `bias`."""
    state, x, weight = ctx.saved_tensors
    needs_x, _, needs_bias = ctx.needs_input_grad[:3]
    if torch.is_grad_enabled() or is_forward_ad_active():
        grad_x, grad_weight = compute_reference_gradients(grad, x, weight, *ctx.wiring_args)
        grad_bias = grad.sum(0)
    else:
        # A batched gradient, as in `jacobian(vectorize=True)`, has no storage of its own.
        is_plain = is_eager and _is_plain(grad) and torch._C._has_storage(grad)
        run: Callable[..., Any] = _run_backward if is_plain else dendritic_backward
        grad_x, grad_weight, grad_bias = run(grad, state, x, weight, *ctx.wiring_args, needs_x)
    return grad_x if needs_x else None, grad_weight, grad_bias if needs_bias else None


class _EagerFunction(torch.autograd.Function):
    """`dendritic` without the dispatcher, whose overhead exceeds the run time of a small layer."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, wiring_args: Any) -> Tensor:
        y, state = _run_forward(x, weight, bias, *wiring_args)
        ctx.save_for_backward(state, x, weight)
        # The tables skip autograd's version check, because DistributedDataParallel rewrites every
        # buffer before each forward pass.
        ctx.wiring_args = wiring_args
        return y

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return *_compute_gradients(ctx, grads[0], True), None


@torch.library.impl("denn::dendritic", ("cpu", "cuda"))
def _run_forward_operator(*operands: Any) -> tuple[Tensor, Tensor]:
    if is_forward_ad_active():
        raise NotImplementedError(
            "a traced or exported DendriticLinear does not support forward-mode differentiation"
        )
    # The state is an output of the operator, so its padding must be deterministic.
    state = _allocate_outputs(*operands)[1].zero_()
    return _run_forward(*operands, state=state)  # type: ignore[misc]


@torch.library.impl("denn::dendritic_backward", ("cpu", "cuda"))
def _run_backward_operator(
    grad: Tensor,
    state: Tensor,
    x: Tensor,
    weight: Tensor,
    inputs: Tensor,
    branch: Tensor,
    branches: int,
    rectify: bool,
    needs_x: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    rows, out_features, _ = _check_operands(x, weight, inputs, branch, x.device)
    state_shape = wiring.get_state_shape(rows, out_features, branches, rectify)
    _check_operand("gradient", grad, (rows, out_features), float32, x.device)
    _check_operand("state", state, state_shape, int32, x.device)
    return _run_backward(grad, state, x, weight, inputs, branch, branches, rectify, needs_x)


@torch.library.register_fake("denn::dendritic")
def _allocate_outputs(x: Tensor, weight: Tensor, *args: Any) -> tuple[Tensor, Tensor]:
    rows, out_features, (branches, rectify) = x.shape[0], weight.shape[0], args[-2:]
    state_shape = wiring.get_state_shape(rows, out_features, branches, rectify)
    return x.new_empty(rows, out_features), x.new_empty(state_shape, dtype=int32)


@torch.library.register_fake("denn::dendritic_backward")
def _allocate_gradients(
    grad: Tensor, state: Tensor, x: Tensor, weight: Tensor, *args: Any
) -> tuple[Tensor, Tensor, Tensor]:
    needs_x = args[-1]
    grad_x = x.new_empty(x.shape if needs_x else 0)
    return grad_x, weight.new_empty(weight.shape), weight.new_empty(weight.shape[0])


def _save_operator_context(
    ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]
) -> None:
    x, weight, _, *ctx.wiring_args = inputs
    ctx.save_for_backward(output[1], x, weight)
    ctx.set_materialize_grads(False)


def _differentiate_operator(ctx: Any, grad: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    gradients = (None, None, None) if grad is None else _compute_gradients(ctx, grad, False)
    return *gradients, None, None, None, None


torch.library.register_autograd(
    "denn::dendritic", _differentiate_operator, setup_context=_save_operator_context
)
