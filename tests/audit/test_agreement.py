import math
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import ROOT

from denn.audit.agreement import Replay, compare_replay
from denn.audit.reference import ReferenceRun, load_reference_runs
from denn.audit.text import format_comparison
from denn.audit.tolerance import compute_loss_factor


def create_result(losses, train_accuracy=1.0, test_accuracy=0.5):
    history = {"train_loss": losses, "train_accuracy": [train_accuracy] * len(losses)}
    return {"chosen": 0, "fits": [{"history": history}], "test_accuracy": test_accuracy}


def create_reference(result, other_results=()):
    fit = SimpleNamespace(lr=0.01)
    run = SimpleNamespace(kind="train", name="run", fits=[fit], settings={"fits": [{"epochs": 9}]})
    record = {"result": result, "data": {"rows": {"test": 10_000}}}
    return ReferenceRun(run, record, [{"result": other} for other in other_results])


def compare_first_epochs(shipped, replayed, other_seeds):
    reference = create_reference(create_result(shipped), map(create_result, other_seeds))
    history = create_result(replayed)["fits"][0]["history"]
    return compare_replay(reference, Replay({"fits": [{"history": history}]}, is_complete=False))


def list_mismatches(comparison):
    return [check.name for check in comparison.checks if check.is_mismatch]


@pytest.mark.parametrize(
    ("shipped", "replayed", "expected"),
    [
        # Measured on CIFAR-10 with AVX-512, then with AVX2: ReLU, and Maxout at d = 32.
        (([0.558], 0.7936, 0.4292), ([0.877], 0.6781, 0.3767), []),
        (([4.88e-6], 1.0, 0.4628), ([1.98e-7], 1.0, 0.4757), []),
        # A record with better numbers gets no wider tolerance.
        (([1e-9], 1.0, 0.46), ([1e-6], 1.0, 0.46), ["lowest training loss"]),
        (([0.05], 0.68, 0.38), ([0.88], 0.68, 0.38), ["lowest training loss"]),
        (([0.88], 0.95, 0.38), ([0.88], 0.68, 0.38), ["lowest training error"]),
        (([0.88], 0.68, 0.50), ([0.88], 0.68, 0.38), ["test accuracy"]),
        (([1e-8], 1.0, 0.57), ([1e-8], 1.0, 0.53), ["test accuracy"]),
    ],
)
def test_final_results_allow_rounding_but_not_falsification(shipped, replayed, expected):
    reference = create_reference(create_result(*shipped))
    comparison = compare_replay(reference, Replay(create_result(*replayed), is_complete=True))
    assert list_mismatches(comparison) == expected


def test_loss_factor_matches_a_table_of_students_distribution():
    losses = [[math.exp(value)] for value in (-0.01, 0, 0.01)]
    assert math.log(compute_loss_factor(losses, 0, 1)) == pytest.approx(9.925 * 2**0.5 * 0.01, 1e-4)


@pytest.mark.parametrize("seed_count", [2, 4])
@pytest.mark.parametrize("epoch_count", [1, 3])
def test_independent_log_normal_replays_rarely_exceed_the_tolerance(seed_count, epoch_count):
    samples = np.random.default_rng(0).lognormal(0, 0.01, (1000, seed_count + 2, epoch_count))
    alarms = [
        compare_first_epochs(shipped, replayed, others).is_mismatch
        for shipped, replayed, *others in samples.tolist()
    ]
    assert sum(alarms) <= 18  # the 99th percentile of Binomial(1000, 0.01)


STABLE_SEEDS = [[0.545, 0.40], [0.541, 0.402], [0.550, 0.404], [0.547, 0.398]]


@pytest.mark.parametrize(
    ("first_loss", "is_mismatch"), [(0.56, False), (0.49, True), (0.61, True), (1e6, True)]
)
def test_changed_first_epoch_loss_is_detected(first_loss, is_mismatch):
    comparison = compare_first_epochs([first_loss, 0.4], [0.546], STABLE_SEEDS)
    assert comparison.has_power and comparison.is_mismatch == is_mismatch


def test_every_replayed_epoch_is_compared():
    comparison = compare_first_epochs([0.545, 0.3], [0.546, 0.4], STABLE_SEEDS)
    assert list_mismatches(comparison) == ["training loss, epoch 2"]


def test_record_that_diverged_before_the_replayed_epoch_is_a_mismatch():
    assert compare_first_epochs([], [0.546], []).is_mismatch


@pytest.mark.parametrize(
    ("other_seeds", "reason"),
    [
        ([[0.5]], "needs 2 other shipped seeds and there are 1"),
        ([[0.8], [4.0], [1.5], [0.9]], "spread of the 4 other"),
        ([[0.5, 0.4], [0.501, 9.0], [0.502, 0.4], [0.5, 0.4]], "spread of the 4 other"),
    ],
    ids=["one seed", "wide spread", "spike in the next epoch"],
)
def test_replay_without_power_is_reported_as_such(other_seeds, reason):
    comparison = compare_first_epochs([0.5], [1e9], other_seeds)
    assert not comparison.has_power and not comparison.is_mismatch
    assert reason in format_comparison(comparison)


@pytest.mark.slow
def test_other_shipped_seeds_rarely_exceed_the_tolerances(monkeypatch):
    """Another seed is the worst case of a replay. The tolerance uses neither of the two."""
    monkeypatch.chdir(ROOT)
    alarms = []
    for reference in load_reference_runs():
        for index in range(len(reference.other_seeds)):
            others = list(reference.other_seeds)
            replay = Replay(others.pop(index)["result"], is_complete=True)
            held_out = ReferenceRun(reference.run, reference.record, others)
            alarms.append(compare_replay(held_out, replay).is_mismatch)
    assert len(alarms) > 100 and sum(alarms) / len(alarms) < 0.02
