"""Everything that depends on how Snakemake behaves, or reads its settings."""

import contextlib
import logging
import os
import shlex
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from denn.core.code_hash import PACKAGE_DIRECTORY
from denn.core.errors import DennError
from denn.core.paths import STATE_DIRECTORY
from denn.workflow.batches import Hardware, Rule
from denn.workflow.schedule import ForcedWork

STALE_FLAG_PATH = STATE_DIRECTORY / "stale"
PER_JOB_EVENTS = {"job_info", "job_started", "job_finished", "progress"}
PER_JOB_MESSAGES = (
    "Select jobs to execute",
    "Touching output file",
    "Warning: the following output files",  # a batch has written them, as intended
)


@contextlib.contextmanager
def exit_on_user_error() -> Iterator[None]:
    """Print a DennError and exit. Snakemake would wrap any other exception in a traceback."""
    try:
        yield
    except DennError as error:
        os.write(2, f"denn: {error}\n".encode())
        raise SystemExit(1) from None


def get_denn_command(workflow: Any) -> str:
    """Return the command that runs the code which made the plan, also in a conda environment."""
    uses_conda = any(
        method.name == "CONDA" for method in workflow.deployment_settings.deployment_method
    )
    python = "python" if uses_conda else sys.executable
    return shlex.join([python, "-P", str(PACKAGE_DIRECTORY / "__main__.py")])


def make_python_path_relative() -> None:
    """Avoid a space in the path of Python, which the Slurm plugin does not quote."""
    relative_path = os.path.relpath(sys.executable)
    if " " in sys.executable and " " not in relative_path:
        sys.executable = relative_path


def hide_per_job_messages(workflow: Any) -> None:
    """Leave the messages about each job to Snakemake's log file, unless `--verbose` is given.

    `--quiet rules` would also hide a job's error, which carries sbatch's message or TIMEOUT.
    """

    def is_shown(record: logging.LogRecord) -> bool:
        is_per_job = str(getattr(record, "event", "")) in PER_JOB_EVENTS
        return not is_per_job and not str(record.msg).startswith(PER_JOB_MESSAGES)

    if not workflow.output_settings.verbose:
        for handler in workflow.logger_manager.logger.handlers:
            if handler.name == "DefaultStreamHandler":
                handler.addFilter(is_shown)


def list_target_names(workflow: Any) -> list[str]:
    """Return the rule names and relative paths that this invocation must build."""
    targets = workflow.dag_settings.targets or [workflow.default_target]
    return [
        _normalize_target(workflow, name) for name in [*workflow.dag_settings.forcerun, *targets]
    ]


def _normalize_target(workflow: Any, name: str) -> str:
    return name if workflow.is_rule(name) else os.path.relpath(name)


def get_forced_work(workflow: Any) -> ForcedWork:
    """Return what the command line forces. Snakemake knows nothing of a batch's members."""
    settings = workflow.dag_settings
    names = [_normalize_target(workflow, name) for name in settings.forcerun]
    if settings.forceall:
        names += [rule.name for rule in workflow.rules]
    elif settings.forcetargets:
        names += list_target_names(workflow)
    rules = frozenset(filter(workflow.is_rule, names))
    return ForcedWork(rules, frozenset(Path(name) for name in names if name not in rules))


def get_hardware(workflow: Any) -> Hardware:
    """Return what the executor and profile provide, without importing torch."""
    settings = workflow.resource_settings
    if workflow.non_local_exec:
        requested = settings.overwrite_resources.get(Rule.TRAIN, {})
        has_gpu = bool({"gpu", "gres"} & set(requested))
        return Hardware(settings.local_cores or 1, is_cluster=True, has_gpu=has_gpu)
    # This only divides the cores between jobs. The job itself asks PyTorch for the GPUs.
    return Hardware(settings.cores or 1, has_gpu=Path("/dev/nvidiactl").exists())


def uses_slurm(workflow: Any) -> bool:
    """Return whether jobs are submitted through the Slurm plugin."""
    return workflow.executor_plugin.name == "slurm"


def list_scheduled_jobs(workflow: Any) -> list[Any]:
    """Return the jobs that will execute. Under `--touch`, none does."""
    return [] if workflow.touch else list(workflow.dag.needrun_jobs())


def make_outputs_older_than_flag(paths: Iterable[Path]) -> Path:
    """Return an input that is newer than `paths`, since Snakemake reruns a job for no other."""
    timestamp = STALE_FLAG_PATH.stat().st_mtime - 2
    for path in filter(Path.exists, paths):
        if path.stat().st_mtime > timestamp:  # just written, or dated by a clock that is ahead
            os.utime(path, (timestamp, timestamp))
    return STALE_FLAG_PATH


def touch_stale_flag() -> None:
    """Date the input that `make_outputs_older_than_flag` returns to now."""
    STALE_FLAG_PATH.parent.mkdir(parents=True, exist_ok=True)
    STALE_FLAG_PATH.touch()
