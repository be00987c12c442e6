"""What happens when a build starts and ends. Snakemake calls neither hook in a dry run."""

import contextlib
import dataclasses
import json
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from denn.core import files, locks, records
from denn.core.errors import DennError
from denn.core.specs import RunSpec
from denn.workflow import slurm, workarounds
from denn.workflow.batches import JOBS_DIRECTORY, Batch, get_manifest_path, get_resources_path
from denn.workflow.inputs import WorkflowInputs
from denn.workflow.progress import BuildProgress


class BuildHooks:
    """Holds the project's lock and the background threads for the duration of a build."""

    def __init__(self, workflow: Any, inputs: WorkflowInputs) -> None:
        self._workflow, self._inputs = workflow, inputs
        self._exit_stack = contextlib.ExitStack()
        self._stop_event = threading.Event()

    @workarounds.exit_on_user_error()
    def start_build(self) -> None:
        """Write the manifests, and delete what is out of date, so that a failure leaves none."""
        self._exit_stack.enter_context(locks.acquire_workflow_lock())
        schedule = self._inputs.schedule
        files.write_atomic(schedule.params_path, self._inputs.params_content)
        for job in workarounds.list_scheduled_jobs(self._workflow):
            self._prepare_job(job.rule.name, job.wildcards)
        self._start_thread(BuildProgress(schedule.pending_runs.values()).display_until)
        if workarounds.uses_slurm(self._workflow):
            interval = 3 * self._workflow.remote_execution_settings.seconds_between_status_checks
            self._start_thread(
                lambda stop: slurm.watch_for_preemption(schedule.build_id, interval, stop)
            )

    def end_build(self, succeeded: bool) -> None:
        """Stop the threads and release the lock. A failed build's manifests stay for inspection."""
        self._stop_event.set()
        self._exit_stack.close()
        if succeeded:
            for path in JOBS_DIRECTORY.glob(f"{self._inputs.schedule.build_id}-*"):
                path.unlink()

    def _start_thread(self, target: Callable[[threading.Event], None]) -> None:
        thread = threading.Thread(target=target, args=(self._stop_event,), daemon=True)
        thread.start()
        self._exit_stack.callback(thread.join)

    def _prepare_job(self, rule: str, wildcards: Any) -> None:
        specs, schedule = self._inputs.specs, self._inputs.schedule
        if rule == "download":
            source = specs.find_source(wildcards.source)
            manifest = {"source": source, "params": str(schedule.params_path)}
            _write_dataclasses(Path(self._inputs.get_download_manifest(wildcards)), manifest)
        elif rule == "preprocess":
            dataset, source = specs.find_dataset(wildcards.dataset)
            path = Path(self._inputs.get_preprocess_manifest(wildcards))
            _write_dataclasses(path, {"dataset": dataset, "source": source})
        elif batch := schedule.batches.get(wildcards.get("batch", "")):
            _write_dataclasses(get_manifest_path(batch.name), batch.manifest)
            _write_dataclasses(get_resources_path(batch.name), batch.resources)
            for path in self._list_replaced_files(batch):
                path.unlink(missing_ok=True)

    def _list_replaced_files(self, batch: Batch) -> list[Path]:
        if isinstance(batch.manifest, dict):
            plan = self._inputs.plans[batch.manifest["scale"]]
            return [path for name in batch.manifest["outputs"] for path in plan.list_files(name)]
        paths = self._inputs.schedule.list_replaced_files(batch)
        for run in batch.manifest.runs:
            if run.training_record_path in paths:
                paths += _list_count_records(run)
        return paths


def _list_count_records(parent: RunSpec) -> list[Path]:
    """Return the records of the counts in the network of `parent`, even those of other targets."""
    paths = []
    pattern = f"{Path(parent.name).name}-transitions-*/record.json"
    for path in parent.directory.parent.glob(pattern):
        with contextlib.suppress(DennError):
            run = RunSpec.parse(records.read_record(path)["run"])
            if run.parent and run.parent.id == parent.id:
                paths.append(path)
    return paths


def _write_dataclasses(path: Path, value: Any) -> None:
    def get_fields(instance: Any) -> dict[str, Any]:  # `asdict` would deep-copy every setting
        return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}

    files.write_atomic(path, json.dumps(value, default=get_fields))
