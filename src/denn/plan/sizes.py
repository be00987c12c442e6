"""Estimates the size of runs from their settings, and the time, memory and disk that they need."""

import functools
import heapq
import math
from pathlib import Path

from denn.core import files
from denn.core.specs import DatasetSpec, NetworkSpec, RunSpec
from denn.data import search
from denn.data.readers.uci_tasks import load_published_results
from denn.plan.schema import Params

DATASET_SHAPES = {
    "mnist": (70_000, 784),
    "fashion_mnist": (70_000, 784),
    "cifar10": (60_000, 3072),
    "cifar100": (60_000, 3072),
    "digits": (1797, 64),
}
IMAGE_TEST_ROWS = 10_000
BINARY_TABLE_COLUMNS = 32
# These describe a slow core. A job that exceeds its time limit resumes with a longer one.
WEIGHT_ROWS_PER_SECOND = 5e9
STEP_OVERHEAD_SECONDS = 1e-3
RUN_OVERHEAD_SECONDS = 1.0
EXACT_COUNT_ROWS = 300  # an exact count costs about as much as a sample of this many points
GPU_SPEEDUP = 20
STARTUP_MINUTES = 10
LIBRARIES_MB, CUDA_LIBRARIES_MB, WORKER_MB = 1500, 4000, 500
BYTES_PER_WEIGHT = 48  # with its gradient, Adam's moments, wiring and checkpoint copies
RECORD_BYTES, RECORD_BYTES_PER_EPOCH = 8000, 60


def estimate_shape(dataset: DatasetSpec, params: Params) -> tuple[int, int]:
    """Return the number of rows in all splits, and the number of features."""
    if dataset.reader == "gaussian":
        return params.gaussian.rows, params.gaussian.features
    if dataset.reader in ("table", "images"):
        if dataset.summary_path.exists():
            summary = files.read_json(dataset.summary_path)
            return sum(summary["rows"].values()), summary["features"]
        entry = (params.own_data or {})[dataset.name]
        return _estimate_own_shape(entry.table, entry.images, entry.size)
    if dataset.name in DATASET_SHAPES:
        return DATASET_SHAPES[dataset.name]
    published = load_published_results()[dataset.name]
    return published.n, published.m


