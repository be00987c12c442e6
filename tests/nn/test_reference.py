import numpy as np
import pytest
import torch
from layer_helpers import each_nonlinearity

from denn import DendriticLinear
from denn.nn import reference


@each_nonlinearity
def test_reference_matches_the_definition(nonlinearity):
    layer = DendriticLinear(11, 4, 3, nonlinearity, dtype=torch.float64)
    layer.bias.data.normal_()
    x = torch.randn(11, dtype=torch.float64)
    weight, branch = (tensor.detach().numpy() for tensor in layer.synapses())
    for neuron, y in enumerate(layer(x).tolist()):
        sums = [np.sum((weight[neuron] * x.numpy())[branch[neuron] == j]) for j in range(3)]
        pooled = max(sums) if nonlinearity == "max" else np.maximum(sums, 0).mean()
        expected = pooled + layer.bias[neuron].item()
        assert y == pytest.approx(max(expected, 0) if nonlinearity == "relu_relu" else expected)


@each_nonlinearity
def test_reference_passes_gradcheck(nonlinearity):
    torch.manual_seed(0)
    layer = DendriticLinear(7, 3, 2, nonlinearity, dtype=torch.float64)
    weight, branch = layer.synapses()
    x, bias = torch.randn(4, 7).double(), torch.rand(3).double()
    assert torch.autograd.gradcheck(
        lambda x, w, b: reference.dendritic_linear(x, w, branch, b, 2, nonlinearity),
        [tensor.detach().requires_grad_() for tensor in (x, weight, bias)],
    )


def test_reference_refuses_an_unknown_nonlinearity():
    x = torch.ones(1, 1)
    with pytest.raises(ValueError, match="got 'maximum'"):
        reference.dendritic_linear(x, x, torch.zeros(1, 1).long(), x[0], 1, "maximum")
