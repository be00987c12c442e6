"""The forward and backward passes of the dendritic layer on a GPU."""

import functools
from typing import NamedTuple

import torch
from torch import Tensor

from denn.nn.cuda import tiles
from denn.nn.cuda.backward import input_gradient_kernel, permute_kernel, weight_gradient_kernel
from denn.nn.cuda.forward import dendritic_forward_kernel, pack_input_kernel
from denn.nn.cuda.launcher import Launcher

PACK_BLOCK_INPUTS = 64
PERMUTE_BLOCK_SLOTS = 1024


class Launchers(NamedTuple):
    """The kernels for one shape of layer."""

    pack_input: Launcher
    forward: Launcher
    weight_gradient: Launcher
    gather: Launcher
    gather_and_scatter: Launcher
    input_gradient: Launcher


@functools.cache
def get_launchers(
    device_index: int, in_features: int, out_features: int, branches: int, rectify: bool
) -> Launchers:
    """Return the launchers for one shape of layer on one device."""
    forward_tiles = tiles.select_forward_tiles(in_features, branches)
    # The gradients of `max` don't read D, so all values of it share one compilation.
    backward_shape = {"N": in_features, "D": branches if rectify else 1, "RECTIFY": rectify}
    permute_shape = {"N": in_features, "BLOCK_SLOTS": PERMUTE_BLOCK_SLOTS, "num_warps": 8}
    return Launchers(
        pack_input=Launcher(
            pack_input_kernel,
            N=in_features,
            BLOCK_ROWS=forward_tiles["BLOCK_ROWS"],
            BLOCK_INPUTS=PACK_BLOCK_INPUTS,
        ),
        forward=Launcher(
            dendritic_forward_kernel, N=in_features, D=branches, RECTIFY=rectify, **forward_tiles
        ),
        weight_gradient=Launcher(
            weight_gradient_kernel,
            **backward_shape,
            **tiles.select_weight_gradient_tiles(in_features, out_features),
        ),
        gather=Launcher(permute_kernel, SCATTER_WEIGHT=False, **permute_shape),
        gather_and_scatter=Launcher(permute_kernel, SCATTER_WEIGHT=True, **permute_shape),
        input_gradient=Launcher(
            input_gradient_kernel, **backward_shape, **tiles.INPUT_GRADIENT_TILES
        ),
    )


def count_blocks(size: int, block_size: int) -> int:
    """Return how many blocks cover `size`. `triton.cdiv` takes microseconds on the host."""
    return -(-size // block_size)


def forward(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    inputs: Tensor,
    branches: int,
    rectify: bool,
    y: Tensor,
    state: Tensor,
) -> None:
    """Write the layer's output to `y`, and what `backward` needs to `state`."""
    row_count, (neuron_count, n) = x.shape[0], weight.shape
    launchers = get_launchers(x.get_device(), n, neuron_count, branches, rectify)
    constants = launchers.forward.constants
    row_block_count = count_blocks(row_count, constants["BLOCK_ROWS"])
    packed = x.new_empty(row_block_count * n * constants["BLOCK_ROWS"])
    with torch.cuda.device_of(x):
        launchers.pack_input(
            row_block_count * count_blocks(n, PACK_BLOCK_INPUTS), (x, packed), row_count
        )
        launchers.forward(
            row_block_count * count_blocks(neuron_count, constants["BLOCK_NEURONS"]),
            (packed, weight, bias, inputs, y, state),
            row_count,
            neuron_count,
            state.shape[2],
        )


def backward(
    grad: Tensor,
    state: Tensor,
    x: Tensor,
    weight: Tensor,
    inputs: Tensor,
    branch: Tensor,
    branches: int,
    rectify: bool,
    grad_x: Tensor,
    grad_weight: Tensor,
    grad_bias: Tensor,
) -> None:
    """Write `grad_weight` and `grad_bias`, and `grad_x` unless it is empty."""
    row_count, (neuron_count, n) = x.shape[0], weight.shape
    launchers = get_launchers(x.get_device(), n, neuron_count, branches, rectify)
    sizes = row_count, neuron_count, state.shape[2]
    ordered_grad = torch.empty_like(weight)
    with torch.cuda.device_of(x):
        constants = launchers.weight_gradient.constants
        launchers.weight_gradient(
            count_blocks(neuron_count, constants["BLOCK_NEURONS"])
            * count_blocks(n, constants["BLOCK_INPUTS"]),
            (grad, state, x, branch, ordered_grad),
            *sizes,
        )
        operands = grad, grad_bias, inputs, ordered_grad, grad_weight, weight
        if not grad_x.numel():
            launchers.gather(neuron_count, (*operands, weight), row_count)
            return
        ordered_weight = torch.empty_like(weight)
        launchers.gather_and_scatter(neuron_count, (*operands, ordered_weight), row_count)
        constants = launchers.input_gradient.constants
        launchers.input_gradient(
            count_blocks(row_count, constants["BLOCK_ROWS"])
            * count_blocks(n, constants["BLOCK_INPUTS"]),
            (grad, state, ordered_weight, branch, grad_x),
            *sizes,
        )
