"""Optimiser steps on data that is already on the device."""

import threading

import torch
from torch import Tensor, nn

BETAS, EPSILON = (0.9, 0.999), 1e-8
# Runs that share a process hold this lock while they use torch's global random generators.
RNG_LOCK = threading.RLock()


class TrainingStep:
    """Trains `network` on rows of `x` and `y` with "adam" or "sgd", and decoupled weight decay.

    It calls PyTorch's fused Adam directly, since `torch.optim` takes two seconds to import.
    """

    def __init__(
        self, network: nn.Module, optimiser: str, x: Tensor, y: Tensor, weight_decay: float = 0.0
    ) -> None:
        self._network, self._x, self._y, self._weight_decay = network, x, y, weight_decay
        self._weights: list[Tensor] = list(network.parameters())
        self._uses_adam = optimiser == "adam"
        adam_weights = self._weights if self._uses_adam else []
        self._exp_avgs = [torch.zeros_like(weight) for weight in adam_weights]
        self._exp_avg_sqs = [torch.zeros_like(weight) for weight in adam_weights]
        self._step_count = torch.zeros((), device=x.device)

    def list_state_tensors(self) -> list[Tensor]:
        """Return every tensor that a step changes. To restore a state, copy into these."""
        network_state = self._network.state_dict().values()
        return [*network_state, *self._exp_avgs, *self._exp_avg_sqs, self._step_count]

    def __call__(self, batches: Tensor, learning_rates: Tensor) -> Tensor:
        """Take a step on each row of `batches`, which holds row indices of `x`.

        Returns the logits from before each update, as [steps, batch size, classes].
        """
        steps = zip(batches, learning_rates, strict=True)
        return torch.stack([self._take_step(rows, lr) for rows, lr in steps])

    def close(self) -> None:
        """Release the device resources that the steps hold."""

    def _take_step(self, rows: Tensor, lr: Tensor) -> Tensor:
        logits = self._network(self._x.index_select(0, rows))
        loss = nn.functional.cross_entropy(logits, self._y.index_select(0, rows))
        grads = list(torch.autograd.grad(loss, self._weights))
        self._step_count += 1
        if self._uses_adam:
            self._apply_adam(grads, lr)
        else:
            self._apply_sgd(grads, lr)
        return logits.detach()

    @torch.no_grad()
    def _apply_adam(self, grads: list[Tensor], lr: Tensor) -> None:
        torch._fused_adamw_(
            self._weights,
            grads,
            self._exp_avgs,
            self._exp_avg_sqs,
            [],
            [self._step_count] * len(grads),
            lr=lr,
            beta1=BETAS[0],
            beta2=BETAS[1],
            eps=EPSILON,
            weight_decay=self._weight_decay,
            amsgrad=False,
            maximize=False,
        )

    @torch.no_grad()
    def _apply_sgd(self, grads: list[Tensor], lr: Tensor) -> None:
        for weight, grad in zip(self._weights, grads, strict=True):
            if self._weight_decay:
                weight.mul_(1 - lr * self._weight_decay)
            weight.addcmul_(grad, lr, value=-1)
