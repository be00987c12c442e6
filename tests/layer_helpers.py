"""Helpers for the tests of `DendriticLinear`."""

import pytest
import torch

from denn import DendriticLinear
from denn.nn import reference

each_nonlinearity = pytest.mark.parametrize("nonlinearity", reference.NONLINEARITIES)


def compute_reference(layer, x):
    bias = torch.zeros(()) if layer.bias is None else layer.bias
    return reference.dendritic_linear(
        x, *layer.synapses(), bias, layer.branches, layer.nonlinearity
    )


def make_integer_case(rows, in_features, out_features, d, nonlinearity="max", device="cpu"):
    """Return a layer, an input and an output gradient.

    Small integers make each branch sum exact and ties common, so rounding cannot change a winner.
    """
    torch.manual_seed(rows + in_features)
    layer = DendriticLinear(in_features, out_features, d, nonlinearity)
    layer.weight.data.random_(-3, 4)
    layer.bias.data.normal_()
    x = torch.randint(-3, 4, (rows, in_features)).float().to(device).requires_grad_()
    return layer.to(device), x, torch.randn(rows, out_features).to(device)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
