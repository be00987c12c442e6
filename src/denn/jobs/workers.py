"""The workers of a batch of runs: one process per core, or one per GPU with a thread per run."""

import functools
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

from denn.core import locks, provenance
from denn.core.errors import DennError
from denn.core.manifests import get_run_log_path
from denn.core.specs import RunSpec
from denn.jobs import devices
from denn.jobs.count import count_transitions
from denn.jobs.evaluate import evaluate_run
from denn.jobs.pool import TaskQueue, TaskState, execute_task
from denn.jobs.train import train_run
from denn.training.search import GridSearch

LOCK_POLL_SECONDS = 1.0


class RunExecutor:
    """Executes runs from `queue` one after another, in the calling thread."""

    def __init__(
        self,
        runs: list[RunSpec],
        device: torch.device,
        queue: TaskQueue,
        on_error: Callable[[int, Exception], None] = lambda index, error: None,
    ) -> None:
        self._runs, self._device, self._queue, self._on_error = runs, device, queue, on_error
        self._data_owner: GridSearch | None = None

    def execute_runs(self, take: Callable[[], int | None]) -> None:
        """Execute the runs whose indexes `take` returns, until it returns None."""
        # A job that has outlived its snakemake process may hold a run's lock. Those runs go last.
        locked = [index for index in iter(take, None) if not self._try_execute(index)]
        while locked and not self._queue.should_stop():
            time.sleep(LOCK_POLL_SECONDS)
            locked = [index for index in locked if not self._try_execute(index)]

    def _try_execute(self, index: int) -> bool:
        run = self._runs[index]
        with locks.try_acquire_lock(locks.get_run_lock_path(run.id)) as acquired:
            if acquired:
                action = functools.partial(self._write_missing_files, run)
                error = execute_task(self._queue, index, run.name, get_run_log_path(run), action)
                if error is not None:
                    self._on_error(index, error)
        return acquired

    def _write_missing_files(self, run: RunSpec) -> None:
        if run.kind != "train":
            if not run.record_path.exists():
                count_transitions(run, self._queue.should_stop)
            return
        if not run.training_record_path.exists():
            # Loaded tensors are cached weakly. This reference keeps them for the next run.
            self._data_owner = GridSearch.from_run(run, self._device)
            train_run(run, self._device, self._queue.should_stop)
            evaluate_run(run)  # replaces an adopted record too
        elif not run.record_path.exists():
            evaluate_run(run)


def run_cpu_worker(runs: list[RunSpec], queue: TaskQueue) -> None:
    """Execute runs on one core until `queue` is empty."""
    torch.set_num_threads(1)
    RunExecutor(runs, torch.device("cpu"), queue).execute_runs(queue.take)


def run_gpu_worker(
    runs: list[RunSpec], device: torch.device, runs_per_gpu: int, queue: TaskQueue
) -> None:
    """Train up to `runs_per_gpu` runs at once on `device`, each in a thread with a CUDA stream.

    Separate processes would only take turns on the GPU. An unexpected error may leave the CUDA
    context unusable, so the worker then takes no more runs, and the pool replaces it.
    """
    provenance.get_environment()
    devices.enforce_float32()
    devices.initialize_cuda(device)
    first_failure = threading.Lock()

    def handle_error(index: int, error: Exception) -> None:
        if not isinstance(error, DennError) and not first_failure.acquire(blocking=False):
            queue.set_state(index, TaskState.PENDING)  # the first failure may have caused this one

    def train_on_stream(stream: torch.cuda.Stream, indexes: Sequence[int]) -> None:
        torch.cuda.set_device(device)
        with torch.cuda.stream(stream):
            executor = RunExecutor(runs, device, queue, handle_error)
            executor.execute_runs(lambda: None if first_failure.locked() else queue.take(indexes))

    # Dropout draws from the process's global generator, so such a run overlaps with no other.
    exclusive = [index for index, run in enumerate(runs) if _uses_dropout(run)]
    concurrent = [index for index in range(len(runs)) if index not in exclusive]
    streams = [torch.cuda.Stream(device) for _ in range(min(runs_per_gpu, devices.MAX_STREAMS))]
    with ThreadPoolExecutor(len(streams)) as threads:
        list(threads.map(train_on_stream, streams, [concurrent] * len(streams)))
    train_on_stream(streams[0], exclusive)


def _uses_dropout(run: RunSpec) -> bool:
    return any(layer.dropout for fit in run.fits for layer in fit.network.hidden)
