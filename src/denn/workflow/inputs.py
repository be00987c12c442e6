"""The input functions of the rules. Only the main Snakemake process reads params.yaml."""

import collections
import functools
import os
import re
from pathlib import Path
from typing import Any

from denn.core.errors import DennError
from denn.core.manifests import get_run_log_path
from denn.core.paths import RESULTS_DIRECTORY, RUNS_DIRECTORY
from denn.core.specs import RunSpec, SourceSpec
from denn.plan.params import PARAMS_PATH
from denn.plan.plan import Plan, load_plans, resolve_target
from denn.workflow import dvc, workarounds
from denn.workflow.batches import Batch, Resources, get_manifest_path
from denn.workflow.schedule import Schedule, get_output_rule_name
from denn.workflow.specs import SpecIndex
from denn.workflow.workarounds import exit_on_user_error

RUN_FILE_PATTERN = r"record\.json|trained\.json|weights\.ckpt|predictions\.npy|preprocessing\.json"


class WorkflowInputs:
    """The rules' input functions, computed from the plans and the build's schedule."""

    @exit_on_user_error()
    def __init__(self, workflow: Any, config: dict[str, Any]) -> None:
        if unknown_keys := sorted(set(config) - {"folder"}):
            raise DennError(
                f"--config takes only `folder`, not `{unknown_keys[0]}`. Change the setting in "
                "params.yaml, or add it there under `scales: NAME:` and build results/NAME/..."
            )
        self._workflow, self._target_directory = workflow, str(config.get("folder", "results"))
        is_under_dvc = bool(os.environ.get("DENN_UNDER_DVC"))
        if is_under_dvc:
            dvc.link_workspace()
        dvc.restore_runs()
        self.plans = load_plans()
        self.params_content = PARAMS_PATH.read_bytes()
        if is_under_dvc:
            dvc.check_own_data_is_watched(self._get_target_plan())
        self.specs = SpecIndex(self.plans)
        self.outputs = {
            _get_output_wildcard(plan, name): (plan, name)
            for plan in self.plans.values()
            for name in plan.outputs
        }

    def list_output_kinds(self) -> list[tuple[str, tuple[str, ...], str]]:
        """Return each kind's rule name, its suffixes, and a pattern that matches its outputs."""
        patterns = collections.defaultdict(list)
        for wildcard, (plan, name) in self.outputs.items():
            kind = get_output_rule_name(plan, name), plan.outputs[name].suffixes
            patterns[kind].append(re.escape(wildcard))
        return [(*kind, "|".join(alternatives)) for kind, alternatives in patterns.items()]

    @functools.cached_property
    def schedule(self) -> Schedule:
        """The schedule, made when the first input function runs and the targets are known."""
        workflow = self._workflow
        schedule = Schedule(
            workarounds.get_hardware(workflow), workarounds.get_forced_work(workflow)
        )
        workarounds.touch_stale_flag()
        # The runs of all targets are requested together, so that they share batches.
        requests: dict[Plan, tuple[list[RunSpec], list[RunSpec]]] = {}
        for target in workarounds.list_target_names(workflow):
            if resolved := self._resolve_target_runs(target):
                plan, runs, needs_weights = resolved
                requests.setdefault(plan, ([], []))[needs_weights].extend(runs)
        for plan, (runs, trained_runs) in requests.items():
            schedule.request_runs(plan, runs, trained_runs)
        counts = collections.Counter(item.batch.rule for item in schedule.pending_runs.values())
        if counts:
            summary = ", ".join(f"{count} in {rule}" for rule, count in counts.items())
            workflow.logger_manager.logger.info(f"Runs to do: {summary}")
        return schedule

    def _resolve_target_runs(self, target: str) -> tuple[Plan, list[RunSpec], bool] | None:
        """Return a target's plan and runs, and whether it needs their weights, not records."""
        path = Path(target)
        if target in ("all", "runs", "export"):
            plan = self._get_target_plan()
            return plan, self.specs.list_runs(plan, "report"), False
        if path.is_relative_to(RUNS_DIRECTORY) and re.fullmatch(RUN_FILE_PATTERN, path.name):
            try:
                plan, run = self.specs.find_run(path.parent.relative_to(RUNS_DIRECTORY).as_posix())
            except DennError:
                if path.exists():  # a run of earlier settings
                    return None
                raise
            return plan, [run], run.kind == "train" and path != run.record_path
        if path.is_relative_to(RESULTS_DIRECTORY) and path.suffix:
            wildcard = path.relative_to(RESULTS_DIRECTORY).with_suffix("").as_posix()
            if wildcard in self.outputs:
                plan, name = self.outputs[wildcard]
                return plan, self.specs.list_runs(plan, name), False
        return None

    def _get_target_plan(self) -> Plan:
        return resolve_target(self.plans, self._target_directory)[0]

    @exit_on_user_error()
    def get_default_outputs(self, wildcards: Any) -> list[str]:
        """Return a file of each default output in the directory that `--config folder=` names."""
        plan = self._get_target_plan()
        return [str(plan.list_files(output.name)[0]) for output in plan.list_default_outputs()]

    @exit_on_user_error()
    def get_all_runs(self, wildcards: Any) -> list[str]:
        """Return the marker of the job that checks the runs of the default outputs, if needed."""
        plan = self._get_target_plan()
        runs = self.specs.list_runs(plan, "report")
        self.schedule.request_runs(plan, runs)
        batch = self.schedule.request_check(runs)
        return [str(batch.marker_path)] if batch else []

    @exit_on_user_error()
    def get_all_sources(self, wildcards: Any) -> list[str]:
        """Return the raw data of the default outputs."""
        runs = self.specs.list_runs(self._get_target_plan(), "report")
        return sorted({_get_source_path(self.specs.find_dataset(run.data.id)[1]) for run in runs})

    @exit_on_user_error()
    def get_download_manifest(self, wildcards: Any) -> str:
        """Return the path of a download job's manifest."""
        return str(get_manifest_path(f"{self.schedule.build_id}-raw-{wildcards.source}"))

    @exit_on_user_error()
    def get_preprocess_manifest(self, wildcards: Any) -> str:
        """Return the path of a preprocessing job's manifest."""
        return str(get_manifest_path(f"{self.schedule.build_id}-prepared-{wildcards.dataset}"))

    @exit_on_user_error()
    def get_preprocess_inputs(self, wildcards: Any) -> list[str]:
        """Return the raw data of a data set."""
        dataset, source = self.specs.find_dataset(wildcards.dataset)
        path = _get_source_path(source)
        # Snakemake would repeat a finished job whenever another job needed its missing input.
        return [path] if Path(path).exists() or not dataset.summary_path.exists() else []

    def get_batch_inputs(self, wildcards: Any) -> list[str]:
        """Return the data sets, markers and outputs that a batch waits for."""
        return [str(path) for path in self.schedule.batches[wildcards.batch].inputs]

    def get_batch_resources(self, wildcards: Any) -> Resources:
        """Return what a batch's first attempt requests."""
        return self.schedule.batches[wildcards.batch].resources

    @exit_on_user_error()
    def get_run_file_inputs(self, wildcards: Any) -> list[str]:
        """Return the marker of the batch that writes a file of a run, if one must."""
        path = RUNS_DIRECTORY / wildcards.run / wildcards.file
        if (resolved := self._resolve_target_runs(str(path))) is None:
            return []
        plan, runs, needs_weights = resolved
        self.schedule.request_runs(plan, *(([], runs) if needs_weights else (runs, [])))
        pending = self.schedule.pending_runs.get(wildcards.run)
        return _get_rebuild_inputs(pending.batch if pending else None, [path])

    @exit_on_user_error()
    def get_run_log(self, wildcards: Any) -> str:
        """Return the log of the run that a file belongs to."""
        pending = self.schedule.pending_runs.get(wildcards.run)
        return str(get_run_log_path(pending.run)) if pending else os.devnull

    @exit_on_user_error()
    def get_output_inputs(self, wildcards: Any) -> list[str]:
        """Return the marker of the batch that renders an output, if it is out of date."""
        plan, name = self.outputs[wildcards.output]
        runs = self.specs.list_runs(plan, name)
        paths = _get_rebuild_inputs(self.schedule.request_output(plan, name), plan.list_files(name))
        if {"download", "preprocess"} & self.schedule.forced.rules:  # only a job in the DAG reruns
            paths += sorted({str(run.data.summary_path) for run in runs})
        return paths

    @exit_on_user_error()
    def get_output_caption(self, wildcards: Any) -> str:
        """Return an output's caption for `snakemake --report`, escaped for reStructuredText."""
        plan, name = self.outputs[wildcards.output]
        text = f"{plan.get_title(name)}. {plan.get_caption(name)}".rstrip()
        return re.sub(r"([\\*`_|])", r"\\\1", text)


def _get_output_wildcard(plan: Plan, name: str) -> str:
    return (plan.directory / name).relative_to(RESULTS_DIRECTORY).as_posix()


def _get_source_path(source: SourceSpec) -> str:
    return str(source.directory / "source.json")


def _get_rebuild_inputs(batch: Batch | None, outputs: list[Path]) -> list[str]:
    if batch is None:
        return []
    return [str(batch.marker_path), str(workarounds.make_outputs_older_than_flag(outputs))]
