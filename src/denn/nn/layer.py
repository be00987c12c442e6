"""The `DendriticLinear` module."""

import math
import operator
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

from denn.nn import loading, ops, reference, sharding, transforms
from denn.nn.buffers import IndexBuffer
from denn.nn.wiring import (
    build_tables,
    check_assignment,
    sample_wiring,
    to_input_order,
    to_slot_order,
)

_BUFFER_NAMES = ("inputs", "branch", "config")


class DendriticLinear(nn.Module):
    """A layer whose neurons each partition the inputs into `branches` disjoint branches.

    A branch computes the weighted sum of its inputs, and a neuron combines its branches with
    `nonlinearity`. The layer has as many parameters as `nn.Linear(in_features, out_features)`, and
    needs no activation function after it.

    Args:
        in_features: The size of each input sample.
        out_features: The number of neurons.
        branches: The number of branches of a neuron, which is `d` in the paper.
        nonlinearity: "max" outputs the largest branch sum plus the bias, "relu_mean" the mean of
            the rectified branch sums plus the bias, and "relu_relu" that value rectified.
        bias: Whether the layer learns an additive bias.
        wiring: The branch of each input, as integers of shape [out_features, in_features], or
            [in_features] for one partition that all neurons share. The branch sizes must be those
            of `torch.arange(in_features) % branches`. By default each neuron gets a random
            partition, which follows `torch.manual_seed`.
        device: The device of the parameters and buffers.
        dtype: The dtype of the parameters.

    Shape:
        - Input: [*, in_features], with any number of leading dimensions.
        - Output: [*, out_features].

    Attributes:
        weight: [out_features, in_features], stored branch after branch. `synapses()` returns it in
            input order.
        bias: [out_features], or None.

    Example:
        >>> layer = DendriticLinear(784, 512, branches=16)
        >>> layer(torch.randn(8, 784)).shape
        torch.Size([8, 512])
    """

    bias: nn.Parameter
    inputs: Tensor
    branch: Tensor
    config: Tensor

    # The user's `wiring`, which `reset_parameters` keeps.
    _fixed_branch: Tensor | None = None
    # The wiring while the buffers are on the meta device, for `to_empty` to restore.
    _offloaded_branch: Tensor | None = None
    _is_wiring_compared_across_ranks = False

    def __init__(
        self,
        in_features: int,
        out_features: int,
        branches: int,
        nonlinearity: str = "max",
        *,
        bias: bool = True,
        wiring: Tensor | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        reference.check_nonlinearity(nonlinearity)
        self.in_features = _check_positive_integer("in_features", in_features)
        self.out_features = _check_positive_integer("out_features", out_features)
        self.branches = _check_positive_integer("branches", branches)
        self.nonlinearity = nonlinearity
        if wiring is not None:
            self._fixed_branch = check_assignment(
                wiring, self.in_features, self.out_features, self.branches
            )
        shape = (self.out_features, self.in_features)
        self.weight = nn.Parameter(torch.empty(shape, device=device, dtype=dtype))
        self.register_parameter("bias", None)
        if bias:
            self.bias = nn.Parameter(torch.empty(self.out_features, device=device, dtype=dtype))
        self._set_buffer("inputs", torch.empty(shape, device=device, dtype=torch.int32))
        self._set_buffer("branch", torch.empty(shape, device=device, dtype=torch.int32))
        self._reset_config()
        self.register_forward_pre_hook(_disable_transformer_fast_path)
        self.reset_parameters()

    @classmethod
    def from_linear(
        cls,
        linear: nn.Linear,
        branches: int,
        nonlinearity: str = "max",
        *,
        wiring: Tensor | None = None,
    ) -> Self:
        """Create a layer in which each synapse has a copy of the weight that it has in `linear`.

        A neuron's branch sums add up to the output of `linear` without its bias, so the two layers
        compute the same function only for `branches=1` and "max". The bias, device, dtype, training
        mode and `requires_grad` flags are those of `linear`.

        Args:
            linear: The layer to copy, which is not modified.
            branches: As for the constructor.
            nonlinearity: As for the constructor.
            wiring: As for the constructor.

        Example:
            >>> linear = nn.Linear(6, 4)
            >>> layer = DendriticLinear.from_linear(linear, branches=2)
            >>> torch.equal(layer.synapses()[0], linear.weight)
            True
        """
        if not isinstance(linear, nn.Linear):
            raise TypeError(f"linear must be an nn.Linear, got {type(linear).__name__}")
        weight = linear.weight
        layer = cls(
            linear.in_features,
            linear.out_features,
            branches,
            nonlinearity,
            bias=linear.bias is not None,
            wiring=wiring,
            device=weight.device,
            dtype=weight.dtype,
        )
        layer.weight = nn.Parameter(to_slot_order(weight.detach(), layer.inputs))
        layer.weight.requires_grad_(weight.requires_grad)
        if linear.bias is not None:
            layer.bias = nn.Parameter(linear.bias.detach().clone(), linear.bias.requires_grad)
        return layer.train(linear.training)

    def reset_parameters(self) -> None:
        """Sample new weights and, unless `wiring` was given, a new wiring. Zero the bias.

        The weights are uniform, with the bound of `nn.Linear` for the inputs of one branch.
        """
        if self._fixed_branch is None:
            inputs, branch = sample_wiring(self.in_features, self.out_features, self.branches)
        else:
            inputs, branch = build_tables(self._fixed_branch)
        self.inputs.copy_(inputs)
        self.branch.copy_(branch)
        self._offloaded_branch = branch if self.branch.is_meta else None
        self._is_wiring_compared_across_ranks = False
        bound = 1 / math.sqrt(max(1, self.in_features / self.branches))
        nn.init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def synapses(self) -> tuple[Tensor, Tensor]:
        """Return the weight and the branch index of each synapse, in input order.

        Returns:
            A differentiable copy of the weights, and the int64 branch indices. Both are
            [out_features, in_features].

        Example:
            >>> layer = DendriticLinear(4, 1, branches=2, wiring=torch.tensor([0, 1, 1, 0]))
            >>> layer.synapses()[1]
            tensor([[0, 1, 1, 0]])
        """
        return to_input_order(self.weight, self.inputs), self.branch.long()

    def forward(self, x: Tensor) -> Tensor:
        """Map `x` of shape [*, in_features] to the output of shape [*, out_features]."""
        if x.is_nested:
            return self._forward_nested(x)
        # Python time bounds a step on a GPU, and `Module.__getattr__` costs microseconds. Pruning
        # and parametrizations move a tensor out of `_parameters`.
        parameters: dict[str, Any] = self._parameters
        weight = parameters["weight"] if "weight" in parameters else self.weight  # noqa: SIM401
        bias = parameters["bias"] if "bias" in parameters else self.bias  # noqa: SIM401
        shape = x.shape
        if not shape or shape[-1] != self.in_features:
            raise ValueError(
                f"input has shape {tuple(shape)}, but the layer takes (*, {self.in_features})"
            )
        if x.dtype is not weight.dtype or x.device != weight.device:
            x = _autocast_input(x, weight)
        if len(shape) != 2:
            x = x.reshape(-1, self.in_features)
        if bias is None:
            bias = weight.new_zeros(self.out_features)

        compute: Callable[..., Tensor] = ops.apply
        if not ops.has_kernel(x) or ops.is_forward_ad_active():
            compute = ops.compute_reference_output
        elif torch._C._are_functorch_transforms_active():
            compute = transforms.apply
        buffers, rectify = self._buffers, self.nonlinearity != "max"
        y = compute(x, weight, bias, buffers["inputs"], buffers["branch"], self.branches, rectify)
        if self.nonlinearity == "relu_relu":
            y = y.relu()
        return y if len(shape) == 2 else y.reshape(*shape[:-1], self.out_features)

    def extra_repr(self) -> str:
        """Return the constructor's arguments, for `repr`."""
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"branches={self.branches}, nonlinearity={self.nonlinearity!r}, "
            f"bias={self.bias is not None}"
        )

    def _forward_nested(self, x: Any) -> Tensor:
        """Apply the layer to a nested tensor, which nn.TransformerEncoder makes of padded input."""
        if x.layout == torch.jagged:
            ragged_dim = next(dim for dim, size in enumerate(x.shape) if not isinstance(size, int))
            return torch.nested.nested_tensor_from_jagged(
                self.forward(x.values()), x.offsets(), x.lengths(), ragged_dim
            )
        return torch.nested.as_nested_tensor([self.forward(part) for part in x.unbind()])

    def _set_buffer(self, name: str, indices: Tensor) -> None:
        # Other subclasses, such as fake and distributed tensors, must keep their type.
        is_plain = type(indices) is Tensor
        self.register_buffer(name, indices.as_subclass(IndexBuffer) if is_plain else indices)

    def _reset_config(self) -> None:
        config = loading.encode_config(self.branches, self.nonlinearity)
        self._set_buffer("config", config.to(self.inputs.device))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Move the buffers, but keep their values, which `type` and `to_empty` would destroy."""
        inputs, branch = self.inputs, self.branch
        super()._apply(fn, recurse)
        if self.inputs is inputs:
            return self
        device = self.inputs.device
        if device.type == "meta" and not branch.is_meta:
            self._offloaded_branch = branch.cpu()
        elif device.type != "meta" and branch.is_meta:
            if self._offloaded_branch is None:
                inputs, branch = sample_wiring(self.in_features, self.out_features, self.branches)
            else:
                inputs, branch = build_tables(self._offloaded_branch)
            self._offloaded_branch = None
        self._set_buffer("inputs", inputs.to(device))
        self._set_buffer("branch", branch.to(device))
        self._reset_config()
        return self

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        *_, error_messages = args
        names = [name for name in ("weight", *_BUFFER_NAMES) if prefix + name in state_dict]
        state = {name: state_dict[prefix + name] for name in names}
        try:
            buffers = loading.read_buffers(state, self.branches, self.nonlinearity)
        except ValueError as error:
            error_messages.append(f"cannot load {prefix}weight: {error}")
            return
        state_dict = state_dict | {prefix + name: buffer for name, buffer in buffers.items()}
        super()._load_from_state_dict(state_dict, prefix, *args)
        for name in _BUFFER_NAMES:  # `assign=True` replaces them with plain tensors
            self._set_buffer(name, self.get_buffer(name))
        self._is_wiring_compared_across_ranks = False
        if not self.branch.is_meta:
            self._offloaded_branch = None

    def __setattr__(self, name: str, value: Any) -> None:
        # `fully_shard` swaps in the gathered weight on all ranks, so a collective is safe here.
        if name == "weight" and not self._is_wiring_compared_across_ranks:
            mesh = getattr(self._parameters.get(name), "device_mesh", None)
            if mesh is not None and not hasattr(value, "device_mesh"):
                sharding.check_same_wiring(self.inputs, mesh)
                self._is_wiring_compared_across_ranks = True
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for name in ("inputs", "branch"):  # they are pickled as plain tensors
            self._set_buffer(name, self.get_buffer(name))
        self._reset_config()
        if not self._forward_pre_hooks:
            self.register_forward_pre_hook(_disable_transformer_fast_path)


def _disable_transformer_fast_path(module: nn.Module, args: tuple[Any, ...]) -> None:
    """Do nothing: any hook stops nn.TransformerEncoderLayer from using `weight` as nn.Linear's."""


