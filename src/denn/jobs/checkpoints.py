"""Checkpoint files: MAGIC, the SHA-256 of the payload, and the payload from `torch.save`."""

import hashlib
import io
import os
import shutil
import time
from pathlib import Path
from typing import Any

import torch

from denn.core import files
from denn.core.errors import DennError
from denn.core.logging import log

MAGIC = b"denn-checkpoint-1\n"
HEADER_SIZE = len(MAGIC) + hashlib.sha256().digest_size
MAX_TIME_FRACTION = 0.01
MIN_INTERVAL_SECONDS = 5.0


def write(path: Path, state: Any) -> None:
    """Write `state`, which holds tensors and plain values, to `path` atomically."""
    torch.save(state, buffer := io.BytesIO())
    with files.open_atomic(path) as file:
        file.write(MAGIC + hashlib.sha256(buffer.getbuffer()).digest())
        file.write(buffer.getbuffer())


def read(path: str | os.PathLike[str]) -> Any:
    """Verify the checkpoint at `path`, and return its content with every tensor on the CPU.

    A run's `weights.ckpt` holds its network's `state_dict`. A damaged file raises DennError.
    """
    content = Path(path).read_bytes()
    header, payload = content[:HEADER_SIZE], content[HEADER_SIZE:]
    if header != MAGIC + hashlib.sha256(payload).digest():
        raise DennError(f"{path} is damaged")
    return torch.load(io.BytesIO(payload), map_location="cpu", weights_only=True)


class CheckpointStore:
    """The two most recent checkpoints of a run in training."""

    def __init__(self, directory: Path) -> None:
        self._latest_path = directory / "latest.ckpt"
        self._previous_path = directory / "previous.ckpt"
        self._next_save_time = time.monotonic() + MIN_INTERVAL_SECONDS
        self.total_save_seconds = 0.0

    def load(self) -> Any:
        """Return the most recent intact state, or None."""
        for path in filter(Path.exists, (self._latest_path, self._previous_path)):
            try:
                return read(path)
            except DennError as error:
                log.warning("%s; resuming from an earlier state", error)
                path.unlink()
        return None

    @property
    def is_due(self) -> bool:
        """Whether a save now keeps checkpoints within MAX_TIME_FRACTION of the run's time."""
        return time.monotonic() >= self._next_save_time

    def save(self, state: Any) -> None:
        """Write `state` as the latest checkpoint, and keep the one before it."""
        start_time = time.monotonic()
        if self._latest_path.exists():
            self._latest_path.replace(self._previous_path)
        write(self._latest_path, state)
        duration = time.monotonic() - start_time
        self.total_save_seconds += duration
        interval = max(MIN_INTERVAL_SECONDS, duration / MAX_TIME_FRACTION)
        self._next_save_time = time.monotonic() + interval

    def remove(self) -> None:
        """Delete both checkpoints."""
        shutil.rmtree(self._latest_path.parent, ignore_errors=True)
