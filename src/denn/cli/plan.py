"""`denn plan`: list a target's finished and pending runs, and estimate their time and disk."""

import collections
import os
from argparse import ArgumentParser, Namespace

from denn.core.logging import ProgressLogger, format_duration
from denn.core.specs import RunSpec
from denn.plan import sizes
from denn.plan.plan import Plan, load_plans, resolve_target

Estimates = dict[str, dict[str, float]]  # seconds, by device type and then by run id


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `denn plan`."""
    parser.add_argument(
        "target",
        nargs="?",
        default="results",
        help="an output such as results/quick/figA5.pdf or "
        "results/claims/denn-fits-better.cifar10.json, or a results directory (default: results)",
    )


def run_command(args: Namespace) -> None:
    """Print a row for each data set and kind of run, and then the totals."""
    plan, output = resolve_target(load_plans(), args.target)
    runs = plan.list_runs(output)
    all_runs = {run.parent.id: run.parent for run in runs if run.parent}
    all_runs |= {run.id: run for run in runs}
    pending = {run.id: run for run in runs if not run.record_path.exists()}
    # A count in a trained network needs the weights, which an adopted record lacks.
    parents = [run.parent for run in pending.values() if run.parent]
    pending |= {run.id: run for run in parents if not run.training_record_path.exists()}
    estimates = _estimate_runs(plan, list(pending.values())) if pending else {}

    seconds = collections.ChainMap(*estimates.values())
    groups = collections.defaultdict(list)
    for run in all_runs.values():
        is_uci = run.kind == "train" and run.settings["fits"][0]["patience"]
        groups["UCI tasks" if is_uci else run.data.name, run.kind].append(run.id)
    print(f"{'data':<20}{'job':<13}{'done':>6}{'left':>6}{'time left':>12}")
    for (name, kind), run_ids in groups.items():
        pending_ids = [run_id for run_id in run_ids if run_id in pending]
        duration = format_duration(sum(seconds[run_id] for run_id in pending_ids))
        done_count = len(run_ids) - len(pending_ids)
        print(f"{name:<20}{kind:<13}{done_count:>6}{len(pending_ids):>6}{duration:>12}")
    print(f"{len(all_runs) - len(pending)} runs done, {len(pending)} left.")
    if pending:
        megabytes = sizes.estimate_disk_mb(list(pending.values()), plan.params)
        print(f"Estimate: {_format_times(estimates)}; {megabytes:,.0f} MB of disk.")


def _format_times(estimates: Estimates) -> str:
    parts = []
    if gpu_seconds := estimates.get("cuda"):
        parts.append(f"{format_duration(sum(gpu_seconds.values()))} on one GPU, one run at a time")
    if cpu_seconds := estimates.get("cpu"):
        total, core_count = sum(cpu_seconds.values()), os.cpu_count() or 1
        parallel = max(total / core_count, *cpu_seconds.values())
        parts.append(
            f"{format_duration(total)} on one core, "
            f"or {format_duration(parallel)} on this machine's {core_count}"
        )
    return "; and ".join(parts)


def _estimate_runs(plan: Plan, runs: list[RunSpec]) -> Estimates:
    # These import torch, which is slow, and unnecessary when no run is pending.
    import torch

    from denn.bench.estimate import Estimator
    from denn.jobs import devices

    device, cpu = devices.select_device(plan.params.compute.device), torch.device("cpu")
    estimators = {item.type: Estimator(item) for item in (device, cpu)}
    estimates: Estimates = collections.defaultdict(dict)
    progress = ProgressLogger("timing a few steps of each network", 5)
    for index, run in enumerate(runs):
        progress.update(f"{index} of {len(runs)} runs")
        # The workflow runs grids and counts on CPUs.
        device_type = device.type if len(run.settings.get("fits", ())) == 1 else "cpu"
        estimates[device_type][run.id] = estimators[device_type].estimate_seconds(run, plan.params)
    return estimates
