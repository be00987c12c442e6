"""The Triton kernels without a GPU. With one, the tests marked `gpu` run them."""

import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import torch

triton = pytest.importorskip("triton", reason="Triton is only published for Linux")
pytestmark = pytest.mark.slow


def test_interpreted_kernels_match_their_references():
    # Triton reads TRITON_INTERPRET when a kernel is defined, so this needs a new process.
    script = Path(__file__).with_name("check_interpreted_kernels.py")
    environment = {**os.environ, "TRITON_INTERPRET": "1"}
    process = subprocess.run(
        [sys.executable, script], env=environment, capture_output=True, text=True
    )
    assert process.stdout == "all checks passed\n", process.stderr


def compile_kernel(kernel, constants, capability, **overrides):
    """Return the PTX, with the argument specialisation that the paper's shapes get."""
    from triton.backends.compiler import GPUTarget

    from denn.nn.cuda import COMPILE_OPTIONS

    types = {name: "*fp32" if name.endswith("_ptr") else "i32" for name in kernel.arg_names}
    types |= dict.fromkeys(["inputs_ptr", "branch_ptr", "state_ptr", "winners_ptr"], "*i32")
    types |= overrides
    types |= dict.fromkeys(constants, "constexpr")
    source = triton.compiler.ASTSource(
        kernel,
        {name: types[name] for name in kernel.arg_names},
        {name: value for name, value in constants.items() if name in kernel.arg_names},
        {
            (index,): [["tt.divisibility", 16]]
            for index, name in enumerate(kernel.arg_names)
            if name.endswith("_ptr")
        },
    )
    options = {"num_warps": constants.get("num_warps", 4)} | COMPILE_OPTIONS
    compiled = triton.compile(source, target=GPUTarget("cuda", capability, 32), options=options)
    assert compiled.asm["cubin"] and f"sm_{capability}" in compiled.asm["ptx"]
    return compiled.asm["ptx"]


def has_atomics(ptx):
    return "atom." in ptx or "red.global" in ptx


@pytest.mark.parametrize(
    ("capability", "in_features", "branches", "rectify"),
    [(90, 3072, 2, False), (90, 784, 256, True), (80, 75, 7, False)],
)
def test_dendritic_kernels_compile_without_atomics(capability, in_features, branches, rectify):
    from denn.nn.cuda import launch

    for launcher in launch.get_launchers(0, in_features, 512, branches, rectify):
        assert not has_atomics(compile_kernel(launcher.kernel, launcher.constants, capability))


@pytest.mark.parametrize("name", ["forward", "weight_gradient", "input_gradient"])
def test_maxout_kernels_compile_without_atomics(name):
    from denn.nn.cuda import maxout

    constants = {
        "N": 3,
        "BLOCK_INPUTS": 4,
        "BLOCK_ROWS": 128,
        "BLOCK_KERNELS": 128,
        "BLOCK_UNITS": 256,
    }
    assert not has_atomics(compile_kernel(getattr(maxout, f"maxout_{name}_kernel"), constants, 90))


def test_the_loss_and_adam_kernels_compile_without_atomics():
    from denn.training.cuda_kernels import adam_kernel, cross_entropy_gradient_kernel

    tuples = {name: ("*fp32",) * 2 for name in adam_kernel.arg_names if name.endswith("_ptrs")}
    constants = {"BETA1": 0.9, "BETA2": 0.999, "EPSILON": 1e-8, "BLOCK_SIZE": 1024}
    ptx = compile_kernel(adam_kernel, constants, 90, sizes=("i32",) * 2, **tuples)
    assert not has_atomics(ptx) and "approx" not in ptx
    types = {"labels_ptr": "*i64", "scale": "fp32"}
    ptx = compile_kernel(cross_entropy_gradient_kernel, {"BLOCK_CLASSES": 16}, 90, **types)
    assert not has_atomics(ptx)


def test_a_launcher_reuses_the_compiled_kernel_only_for_aligned_pointers():
    from denn.nn.cuda.launcher import Launcher

    kernel = MagicMock(arg_names=["x_ptr", "row_count", "N", "D"])
    jit_launch = kernel.__getitem__.return_value
    compiled_launch = jit_launch.return_value.__getitem__.return_value
    launcher, x = Launcher(kernel, D=2, num_warps=4, N=8), torch.zeros(8)
    for tensor in (x[1:], x, x, x[1:]):
        launcher(3, (tensor,), 100)
    assert jit_launch.call_count == 3
    compiled_launch.assert_called_once_with(x.data_ptr(), 100, 8, 2)
