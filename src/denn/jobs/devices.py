"""Finds and initializes the devices that runs execute on."""

import os
from typing import Any

import torch

from denn.core import provenance
from denn.core.errors import DennError
from denn.core.paths import STATE_DIRECTORY

MAX_STREAMS = 32  # the size of PyTorch's stream pool on each GPU
REDUCED_PRECISION_VARIABLES = (
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "ONEDNN_DEFAULT_FPMATH_MODE",
    "DNNL_DEFAULT_FPMATH_MODE",
)


def enforce_float32() -> None:
    """Undo the environment variables that make matrix products use TF32 or bfloat16."""
    for name in REDUCED_PRECISION_VARIABLES:
        os.environ.pop(name, None)
    os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
    torch.set_float32_matmul_precision("highest")  # PyTorch may have read its variable already


def count_gpus() -> int:
    """Return the number of GPUs that PyTorch can use."""
    # Streams that share one of the driver's connections, eight by default, wait for each other.
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", str(MAX_STREAMS))
    # With a driver that is too old, a GPU is counted but is not available.
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def describe_hardware(device: torch.device) -> dict[str, Any]:
    """Return the `cpu` and `gpu` entries of a record's provenance."""
    gpu = torch.cuda.get_device_name(device) if device.type == "cuda" else None
    return {"cpu": provenance.get_environment()["cpu"], "gpu": gpu}


def list_devices(device_type: str) -> list[torch.device]:
    """Return every GPU, or else the CPU, for a `device_type` of cpu, cuda or auto."""
    enforce_float32()
    gpu_count = 0 if device_type == "cpu" else count_gpus()
    if device_type == "cuda" and not gpu_count:
        initialize_cuda(torch.device("cuda", 0))  # raises, with PyTorch's reason
    return [torch.device("cuda", index) for index in range(gpu_count)] or [torch.device("cpu")]


def select_device(device_type: str) -> torch.device:
    """Return the first device of `list_devices`, initialized."""
    device = list_devices(device_type)[0]
    if device.type == "cuda":
        initialize_cuda(device)
    return device


def initialize_cuda(device: torch.device) -> None:
    """Make `device` the calling thread's GPU, or raise DennError if it cannot run a kernel."""
    # The default is in the home directory, which may be read-only.
    os.environ.setdefault("TRITON_CACHE_DIR", str(STATE_DIRECTORY.absolute() / "triton"))
    try:
        torch.cuda.set_device(device)
        torch.ones(1, device=device).add_(1).item()
    except (RuntimeError, AssertionError, AttributeError) as error:
        raise DennError(
            f"this job needs a GPU, but PyTorch can't use one: {str(error).splitlines()[0]}\n"
            "To train on CPUs, use --profile slurm-cpu, or compute.device: cpu."
        ) from error
