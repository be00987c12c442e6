"""A pool of worker processes that take a batch's tasks from a shared queue.

The executors of the standard library will not do: one killed worker breaks the whole pool, and a
worker cannot take several tasks at once, as the threads of a GPU's worker must.
"""

import enum
import logging
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from denn.core.errors import DennError, RunInterruptedError
from denn.core.logging import configure_logging, log, log_thread_to_file

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class TaskState(enum.IntEnum):
    """A task that is still TAKEN when the pool has ended was interrupted, or its worker died."""

    PENDING = 0
    TAKEN = 1
    SUCCEEDED = 2
    FAILED = 3


class TaskQueue:
    """The state of each task, by index, in memory that the workers share.

    Forked workers inherit the parent's imports. Workers that use CUDA must be spawned instead.
    """

    def __init__(self, task_count: int, start_method: str = "fork") -> None:
        self.context: Any = multiprocessing.get_context(start_method)
        self._states = self.context.Array("b", task_count)
        self._stop_flag = self.context.RawValue("b", 0)
        self._parent_pid = os.getpid()

    def take(self, indexes: Sequence[int] | None = None) -> int | None:
        """Take the first pending task, among `indexes` if given. Return None if there is none."""
        with self._states.get_lock():
            states = self._states[:]
            for index in range(len(states)) if indexes is None else indexes:
                if states[index] == TaskState.PENDING and not self.should_stop():
                    self._states[index] = TaskState.TAKEN
                    return index
        return None

    def set_state(self, index: int, state: TaskState) -> None:
        """Set the state of the task `index`."""
        self._states[index] = state

    def list_states(self) -> list[TaskState]:
        """Return the state of every task."""
        return [TaskState(state) for state in self._states[:]]

    def request_stop(self) -> None:
        """Make `should_stop` return True in every process."""
        self._stop_flag.value = 1

    def should_stop(self) -> bool:
        """Return whether a stop was requested, or the pool's parent process has died."""
        return bool(self._stop_flag.value) or self._parent_pid not in (os.getpid(), os.getppid())


Worker = Callable[[TaskQueue], None]


def run_workers(queue: TaskQueue, workers: Sequence[Worker]) -> None:
    """Run each of `workers` in a process, and restart one that ends while tasks are pending.

    A worker is not restarted if it raised an exception, or if no task was taken in its lifetime.
    """
    running: dict[Any, tuple[Any, Worker, list[TaskState]]] = {}

    def start_worker(worker: Worker) -> None:
        initial_states = queue.list_states()
        process = queue.context.Process(target=_run_worker, args=(worker, queue))
        process.start()
        running[process.sentinel] = process, worker, initial_states

    with _stop_on_signal(queue):
        for worker in workers:
            start_worker(worker)
        while running:
            for sentinel in multiprocessing.connection.wait(list(running)):
                process, worker, initial_states = running.pop(sentinel)
                process.join()
                if process.exitcode < 0:
                    name = signal.Signals(-process.exitcode).name
                    log.error("denn: worker process %d was killed by %s", process.pid, name)
                states = queue.list_states()
                can_restart = process.exitcode <= 0 and states != initial_states
                if can_restart and TaskState.PENDING in states and not queue.should_stop():
                    start_worker(worker)


@contextmanager
def _stop_on_signal(queue: TaskQueue) -> Iterator[None]:
    """Turn STOP_SIGNALS into a stop request. Slurm allows 30 s, in which an epoch can end."""
    previous_handlers = {
        number: signal.signal(number, lambda *_: queue.request_stop()) for number in STOP_SIGNALS
    }
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def _run_worker(worker: Worker, queue: TaskQueue) -> None:
    # Each task has a log of its own, and the console is left to the build's progress line.
    configure_logging(console_level=logging.WARNING)
    with _stop_on_signal(queue):
        try:
            worker(queue)
        except DennError as error:
            log.error("denn: %s", error)
            sys.exit(1)


def execute_task(
    queue: TaskQueue, index: int, name: str, log_path: Path, action: Callable[[], None]
) -> Exception | None:
    """Call `action` with its own log, set the task's state, and return the exception, if any."""
    with log_thread_to_file(log_path):
        try:
            action()
        except RunInterruptedError as error:
            log.warning("denn: %s", error)
            return error
        except Exception as error:
            log.debug("%s failed", name, exc_info=True)
            cause = str(error) if isinstance(error, DennError | OSError) else repr(error)
            log.error("denn: %s failed: %s (log: %s)", name, cause, log_path)
            queue.set_state(index, TaskState.FAILED)
            return error
    queue.set_state(index, TaskState.SUCCEEDED)
    return None


def check_task_states(queue: TaskQueue, names: Sequence[str], keep_going: bool) -> None:
    """Raise DennError if a task is unfinished, or if one failed and `keep_going` is False."""
    accepted = {TaskState.SUCCEEDED, TaskState.FAILED} if keep_going else {TaskState.SUCCEEDED}
    states = zip(names, queue.list_states(), strict=True)
    if unfinished := [name for name, state in states if state not in accepted]:
        raise DennError(
            f"{len(unfinished)} of {len(names)} tasks did not finish; the first is {unfinished[0]}"
        )
