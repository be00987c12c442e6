"""A core's peak arithmetic rate: fused multiply-adds that never leave the registers."""

import timeit

import numpy as np

from denn.nn.cpu import simd
from denn.nn.cpu.layout import Array
from denn.nn.jit import Kernel

CHAINS, REPEAT_COUNT = (0,) * 12, 5_000_000


def _repeat_multiply_add(values: Array, repeat_count: int) -> None:
    sums, factor = simd.load(values, 0, CHAINS), simd.load_scalar(values, 0)
    for _ in range(repeat_count):
        sums = simd.fma(sums, factor, factor)
    simd.store(values, 0, sums)


def measure_peak_flops() -> float:
    """Return one core's peak float32 operations per second."""
    kernel, values = Kernel(_repeat_multiply_add), np.zeros(len(CHAINS) * simd.LANES, np.float32)
    seconds = min(timeit.repeat(lambda: kernel(None, values, REPEAT_COUNT), number=1, repeat=9))
    return 2 * len(values) * REPEAT_COUNT / seconds
