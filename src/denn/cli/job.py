"""`denn job`. A step reads only its JSON manifest, and imports only what it needs."""

import functools
import importlib
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from denn.core import code_hash, files
from denn.core.errors import DennError
from denn.core.logging import configure_logging, log
from denn.core.manifests import get_output_log_path, get_run_log_path, read_batch_manifest
from denn.core.specs import DatasetSpec, RunSpec, SourceSpec
from denn.jobs import batch, pool

STEPS = ("download", "preprocess", "train", "evaluate", "count", "check", "render", "export")


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `denn job`."""
    parser.add_argument("step", choices=STEPS)
    parser.add_argument(
        "manifest", type=Path, nargs="?", help="the job's JSON description; `export` has none"
    )
    parser.add_argument("--log", type=Path, help="the job's log file")
    parser.add_argument(
        "--keep-going",
        action="store_true",
        help="exit with status 0 if single runs or outputs fail",
    )


def run_command(args: Namespace) -> None:
    """Execute one step of the workflow."""
    log.debug("denn job %s %s", args.step, args.manifest)
    if args.manifest is None and args.step != "export":
        raise DennError(f"the step {args.step} needs a manifest")
    match args.step:
        case "download":
            _download_source(files.read_json(args.manifest))
        case "preprocess":
            _preprocess_dataset(files.read_json(args.manifest))
        case "train":
            batch.execute_batch(read_batch_manifest(args.manifest), "train", args.keep_going)
        case "count":
            batch.execute_batch(read_batch_manifest(args.manifest), "transitions", args.keep_going)
        case "evaluate":
            batch.evaluate_batch(read_batch_manifest(args.manifest), args.keep_going)
        case "render":
            _render_outputs(files.read_json(args.manifest), args.keep_going)
        case "check":
            _check_records_exist(read_batch_manifest(args.manifest).runs)
        case "export":
            from denn.workflow.dvc import export_runs

            export_runs()


def _check_records_exist(runs: list[RunSpec]) -> None:
    if missing := [run for run in runs if not run.record_path.exists()]:
        raise DennError(
            f"{len(missing)} of {len(runs)} runs have no record; "
            f"the first one's log is {get_run_log_path(missing[0])}"
        )


def _download_source(manifest: dict[str, Any]) -> None:
    from denn.data import prepare
    from denn.plan.datasets import create_file_resolver
    from denn.plan.params import load_params

    source = SourceSpec(**manifest["source"])
    batch.check_code_hash(source.code, code_hash.hash_data_code(source.reader))
    prepare.fetch_source(source, create_file_resolver(load_params(Path(manifest["params"]))[None]))


def _preprocess_dataset(manifest: dict[str, Any]) -> None:
    from denn.data import prepare

    dataset = DatasetSpec(**manifest["dataset"])
    batch.check_code_hash(dataset.code, code_hash.hash_data_code(dataset.reader))
    prepare.preprocess_dataset(dataset, SourceSpec(**manifest["source"]).directory)


def _render_outputs(manifest: dict[str, Any], keep_going: bool) -> None:
    from denn.analysis.results import Results
    from denn.plan.params import load_params
    from denn.plan.plan import Plan
    from denn.reporting.outputs import write_output

    scale, names = manifest["scale"], manifest["outputs"]
    plan = Plan(load_params(Path(manifest["params"]))[scale], scale)
    results = Results(plan)

    def render_output(name: str) -> None:
        _check_records_exist(plan.list_runs(name))
        write_output(results, name)

    def run_worker(queue: pool.TaskQueue) -> None:
        configure_logging()  # a renderer's messages are for the console
        for index in iter(queue.take, None):
            name = f"{scale}/{names[index]}" if scale else names[index]
            action = functools.partial(render_output, names[index])
            pool.execute_task(queue, index, name, get_output_log_path(name), action)

    if any(".png" in plan.outputs[name].suffixes for name in names):
        importlib.import_module("seaborn")  # once, instead of in each worker
    queue = pool.TaskQueue(len(names))
    pool.run_workers(queue, [run_worker] * manifest["workers"])
    pool.check_task_states(queue, names, keep_going)
