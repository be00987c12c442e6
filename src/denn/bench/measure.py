"""Measures time and memory. Methods are interleaved, so that machine noise affects all alike."""

import itertools
import os
import statistics
import time
from collections.abc import Callable

import torch

Workload = Callable[[], object]
MIN_SAMPLE_SECONDS = 0.03
TIME_BUDGET_SECONDS = 3.0  # for each method


def read_clock() -> float:
    """Wait for the GPU, and return `time.perf_counter()`."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def time_workload(workload: Workload, repeat_count: int = 1) -> float:
    """Return the mean seconds per call."""
    start = read_clock()
    for _ in range(repeat_count):
        workload()
    return (read_clock() - start) / repeat_count


def time_interleaved(workloads: dict[str, Workload], round_count: int) -> dict[str, list[float]]:
    """Return each method's seconds per call in each round, until its time budget is spent."""
    for workload in workloads.values():
        workload()
    estimates = {name: time_workload(workload) for name, workload in workloads.items()}
    samples = {
        name: [estimate] if estimate > TIME_BUDGET_SECONDS / 3 else []
        for name, estimate in estimates.items()
    }
    for _, (name, workload) in itertools.product(range(round_count), workloads.items()):
        if sum(samples[name]) < TIME_BUDGET_SECONDS:
            if estimates[name] < MIN_SAMPLE_SECONDS:
                workload()  # reloads the caches
            repeat_count = max(1, round(MIN_SAMPLE_SECONDS / estimates[name]))
            samples[name].append(time_workload(workload, repeat_count))
    return samples


def compute_median_ratio(samples: list[float], baseline: list[float]) -> float:
    """Return the median ratio over the rounds that both methods took part in."""
    return statistics.median(a / b for a, b in zip(samples, baseline, strict=False))


def measure_peak_memory_mb(create_workload: Callable[[], Workload], device: str) -> float:
    """Return the peak size of live tensors while the workload is created and called twice."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # silences the profiler's log
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, profile_memory=True) as profile:
        workload = create_workload()
        workload()
        workload()
    events = profile.profiler.kineto_results.events()
    allocations = sorted(
        (event.start_ns(), event.nbytes())
        for event in events
        if event.name() == "[memory]" and event.device_type().name.lower() == device
    )
    return max(itertools.accumulate(size for _, size in allocations)) / 1e6


def get_total_memory_mb(device: str) -> float:
    """Return the size of the device's memory."""
    if device == "cuda":
        return torch.cuda.mem_get_info()[1] / 1e6
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e6
