import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_helpers import each_device, with_gradients

from denn.training.layers import Dense, Maxout, Selu


@pytest.mark.slow
@settings(max_examples=60)
@given(st.integers(1, 150), st.integers(1, 1100), st.integers(1, 20), st.integers(1, 9))
def test_maxout_kernel_matches_plain_pytorch(rows, n, units, d):
    assert_maxout_matches_pytorch(rows, n, units, d, "cpu")


@pytest.mark.slow
@each_device
@pytest.mark.parametrize(("n", "d"), [(1, 3), (2, 256), (13, 37), (16, 32), (64, 8)])
def test_maxout_with_few_inputs_matches_plain_pytorch(device, n, d):
    assert_maxout_matches_pytorch(131, n, 512, d, device)


def assert_maxout_matches_pytorch(rows, n, units, d, device):
    torch.manual_seed(0)
    layer = Maxout(n, units, d).to(device)
    layer.weight.data.random_(-2, 3)
    layer.bias.data.random_(-2, 3)
    x = torch.randint(-2, 3, (rows, n), device=device).float().requires_grad_()
    grad = torch.randn(rows, units, device=device)
    reference = (x @ layer.weight.T + layer.bias).view(rows, units, d).max(dim=2).values
    actual, expected = (with_gradients(y, layer, x, grad) for y in (layer(x), reference))
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=2e-4)


def test_selu_matches_pytorchs():
    x = torch.linspace(-20, 20, 401, requires_grad=True)
    outputs = Selu()(x), torch.selu(x)
    torch.testing.assert_close(*[(y, *torch.autograd.grad(y.sum(), x)) for y in outputs])


def test_large_dense_layer_matches_plain_pytorch():
    torch.manual_seed(0)
    layer = Dense(301, 203)
    layer.weight.data.normal_()
    layer.bias.data.normal_()
    x, grad = torch.randn(99, 301, requires_grad=True), torch.randn(99, 203)
    reference = x @ layer.weight.T + layer.bias
    actual, expected = (with_gradients(y, layer, x, grad) for y in (layer(x), reference))
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=2e-4)
