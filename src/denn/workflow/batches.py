"""Splits runs into batches, and decides what each batch's job requests."""

import collections
import enum
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from denn.core.manifests import BatchManifest
from denn.core.paths import STATE_DIRECTORY
from denn.core.specs import RunSpec
from denn.plan import sizes
from denn.plan.schema import Params

JOBS_DIRECTORY = STATE_DIRECTORY / "jobs"


class Rule(enum.StrEnum):
    """The rules whose jobs are batches."""

    TRAIN = "train"
    TRAIN_GRIDS = "train_grids"
    EVALUATE = "evaluate"
    COUNT = "count_transitions"
    CHECK_RUNS = "check_runs"
    RENDER = "render"


# On a cluster, these sizes keep a job to a few hours, and the paper to about 50 jobs.
MAX_CLUSTER_BATCH_SIZES = {Rule.TRAIN: 16, Rule.TRAIN_GRIDS: 64, Rule.COUNT: 32}


@dataclass(frozen=True)
class Hardware:
    """What a build's jobs can use."""

    local_cores: int = 1
    is_cluster: bool = False
    has_gpu: bool = False  # on a cluster: whether the profile requests one for the rule `train`


@dataclass(frozen=True)
class Resources:
    """A job's request. The names are those of Snakemake's resources."""

    cpus_per_task: int = 1
    mem_mb: int | None = None
    runtime: int | None = None  # minutes
    slurm_account: str | None = None
    slurm_partition: str | None = None


@dataclass
class Batch:
    """One job. Its name is unique to the build, so a marker of an earlier build never counts."""

    name: str
    rule: Rule
    inputs: list[Path]
    manifest: BatchManifest | dict[str, Any]
    resources: Resources = field(default_factory=Resources)

    @property
    def marker_path(self) -> Path:
        """The empty file that is the job's only declared output."""
        return JOBS_DIRECTORY / f"{self.name}.{self.rule}.done"


def get_manifest_path(name: str) -> Path:
    """Return the path of the manifest of the job `name`."""
    return JOBS_DIRECTORY / f"{name}.json"


def get_resources_path(name: str) -> Path:
    """Return the file from which Snakemake on a compute node reads the job's Resources."""
    return JOBS_DIRECTORY / f"{name}.resources.json"


def get_training_rule(run: RunSpec) -> Rule:
    """Return the rule that trains `run`. A grid of small networks gains nothing from a GPU."""
    fits = run.settings["fits"]
    return Rule.TRAIN_GRIDS if len(fits) > 1 or run.data.reader == "uci" else Rule.TRAIN


def split_runs(
    rule: Rule, runs: Iterable[RunSpec], params: Params, hardware: Hardware
) -> list[list[RunSpec]]:
    """Split `runs` into the batches of `rule`. On one machine, a single batch uses every core."""
    runs = _sort_by_cost(runs, params)
    if not hardware.is_cluster or rule not in MAX_CLUSTER_BATCH_SIZES:
        return [runs]
    max_size = MAX_CLUSTER_BATCH_SIZES[rule]
    if rule == Rule.TRAIN:
        max_size = max(max_size, 2 * params.compute.runs_per_gpu)
    groups = collections.defaultdict(list)
    for run in runs:
        groups[None if rule == Rule.TRAIN_GRIDS else run.data.id].append(run)
    batches = []
    for group in groups.values():
        batch_count = math.ceil(len(group) / max_size)
        batches += [group[index::batch_count] for index in range(batch_count)]
    return batches


def _sort_by_cost(runs: Iterable[RunSpec], params: Params) -> list[RunSpec]:
    """Put long runs first, so that none starts last, and keep each data set's runs together."""
    costs = [(run, sizes.estimate_cpu_seconds(run, params)) for run in runs]
    dataset_costs: dict[str, float] = {}
    for run, cost in costs:
        dataset_costs[run.data.id] = max(cost, dataset_costs.get(run.data.id, 0))
    costs.sort(key=lambda item: (-dataset_costs[item[0].data.id], item[0].data.id, -item[1]))
    return [run for run, _ in costs]


def create_job_request(
    rule: Rule, runs: list[RunSpec], params: Params, hardware: Hardware, reserved_cores: int = 0
) -> tuple[BatchManifest, Resources]:
    """Return a batch's manifest and resources. `reserved_cores` are left to a local GPU's job."""
    if rule == Rule.EVALUATE:
        return BatchManifest(runs), Resources()
    compute = params.compute
    has_gpu = rule == Rule.TRAIN and hardware.has_gpu
    device = compute.device if rule == Rule.TRAIN else "cpu"
    uses_gpu = has_gpu and device != "cpu"
    if hardware.is_cluster:
        if device == "auto":
            device = "cuda" if has_gpu else "cpu"
        workers = cores = min(len(runs), compute.slurm_cores)
    else:
        workers = cores = min(len(runs), max(1, hardware.local_cores - reserved_cores))
        if uses_gpu:
            cores = min(cores, compute.runs_per_gpu, max(1, hardware.local_cores // 2))
    concurrency = compute.runs_per_gpu if uses_gpu else workers
    cpu_partition = compute.slurm_cpu_partition or compute.slurm_partition
    resources = Resources(
        cpus_per_task=cores,
        mem_mb=sizes.estimate_batch_memory_mb(runs, params, concurrency, uses_gpu),
        runtime=sizes.estimate_batch_minutes(runs, params, concurrency, uses_gpu),
        slurm_account=compute.slurm_account,
        slurm_partition=compute.slurm_partition if has_gpu else cpu_partition,
    )
    return BatchManifest(runs, device, workers, compute.runs_per_gpu), resources
