"""Estimates a run's time on this machine, by timing a few real steps on random data."""

import contextlib
import dataclasses
import functools
import statistics
import time
import timeit
from typing import NamedTuple

import numpy as np
import torch

from denn.core.specs import NetworkSpec, RunSpec, TrainingConfig
from denn.plan import sizes
from denn.plan.schema import Params
from denn.training import networks
from denn.training.loop import Trainer, TrainingData, predict_classes
from denn.transitions import trajectories

TIMED_STEP_COUNTS = {"cpu": 6, "cuda": 300}
TIMED_POINT_COUNT = 1000
TIMED_CLASS_COUNT = 10
# The UCI tasks are too many to time each, so two batch sizes of a typical one are interpolated.
UCI_FEATURE_COUNT, UCI_SMALL_BATCH_SIZE = 32, 8
# The typical epoch of a UCI fit's best validation accuracy; `patience` more epochs follow.
TYPICAL_BEST_EPOCH = 25


class FitTiming(NamedTuple):
    """The seconds that each part of training one network takes."""

    build: float
    step: float
    predicted_row: float


class Estimator:
    """Estimates runs on `device`. Runs that differ only in seed or schedule share one timing.

    Process start-up is not included, since the workflow pays it once for a batch of runs.
    """

    def __init__(self, device: torch.device) -> None:
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        self._device = device
        self._time_fit = functools.cache(self._time_fit_uncached)

    def estimate_seconds(self, run: RunSpec, params: Params) -> float:
        """Return the time that `run` takes, once its data is prepared."""
        train_rows, val_rows, feature_count = sizes.estimate_training_shape(run.data, params)
        if run.kind == "train":
            return sum(
                self._estimate_fit(fit, train_rows, val_rows, feature_count) for fit in run.fits
            )
        settings, is_trained = run.settings, run.parent is not None
        network = NetworkSpec.parse(settings["network"])
        seconds = _time_trajectory(network, feature_count, settings["counter"], is_trained)
        if settings["counter"] == "sampled":
            seconds *= settings["points"] / TIMED_POINT_COUNT
        stage_count = 2 if is_trained else 1
        return settings["trajectories"] * stage_count * seconds

    def _estimate_fit(
        self, fit: TrainingConfig, train_rows: int, val_rows: int, feature_count: int
    ) -> float:
        batch_size = min(fit.batch_size, train_rows // fit.min_batches) or train_rows
        canonical = functools.partial(
            dataclasses.replace, fit, seed=0, lr=1e-3, final_lr=1e-3, epochs=100, min_batches=1
        )
        if fit.patience is None:
            timing = self._time_fit(canonical(batch_size=batch_size), feature_count)
            epoch_count = fit.epochs
        else:
            batch_sizes = sorted({min(UCI_SMALL_BATCH_SIZE, fit.batch_size), fit.batch_size})
            timings = [
                self._time_fit(canonical(batch_size=size), UCI_FEATURE_COUNT)
                for size in batch_sizes
            ]
            timing = FitTiming(
                *(float(np.interp(batch_size, batch_sizes, part)) for part in np.transpose(timings))
            )
            epoch_count = min(fit.epochs, TYPICAL_BEST_EPOCH + fit.patience)
        epoch_seconds = train_rows // batch_size * timing.step + val_rows * timing.predicted_row
        return timing.build + epoch_count * epoch_seconds

    def _time_fit_uncached(self, fit: TrainingConfig, feature_count: int) -> FitTiming:
        step_count = TIMED_STEP_COUNTS[self._device.type]
        x = torch.randn(step_count * fit.batch_size, feature_count, device=self._device)
        y = torch.randint(TIMED_CLASS_COUNT, (len(x),), device=self._device)
        start = time.perf_counter()
        trainer = Trainer(fit, TrainingData(x, y, x[:0], y[:0], TIMED_CLASS_COUNT))
        build_seconds = time.perf_counter() - start
        with contextlib.closing(trainer):
            trainer.run_epoch()  # compiles the kernels
            epoch_seconds = statistics.median(timeit.repeat(trainer.run_epoch, number=1, repeat=3))
            prediction_seconds = min(
                timeit.repeat(lambda: predict_classes(trainer.network, x).cpu(), number=1, repeat=2)
            )
        return FitTiming(build_seconds, epoch_seconds / step_count, prediction_seconds / len(x))


@functools.cache
def _time_trajectory(
    network: NetworkSpec, feature_count: int, counter: str, is_trained: bool
) -> float:
    """Return the seconds for one trajectory. An untrained network is built for each."""
    settings = {"counter": counter, "points": TIMED_POINT_COUNT}
    x0, x1 = np.random.RandomState(0).randn(2, feature_count).astype(np.float32)
    build_network = functools.partial(networks.build_network, network, feature_count, None)
    trained_network = build_network() if is_trained else None

    def count_once() -> None:
        trajectories.count_trajectory(trained_network or build_network(), x0, x1, settings)

    return min(timeit.repeat(count_once, number=1, repeat=2))
