import random
import time
from types import SimpleNamespace

import pytest

from denn.audit import schedule
from denn.audit.reference import ReferenceRun, RunGroup

IMAGE_DATASETS = ["fashion_mnist", "cifar10", "cifar100", "gaussian"]


def create_reference(dataset, model="denn", fit_count=1, cpu_seconds=5, seed_losses=()):
    run = SimpleNamespace(
        kind="train",
        name=f"{dataset}/{model}",
        model=model,
        data=SimpleNamespace(name=dataset),
        settings={"fits": [{}] * fit_count},
    )
    other_seeds = [
        {"result": {"fits": [{"history": {"train_loss": [loss]}}]}} for loss in seed_losses
    ]
    return ReferenceRun(run, {"provenance": {"cpu_seconds": cpu_seconds}}, other_seeds)


class FakeReplayer:
    """Advances a simulated clock: 30 s for an epoch, 60 s for new image data; grids never end."""

    def __init__(self, missing_dataset=None):
        self.now, self.grid_seconds = 0.0, 0.0
        self._prepared, self._missing_dataset = {"uci"}, missing_dataset

    def _get_preparation_seconds(self, reference):
        return 0 if reference.run.data.name in self._prepared else 60

    def estimate_minimum_seconds(self, reference):
        return self._get_preparation_seconds(reference) + (0 if reference.is_grid else 30)

    def prepare_data(self, reference):
        if reference.run.data.name == self._missing_dataset:
            return False
        self.now += self._get_preparation_seconds(reference)
        self._prepared.add(reference.run.data.name)
        return True

    def replay_run(self, reference, soft_deadline, deadline):
        if reference.is_grid:
            self.grid_seconds += soft_deadline - self.now
            self.now = soft_deadline
            return None
        self.now += 30
        return "replay"


@pytest.mark.parametrize("missing_dataset", [None, "cifar10"])
def test_every_image_dataset_is_reached_although_every_grid_overruns(monkeypatch, missing_dataset):
    replayer = FakeReplayer(missing_dataset)
    monkeypatch.setattr(time, "monotonic", lambda: replayer.now)
    monkeypatch.setattr(schedule, "compare_replay", lambda reference, replay: reference)
    groups = [
        RunGroup(f"uci{index}", "uci", [create_reference("uci", fit_count=16) for _ in range(100)])
        for index in range(4)
    ]
    groups += [
        RunGroup(name, name, [create_reference(name) for _ in range(25)]) for name in IMAGE_DATASETS
    ]
    replayed = list(schedule.Scheduler(replayer, groups, 0, 600).iterate_comparisons())
    expected = [name for name in IMAGE_DATASETS if name != missing_dataset]
    assert [reference.run.data.name for reference in replayed[: len(expected)]] == expected
    assert 0 < replayer.grid_seconds < 600 / 4
    assert 600 - 30 <= replayer.now <= 600


@pytest.mark.parametrize("seed", range(5))
def test_a_denn_with_power_comes_first_and_runs_without_power_last(seed):
    stable, unstable = [1.0, 1.01, 1.0, 0.99], [1.0, 5.0, 2.0, 1.0]
    runs = [
        create_reference("cifar10", "denn", seed_losses=unstable),
        create_reference("cifar10", "ln_relu", seed_losses=stable),
        create_reference("cifar10", "denn", seed_losses=stable),
    ]
    assert schedule.shuffle_runs(runs, random.Random(seed)) == runs[::-1]
