import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from denn.core.specs import LayerSpec, NetworkSpec
from denn.plan.models import MODELS
from denn.training import networks
from denn.transitions import exact, pieces, sampled

X0, X1 = np.array([1.0, 0.0]), np.array([0.0, 1.0])
PIECEWISE_LINEAR_MODELS = ["relu", "bn_relu", "denn", "maxout", "maxout_unpooled"]


def count_with_weights(*layers):
    """Count exactly, given a (LayerSpec, weight, bias) tuple for each layer."""
    hidden = networks.build_network(
        NetworkSpec(tuple(layer[0] for layer in layers), "normal", 1.0), 2, None
    )
    for block, (_, weight, bias) in zip(hidden, layers, strict=True):
        block[0].weight.data = torch.tensor(weight, dtype=torch.float32)
        block[0].bias.data = torch.tensor(bias, dtype=torch.float32)
    return exact.count_transitions(pieces.extract_pieces(hidden), X0, X1)


def create_relu_layer(weight, bias):
    return LayerSpec("dense", len(bias), activation="relu"), weight, bias


@pytest.mark.parametrize(
    ("weight", "bias", "count"),
    [
        ([1, -1], 0, 1),  # cos θ = sin θ at π/4
        ([1, 1], -1.2, 2),  # √2·sin(θ + π/4) rises above 1.2 and falls back
        ([1, 1], -1.5, 0),  # and never reaches 1.5
        ([3, 4], -5, 0),  # a double root, with no change of sign
        ([0, 0], 0, 0),  # constant zero
        ([0, 1], 0, 0),  # zero only at θ = 0
    ],
)
def test_single_relu_matches_the_closed_form(weight, bias, count):
    assert count_with_weights(create_relu_layer([weight], [bias])) == [count]


def test_simultaneous_crossings_count_once_per_neuron():
    first = create_relu_layer([[1, -1], [1, -1], [-1, 1]], [0, 0, 0])
    # |cos θ − sin θ| crosses 0.5 twice; the second neuron reaches zero once and remains there.
    assert count_with_weights(first, create_relu_layer([[1, 0, 1], [1, 1, 0]], [-0.5, 0])) == [3, 3]


def test_maxout_counts_each_distinct_kernel_and_ignores_duplicates():
    kernels = [[math.cos(angle), math.sin(angle)] for angle in np.linspace(0, math.pi / 2, 5)]
    assert count_with_weights((LayerSpec("maxout", 1, 10), kernels + kernels, [0] * 10)) == [4]


def test_three_kernels_intersecting_at_one_point_are_one_transition():
    assert count_with_weights((LayerSpec("maxout", 1, 3), [[2, 0], [1, 1], [0, 2]], [0, 0, 0])) == [
        1
    ]


def test_ties_between_empty_branches_are_not_transitions():
    layer = LayerSpec("dendritic", 2, 8, "max")
    # sin θ exceeds cos θ from π/4; where both branches are negative, the empty ones tie throughout.
    assert count_with_weights((layer, [[1, 1], [-1, -1]], [0, 0])) == [1]


def create_random_case(model, d, seed, features=12, width=16):
    torch.manual_seed(seed)
    hidden = networks.build_network(
        NetworkSpec(MODELS[model].hidden(width, d), "normal", 0.5), features, None
    )
    for name, tensor in hidden.state_dict().items():
        if name.endswith(("bias", "running_mean")):
            tensor.normal_(std=0.3)
        elif name.endswith("running_var"):
            tensor.uniform_(0.5, 2)
    return hidden.eval(), *torch.randn(2, features)


@pytest.mark.slow
@pytest.mark.parametrize("model", PIECEWISE_LINEAR_MODELS)
@settings(max_examples=8)
@given(st.sampled_from([2, 3, 8, 16]), st.integers(0, 10_000))
def test_sampling_never_counts_more_and_converges(model, d, seed):
    hidden, x0, x1 = create_random_case(model, d, seed)
    expected = exact.count_transitions(pieces.extract_pieces(hidden), x0.numpy(), x1.numpy())
    coarse = sampled.count_transitions(hidden, x0, x1, 30)
    assert all(count <= limit for count, limit in zip(coarse, expected, strict=True))
    assert sampled.count_transitions(hidden.double(), x0.double(), x1.double(), 30_000) == expected


@pytest.mark.slow
def test_exact_matches_sampling_at_the_papers_size():
    torch.manual_seed(0)
    hidden = networks.build_network(
        NetworkSpec(MODELS["denn"].hidden(512, 16), "normal", 0.01), 784, None
    )
    x0, x1 = torch.rand(2, 784) * (torch.rand(2, 784) < 0.2)
    expected = exact.count_transitions(pieces.extract_pieces(hidden), x0.numpy(), x1.numpy())
    assert sampled.count_transitions(hidden, x0, x1, 20_000) == pytest.approx(expected, rel=0.003)


def test_layer_norm_is_refused_by_the_exact_counter():
    with pytest.raises(ValueError, match="counted exactly"):
        pieces.extract_pieces(create_random_case("ln_relu", 1, 0)[0])
