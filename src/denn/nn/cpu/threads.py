"""Runs a kernel on as many threads as PyTorch uses, each with its own scratch memory."""

import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch

from denn.nn.cpu import backward_dense, backward_sparse, forward, forward_small
from denn.nn.cpu.layout import Array, inline_in_llvm
from denn.nn.jit import Kernel

# In vector operations. With less work, waking a thread costs more time than it saves.
MIN_WORK_PER_THREAD = 2**16
_PAGE_FLOATS, _HUGE_PAGE_FLOATS = 2**10, 2**19
_thread_local = threading.local()
# Numba's fallback thread pool aborts the process when two threads enter it.
_pool_lock = threading.Lock()

_forward = inline_in_llvm(forward.compute_outputs)
_forward_small = inline_in_llvm(forward_small.compute_outputs)
_backward_dense = inline_in_llvm(backward_dense.compute_dense_gradients)
_backward_sparse = inline_in_llvm(backward_sparse.compute_sparse_gradients)
_permute = inline_in_llvm(backward_dense.permute_weights)


# Each kernel has its own loop, because Numba cannot cache a function that takes another as an
# argument. The widths are unpacked first, because a parallel loop accepts no nested tuples.
def _run_forward_parallel(scratch: Array, args: Any) -> None:
    width, group_width, operands = args[0], args[1], args[2:]
    for thread in numba.prange(len(scratch)):
        _forward(np.intp(thread), len(scratch), scratch[thread], width, group_width, *operands)


def _run_forward_small_parallel(scratch: Array, args: Any) -> None:
    width, operands = args[0], args[1:]
    for thread in numba.prange(len(scratch)):
        _forward_small(np.intp(thread), len(scratch), scratch[thread], width, *operands)


def _run_backward_dense_parallel(scratch: Array, args: Any) -> None:
    for thread in numba.prange(len(scratch)):
        _backward_dense(np.intp(thread), len(scratch), scratch[thread], *args)


def _run_backward_sparse_parallel(scratch: Array, args: Any) -> None:
    for thread in numba.prange(len(scratch)):
        _backward_sparse(np.intp(thread), len(scratch), scratch[thread], *args)


def _run_permute_parallel(scratch: Array, args: Any) -> None:
    for thread in numba.prange(len(scratch)):
        _permute(np.intp(thread), len(scratch), scratch[thread], *args)


def _get_scratch(size: int) -> Array:
    """Return at least `size` floats, which the calling thread reuses between calls.

    They are aligned to a huge page, because the kernels' random accesses otherwise miss the TLB.
    """
    scratch = getattr(_thread_local, "scratch", None)
    if scratch is None or len(scratch) < size:
        memory = np.zeros(max(size, 2 * _HUGE_PAGE_FLOATS) + _HUGE_PAGE_FLOATS, np.float32)
        scratch = _thread_local.scratch = memory[-(memory.ctypes.data // 4) % _HUGE_PAGE_FLOATS :]
    return scratch


class ThreadedKernel:
    """A kernel whose first arguments are `thread`, `thread_count` and `scratch`."""

    def __init__(self, function: Callable[..., None], parallel_loop: Callable[..., None]) -> None:
        self._serial = Kernel(function, _nrt=False)
        self._parallel = Kernel(parallel_loop, parallel=True)

    def __call__(self, variant: object, work: int, scratch_size: int, *args: Any) -> None:
        """Run `work` vector operations, with `scratch_size` floats for each thread."""
        torch_thread_count = torch.get_num_threads()
        max_thread_count = min(torch_thread_count, numba.config.NUMBA_NUM_THREADS)
        thread_count = min(max_thread_count, work // MIN_WORK_PER_THREAD)
        if thread_count <= 1:
            self._serial(variant, 0, 1, _get_scratch(scratch_size), *args)
            return
        total_size = thread_count * -(-scratch_size // _PAGE_FLOATS) * _PAGE_FLOATS
        scratch = _get_scratch(total_size)[:total_size].reshape(thread_count, -1)
        with _pool_lock:
            original_thread_count = numba.get_num_threads()
            numba.set_num_threads(max_thread_count)
            try:
                self._parallel(variant, scratch, args)
            finally:
                numba.set_num_threads(original_thread_count)
        # Starting Numba's pool resets the OpenMP thread count that it shares with PyTorch.
        if torch.get_num_threads() != torch_thread_count:
            torch.set_num_threads(torch_thread_count)


run_forward = ThreadedKernel(forward.compute_outputs, _run_forward_parallel)
run_forward_small = ThreadedKernel(forward_small.compute_outputs, _run_forward_small_parallel)
run_backward_dense = ThreadedKernel(
    backward_dense.compute_dense_gradients, _run_backward_dense_parallel
)
run_backward_sparse = ThreadedKernel(
    backward_sparse.compute_sparse_gradients, _run_backward_sparse_parallel
)
run_permute = ThreadedKernel(backward_dense.permute_weights, _run_permute_parallel)
