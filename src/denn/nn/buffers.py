"""Integer buffers that keep their values when other code averages or casts them."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._mode_utils import no_dispatch


class IndexBuffer(Tensor):
    """An int32 tensor that does not truncate floating-point values written to it.

    The wiring must be a buffer, so that DistributedDataParallel broadcasts it and `torch.func`
    swaps it. But weight averaging runs `buffer.copy_(decay * buffer + (1 - decay) * other)`, and
    truncating 6.9999995 to 6 would rewire the layer. Operators treat this class as a plain tensor,
    at no cost, and return plain tensors. It is pickled as a plain tensor.
    """

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def copy_(self, other: Tensor, non_blocking: bool = False) -> Tensor:
        return super().copy_(self._convert_to_indices(other), non_blocking)

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(value, Tensor) and value.is_floating_point():
            value = self[index].as_subclass(IndexBuffer)._convert_to_indices(value)
        super().__setitem__(index, value)

    def detach(self) -> Tensor:
        return self.as_subclass(IndexBuffer)

    @property
    def data(self) -> Tensor:
        return super().data.as_subclass(IndexBuffer)

    @data.setter
    def data(self, value: Tensor) -> None:
        Tensor.data.__set__(self, self._convert_to_indices(value))  # type: ignore[attr-defined]

    def __repr__(self) -> str:  # type: ignore[override]
        return repr(self.as_subclass(Tensor))

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return self.clone().as_subclass(IndexBuffer)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.as_subclass(Tensor).__reduce_ex__(protocol)

    def _convert_to_indices(self, values: Tensor) -> Tensor:
        if not isinstance(values, Tensor) or not values.is_floating_point():
            return values
        current = self.to(values.device)
        if matches_indices(values, current):
            return current
        rounded = values.round()
        if values.element_size() < 4 or not matches_indices(values, rounded):
            raise ValueError(
                f"cannot write {values.dtype} values that are not exact indices to a buffer of "
                "DendriticLinear; layers can be averaged only if they have the same wiring"
            )
        return rounded.int()


def to_plain_tensor(tensor: Tensor) -> Tensor:
    """Return an IndexBuffer as a plain alias: `make_fx` and fake modes refuse other subclasses."""
    if torch.compiler.is_compiling() or type(tensor) is not IndexBuffer:
        return tensor
    with no_dispatch():
        return tensor.as_subclass(Tensor)


def matches_indices(values: Tensor, indices: Tensor) -> bool:
    """Return whether `values` equal `indices`, up to the rounding error of an average or a cast."""
    if values.shape != indices.shape:
        return False
    if not values.is_floating_point():
        return bool((values == indices).all())
    tolerance = max(1e-5, 2 * torch.finfo(values.dtype).eps)
    return torch.allclose(values.float(), indices.float(), rtol=tolerance, atol=0)
