"""Numba compilation with a disk cache that processes can share, and that is never stale.

Numba's own cache tracks only the file that defines a kernel, lets two writers race on its index,
and raises where no directory is writable. Here the cache directory is named by a hash of every
source file in the kernel's package, compilation holds a file lock, and an unwritable directory
disables the cache.
"""

import functools
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock

LOCK_TIMEOUT_SECONDS = 300


@functools.cache
def create_cache_directory(source_directory: Path) -> Path | None:
    """Return the cache directory for the kernels in `source_directory`, or None if unwritable."""
    digest = hashlib.sha256(f"{numba.__version__} {source_directory}".encode())
    for source in sorted(source_directory.glob("*.py")):
        digest.update(source.read_bytes())
    cache_home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or Path(cache_home) / "denn")
    try:
        directory = root.expanduser() / digest.hexdigest()[:16]
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except (OSError, RuntimeError):
        return None
    return directory


class Kernel:
    """A function that is compiled, or loaded from the cache, once for each `variant`.

    `variant` is any hashable key, and calls with the same key must have the same argument types.
    `options` are passed to `numba.njit`.
    """

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self._function, self._options = function, {"nogil": True, "error_model": "numpy", **options}
        self._compiled: dict[object, Callable[..., Any]] = {}

    def __call__(self, variant: object, *args: Any) -> Any:
        if variant not in self._compiled:
            self._compiled[variant] = self._compile(tuple(map(numba.typeof, args)))
        return self._compiled[variant](*args)

    def _compile(self, signature: tuple[Any, ...]) -> Callable[..., Any]:
        directory = create_cache_directory(Path(self._function.__code__.co_filename).parent)
        if directory is not None:
            original_directory, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(directory)
            try:
                dispatcher = numba.njit(cache=True, **self._options)(self._function)
                with FileLock(directory / "lock", timeout=LOCK_TIMEOUT_SECONDS):
                    dispatcher.compile(signature)
                return dispatcher
            except (OSError, NotImplementedError):
                pass  # The disk is full, or the file system has no locks: compile without a cache.
            finally:
                numba.config.CACHE_DIR = original_directory
        return numba.njit(**self._options)(self._function)
