"""The manifest of a batch of runs: all that its job knows of the plan."""

from dataclasses import dataclass
from pathlib import Path

from denn.core import files
from denn.core.errors import DennError
from denn.core.paths import LOGS_DIRECTORY
from denn.core.specs import RunSpec


@dataclass(frozen=True)
class BatchManifest:
    """The runs of one job, in the order in which they start, and the hardware that they share."""

    runs: list[RunSpec]
    device: str = "cpu"  # cpu, cuda or auto
    workers: int = 1  # processes, if the runs execute on CPUs
    runs_per_gpu: int = 8


def read_batch_manifest(path: Path) -> BatchManifest:
    """Read a JSON object with the fields of BatchManifest, in which only `runs` is required."""
    values = files.read_json(path)
    try:
        return BatchManifest(**values | {"runs": [RunSpec.parse(run) for run in values["runs"]]})
    except (KeyError, TypeError) as error:
        raise DennError(f"{path} is not a batch manifest: {error!r}") from error


def get_run_log_path(run: RunSpec) -> Path:
    """Return the path of the log to which every attempt at `run` is appended."""
    step = "train" if run.kind == "train" else "count_transitions"
    return LOGS_DIRECTORY / step / f"{run.id}.log"


def get_output_log_path(name: str) -> Path:
    """Return the log path of the output `name`, such as `demo/figA7`."""
    return LOGS_DIRECTORY / "outputs" / f"{name}.log"
