"""Optimiser steps in a CUDA graph: in networks this small, launches take longer than kernels."""

from collections.abc import Callable

import torch
from torch import Tensor

from denn.training.step import BETAS, EPSILON, RNG_LOCK, TrainingStep

MAX_STEPS_PER_GRAPH = 16


def capture_graph(
    graph: torch.cuda.CUDAGraph, warm_up: Callable[[], object], work: Callable[[], object]
) -> None:
    """Run `warm_up`, which must compile every kernel, then capture `work` in `graph`."""
    # A graph keeps its stream's cuBLAS workspace, so concurrent runs must each use their own.
    current = torch.cuda.current_stream()
    stream = torch.cuda.Stream() if current == torch.cuda.default_stream() else current
    stream.wait_stream(current)
    with RNG_LOCK, torch.cuda.stream(stream):
        warm_up()
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            work()
        finally:
            graph.capture_end()
    current.wait_stream(stream)


class GraphedTrainingStep(TrainingStep):
    """`TrainingStep` on a GPU. Every call must have the same number and size of batches."""

    _graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, batches: Tensor, learning_rates: Tensor) -> Tensor:
        coefficients = self._compute_coefficients(learning_rates)
        graph = self._graph or self._capture_steps(batches, coefficients)
        logits, step_count = [], len(self._batches)
        groups = zip(batches.split(step_count), coefficients.split(step_count), strict=True)
        for group_batches, group_coefficients in groups:
            self._batches.copy_(group_batches)
            self._coefficients.copy_(group_coefficients)
            graph.replay()
            logits.append(self._logits.clone())
        self._step_count += len(batches)
        return torch.cat(logits)

    def close(self) -> None:
        # Destroying a CUDA graph unregisters it from the global generator, so hold RNG_LOCK.
        with RNG_LOCK:
            self._graph = None

    def _compute_coefficients(self, learning_rates: Tensor) -> Tensor:
        """Return a row for each step: what `apply_adam` takes, then the learning rate."""
        lr = learning_rates.double()
        steps = torch.arange(1, len(lr) + 1, device=lr.device).double() + self._step_count
        first, second = (1 - beta**steps for beta in BETAS)
        return torch.stack([1 - lr * self._weight_decay, lr / first, second.sqrt(), lr], 1).float()

    def _capture_steps(self, batches: Tensor, coefficients: Tensor) -> torch.cuda.CUDAGraph:
        step_count = max(k for k in range(1, MAX_STEPS_PER_GRAPH + 1) if len(batches) % k == 0)
        self._batches = batches[:step_count].clone()
        self._coefficients = coefficients[:step_count].clone()
        graph = self._graph = torch.cuda.CUDAGraph()
        capture_graph(graph, self._warm_up, lambda: self._take_steps(step_count))
        return graph

    def _warm_up(self) -> None:
        """Take a step, and undo it."""
        saved = [tensor.clone() for tensor in self.list_state_tensors()]
        rng_state = torch.cuda.get_rng_state()
        self._take_steps(1)
        for tensor, value in zip(self.list_state_tensors(), saved, strict=True):
            tensor.copy_(value)
        torch.cuda.set_rng_state(rng_state)

    def _take_steps(self, step_count: int) -> None:
        from denn.training import cuda_kernels  # Triton is installed only with a CUDA build

        batches, logits = self._batches[:step_count], []
        for rows, labels, coefficients in zip(
            batches, self._y[batches], self._coefficients, strict=False
        ):
            output = self._network(self._x.index_select(0, rows))
            output_grad = cuda_kernels.compute_cross_entropy_gradient(output.detach(), labels)
            grads = list(torch.autograd.grad(output, self._weights, output_grad))
            if self._uses_adam:
                moments = self._exp_avgs, self._exp_avg_sqs
                cuda_kernels.apply_adam(
                    self._weights, grads, *moments, coefficients, BETAS, EPSILON
                )
            else:
                self._apply_sgd(grads, coefficients[-1])
            logits.append(output.detach())
        self._logits = torch.stack(logits)


def get_step_class(device: torch.device) -> type[TrainingStep]:
    """Return the implementation of a training step for `device`."""
    return GraphedTrainingStep if device.type == "cuda" else TrainingStep
