"""Finds run records in a project directory, without reading params.yaml."""

import glob
import os
from pathlib import Path

from denn.core import records
from denn.core.errors import DennError
from denn.core.paths import REFERENCE_DIRECTORY, RUNS_DIRECTORY, get_template_directory
from denn.core.records import Record

PathLike = str | os.PathLike[str]


def get_project_directory(project: PathLike) -> Path:
    """Return `project` as a Path, with `~` expanded. Raise DennError if it is no directory."""
    directory = Path(project).expanduser()
    if not directory.is_dir():
        raise DennError(f"project={str(project)!r} is not a directory")
    return directory


def list_local_record_paths(project: Path) -> list[Path]:
    """Return the record of every finished run in `project`, whichever version of denn made it."""
    if not (project / RUNS_DIRECTORY).is_dir() and not (project / "params.yaml").exists():
        raise DennError(
            f"{project.resolve()} has neither {RUNS_DIRECTORY} nor params.yaml; pass the "
            "project's directory as `project`, or shipped=True for the runs that come with denn"
        )
    return sorted((project / RUNS_DIRECTORY).glob("*/*/record.json"))


def list_shipped_record_paths(project: Path, pattern: str = "*/*") -> list[Path]:
    """Return the shipped records that match `pattern`: the project's copies, else the package's."""
    directory = project / REFERENCE_DIRECTORY / "runs"
    if not directory.is_dir():
        directory = get_template_directory() / REFERENCE_DIRECTORY / "runs"
    return sorted(directory.glob(f"{pattern}.json.gz"))


def find_training_record(run_id: str, project: Path) -> tuple[Record, Path | None]:
    """Return a training run's record and directory. The directory is None for a shipped run."""
    if not isinstance(run_id, str) or run_id.count("/") != 1 or not all(run_id.split("/")):
        raise DennError(
            "run_id must be a string such as 'cifar10/denn-d16-seed0-24e7d8e3862b', from the "
            f"run_id column of load_results(), but is {run_id!r}"
        )
    directory = project / RUNS_DIRECTORY / run_id
    if (directory / "record.json").exists():
        record, run_directory = records.read_record(directory / "record.json"), directory
    else:
        record, run_directory = _find_shipped_record(run_id, project), None
    if record["run"]["kind"] != "train":
        raise DennError(f"run {run_id} counts transitions, so it has no epochs and no weights")
    return record, run_directory


def _find_shipped_record(run_id: str, project: Path) -> Record:
    # A shipped file is named by `config_id`, which differs from the run's id in the last part.
    name = glob.escape(run_id.rpartition("-")[0])
    for path in list_shipped_record_paths(project, f"{name}-*") if "/" in name else []:
        if (record := records.read_record(path))["id"] == run_id:
            return record
    raise DennError(
        f"no finished run has run_id {run_id!r} in {project.resolve() / RUNS_DIRECTORY}, or among "
        "the shipped runs; load_results() lists them"
    )
