"""Launches a Triton kernel without repeating its argument analysis, which takes longer than it."""

import functools
import operator
from typing import Any

from torch import Tensor

from denn.nn.cuda import COMPILE_OPTIONS

POINTER_ALIGNMENT = 16  # bytes; Triton specialises a kernel on it


class Launcher:
    """A kernel with fixed constants, whose parameters are pointers, then integers, then constants.

    Use it on one device. An integer that Triton specialises on must be the same in every call.
    """

    def __init__(self, kernel: Any, **constants: int) -> None:
        self.kernel, self.constants = kernel, constants
        self._constant_values = [constants[name] for name in kernel.arg_names if name in constants]
        self._compiled: Any = None

    def __call__(self, program_count: int, tensors: tuple[Tensor, ...], *integers: int) -> None:
        pointers = [tensor.data_ptr() for tensor in tensors]
        is_aligned = functools.reduce(operator.or_, pointers) % POINTER_ALIGNMENT == 0
        if is_aligned and self._compiled is not None:
            self._compiled[program_count, 1, 1](*pointers, *integers, *self._constant_values)
            return
        launch = self.kernel[(program_count,)]
        compiled = launch(*tensors, *integers, **self.constants, **COMPILE_OPTIONS)
        if is_aligned:
            self._compiled = compiled
