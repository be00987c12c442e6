"""Checks the wiring under `fully_shard`, which shares a layer's weights but not its buffers."""

import zlib
from typing import Any

import torch
from torch import Tensor


def check_same_wiring(inputs: Tensor, mesh: Any) -> None:
    """Raise on every rank of the device `mesh` unless they all have the same `inputs` table."""
    from torch.distributed.tensor import DTensor, Shard  # importing it takes a second

    checksum = torch.tensor([zlib.crc32(inputs.to("cpu", copy=True).contiguous().numpy())])
    checksums = DTensor.from_local(checksum, mesh, [Shard(0)] * mesh.ndim).full_tensor()
    if len(checksums.unique()) > 1:
        raise ValueError(
            "the ranks that share a DendriticLinear have different wirings; initialise the model "
            "after the same torch.manual_seed on every rank, or load the same state on every rank"
        )
