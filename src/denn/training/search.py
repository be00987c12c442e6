"""Trains each configuration of a run, and keeps the one with the best validation score."""

import threading
import weakref
from typing import Any

import torch
from torch import Tensor

from denn.core.specs import DatasetSpec, RunSpec, TrainingConfig
from denn.data import prepared
from denn.training.loop import Trainer, TrainingData, Weights, predict_classes

_TENSOR_CACHE: "weakref.WeakValueDictionary[object, Tensor]" = weakref.WeakValueDictionary()
_TENSOR_CACHE_LOCK = threading.Lock()


def _load_tensor(data: DatasetSpec, name: str, device: torch.device) -> Tensor:
    """Return an array as a tensor on `device`. Concurrent runs share one copy."""
    key = data.directory.absolute(), name, device
    with _TENSOR_CACHE_LOCK:
        if (tensor := _TENSOR_CACHE.get(key)) is None:
            tensor = _TENSOR_CACHE[key] = torch.from_numpy(prepared.load_array(data, name)).to(
                device
            )
    return tensor


class GridSearch:
    """Trains `configs` in order, an epoch at a time. A tie goes to the later one."""

    def __init__(self, configs: list[TrainingConfig], data: TrainingData, test_x: Tensor) -> None:
        # Adam's moments decay into denormal numbers, which are many times slower.
        torch.set_flush_denormal(True)
        # One thread fixes the order of summation; runs are parallelised across processes.
        torch.set_num_threads(1)
        self._configs, self._data, self._test_x = configs, data, test_x
        self._trainer: Trainer | None = None
        self.summaries: list[dict[str, Any]] = []
        self.chosen: int | None = None  # stays None if every setting diverges
        self.weights: Weights = {}
        self.predictions = torch.zeros(0, dtype=torch.int64)

    @classmethod
    def from_run(cls, run: RunSpec, device: torch.device) -> "GridSearch":
        """Load the run's data onto `device`, and return its search."""
        train_x, train_y, val_x, val_y, test_x = (
            _load_tensor(run.data, name, device)
            for name in ("train_x", "train_y", "val_x", "val_y", "test_x")
        )
        classes = prepared.read_summary(run.data)["classes"]
        return cls(run.fits, TrainingData(train_x, train_y, val_x, val_y, classes), test_x)

    @property
    def result(self) -> dict[str, Any]:
        """The `result` of the run record, without the test accuracy."""
        return {"fits": self.summaries, "chosen": self.chosen}

    @property
    def is_done(self) -> bool:
        """Whether every configuration has been trained."""
        return len(self.summaries) == len(self._configs)

    @property
    def current_history(self) -> dict[str, list[float]]:
        """The metrics so far of the configuration in training; empty between configurations."""
        return self._trainer.history if self._trainer else {}

    def train_epoch(self) -> str:
        """Train for one more epoch, and return a line for the log."""
        index = len(self.summaries)
        trainer = self._trainer = self._trainer or Trainer(self._configs[index], self._data)
        trainer.run_epoch()
        parts = [f"setting {index + 1}/{len(self._configs)}"] if len(self._configs) > 1 else []
        parts += [f"epoch {trainer.epoch}/{trainer.config.epochs}"]
        parts += [f"{name} {values[-1]:.4g}" for name, values in trainer.history.items() if values]
        if trainer.is_done:
            self._finish_trainer(trainer)
        return ", ".join(parts)

    def _finish_trainer(self, trainer: Trainer) -> None:
        summary = trainer.restore_best_epoch()
        summary["parameters"] = sum(weight.numel() for weight in trainer.network.parameters())
        best_score = -1 if self.chosen is None else self.summaries[self.chosen]["score"]
        if not summary["diverged"] and summary["score"] >= best_score:
            self.chosen = len(self.summaries)
            self.weights = {name: t.cpu() for name, t in trainer.network.state_dict().items()}
            self.predictions = predict_classes(trainer.network, self._test_x).cpu()
        self.summaries.append(summary)
        self.close()

    def close(self) -> None:
        """Discard the current trainer, and release its device resources."""
        if self._trainer:
            self._trainer.close()
        self._trainer = None

    def state_dict(self) -> dict[str, Any]:
        """Return all that resuming needs."""
        return {
            "finished": (self.summaries, self.chosen, self.weights, self.predictions),
            "trainer": self._trainer and self._trainer.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Resume from what `state_dict` returned."""
        self.summaries, self.chosen, self.weights, self.predictions = state["finished"]
        if state["trainer"]:
            self._trainer = Trainer(self._configs[len(self.summaries)], self._data)
            self._trainer.load_state_dict(state["trainer"])
