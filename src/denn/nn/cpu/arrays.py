"""Passes tensors to the Numba kernels."""

import ctypes
import sys
from typing import Any

import numpy as np
import torch

from denn.nn.cpu.layout import Array

_Memory: Any = ctypes.c_char * sys.maxsize  # any size; the array's shape bounds it
_DTYPES = {torch.float32: np.dtype(np.float32), torch.int32: np.dtype(np.int32)}


def to_array(tensor: torch.Tensor) -> Array:
    """Return a NumPy view of a contiguous `tensor`, for one kernel call.

    `Tensor.numpy` would make the storage non-resizable, and `fully_shard` and `out=` resize it.
    """
    address = tensor.data_ptr()
    if not address and tensor.numel():
        raise ValueError(f"a tensor of shape {tuple(tensor.shape)} has no memory to read")
    memory = _Memory.from_address(address)
    memory.owner = tensor
    return np.ndarray(tensor.shape, _DTYPES[tensor.dtype], memory)
