"""The benchmark suites. Each yields rows whose `ratio` compares times from the same rounds."""

import functools
import itertools
import os
import random
import statistics
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from denn.bench import measure, methods, peak, whole_runs
from denn.bench.measure import Workload
from denn.bench.methods import BASELINE, COMPILED_SUFFIX, DENDRITES, GRAPHED_SUFFIX, PIPELINE, Shape
from denn.bench.peers import PEERS
from denn.core.errors import DennError
from denn.core.logging import log
from denn.core.specs import NetworkSpec
from denn.nn.layer import DendriticLinear
from denn.plan.models import MODELS
from denn.training import networks
from denn.transitions import exact, pieces, sampled

Rows = Iterator[dict[str, Any]]
FIRST_STEP_CODE = (
    "import denn, torch; denn.DendriticLinear(784, 512, 16)(torch.ones(100, 784)).sum().backward()"
)
RANDOM_SHAPE_COUNT = 24
RANDOM_SHAPE_RANGES = {"inputs": (16, 4096), "d": (2, 256), "width": (16, 2048), "batch": (1, 4096)}
SMALL_BATCH_SIZES = (1, 2, 4, 7, 8, 12, 16)
SAMPLED_POINT_COUNT = 100_000


def _time_workloads(workloads: dict[str, Workload], round_count: int, device: str = "cpu") -> Rows:
    """Yield a row for each method. Ratios are to the first."""
    samples = {
        method: [seconds / methods.count_steps_per_call(method, device) for seconds in calls]
        for method, calls in measure.time_interleaved(workloads, round_count).items()
    }
    baseline = next(iter(samples.values()))
    for method, seconds in samples.items():
        yield {
            "method": method,
            "ms": 1000 * statistics.median(seconds),
            "ms_min": 1000 * min(seconds),
            "ms_max": 1000 * max(seconds),
            "ratio": measure.compute_median_ratio(seconds, baseline),
        }


def _compare_methods(
    names: Sequence[str], shape: Shape, args: Namespace, train: bool = True
) -> Rows:
    workloads = {}
    memory_limit_mb = 0.7 * measure.get_total_memory_mb(args.device)
    for name in names:
        if name != names[0] and methods.strip_suffix(name) in args.skip:
            continue
        if methods.estimate_memory_mb(name, shape) > memory_limit_mb:
            log.info("%s is skipped at %s: it needs over %.0f MB", name, shape, memory_limit_mb)
            continue
        workloads[name] = methods.create_workload(name, shape, args.device, train)
        if name.endswith(COMPILED_SUFFIX):
            try:
                workloads[name]()
            except RuntimeError as error:
                log.info("%s is skipped: %s", name, str(error).splitlines()[0])
                del workloads[name]
    yield from (vars(shape) | row for row in _time_workloads(workloads, args.rounds, args.device))


def _list_shapes(args: Namespace) -> list[Shape]:
    return [Shape(inputs, d) for inputs in args.inputs for d in args.branches]


def benchmark_steps(args: Namespace) -> Rows:
    """Time a training step of each dendrite and of the workflow's networks."""
    names = [BASELINE, *DENDRITES, *PIPELINE, "masked dense"]
    peak_flops = peak.measure_peak_flops() * args.threads if args.device == "cpu" else None
    for shape in _list_shapes(args):
        rows = list(_compare_methods(names, shape, args))
        dense_ratio = min(
            row["ratio"] for row in rows if row["method"] in (BASELINE, "pipeline relu")
        )
        for row in rows:
            create = functools.partial(methods.create_workload, row["method"], shape, args.device)
            row["memory_mb"] = measure.measure_peak_memory_mb(create, args.device)
            if peak_flops:
                row["peak_share"] = shape.flops / (row["ms"] / 1000) / peak_flops
            yield row | {"ratio_to_fastest_dense": row["ratio"] / dense_ratio}


def benchmark_peers(args: Namespace) -> Rows:
    """Time the other ways to compute the layer, in an ordinary loop."""
    for shape in _list_shapes(args):
        yield from _compare_methods([BASELINE, "DENN", *PEERS], shape, args)


def benchmark_compiled(args: Namespace) -> Rows:
    """Time the other ways to compute the layer, under `torch.compile`."""
    for shape in _list_shapes(args):
        torch.compiler.reset()  # it stops recompiling after eight shapes
        names = [BASELINE, "DENN", *(name + COMPILED_SUFFIX for name in PEERS)]
        yield from _compare_methods(names, shape, args)


def benchmark_graphs(args: Namespace) -> Rows:
    """Time steps in a CUDA graph: with `torch.optim`, and as the workflow takes them."""
    if args.device != "cuda":
        raise DennError("the suite `graphs` needs --device cuda")
    # PyTorch's sparse backward pass synchronises with the host, so it cannot be captured.
    graphed = [BASELINE, "DENN", *(name for name in PEERS if name != "sparse CSR")]
    names = [*(name + GRAPHED_SUFFIX for name in graphed), "pipeline denn", "pipeline relu"]
    for shape in _list_shapes(args):
        yield from _compare_methods(names, shape, args)


