"""Converts a network's hidden layers to the representation that the exact counter reads."""

import numpy as np
import torch
from torch import nn

from denn.nn.layer import DendriticLinear
from denn.training.layers import Maxout, UnpooledMaxout
from denn.transitions.exact import PiecewiseLayer


@torch.no_grad()
def extract_pieces(hidden: nn.Sequential) -> list[PiecewiseLayer]:
    """Convert each block of `hidden`. Raises ValueError for one that is not piecewise linear."""
    return [_convert_block(*block.children()) for block in hidden]


def _convert_block(layer: nn.Module, *following: nn.Module) -> PiecewiseLayer:
    if isinstance(layer, DendriticLinear) and layer.nonlinearity == "max":
        weight, branch = layer.synapses()
        piece_count = min(layer.branches, layer.in_features + 1)  # empty branches are identical
        return _create_layer(weight[:, None], branch, layer.bias[:, None].expand(-1, piece_count))
    if isinstance(layer, Maxout):
        shape, is_pooled = (layer.units, layer.d), not isinstance(layer, UnpooledMaxout)
        return _create_layer(layer.weight.unflatten(0, shape), 0, layer.bias.view(shape), is_pooled)
    weight, bias = layer.get_parameter("weight").double(), layer.get_parameter("bias").double()
    if following and isinstance(norm := following[0], nn.BatchNorm1d):
        mean, variance = norm.get_buffer("running_mean"), norm.get_buffer("running_var")
        gain = norm.weight / (variance.double() + norm.eps).sqrt()
        weight, bias = weight * gain[:, None], (bias - mean) * gain + norm.bias
        following = following[1:]
    if [type(module) for module in following] != [nn.ReLU]:
        names = ", ".join(type(module).__name__ for module in (layer, *following))
        raise ValueError(
            f"only ReLU, BN-ReLU, Maxout and `max` dendrites can be counted exactly, not {names}"
        )
    # A ReLU is the maximum of zero and the weighted sum.
    return _create_layer(weight[:, None], 1, torch.stack([torch.zeros_like(bias), bias], dim=1))


def _create_layer(
    weight: torch.Tensor,
    first_piece: torch.Tensor | int,
    bias: torch.Tensor,
    is_pooled: bool = True,
) -> PiecewiseLayer:
    piece_indices = np.empty((weight.shape[0], weight.shape[2]), np.int32)
    piece_indices[:] = np.asarray(first_piece)
    bias_array = np.array(bias.detach().double().numpy(), order="C")
    return PiecewiseLayer(
        weight.detach().contiguous().numpy(), piece_indices, bias_array, is_pooled
    )
