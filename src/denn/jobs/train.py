"""Trains one run, with checkpoints, and writes its weights, predictions and training record."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np
import torch

from denn.core import files, provenance, records
from denn.core.errors import RunInterruptedError
from denn.core.logging import ProgressLogger, log
from denn.core.paths import CHECKPOINTS_DIRECTORY
from denn.core.specs import RunSpec
from denn.data import prepared
from denn.jobs import checkpoints, devices
from denn.training.search import GridSearch

PREPROCESSING_FILE = "preprocessing.json"


def train_run(run: RunSpec, device: torch.device, should_stop: Callable[[], bool]) -> None:
    """Train `run` on `device`, from its latest checkpoint if there is one.

    `should_stop` is polled after each epoch. If it returns True, a checkpoint is saved and
    RunInterruptedError is raised.
    """
    timer, progress = provenance.RunTimer(), ProgressLogger(run.name)
    store = checkpoints.CheckpointStore(CHECKPOINTS_DIRECTORY / run.id / device.type)
    hardware = devices.describe_hardware(device)
    log.debug("training %s on %s", run.id, device)
    with closing(GridSearch.from_run(run, device)) as search:
        if checkpoint := store.load():
            search.load_state_dict(checkpoint["search"])
            timer.previous_durations = checkpoint["clock"]
            hardware = _merge_hardware(checkpoint["hardware"], hardware)
            log.info("%s: resumed from a checkpoint", run.name)
        while not search.is_done:
            progress.update(search.train_epoch())
            is_stopping = should_stop()
            if not search.is_done and (is_stopping or store.is_due):
                store.save(
                    {"search": search.state_dict(), "clock": timer.read(), "hardware": hardware}
                )
                if is_stopping:
                    message = f"{run.name} was stopped; it will resume from its checkpoint"
                    raise RunInterruptedError(message)
    if search.chosen is None:
        log.warning("%s diverged; its record says so", run.name)

    _write_model_files(run, search)
    record = records.create_record(
        run, prepared.read_summary(run.data), search.result, timer, **hardware
    )
    files.write_json(run.training_record_path, record)
    seconds = timer.read()["seconds"]
    log.debug("trained in %.1f s, %.2f s of it for checkpoints", seconds, store.total_save_seconds)
    store.remove()


def _merge_hardware(previous: dict[str, Any], current: dict[str, Any]) -> dict[str, Any]:
    """Name each processor that worked on a run: an audit expects equal bits only from one."""
    return {
        key: f"{name}, then {current[key]}" if name and not name.endswith(current[key]) else name
        for key, name in previous.items()
    }


def _write_model_files(run: RunSpec, search: GridSearch) -> None:
    if len(run.fits) == 1:  # nothing reads the weights of a grid
        checkpoints.write(run.directory / "weights.ckpt", search.weights)
        if (preprocessing_path := run.data.directory / PREPROCESSING_FILE).exists():
            files.write_atomic(run.directory / PREPROCESSING_FILE, preprocessing_path.read_bytes())
    with files.open_atomic(run.directory / "predictions.npy") as file:
        np.save(file, search.predictions.numpy().astype(np.int16))