def benchmark_runs(args: Namespace) -> Rows:
    """Time a CIFAR-10 run alone at each `d`, then one seed of all the paper's image runs.

    With fewer than 100 `--epochs`, `projected_seconds` extrapolates from the first epoch and them.
    """
    data = {
        name: whole_runs.create_random_data(name, args.device) for name in whole_runs.DATASET_SHAPES
    }
    groups = {f"CIFAR-10, d = {d}, alone": ([("cifar10", "denn", d)], 1) for d in args.branches}
    variants = whole_runs.list_paper_variants(args.branches)
    groups[f"{whole_runs.SEED_COUNT} seeds of all image runs"] = variants, whole_runs.SEED_COUNT
    for name, (members, seed_count) in groups.items():
        _, first_epoch, seconds = (  # the first call compiles the kernels
            whole_runs.time_runs(members, data, epoch_count, args.device)
            for epoch_count in (1, 1, args.epochs)
        )
        per_epoch = (seconds - first_epoch) / (args.epochs - 1)
        yield {
            "method": name,
            "timed_runs": len(members),
            "timed_epochs": args.epochs,
            "seconds": seconds,
            "projected_seconds": seed_count * (first_epoch + per_epoch * (whole_runs.EPOCHS - 1)),
        }


def benchmark_shapes(args: Namespace) -> Rows:
    """Time training and inference at shapes drawn log-uniformly."""
    generator = random.Random(args.seed)
    for _ in range(RANDOM_SHAPE_COUNT):
        ranges = RANDOM_SHAPE_RANGES.items()
        shape = Shape(
            **{
                name: round(low * (high / low) ** generator.random())
                for name, (low, high) in ranges
            }
        )
        for mode in ("training", "inference"):
            rows = _compare_methods([BASELINE, "DENN"], shape, args, train=mode == "training")
            yield from (row | {"mode": mode} for row in rows)


@torch.no_grad()
def benchmark_small_batches(args: Namespace) -> Rows:
    """Time one layer's inference against `nn.Linear`, at batches of 1 to 16."""
    for shape in _list_shapes(args):
        layers = {
            "nn.Linear": torch.nn.Linear(shape.inputs, shape.width, device=args.device),
            "DENN": DendriticLinear(shape.inputs, shape.width, shape.d, device=args.device),
        }
        for batch_size in SMALL_BATCH_SIZES:
            x = torch.randn(batch_size, shape.inputs, device=args.device)
            workloads: dict[str, Workload] = {
                name: functools.partial(layer, x) for name, layer in layers.items()
            }
            for row in _time_workloads(workloads, args.rounds):
                yield vars(shape) | {"batch": batch_size} | row


def benchmark_transitions(args: Namespace) -> Rows:
    """Time both counters on one trajectory through Figure A2's networks, on the CPU."""
    torch.manual_seed(0)
    x0, x1 = torch.rand(2, 784) * (torch.rand(2, 784) < 0.2)  # as sparse as MNIST
    extreme_branches = sorted({min(args.branches), max(args.branches)})
    for model, d in [("relu", 1), *itertools.product(("denn", "maxout"), extreme_branches)]:
        spec = NetworkSpec(MODELS[model].hidden(512, d), "normal", 0.01)
        hidden = networks.build_network(spec, 784, None)
        workloads: dict[str, Workload] = {
            "exact": functools.partial(_count_exactly, hidden, x0, x1),
            "sampled": functools.partial(
                sampled.count_transitions, hidden, x0, x1, SAMPLED_POINT_COUNT
            ),
        }
        yield from (
            {"model": model, "d": d} | row for row in _time_workloads(workloads, args.rounds)
        )


def _count_exactly(hidden: torch.nn.Sequential, x0: torch.Tensor, x1: torch.Tensor) -> list[int]:
    return exact.count_transitions(pieces.extract_pieces(hidden), x0.numpy(), x1.numpy())


def benchmark_startup(args: Namespace) -> Rows:
    """Time imports and the first step in a new process, with a warm and a cold kernel cache."""
    with tempfile.TemporaryDirectory() as warm_cache:

        def run_python(code: str, is_cold: bool = False) -> None:
            with tempfile.TemporaryDirectory() as empty_cache:
                environment = os.environ | {
                    "NUMBA_CACHE_DIR": empty_cache if is_cold else warm_cache,
                    "OMP_NUM_THREADS": str(args.threads),
                }
                subprocess.run([sys.executable, "-c", code], env=environment, check=True)

        imports = ["import torch", "import denn", "from denn import DendriticLinear"]
        workloads: dict[str, Workload] = {
            **{code: functools.partial(run_python, code) for code in imports},
            "first step, warm cache": lambda: run_python(FIRST_STEP_CODE),
            "first step, cold cache": lambda: run_python(FIRST_STEP_CODE, is_cold=True),
        }
        yield from _time_workloads(workloads, args.rounds)


SUITES: dict[str, Callable[[Namespace], Rows]] = {
    "steps": benchmark_steps,
    "transitions": benchmark_transitions,
    "peers": benchmark_peers,
    "compiled": benchmark_compiled,
    "graphs": benchmark_graphs,
    "runs": benchmark_runs,
    "shapes": benchmark_shapes,
    "small-batches": benchmark_small_batches,
    "startup": benchmark_startup,
}
