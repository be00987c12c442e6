"""The training loop, for every model and data set."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from denn.core.specs import TrainingConfig
from denn.training import networks, selection
from denn.training.graphed_step import get_step_class
from denn.training.step import RNG_LOCK

EVAL_BATCH_SIZE = 960
Weights = dict[str, Tensor]


@dataclass(frozen=True)
class TrainingData:
    """The training and validation sets. Training never receives test labels."""

    train_x: Tensor
    train_y: Tensor
    val_x: Tensor
    val_y: Tensor
    classes: int


@torch.no_grad()
def predict_classes(network: nn.Module, x: Tensor) -> Tensor:
    """Return the index of the largest logit for each row of `x`."""
    network.eval()
    return torch.cat([network(rows).argmax(dim=1) for rows in x.split(EVAL_BATCH_SIZE)])


class Trainer:
    """Trains one network, an epoch at a time."""

    def __init__(self, config: TrainingConfig, data: TrainingData) -> None:
        self.config, self._data, self._device = config, data, data.train_x.device
        with RNG_LOCK:
            torch.manual_seed(config.seed)
            network = networks.build_network(config.network, data.train_x.shape[1], data.classes)
        self.network = network.to(self._device)
        self._step = get_step_class(self._device)(
            self.network, config.optimiser, data.train_x, data.train_y, config.weight_decay
        )
        self.history: dict[str, list[float]] = {
            "train_loss": [],
            "train_accuracy": [],
            "val_accuracy": [],
        }
        self._diverged = False
        self._candidate_weights: dict[int, Weights] = {}  # by epoch, for those that may be selected

    @property
    def epoch(self) -> int:
        """The number of finished epochs."""
        return len(self.history["train_loss"])

    @property
    def is_done(self) -> bool:
        """Whether training has diverged, stopped early or reached its last epoch."""
        should_stop = selection.should_stop_early(
            self.history["val_accuracy"], self.config.patience
        )
        return self._diverged or should_stop or self.epoch == self.config.epochs

    def run_epoch(self) -> None:
        """Train for one epoch, and append its metrics to `history`."""
        batches, learning_rates = self._create_schedule()
        self.network.train()
        logits = self._step(batches, learning_rates).flatten(0, 1)
        labels = self._data.train_y[batches.flatten()]
        # In float32 a loss below 1e-7 rounds to zero.
        loss = nn.functional.cross_entropy(logits.double(), labels).item()
        self._diverged = not math.isfinite(loss)
        if not self._diverged:
            self.history["train_loss"].append(loss)
            self.history["train_accuracy"].append(_compute_accuracy(logits.argmax(dim=1), labels))
            self._validate_epoch()

    def _create_schedule(self) -> tuple[Tensor, Tensor]:
        """Return this epoch's batches and learning rates, which depend on seed and epoch alone."""
        config, row_count = self.config, len(self._data.train_y)
        batch_size = min(config.batch_size, row_count // config.min_batches) or row_count
        step_count = row_count // batch_size
        order = np.random.RandomState([config.seed, self.epoch]).permutation(row_count)
        batches = torch.from_numpy(order[: step_count * batch_size]).view(step_count, batch_size)
        progress = (self.epoch * step_count + np.arange(step_count)) / (config.epochs * step_count)
        learning_rates = torch.from_numpy(config.lr * (config.final_lr / config.lr) ** progress)
        return batches.to(self._device), learning_rates.float().to(self._device)

    def _validate_epoch(self) -> None:
        data, accuracies = self._data, self.history["val_accuracy"]
        candidates = {self.epoch - 1}
        if len(data.val_y):
            accuracies.append(
                _compute_accuracy(predict_classes(self.network, data.val_x), data.val_y)
            )
            candidates = selection.get_candidate_epochs(
                accuracies, self.config.epochs, self.config.smoothing
            )
        if self.epoch - 1 in candidates:
            state = self.network.state_dict()
            self._candidate_weights[self.epoch - 1] = {
                name: value.clone() for name, value in state.items() if value.is_floating_point()
            }
        self._candidate_weights = {epoch: self._candidate_weights[epoch] for epoch in candidates}

    def restore_best_epoch(self) -> dict[str, Any]:
        """Restore the weights of the selected epoch, and return the summary for the run record."""
        summary = {"history": self.history, "diverged": self._diverged}
        if self._diverged:
            return summary | {"chosen_epoch": None, "score": None}
        epoch, score = self.epoch - 1, 0.0
        if accuracies := self.history["val_accuracy"]:
            epoch, score = selection.select_epoch(
                accuracies, self.config.epochs, self.config.smoothing
            )
        self.network.load_state_dict(self.network.state_dict() | self._candidate_weights[epoch])
        return summary | {"chosen_epoch": epoch + 1, "score": score}

    def close(self) -> None:
        """Release the device resources that training holds."""
        self._step.close()

    def state_dict(self) -> dict[str, Any]:
        """Return all that resuming needs."""
        is_cuda = self._device.type == "cuda"
        return {
            "tensors": self._step.list_state_tensors(),
            "history": self.history,
            "diverged": self._diverged,
            "kept": self._candidate_weights,
            "random": torch.cuda.get_rng_state() if is_cuda else torch.get_rng_state(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Resume from what `state_dict` returned."""
        for tensor, saved in zip(self._step.list_state_tensors(), state["tensors"], strict=True):
            tensor.copy_(saved)
        self.history, self._diverged = state["history"], state["diverged"]
        self._candidate_weights = state["kept"]
        with RNG_LOCK:
            (torch.cuda if self._device.type == "cuda" else torch).set_rng_state(state["random"])


def _compute_accuracy(predicted: Tensor, labels: Tensor) -> float:
    return int((predicted == labels).sum()) / len(labels)
