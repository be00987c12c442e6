"""File locks. The system releases them with their process, so `kill -9` leaves none behind."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from denn.core.errors import DennError
from denn.core.paths import STATE_DIRECTORY

LOCKS_DIRECTORY = STATE_DIRECTORY / "locks"
WORKFLOW_LOCK_PATH = LOCKS_DIRECTORY / "workflow.lock"


def get_run_lock_path(run_id: str) -> Path:
    """Return the path of the lock that a process holds while it executes the run `run_id`."""
    return LOCKS_DIRECTORY / f"{run_id}.lock"


@contextmanager
def try_acquire_lock(path: Path) -> Iterator[bool]:
    """Acquire the exclusive lock `path` without blocking, and yield whether it was acquired."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(blocking=False)
        acquired = True
    except Timeout:
        acquired = False
    try:
        yield acquired
    finally:
        lock.release()


@contextmanager
def acquire_workflow_lock() -> Iterator[None]:
    """Hold the project's lock, or raise DennError if another process holds it."""
    with try_acquire_lock(WORKFLOW_LOCK_PATH) as acquired:
        if not acquired:
            raise DennError(f"another snakemake process holds the lock {WORKFLOW_LOCK_PATH}")
        yield
