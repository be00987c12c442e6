"""The constructor, methods and input checks of `DendriticLinear`."""

import doctest

import pytest
import torch
from layer_helpers import assert_equal, compute_reference, each_nonlinearity
from torch import nn
from torch_helpers import each_device

import denn.nn.layer
from denn import DendriticLinear
from denn.nn import reference


@pytest.mark.parametrize("module", [denn.nn.layer, reference])
def test_docstring_examples(module):
    results = doctest.testmod(module)
    assert results.attempted > 0 and results.failed == 0


@pytest.mark.parametrize(("in_features", "d"), [(784, 16), (10, 4), (3, 8)])
def test_branches_are_balanced_and_differ_between_neurons(in_features, d):
    layer = DendriticLinear(in_features, 40, d)
    _, branch = layer.synapses()
    sizes = (torch.arange(in_features) % d).bincount(minlength=d)
    assert all(torch.equal(row.bincount(minlength=d), sizes) for row in branch)
    assert len(branch.unique(dim=0)) > 1
    assert sum(p.numel() for p in layer.parameters()) == 40 * in_features + 40


@pytest.mark.slow  # compiles kernels
@pytest.mark.parametrize("shape", [(), (0,), (1,), (2, 3), (2, 0, 3)])
def test_input_may_have_any_leading_dimensions_and_strides(shape):
    layer = DendriticLinear(9, 4, 2)
    x = torch.randn(*shape, 18)[..., ::2]
    with torch.no_grad():
        expected = compute_reference(layer, x.reshape(-1, 9)).reshape(*shape, 4)
        torch.testing.assert_close(layer(x), expected)


@pytest.mark.slow  # compiles kernels
@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("layout", [torch.strided, torch.jagged])
def test_input_may_be_nested(layout):
    layer, sequences = DendriticLinear(9, 4, 2), [torch.randn(3, 9), torch.randn(2, 9)]
    y = layer(torch.nested.nested_tensor(sequences, layout=layout))
    assert y.layout == layout
    torch.testing.assert_close(list(y.unbind()), [compute_reference(layer, x) for x in sequences])


@pytest.mark.slow  # compiles kernels
@each_device
@each_nonlinearity
def test_layer_without_bias(device, nonlinearity):
    torch.manual_seed(0)
    layer = DendriticLinear(9, 4, 2, nonlinearity, bias=False, device=device)
    assert layer.bias is None and [name for name, _ in layer.named_parameters()] == ["weight"]
    x = torch.randn(5, 9, device=device, requires_grad=True)
    actual, expected = (
        (y, *torch.autograd.grad(y.square().sum(), [x, layer.weight]))
        for y in (layer(x), compute_reference(layer, x))
    )
    torch.testing.assert_close(actual, expected)


def test_shared_wiring_is_used_and_survives_a_reset():
    layer = DendriticLinear(5, 3, 2, wiring=[1, 0, 0, 1, 0])
    layer.reset_parameters()
    x, (weight, _) = torch.randn(8, 5), layer.synapses()
    sums = [x[:, columns] @ weight[:, columns].T for columns in ([1, 2, 4], [0, 3])]
    torch.testing.assert_close(layer(x), torch.maximum(*sums))


def test_wiring_of_each_neuron_is_copied():
    wiring = DendriticLinear(10, 6, 4).synapses()[1]
    layer, expected = DendriticLinear(10, 6, 4, wiring=wiring), wiring.clone()
    wiring.zero_()
    layer.reset_parameters()
    assert torch.equal(layer.synapses()[1], expected)


@pytest.mark.parametrize(
    ("wiring", "error", "message"),
    [
        ([0.0, 1.0, 0.0], TypeError, "integer branch indices, got torch.float32"),
        ([0, 1], ValueError, r"shape \(2,\), but must have shape \(3,\) or \(2, 3\)"),
        ([0, 1, 2], ValueError, "from 0 to 2, but branches=2"),
        ([[0, 1, 0], [0, 0, 0]], ValueError, "3 inputs to branch 0 of neuron 1, but must assign 2"),
    ],
)
def test_invalid_wiring_is_refused(wiring, error, message):
    with pytest.raises(error, match=message):
        DendriticLinear(3, 2, 2, wiring=wiring)


@pytest.mark.parametrize("bias", [True, False])
def test_from_linear_copies_each_synapse(bias):
    linear = nn.Linear(9, 4, bias, dtype=torch.float64).requires_grad_(False).eval()
    x = torch.randn(5, 9, dtype=torch.float64)
    torch.testing.assert_close(DendriticLinear.from_linear(linear, 1)(x), linear(x))
    layer = DendriticLinear.from_linear(linear, 3, "relu_mean")
    assert_equal((layer.synapses()[0], layer.bias), (linear.weight, linear.bias))
    assert not layer.training and not any(p.requires_grad for p in layer.parameters())
    assert {p.data_ptr() for p in layer.parameters()}.isdisjoint(
        p.data_ptr() for p in linear.parameters()
    )


def test_errors_name_the_actual_and_the_expected_value():
    layer = DendriticLinear(9, 4, 2)
    with pytest.raises(ValueError, match=r"\(3, 8\).*9"):
        layer(torch.zeros(3, 8))
    with pytest.raises(TypeError, match=r"float64.*float32"):
        layer(torch.zeros(3, 9).double())
    with pytest.raises(ValueError, match=r"on meta, but the layer is on cpu"):
        layer(torch.zeros(3, 9, device="meta"))
    with pytest.raises(ValueError, match="branches must be at least 1"):
        DendriticLinear(9, 4, 0)
    with pytest.raises(TypeError, match=r"nn\.Linear, got DendriticLinear"):
        DendriticLinear.from_linear(layer, 2)
    layer.weight = nn.Parameter(torch.zeros(4, 8))
    with pytest.raises(ValueError, match=r"\(4, 8\).*\(4, 9\)"):
        layer(torch.zeros(3, 9))
