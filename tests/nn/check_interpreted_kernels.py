"""Checks the Triton kernels on the CPU. test_cuda.py runs this with TRITON_INTERPRET=1."""

import copy
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch

from denn.nn.cuda import launch, selfcheck
from denn.training import cuda_kernels, graphed_step
from denn.training.step import TrainingStep

CPU = torch.device("cpu")


def check_shapes():
    # Rows, inputs, neurons and branches.
    for shape in [
        (1, 1, 1, 1),
        (5, 3, 2, 8),
        (9, 150, 2, 2),
        (3, 140, 3, 67),
        (2, 4, 35, 3),
        (35, 64, 20, 4),
        (3, 52, 8, 16),
        (260, 2, 2, 1),
    ]:
        selfcheck.check_dendritic(CPU, *shape)
    for shape in [(133, 3, 2, 11), (1, 1, 1, 1), (3, 16, 20, 2), (4, 13, 2, 40)]:
        selfcheck.check_maxout(CPU, *shape)


def check_nan_reaches_its_own_row():
    x, table = torch.tensor([[1.0, torch.nan], [1.0, 2.0]]), torch.tensor([[0, 1]]).int()
    for rectify in (False, True):
        operands = [x, torch.ones(1, 2), torch.zeros(1), torch.ones(2, 1), table, table]
        y = selfcheck._run_kernels(operands, 2, rectify)[0]
        assert y.isnan().flatten().tolist() == [True, False]


def check_cross_entropy_gradient():
    logits, labels = (9 * torch.randn(5, 10)).requires_grad_(), torch.randint(10, (5,))
    (expected,) = torch.autograd.grad(torch.nn.functional.cross_entropy(logits, labels), logits)
    actual = cuda_kernels.compute_cross_entropy_gradient(logits.detach(), labels)
    torch.testing.assert_close(actual, expected)


def check_adam():
    expected = [torch.randn(shape) for shape in [(3, 700), (10,), (1,)]]
    weights = [weight.clone() for weight in expected]
    moments = [[torch.zeros_like(weight) for weight in weights] for _ in range(2)]
    optimiser = torch.optim.AdamW(expected, lr=0.1, weight_decay=0.5)
    for step in range(1, 4):
        for weight in expected:
            weight.grad = torch.randn_like(weight)
        optimiser.step()
        coefficients = torch.tensor([0.95, 0.1 / (1 - 0.9**step), (1 - 0.999**step) ** 0.5])
        grads = [weight.grad for weight in expected]
        cuda_kernels.apply_adam(weights, grads, *moments, coefficients, (0.9, 0.999), 1e-8)
    torch.testing.assert_close(weights, expected)


def capture_fake_graph(graph, warm_up, work):
    warm_up()
    graph.replay = work


@patch.object(graphed_step, "capture_graph", capture_fake_graph)
@patch.object(graphed_step, "MAX_STEPS_PER_GRAPH", 2)
@patch.multiple(
    torch.cuda,
    CUDAGraph=SimpleNamespace,
    get_rng_state=torch.get_rng_state,
    set_rng_state=torch.set_rng_state,
)
def check_graphed_step_matches_the_cpu_step(optimiser):
    x, y, network = torch.randn(12, 5), torch.randint(3, (12,)), torch.nn.Linear(5, 3)
    actual, expected = (
        step_class(copy.deepcopy(network), optimiser, x, y, weight_decay=0.5)
        for step_class in (graphed_step.GraphedTrainingStep, TrainingStep)
    )
    for _ in range(2):
        schedule = torch.randperm(12).view(4, 3), torch.rand(4) / 10
        torch.testing.assert_close(actual(*schedule), expected(*schedule))
    torch.testing.assert_close(actual.list_state_tensors(), expected.list_state_tensors())


def check_a_wrong_kernel_is_refused():
    launch.backward = lambda *args: args[-3].fill_(7)
    with pytest.raises(RuntimeError, match="input gradient on cpu disagrees with the reference"):
        selfcheck.check_dendritic(CPU, 3, 4, 2, 2)


if __name__ == "__main__":
    torch.manual_seed(0)
    check_shapes()
    check_nan_reaches_its_own_row()
    check_cross_entropy_gradient()
    check_adam()
    check_graphed_step_matches_the_cpu_step("adam")
    check_graphed_step_matches_the_cpu_step("sgd")
    check_a_wrong_kernel_is_refused()
    print("all checks passed")
