"""For the tests that need torch."""

import pytest
import torch

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=[needs_gpu, pytest.mark.gpu])]
)


def with_gradients(y, layer, x, grad):
    return [y, *torch.autograd.grad(y, [x, layer.weight, layer.bias], grad)]
