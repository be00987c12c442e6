"""Keeps DVC from owning the only copy of a run, and gives its experiments the project's data.

DVC deletes whatever dvc.lock does not list from a tracked directory. It therefore tracks an export
of hard links to the finished runs, and never the runs' own directory.
"""

import contextlib
import filecmp
import os
import shutil
from pathlib import Path

from denn.core.errors import DennError
from denn.core.paths import RESULTS_DIRECTORY, RUNS_DIRECTORY, STATE_DIRECTORY
from denn.plan.plan import Plan

EXPORT_DIRECTORY = RESULTS_DIRECTORY / ".export"
DATASETS_DIRECTORY = Path("datasets")


def _link_file(source: str | Path, target: str | Path) -> None:
    if not os.path.lexists(target):
        try:
            os.link(source, target)
        except OSError:  # the file system has no hard links
            shutil.copyfile(source, target)


def _link_run(source: Path, target: Path) -> None:
    """Replace `target` with links to the files of `source`. It is never left incomplete."""
    temporary_path = STATE_DIRECTORY / f"export-{os.getpid()}"
    shutil.rmtree(temporary_path, ignore_errors=True)
    ignore = shutil.ignore_patterns("*.partial")
    shutil.copytree(source, temporary_path, ignore=ignore, copy_function=_link_file)
    shutil.rmtree(target, ignore_errors=True)
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(temporary_path, target)


def export_runs() -> None:
    """Link every finished run into the export, in place of an earlier result of the same run."""
    EXPORT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for record_path in RUNS_DIRECTORY.glob("*/*/record.json"):
        exported_path = EXPORT_DIRECTORY / record_path.relative_to(RUNS_DIRECTORY)
        if not exported_path.exists() or not filecmp.cmp(record_path, exported_path, shallow=False):
            _link_run(record_path.parent, exported_path.parent)


def restore_runs() -> None:
    """Link back each exported run whose directory is missing, as it is after `dvc pull`."""
    for record_path in EXPORT_DIRECTORY.glob("*/*/record.json"):
        run_directory = RUNS_DIRECTORY / record_path.parent.relative_to(EXPORT_DIRECTORY)
        if not run_directory.exists():
            _link_run(record_path.parent, run_directory)


def link_workspace() -> None:
    """In the temporary checkout of `dvc exp run --queue` or `--temp`, use the workspace's files.

    That checkout lacks the data that Git ignores, and DVC deletes it with the runs made in it.
    """
    workspace = Path(os.environ.get("DVC_ROOT", "."))
    if workspace.samefile("."):
        return
    if (workspace / DATASETS_DIRECTORY).is_dir():
        source = workspace / DATASETS_DIRECTORY
        shutil.copytree(source, DATASETS_DIRECTORY, copy_function=_link_file, dirs_exist_ok=True)
    if not RUNS_DIRECTORY.exists():
        with contextlib.chdir(workspace):  # DVC may not check the export out here
            restore_runs()
        (workspace / RUNS_DIRECTORY).mkdir(parents=True, exist_ok=True)
        RESULTS_DIRECTORY.mkdir(exist_ok=True)
        RUNS_DIRECTORY.symlink_to(workspace / RUNS_DIRECTORY)


def check_own_data_is_watched(plan: Plan) -> None:
    """Raise DennError if an entry of `own_data` is outside the directory that dvc.yaml watches."""
    for name, entry in (plan.params.own_data or {}).items():
        if not Path(os.path.normpath(entry.table or entry.images or "")).is_relative_to(
            DATASETS_DIRECTORY
        ):
            raise DennError(f"own_data.{name}: DVC notices changes only under datasets/")
