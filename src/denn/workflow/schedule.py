"""Decides which runs and outputs a build must make, and assigns them to batches."""

import collections
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from denn.core.manifests import BatchManifest
from denn.core.specs import RunSpec
from denn.plan import sizes
from denn.plan.outputs import ReportOutput
from denn.plan.plan import Plan
from denn.workflow import batches
from denn.workflow.batches import Batch, Hardware, Resources, Rule

# In a build shorter than this, outputs wait for every run, to share one import of the libraries.
SHORT_BUILD_SECONDS = 600


@dataclass(frozen=True)
class ForcedWork:
    """The rule names and files that `--forcerun`, `--force` or `--forceall` select."""

    rules: frozenset[str] = frozenset()
    files: frozenset[Path] = frozenset()


@dataclass(frozen=True)
class PendingRun:
    """A run that a batch of this build executes."""

    run: RunSpec
    batch: Batch
    estimated_seconds: float


class Schedule:
    """The batches of one build. It reads which files exist, and writes none."""

    def __init__(self, hardware: Hardware, forced: ForcedWork) -> None:
        self.build_id = secrets.token_hex(4)
        self.params_path = batches.JOBS_DIRECTORY / f"{self.build_id}-params.yaml"
        self.batches: dict[str, Batch] = {}
        self.pending_runs: dict[str, PendingRun] = {}
        self.forced, self._hardware = forced, hardware
        self._render_manifests: dict[tuple[str | None, tuple[Path, ...]], tuple[Batch, Any]] = {}
        self._render_batches: dict[tuple[str | None, str], Batch | None] = {}

    def request_runs(
        self, plan: Plan, runs: Iterable[RunSpec], trained_runs: Iterable[RunSpec] = ()
    ) -> None:
        """Schedule the missing records of `runs`, and the missing weights of `trained_runs`."""
        runs_by_rule: dict[Rule, dict[str, RunSpec]] = collections.defaultdict(dict)
        trained_runs = list(trained_runs)
        for run in runs:
            if run.id not in self.pending_runs and (rule := self._select_rule(run)):
                runs_by_rule[rule][run.id] = run
                if run.parent:
                    trained_runs.append(run.parent)
        for run in trained_runs:
            if run.id not in self.pending_runs and self._needs_training(run):
                runs_by_rule[batches.get_training_rule(run)][run.id] = run
        for rule in Rule:  # training comes first, since counts depend on its batches
            if runs_by_rule[rule]:
                members = runs_by_rule[rule].values()
                for batch_runs in batches.split_runs(rule, members, plan.params, self._hardware):
                    self._add_run_batch(rule, batch_runs, plan)

    def _select_rule(self, run: RunSpec) -> Rule | None:
        """Return the rule that must make the record of `run`, or None if it is up to date."""
        has_record = run.record_path.exists() and run.record_path not in self.forced.files
        if run.kind != "train":
            is_forced = Rule.COUNT in self.forced.rules
            is_parent_forced = run.parent is not None and self._is_training_forced(run.parent)
            return Rule.COUNT if is_forced or is_parent_forced or not has_record else None
        if self._is_training_forced(run):
            return batches.get_training_rule(run)
        if has_record:  # an adopted record has no training record to evaluate again
            is_forced = Rule.EVALUATE in self.forced.rules
            return Rule.EVALUATE if is_forced and run.training_record_path.exists() else None
        return batches.get_training_rule(run) if self._needs_training(run) else Rule.EVALUATE

    def _needs_training(self, run: RunSpec) -> bool:
        return self._is_training_forced(run) or not run.training_record_path.exists()

    def _is_training_forced(self, run: RunSpec) -> bool:
        if {Rule.TRAIN, batches.get_training_rule(run)} & self.forced.rules:
            return True
        return any(
            path.parent == run.directory and path != run.record_path for path in self.forced.files
        )

    def _add_run_batch(self, rule: Rule, runs: list[RunSpec], plan: Plan) -> None:
        inputs = sorted({run.data.summary_path for run in runs})
        inputs += self.list_markers(run.parent for run in runs if run.parent)
        reserved_cores = 0
        if rule == Rule.TRAIN_GRIDS and self._hardware.has_gpu:
            reserved_cores = max(
                (
                    batch.resources.cpus_per_task
                    for batch in self.batches.values()
                    if isinstance(batch.manifest, BatchManifest) and batch.manifest.device != "cpu"
                ),
                default=0,
            )
        request = batches.create_job_request(
            rule, runs, plan.params, self._hardware, reserved_cores
        )
        batch = self._add_batch(rule, inputs, *request)
        for run in runs:
            seconds = 0 if rule == Rule.EVALUATE else sizes.estimate_cpu_seconds(run, plan.params)
            self.pending_runs[run.id] = PendingRun(run, batch, seconds)

    def _add_batch(
        self,
        rule: Rule,
        inputs: list[Path],
        manifest: BatchManifest | dict[str, Any],
        resources: Resources,
    ) -> Batch:
        name = f"{self.build_id}-{len(self.batches)}"
        self.batches[name] = Batch(name, rule, inputs, manifest, resources)
        return self.batches[name]

    def list_markers(self, runs: Iterable[RunSpec]) -> list[Path]:
        """Return the markers of the batches that execute any of `runs`."""
        pending = filter(None, (self.pending_runs.get(run.id) for run in runs))
        return sorted({item.batch.marker_path for item in pending})

    def request_check(self, runs: list[RunSpec]) -> Batch | None:
        """Schedule a job that fails if a batch has left any of `runs` without a record."""
        if pending := [run for run in runs if run.id in self.pending_runs]:
            inputs = self.list_markers(pending)
            return self._add_batch(Rule.CHECK_RUNS, inputs, BatchManifest(pending), Resources())
        return None

    def request_output(self, plan: Plan, output: str) -> Batch | None:
        """Return the batch that renders `output`, or None if the output is up to date."""
        key = plan.scale, output
        if key not in self._render_batches:
            self._render_batches[key] = self._schedule_output(plan, output)
        return self._render_batches[key]

    def _schedule_output(self, plan: Plan, output: str) -> Batch | None:
        self.request_runs(plan, plan.list_runs(output))
        inputs = self.list_markers(plan.list_runs(output))
        is_forced = self._is_rendering_forced(plan, output)
        if not inputs and not is_forced and plan.is_current(output):
            return None
        if sum(item.estimated_seconds for item in self.pending_runs.values()) < SHORT_BUILD_SECONDS:
            inputs = self.list_markers(item.run for item in self.pending_runs.values())
        if isinstance(plan.outputs[output], ReportOutput):
            inputs += [
                plan.list_files(section.name)[0]
                for section in plan.list_default_outputs()
                if section.name != output and self.request_output(plan, section.name)
            ]
        # Outputs with equal inputs share a job.
        key = plan.scale, tuple(inputs)
        if key not in self._render_manifests:
            manifest: dict[str, Any] = {
                "params": str(self.params_path),
                "scale": plan.scale,
                "outputs": [],
            }
            batch = self._add_batch(Rule.RENDER, inputs, manifest, Resources())
            self._render_manifests[key] = batch, manifest
        batch, manifest = self._render_manifests[key]
        manifest["outputs"].append(output)
        manifest["workers"] = workers = min(len(manifest["outputs"]), self._hardware.local_cores)
        batch.resources = Resources(cpus_per_task=workers)
        return batch

    def _is_rendering_forced(self, plan: Plan, output: str) -> bool:
        rules = {Rule.RENDER, get_output_rule_name(plan, output)}
        return bool(rules & self.forced.rules or self.forced.files & {*plan.list_files(output)})

    def list_replaced_files(self, batch: Batch) -> list[Path]:
        """Return the files that `batch` replaces. A job skips every run whose files exist."""
        paths = []
        if isinstance(batch.manifest, BatchManifest) and batch.rule != Rule.CHECK_RUNS:
            for run in batch.manifest.runs:
                if batch.rule in (Rule.EVALUATE, Rule.COUNT):
                    paths.append(run.record_path)
                elif self._is_training_forced(run):
                    paths += [run.record_path, run.training_record_path]
        return paths


def get_output_rule_name(plan: Plan, output: str) -> str:
    """Return the rule of an output's kind: `figure` for a FigureOutput."""
    return type(plan.outputs[output]).__name__.removesuffix("Output").lower()
