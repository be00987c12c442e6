"""The kernels against the reference."""

import copy
import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from layer_helpers import assert_equal, compute_reference, each_nonlinearity, make_integer_case
from torch_helpers import each_device, with_gradients

from denn import DendriticLinear
from denn.nn import ops

# With an empty kernel cache, each of these tests may compile for several seconds.
pytestmark = pytest.mark.slow

ROW_COUNTS = st.one_of(st.integers(0, 17), st.integers(0, 300))


@each_device
@each_nonlinearity
@settings(max_examples=60)
@given(ROW_COUNTS, st.integers(1, 130), st.integers(1, 80), st.integers(1, 140))
def test_kernel_matches_reference(device, nonlinearity, rows, in_features, out_features, d):
    layer, x, grad = make_integer_case(rows, in_features, out_features, d, nonlinearity, device)
    expected = with_gradients(compute_reference(layer, x), layer, x, grad)
    actual = with_gradients(layer(x), layer, x, grad)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=2e-4)
    (grad_weight,) = torch.autograd.grad(layer(x.detach()), layer.weight, grad)
    torch.testing.assert_close(grad_weight, expected[2], rtol=1e-4, atol=2e-4)


@each_device
@pytest.mark.parametrize("nonlinearity", ["max", "relu_mean"])
@pytest.mark.parametrize(("in_features", "d"), [(784, 2), (3072, 16), (512, 256)])
def test_kernel_is_correct_and_deterministic_at_paper_shapes(device, nonlinearity, in_features, d):
    out_features = 512 if device == "cuda" else 40
    layer, x, grad = make_integer_case(100, in_features, out_features, d, nonlinearity, device)
    actual = with_gradients(layer(x), layer, x, grad)
    expected = with_gradients(compute_reference(layer, x), layer, x, grad)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=5e-4)
    assert_equal(with_gradients(layer(x), layer, x, grad), actual)


@each_device
@pytest.mark.parametrize("rows", [1, 50])
@pytest.mark.parametrize("d", [4, 100])
def test_lowest_branch_gets_the_whole_gradient_of_a_tie(device, rows, d):
    layer = DendriticLinear(200, 1, d, device=device)
    torch.nn.init.ones_(layer.weight)
    x = torch.ones(rows, 200, device=device, requires_grad=True)
    layer(x).sum().backward()
    assert torch.equal(x.grad, (layer.synapses()[1] == 0).float().expand(rows, -1))


@each_device
@each_nonlinearity
def test_training_agrees_with_the_reference(device, nonlinearity):
    torch.manual_seed(0)
    x, labels = torch.randn(64, 30).to(device), torch.randint(5, (64,)).to(device)
    initial_layer = DendriticLinear(30, 5, 4, nonlinearity, device=device)

    def generate_losses(forward):
        layer = copy.deepcopy(initial_layer)
        for _ in range(20):
            loss = torch.nn.functional.cross_entropy(forward(layer, x), labels)
            parameters = list(layer.parameters())
            for parameter, grad in zip(
                parameters, torch.autograd.grad(loss, parameters), strict=True
            ):
                parameter.data.sub_(grad, alpha=0.5)
            yield loss.item()

    losses = list(generate_losses(DendriticLinear.forward))
    assert losses == pytest.approx(list(generate_losses(compute_reference)), rel=1e-4)
    assert losses[-1] < losses[0]


@each_device
@each_nonlinearity
@pytest.mark.parametrize("rows", [2, 7, 20])
def test_nan_propagates_only_to_its_own_row(device, nonlinearity, rows):
    x = torch.randn(rows, 12, device=device)
    x[1, 5] = torch.nan
    y = DendriticLinear(12, 30, 4, nonlinearity, device=device)(x)
    assert y[1].isnan().all() and y.isnan().sum() == 30


@each_nonlinearity
@pytest.mark.parametrize(("in_features", "d"), [(75, 4), (96, 64), (5, 8)])
def test_cpu_output_of_a_row_does_not_depend_on_the_batch_size(nonlinearity, in_features, d):
    layer, x = DendriticLinear(in_features, 37, d, nonlinearity), torch.randn(48, in_features)
    layer.bias.data.normal_()
    expected = layer(x)
    with torch.no_grad():
        for rows in [*range(1, 17), 48]:
            assert_equal(layer(x[:rows]), expected[:rows])


@pytest.mark.parametrize("rows", [1, 48])
def test_corrupt_table_is_clamped_to_the_input(rows):
    layer, x = DendriticLinear(40, 20, 1), torch.randn(rows, 40)
    layer.inputs[:, ::2], layer.inputs[:, 1::2] = -1, 2**30
    torch.testing.assert_close(layer(x), x[:, -1:] * layer.weight.sum(1))


@pytest.mark.parametrize(
    ("nonlinearity", "d", "rows"),
    [("max", 3, 144), ("max", 128, 144), ("relu_mean", 40, 144), ("relu_mean", 40, 3)],
)
def test_results_do_not_depend_on_the_thread_count(nonlinearity, d, rows):
    layer, grad = DendriticLinear(701, 203, d, nonlinearity), torch.randn(rows, 203)
    x = torch.randn(rows, 701, requires_grad=True)
    original_thread_count, results = torch.get_num_threads(), []
    for thread_count in (1, 2):
        torch.set_num_threads(thread_count)
        results.append(with_gradients(layer(x), layer, x, grad))
        assert torch.get_num_threads() == thread_count
    torch.set_num_threads(original_thread_count)
    assert_equal(*results)


@each_device
@pytest.mark.parametrize("rectify", [False, True])
def test_operator_passes_opcheck(device, rectify):
    layer, x, _ = make_integer_case(5, 9, 4, 3, "max", device)
    operands = (x, layer.weight, layer.bias, layer.inputs.clone(), layer.branch.clone(), 3, rectify)
    assert set(torch.library.opcheck(ops.dendritic, operands).values()) == {"SUCCESS"}


@pytest.mark.parametrize("rows", [3, 48])
@pytest.mark.parametrize(
    ("nonlinearity", "d"),
    [("max", 2), ("max", 20), ("relu_mean", 5)],
    ids=["dense", "sparse", "relu"],
)
def test_each_cpu_kernel(rows, nonlinearity, d):
    """A few fixed shapes, because the test with eight lanes compiles each tile size again."""
    layer, x, grad = make_integer_case(rows, 83, 43, d, nonlinearity)
    expected = with_gradients(compute_reference(layer, x), layer, x, grad)
    actual = with_gradients(layer(x), layer, x, grad)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=2e-4)


def test_kernels_are_correct_with_eight_lanes():
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("needs a processor with AVX2")
    environment = os.environ | {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
    }
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "each_cpu_kernel"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
