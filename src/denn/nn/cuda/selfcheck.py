"""Compares the Triton kernels with the reference, before their first use at a shape."""

from collections.abc import Sequence

import torch
from torch import Tensor

from denn.nn import reference, wiring
from denn.nn.cuda import launch, maxout


def check_dendritic(
    device: torch.device,
    batch: int = 133,
    n: int = 75,
    neurons: int = 19,
    branches: int = 8,
    forms: Sequence[bool] = (False, True),
) -> None:
    """Raise RuntimeError unless the dendritic kernels match the reference at this shape."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        inputs, branch = wiring.sample_wiring(n, neurons, branches)
    operands = (
        *_sample_integers((batch, n), (neurons, n), (neurons,), (batch, neurons)),
        inputs,
        branch,
    )
    for rectify in forms:
        expected = _run_reference(list(operands), branches, rectify)
        # On a GPU, a Launcher's second call takes another path than its first.
        for _ in range(2 if device.type == "cuda" else 1):
            actual = _run_kernels([tensor.to(device) for tensor in operands], branches, rectify)
            _assert_close("dendritic", actual, expected)


def check_maxout(
    device: torch.device, batch: int = 133, n: int = 3, units: int = 5, d: int = 11
) -> None:
    """Raise RuntimeError unless the Maxout kernels match plain PyTorch at this shape."""
    x, weight, bias, grad = _sample_integers(
        (batch, n), (units * d, n), (units * d,), (batch, units)
    )
    y, winners = maxout.forward(x.to(device), weight.to(device), bias.to(device), units)
    gradients = maxout.backward(grad.to(device), winners, x.to(device), weight.to(device), True)
    best, first_winners = (x @ weight.T + bias).view(batch, units, d).max(dim=2)
    routed_grad = (grad[:, :, None] * torch.nn.functional.one_hot(first_winners, d)).flatten(1)
    _assert_close(
        "Maxout",
        [y, *gradients],
        [best, routed_grad @ weight, routed_grad.T @ x, routed_grad.sum(0)],
    )


def _sample_integers(*shapes: tuple[int, ...]) -> list[Tensor]:
    """Return tensors of small integers, which make every sum exact and ties common."""
    generator = torch.Generator().manual_seed(0)
    return [torch.randint(-3, 4, s, generator=generator, device="cpu").float() for s in shapes]


def _assert_close(kernel: str, actual: list[Tensor], expected: list[Tensor]) -> None:
    names = "output", "input gradient", "weight gradient", "bias gradient"
    for name, actual_tensor, expected_tensor in zip(names, actual, expected, strict=True):
        if not torch.allclose(actual_tensor.cpu(), expected_tensor, rtol=1e-5, atol=1e-4):
            raise RuntimeError(
                f"the {kernel} kernel's {name} on {actual_tensor.device} "
                "disagrees with the reference"
            )


def _run_kernels(operands: list[Tensor], branches: int, rectify: bool) -> list[Tensor]:
    x, weight, bias, grad, inputs, branch = operands
    state = inputs.new_zeros(wiring.get_state_shape(len(x), len(weight), branches, rectify))
    y, *gradients = (torch.full_like(tensor, torch.nan) for tensor in (grad, x, weight, bias))
    launch.forward(x, weight, bias, inputs, branches, rectify, y, state)
    launch.backward(grad, state, x, weight, inputs, branch, branches, rectify, *gradients)
    grad_x, grad_weight, grad_bias = gradients
    return [y, grad_x, wiring.to_input_order(grad_weight, inputs), grad_bias]


def _run_reference(operands: list[Tensor], branches: int, rectify: bool) -> list[Tensor]:
    # The gradients are written out, since this runs inside an operator, where autograd is off.
    x, weight, bias, grad, inputs, branch = operands
    weight, branch = wiring.to_input_order(weight, inputs), branch.long()
    nonlinearity = "relu_mean" if rectify else "max"
    y = reference.dendritic_linear(x, weight, branch, bias, branches, nonlinearity)
    sums = reference.branch_sums(x, weight, branch, branches)
    if rectify:
        slope = (sums > 0).gather(2, branch.expand(len(x), -1, -1)) / branches
    else:
        slope = sums.argmax(2, keepdim=True) == branch
    routed_grad = grad[:, :, None] * slope
    return [y, (routed_grad * weight).sum(1), (routed_grad * x[:, None, :]).sum(0), grad.sum(0)]
