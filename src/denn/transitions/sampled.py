"""Transition counts as the paper defines them: changes between evenly spaced points."""

import math

import torch
from torch import Tensor, nn

from denn.nn import ops, reference
from denn.nn.cpu import maxout
from denn.nn.layer import DendriticLinear
from denn.training.layers import Maxout

CHUNK_SIZE = 480


@torch.no_grad()
def count_transitions(hidden: nn.Sequential, x0: Tensor, x1: Tensor, points: int) -> list[int]:
    """Return the number of changes of piece in each layer, over `points` evenly spaced angles.

    Several transitions of one neuron between two adjacent points count as at most one.
    """
    angles = torch.linspace(0, math.pi / 2, points, dtype=torch.float64)[:, None]
    counts = [0] * len(hidden)
    for start in range(0, points - 1, CHUNK_SIZE - 1):  # consecutive chunks share one point
        chunk = angles[start : start + CHUNK_SIZE]
        x = torch.cat([chunk.cos(), chunk.sin()], dim=1).to(x0.dtype) @ torch.stack([x0, x1])
        for index, block in enumerate(hidden):
            x, pieces = _evaluate_block(block, x)
            counts[index] += int(torch.count_nonzero(pieces[1:] != pieces[:-1]))
    return counts


def _evaluate_block(block: nn.Module, x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the output of `block` and each neuron's active piece, both [points, neurons]."""
    layer = next(block.children())
    if isinstance(layer, DendriticLinear):
        if ops.has_kernel(x):
            wiring = layer.inputs, layer.branch, layer.branches
            y, state = ops.dendritic(x, layer.weight, layer.bias, *wiring, False)
            return y, state[:, 0, : len(x)].T
        maximum = reference.branch_sums(x, *layer.synapses(), layer.branches).max(dim=2)
        return maximum.values + layer.bias, maximum.indices
    if type(layer) is Maxout and ops.has_kernel(x):
        y, winners = maxout.forward(x, layer.weight, layer.bias, layer.units)
        return y, winners[:, : len(x)].T
    if isinstance(layer, Maxout):
        return layer(x), layer.compute_kernel_outputs(x).argmax(dim=2)
    y = block(x)
    return y, y > 0
