"""Counts the transitions of one run, and writes its record."""

from collections.abc import Callable, Iterator

from denn.core import files, provenance, records
from denn.core.errors import DennError, RunInterruptedError
from denn.core.logging import ProgressLogger
from denn.core.specs import RunSpec
from denn.data import prepared
from denn.jobs import checkpoints
from denn.transitions import trajectories


def _iterate_counts(run: RunSpec) -> Iterator[dict[str, list[int]]]:
    """Yield each trajectory's counts by stage and layer, or nothing if the parent diverged."""
    if run.parent is None:
        return trajectories.count_untrained(run)
    try:
        weights = checkpoints.read(run.parent.directory / "weights.ckpt")
    except (DennError, FileNotFoundError) as error:
        path = run.parent.training_record_path
        raise DennError(f"{error}; `snakemake -f {path}` trains it again") from error
    return trajectories.count_trained(run, weights) if weights else iter(())


def count_transitions(run: RunSpec, should_stop: Callable[[], bool] = lambda: False) -> None:
    """Write the record of `run`. `should_stop` is polled after each trajectory."""
    timer, progress = provenance.RunTimer(), ProgressLogger(run.name)
    trajectory_count, counts = run.settings["trajectories"], []
    for trajectory in _iterate_counts(run):
        counts.append(trajectory)
        progress.update(f"trajectory {len(counts)}/{trajectory_count}: {trajectory}")
        if len(counts) < trajectory_count and should_stop():
            raise RunInterruptedError(f"{run.name} was stopped; it will start again")
    record = records.create_record(
        run, prepared.read_summary(run.data), {"trajectories": counts}, timer
    )
    files.write_json(run.record_path, record)
