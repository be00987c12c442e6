"""Runs a shipped run again, on data prepared from the raw files."""

import contextlib
import dataclasses
import math
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from denn.audit.agreement import Replay, Result
from denn.audit.reference import ReferenceRun
from denn.core import code_hash, provenance
from denn.core.errors import DennError
from denn.core.logging import ProgressLogger
from denn.core.specs import DatasetSpec, RunSpec, hash_json
from denn.data import prepare, prepared
from denn.jobs import devices
from denn.plan import sizes
from denn.plan.datasets import DatasetRegistry, create_file_resolver
from denn.plan.schema import Params
from denn.training.evaluate import compute_test_accuracy
from denn.training.search import GridSearch
from denn.transitions import trajectories

PREPARATION_SECONDS_PER_VALUE = 2e-7  # on a slow core


@contextlib.contextmanager
def open_replayer(params: Params, epoch_limit: int | None = None) -> Iterator["Replayer"]:
    """Yield a Replayer in an empty working directory, so that no earlier file can be reused."""
    replayer = Replayer(params, epoch_limit)
    # The system's temporary directory may be held in memory, and the data takes gigabytes.
    with (
        tempfile.TemporaryDirectory(prefix=".audit-", dir=Path.cwd()) as directory,
        contextlib.chdir(directory),
    ):
        yield replayer


class Replayer:
    """Prepares data under the working directory, and replays runs on it.

    Args:
        params: Only `data` and `compute` are used; all other settings come from each record.
        epoch_limit: The number of epochs to replay of a run that trains one network.
    """

    def __init__(self, params: Params, epoch_limit: int | None = None) -> None:
        self._device, self._epoch_limit = devices.select_device(params.compute.device), epoch_limit
        self._defaults = Params(data=params.data)
        resolver = create_file_resolver(params)
        self._resolver = dataclasses.replace(
            resolver,
            search_directories=tuple(
                directory.absolute() for directory in resolver.search_directories
            ),
            downloads=resolver.downloads.absolute(),
        )
        self._datasets = DatasetRegistry(self._defaults)
        self._datasets.search_directories = self._resolver.search_directories
        self._prepared: dict[str, DatasetSpec | None] = {}  # None if unavailable
        self.data_errors: dict[str, str] = {}  # by the name of the source

    def prepare_data(self, reference: ReferenceRun) -> bool:
        """Prepare the run's data set if necessary, and return whether it is available."""
        shipped = reference.run.data
        source_name = "uci" if shipped.reader == "uci" else shipped.name
        key = _get_data_key(shipped)
        if key not in self._prepared and source_name not in self.data_errors:
            try:
                if dataset := self._datasets.find_local_dataset(shipped):
                    source = self._datasets.sources[dataset.id]
                    if not source.directory.exists():
                        prepare.fetch_source(source, self._resolver)
                    prepare.preprocess_dataset(dataset, source.directory)
                else:
                    self.data_errors[shipped.name] = "the UCI archive lacks this task"
                self._prepared[key] = dataset
            except DennError as error:
                self.data_errors[source_name] = str(error).splitlines()[0]
        return self._prepared.get(key) is not None

    def estimate_minimum_seconds(self, reference: ReferenceRun) -> float:
        """Estimate the time to prepare the run's data and replay one epoch or trajectory."""
        run, seconds = reference.run, 0.0
        if _get_data_key(run.data) not in self._prepared:
            summary = reference.record["data"]
            value_count = sum(summary["rows"].values()) * summary["features"]
            seconds = PREPARATION_SECONDS_PER_VALUE * value_count
        if reference.is_grid:
            return seconds
        step_count = run.settings.get("trajectories") or run.settings["fits"][0]["epochs"]
        speedup = sizes.GPU_SPEEDUP if self._get_device(reference).type == "cuda" else 1
        return seconds + sizes.estimate_cpu_seconds(run, self._defaults) / step_count / speedup

    def replay_run(
        self, reference: ReferenceRun, soft_deadline: float = math.inf, deadline: float = math.inf
    ) -> Replay | None:
        """Replay a run whose data is prepared. Both deadlines are values of `time.monotonic`.

        A run that cannot finish by `soft_deadline` returns the epochs or trajectories done so far,
        or None if it is a grid. With `epoch_limit`, a single fit continues until `deadline`.
        """
        dataset = self._prepared[_get_data_key(reference.run.data)]
        device = self._get_device(reference)
        assert dataset, "call prepare_data first"
        run = dataclasses.replace(reference.run, data=dataset)
        if run.kind == "transitions":
            result = _count_transitions(run, soft_deadline)
            is_complete = len(result["trajectories"]) == run.settings["trajectories"]
        else:
            epoch_limit = self._epoch_limit if reference.is_single_fit else None
            result = _replay_training(
                run, device, epoch_limit, deadline if epoch_limit else soft_deadline
            )
            is_complete = "chosen" in result
            if reference.is_grid and not is_complete:
                return None
        return Replay(result, is_complete, _has_same_environment(run, reference, device))

    def _get_device(self, reference: ReferenceRun) -> torch.device:
        """As in the workflow, grids and counts run on the CPU."""
        return self._device if reference.is_single_fit else torch.device("cpu")


def _get_data_key(dataset: DatasetSpec) -> str:
    """Unlike `id`, this is the same in records that different versions of the code made."""
    return f"{dataset.name}-{hash_json(dataset.options)}"


def _count_transitions(run: RunSpec, deadline: float) -> Result:
    progress, counts = ProgressLogger(run.name), []
    for trajectory in trajectories.count_untrained(run):
        counts.append(trajectory)
        progress.update(f"trajectory {len(counts)}/{run.settings['trajectories']}")
        if time.monotonic() > deadline:
            break
    return {"trajectories": counts}


def _replay_training(
    run: RunSpec, device: torch.device, epoch_limit: int | None, deadline: float
) -> Result:
    """Train on the run's full schedule, and return the result or the history so far."""
    progress, fits = ProgressLogger(run.name), run.fits
    epoch_count, fastest_seconds = 0, math.inf
    with contextlib.closing(GridSearch.from_run(run, device)) as search:
        while True:
            start = time.monotonic()
            progress.update(search.train_epoch())
            if search.is_done:
                accuracy = compute_test_accuracy(run.data, search.predictions.numpy())
                return search.result | {"test_accuracy": accuracy}
            now, epoch_count = time.monotonic(), epoch_count + 1
            fastest_seconds = min(fastest_seconds, now - start)
            if len(fits) > 1:  # early stopping makes the remaining time of a grid unpredictable
                if now > deadline:
                    return {}
                continue
            # Without `epoch_limit`, more epochs are worth their time only if they finish the run.
            required_epochs = 1 if epoch_limit else fits[0].epochs - epoch_count
            if epoch_count == epoch_limit or now + required_epochs * fastest_seconds > deadline:
                return {"fits": [{"history": search.current_history}]}


def _has_same_environment(run: RunSpec, reference: ReferenceRun, device: torch.device) -> bool:
    """Return whether the hardware, versions, code and prepared data are those of the record."""
    record = reference.record
    environment = provenance.get_environment() | devices.describe_hardware(device)
    return (
        run.code == code_hash.hash_run_code(run.kind, run.settings)
        and prepared.read_summary(run.data)["sha256"] == record["data"]["sha256"]
        and all(record["provenance"][key] == environment[key] for key in ("cpu", "gpu", "versions"))
    )
