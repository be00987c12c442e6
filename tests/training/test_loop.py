import copy
import dataclasses
import io
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch_helpers import each_device

from denn.core.specs import LayerSpec, NetworkSpec, TrainingConfig
from denn.plan.models import MODELS
from denn.training import networks, selection
from denn.training.loop import Trainer, TrainingData
from denn.training.search import GridSearch

TRAINED_MODELS = [model for model in MODELS if model != "maxout_unpooled"]


def create_data(device="cpu"):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(130, 10, generator=generator)
    x, y = x.to(device), (x @ torch.randn(10, 3, generator=generator)).argmax(1).to(device)
    return TrainingData(x[:103], y[:103], x[103:], y[103:], 3)


def create_config(model="denn", **changes):
    network = NetworkSpec(MODELS[model].hidden(16, 4), "uniform", 1.0)
    return dataclasses.replace(
        TrainingConfig(network, "adam", 1e-2, 1e-4, 20, 4, seed=3), **changes
    )


def run_to_completion(search):
    while not search.is_done:
        search.train_epoch()
    return search


@pytest.mark.slow
@each_device
@pytest.mark.parametrize(
    ("optimiser", "weight_decay"), [("adam", 0), ("sgd", 0), ("adam", 2.0), ("sgd", 2.0)]
)
@pytest.mark.parametrize("model", [model for model in TRAINED_MODELS if model != "bn_relu"])
def test_loop_matches_torch_optim(device, model, optimiser, weight_decay):
    data = create_data(device)
    trainer = Trainer(create_config(model, optimiser=optimiser, weight_decay=weight_decay), data)
    reference = copy.deepcopy(trainer.network).double()  # float64 has no kernels of ours
    reference_optimiser = {"adam": torch.optim.AdamW, "sgd": torch.optim.SGD}[optimiser](
        reference.parameters(), 1e-2, weight_decay=weight_decay
    )
    decay = torch.optim.lr_scheduler.ExponentialLR(reference_optimiser, 0.01 ** (1 / 20))
    for epoch in range(4):
        losses, correct_count = [], 0
        for rows in np.random.RandomState([3, epoch]).permutation(103)[:100].reshape(5, 20):
            logits = reference(data.train_x[rows].double())
            losses.append(nn.functional.cross_entropy(logits, data.train_y[rows]))
            correct_count += int((logits.argmax(1) == data.train_y[rows]).sum())
            reference_optimiser.zero_grad()
            losses[-1].backward()
            reference_optimiser.step()
            decay.step()
        trainer.run_epoch()
        assert trainer.history["train_loss"][-1] == pytest.approx(sum(losses).item() / 5, rel=1e-3)
        assert trainer.history["train_accuracy"][-1] == correct_count / 100


@each_device
@pytest.mark.parametrize("stop_epoch", [1, 4, 6])
def test_a_resumed_search_equals_an_uninterrupted_one(device, stop_epoch):
    dropout = NetworkSpec(
        (LayerSpec("dense", 8, norm="batch", activation="selu", dropout=0.2),), "normal", 0.3
    )
    data, configs = (
        create_data(device),
        [create_config(), create_config(network=dropout, smoothing=3)],
    )
    uninterrupted = run_to_completion(GridSearch(configs, data, data.val_x))
    first = GridSearch(configs, data, data.val_x)
    for _ in range(stop_epoch):
        first.train_epoch()
    torch.save(first.state_dict(), file := io.BytesIO())
    torch.manual_seed(99)
    second = GridSearch(configs, data, data.val_x)
    second.load_state_dict(torch.load(io.BytesIO(file.getvalue()), "cpu", weights_only=True))
    assert run_to_completion(second).summaries == uninterrupted.summaries
    torch.testing.assert_close(second.weights, uninterrupted.weights, rtol=0, atol=0)


def test_predictions_come_from_the_first_best_validation_epoch():
    data = create_data()
    search = run_to_completion(
        GridSearch([create_config("bn_relu", epochs=25, lr=0.3, final_lr=0.3)], data, data.val_x)
    )
    accuracies = search.summaries[0]["history"]["val_accuracy"]
    assert accuracies[-1] < max(accuracies)
    assert search.summaries[0]["chosen_epoch"] == accuracies.index(max(accuracies)) + 1
    assert (search.predictions == data.val_y).double().mean() == max(accuracies)


def test_a_diverged_setting_loses_and_a_tie_goes_to_the_later():
    data, diverging = create_data(), create_config("snn", optimiser="sgd", lr=1e30)
    search = run_to_completion(
        GridSearch([create_config(), create_config(), diverging], data, data.val_x)
    )
    assert [summary["diverged"] for summary in search.summaries] == [False, False, True]
    assert search.chosen == 1
    assert run_to_completion(GridSearch([diverging], data, data.val_x)).chosen is None


@pytest.mark.parametrize("d", [2, 16, 256])
def test_models_have_the_same_weights_and_the_protocols_ranges(d):
    for model in ("denn", "maxout", "relu"):
        network = networks.build_network(
            NetworkSpec(MODELS[model].hidden(512, d), "uniform", 0.1), 784, 10
        )
        weights = [block[0].weight for block in network]
        assert [weight.numel() for weight in weights] == [784 * 512, 512 * 512, 5120]
        bound = 0.1 * math.sqrt(3 / (512 * d if model == "denn" else 784))
        assert weights[0].abs().max().item() == pytest.approx(bound, rel=1e-3)


@given(st.lists(st.integers(0, 8), min_size=1, max_size=100))
def test_the_chosen_epoch_is_numpys_first_smoothed_peak_and_is_never_discarded(correct_counts):
    sums = np.convolve(correct_counts + [0] * (100 - len(correct_counts)), np.ones(10, int), "same")
    accuracies = [count / 8 for count in correct_counts]
    epoch, score = selection.select_epoch(accuracies, 100, 10)
    assert epoch == sums[: len(correct_counts)].argmax() and score == pytest.approx(
        sums[epoch] / 80
    )
    for epoch_count in range(epoch + 1, len(correct_counts) + 1):
        assert epoch in selection.get_candidate_epochs(accuracies[:epoch_count], 100, 10)


def test_patience_runs_from_the_last_strict_rise():
    assert not selection.should_stop_early([0.1, 0.5] + [0.5] * 19, 20)
    assert selection.should_stop_early([0.1, 0.5] + [0.5] * 20, 20)


@pytest.mark.parametrize(
    ("activation", "expected"), [("selu", nn.AlphaDropout), ("relu", nn.Dropout)]
)
def test_only_selu_layers_get_alpha_dropout(activation, expected):
    layer = LayerSpec("dense", 4, activation=activation, dropout=0.5)
    (block,) = networks.build_network(NetworkSpec((layer,), "normal", 1.0), 3, None)
    assert type(block[-1]) is expected