@nn.modules.module.register_module_module_registration_hook
def _check_parent_module(parent: nn.Module, name: str, child: nn.Module | None) -> None:
    """Refuse the PyTorch modules that always use a child's `weight` instead of calling it."""
    if isinstance(child, DendriticLinear):
        linear_loss = getattr(nn, "LinearCrossEntropyLoss", ())  # absent from PyTorch 2.11
        if (name == "out_proj" and isinstance(parent, nn.MultiheadAttention)) or (
            name == "linear" and isinstance(parent, linear_loss)
        ):
            raise TypeError(
                f"DendriticLinear cannot be the {name} of {type(parent).__name__}, which computes "
                f"a dense product with {name}.weight and never calls the layer"
            )


def _autocast_input(x: Tensor, weight: Tensor) -> Tensor:
    """Cast a half-precision `x` to the dtype of `weight` under autocast, and raise otherwise."""
    if x.device != weight.device:
        raise ValueError(f"input is on {x.device}, but the layer is on {weight.device}")
    if x.dtype in (torch.float16, torch.bfloat16) and torch.is_autocast_enabled(x.device.type):
        return x.to(weight.dtype)
    raise TypeError(f"input is {x.dtype}, but the layer's weights are {weight.dtype}")


def _check_positive_integer(name: str, value: int) -> int:
    if not hasattr(value, "__index__") or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if value < 1:
        raise ValueError(f"{name} must be at least 1, got {value}")
    return operator.index(value)
