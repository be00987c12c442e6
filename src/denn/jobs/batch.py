"""Executes the runs of a batch manifest. Finished runs are skipped, so a batch can be repeated."""

import functools
import math

from denn.core import code_hash, provenance
from denn.core.errors import DennError
from denn.core.manifests import BatchManifest, get_run_log_path
from denn.core.specs import RunSpec
from denn.jobs import pool


def check_code_hash(planned_hash: str, current_hash: str) -> None:
    """Raise DennError if a job would store its result under the hash of other code."""
    if planned_hash != current_hash:
        raise DennError("the code has changed since this job was planned; run snakemake again")


def _check_runs(runs: list[RunSpec], kind: str) -> None:
    for run in runs:
        if run.kind != kind:
            raise DennError(f"{run.id} has kind {run.kind!r}, but this job executes {kind!r}")
        check_code_hash(run.code, code_hash.hash_run_code(run.kind, run.settings))


def execute_batch(manifest: BatchManifest, kind: str, keep_going: bool = False) -> None:
    """Train and evaluate the runs of `manifest`, or count them if `kind` is `transitions`.

    A run that fails never stops the others. It raises DennError at the end, unless `keep_going`.
    """
    from denn.jobs import devices, workers  # imports torch, once for all forked workers

    runs = manifest.runs
    _check_runs(runs, kind)
    provenance.get_environment()  # cached now, since the checkout may change during a long job
    device_list = devices.list_devices(manifest.device if kind == "train" else "cpu")
    worker_list: list[pool.Worker]
    if device_list[0].type == "cuda":
        queue = pool.TaskQueue(len(runs), "spawn")
        # With few runs, the first worker to start would otherwise leave the other GPUs none.
        runs_per_gpu = min(manifest.runs_per_gpu, math.ceil(len(runs) / len(device_list)))
        worker_list = [
            functools.partial(workers.run_gpu_worker, runs, device, runs_per_gpu)
            for device in device_list
        ]
    else:
        queue = pool.TaskQueue(len(runs))
        worker_list = [functools.partial(workers.run_cpu_worker, runs)] * manifest.workers
    pool.run_workers(queue, worker_list[: len(runs)])
    pool.check_task_states(queue, [run.name for run in runs], keep_going)


def evaluate_batch(manifest: BatchManifest, keep_going: bool = False) -> None:
    """Write the records of the trained runs of `manifest`, without importing torch."""
    from denn.jobs.evaluate import evaluate_run

    _check_runs(manifest.runs, "train")
    queue = pool.TaskQueue(len(manifest.runs))
    for index, run in enumerate(manifest.runs):
        action = functools.partial(evaluate_run, run)
        pool.execute_task(queue, index, run.name, get_run_log_path(run), action)
    pool.check_task_states(queue, [run.name for run in manifest.runs], keep_going)
