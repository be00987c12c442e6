"""Finds the runs, checkpoints and prepared data that no output needs."""

import collections
import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path

from denn.core import records
from denn.core.errors import DennError
from denn.core.paths import CHECKPOINTS_DIRECTORY, PREPARED_DIRECTORY, RUNS_DIRECTORY
from denn.core.specs import RunSpec
from denn.plan.plan import Plan, load_plans
from denn.workflow.dvc import EXPORT_DIRECTORY

RUN_ROOTS = (RUNS_DIRECTORY, EXPORT_DIRECTORY, CHECKPOINTS_DIRECTORY)


def list_unneeded_directories() -> list[Path]:
    """Return what the current settings and code do not need, whichever data copy is visible.

    Raw data is never listed, since it may be the only copy on this machine.
    """
    runs = list(_iterate_needed_runs())
    needed = {root / run.id for run in runs for root in RUN_ROOTS}
    needed |= {run.data.directory for run in runs}
    # An unfinished run has no record that tells its copy of the data, so its name must do.
    names = {run.name for run in runs}
    needed |= {
        path
        for path in CHECKPOINTS_DIRECTORY.glob("*/*")
        if f"{path.parent.name}/{path.name.rpartition('-')[0]}" in names and any(path.glob("*/*"))
    }
    found = [path for root in RUN_ROOTS for path in root.glob("*/*")]
    found += PREPARED_DIRECTORY.glob("*")
    return sorted(path for path in found if path.is_dir() and path not in needed)


def _iterate_needed_runs() -> Iterator[RunSpec]:
    stored_contents = _read_stored_contents()
    for plan in load_plans().values():
        own_names = set(plan.params.own_data or {})
        # The second plan has the UCI tasks that a visible, partial archive lacks.
        for variant in (plan, Plan(plan.params, plan.scale, use_local_data=False)):
            runs = {run.id: run for name in variant.outputs for run in variant.list_runs(name)}
            for run in [*runs.values(), *(run.parent for run in runs.values() if run.parent)]:
                yield run
                if run.data.name not in own_names:  # own data has one copy, which is visible
                    for content in stored_contents[run.data.name] - {run.data.content}:
                        yield _replace_content(run, content)


def _read_stored_contents() -> dict[str, set[str]]:
    """Return, by data set name, the `content` of each copy that a stored run was made from."""
    contents = collections.defaultdict(set)
    for root in (RUNS_DIRECTORY, EXPORT_DIRECTORY):
        for path in [*root.glob("*/*/record.json"), *root.glob("*/*/trained.json")]:
            with contextlib.suppress(DennError):
                dataset = records.read_record(path)["run"]["data"]
                contents[dataset["name"]].add(dataset["content"])
    return contents


def _replace_content(run: RunSpec, content: str) -> RunSpec:
    dataset = dataclasses.replace(run.data, content=content)
    parent = run.parent and _replace_content(run.parent, content)
    return dataclasses.replace(run, data=dataset, parent=parent)