@functools.cache
def _estimate_own_shape(table: str | None, images: str | None, size: int) -> tuple[int, int]:
    if images is not None:
        return len(search.list_dataset_images(Path(images).expanduser())), 3 * size**2
    content = Path(table or "").expanduser().read_bytes()
    if b"\0" in content[:4096]:  # a binary or compressed table: assume one cell for each byte
        return len(content) // BINARY_TABLE_COLUMNS + 1, BINARY_TABLE_COLUMNS
    row_count = max(1, content.count(b"\n"), content.count(b"\r"))
    return row_count, max(1, *(content.count(separator) // row_count + 1 for separator in b",;\t|"))


def count_weights(network: NetworkSpec, feature_count: int) -> int:
    """Return the number of weights in the hidden layers."""
    weight_count = 0
    for layer in network.hidden:
        kernel_count = layer.width * (layer.d if layer.kind.startswith("maxout") else 1)
        weight_count += kernel_count * feature_count
        feature_count = kernel_count if layer.kind == "maxout_unpooled" else layer.width
    return weight_count


def estimate_cpu_seconds(run: RunSpec, params: Params) -> float:
    """Return the time of `run` on a slow core, without early stopping."""
    row_count, feature_count = estimate_shape(run.data, params)
    if run.kind != "train":
        weight_count = count_weights(NetworkSpec.parse(run.settings["network"]), feature_count)
        point_count = run.settings["trajectories"] * run.settings.get("points", EXACT_COUNT_ROWS)
        return RUN_OVERHEAD_SECONDS + point_count * weight_count / WEIGHT_ROWS_PER_SECOND
    seconds = RUN_OVERHEAD_SECONDS
    for fit in run.fits:
        step_count = max(fit.min_batches, row_count // fit.batch_size)
        weight_rows = row_count * count_weights(fit.network, feature_count)
        epoch_seconds = step_count * STEP_OVERHEAD_SECONDS + weight_rows / WEIGHT_ROWS_PER_SECOND
        seconds += fit.epochs * epoch_seconds
    return seconds


def estimate_batch_minutes(
    runs: list[RunSpec], params: Params, concurrency: int, uses_gpu: bool
) -> int:
    """Return the time limit of a job that executes `concurrency` of `runs` at a time."""
    seconds = [estimate_cpu_seconds(run, params) for run in runs]
    if uses_gpu:
        total_seconds = sum(seconds) / GPU_SPEEDUP
    else:  # the upper bound for workers that take runs from a queue
        total_seconds = (sum(seconds) - max(seconds)) / concurrency + max(seconds)
    return STARTUP_MINUTES + round(total_seconds / 60)


def estimate_batch_memory_mb(
    runs: list[RunSpec], params: Params, concurrency: int, uses_gpu: bool
) -> int:
    """Return the host memory of a job that executes `concurrency` of `runs` at a time."""
    dataset_bytes, run_bytes = {}, []
    for run in runs:
        row_count, feature_count = estimate_shape(run.data, params)
        dataset_bytes[run.data.id] = 4 * row_count * feature_count
        weight_count = max(count_weights(network, feature_count) for network in _list_networks(run))
        run_bytes.append(WORKER_MB * 10**6 + BYTES_PER_WEIGHT * weight_count)
    peak_bytes = sum(
        sum(heapq.nlargest(concurrency, sizes)) for sizes in (dataset_bytes.values(), run_bytes)
    )
    return (CUDA_LIBRARIES_MB if uses_gpu else LIBRARIES_MB) + peak_bytes // 10**6


def _list_networks(run: RunSpec) -> list[NetworkSpec]:
    if run.kind == "train":
        return [fit.network for fit in run.fits]
    return [NetworkSpec.parse(run.settings["network"])]


def estimate_training_shape(dataset: DatasetSpec, params: Params) -> tuple[int, int, int]:
    """Return the numbers of training rows, validation rows and features.

    They are exact once the data set is prepared.
    """
    if dataset.summary_path.exists():
        summary = files.read_json(dataset.summary_path)
        return summary["rows"]["train"], summary["rows"]["val"], summary["features"]
    row_count, feature_count = estimate_shape(dataset, params)
    if validation_rows := dataset.options.get("validation"):
        return row_count - IMAGE_TEST_ROWS - validation_rows, validation_rows, feature_count
    fractions = {"gaussian": (1, 0), "uci": (0.6, 0.15)}.get(dataset.reader, (0.7, 0.1))
    return round(fractions[0] * row_count), round(fractions[1] * row_count), feature_count


def estimate_disk_mb(runs: list[RunSpec], params: Params) -> float:
    """Return the size of the runs' records and weights, and of their data if it is unprepared."""
    byte_count = 0
    for run in runs:
        fits = run.fits if run.kind == "train" else []
        byte_count += RECORD_BYTES + sum(RECORD_BYTES_PER_EPOCH * fit.epochs for fit in fits)
        if len(fits) == 1:
            network = fits[0].network
            bytes_per_weight = 12 if network.hidden[0].kind == "dendritic" else 4  # with wiring
            feature_count = estimate_shape(run.data, params)[1]
            byte_count += bytes_per_weight * count_weights(network, feature_count)
    for dataset in {run.data.id: run.data for run in runs}.values():
        if not dataset.summary_path.exists():
            raw_bytes = {"gaussian": 0, "idx": 1, "cifar": 1, "images": 1}.get(dataset.reader, 4)
            byte_count += (4 + raw_bytes) * math.prod(estimate_shape(dataset, params))
    return byte_count / 1e6
