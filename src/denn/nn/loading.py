"""Validates the buffers of a `state_dict`, before `DendriticLinear` copies any tensor from it."""

from collections.abc import Mapping

import torch
from torch import Tensor

from denn.nn import wiring
from denn.nn.buffers import matches_indices
from denn.nn.reference import NONLINEARITIES


def encode_config(branches: int, nonlinearity: str) -> Tensor:
    """Return the `config` buffer. It is a tensor because safetensors stores nothing else."""
    values = [branches, NONLINEARITIES.index(nonlinearity)]
    return torch.tensor(values, dtype=torch.int32, device="cpu")


def read_buffers(
    state: Mapping[str, Tensor], branches: int, nonlinearity: str
) -> dict[str, Tensor]:
    """Return the int32 buffers to load from one layer's `state`, whose keys have no prefix.

    Raises:
        ValueError: If the state does not describe a layer with `branches` and `nonlinearity`.
    """
    config = encode_config(branches, nonlinearity)
    layer = f"this DendriticLinear has branches={branches}, nonlinearity={nonlinearity!r}"
    # Format 1 has no `config`, so only its branch count can be checked, from its wiring.
    stored = state.get("config", config)
    if not stored.is_meta and not matches_indices(stored.cpu(), config):
        raise ValueError(f"the state has {_describe_config(stored)}, but {layer}")

    missing = [name for name in ("inputs", "branch") if name not in state]
    if len(missing) == 2 and "weight" not in state:
        return {}
    if missing:
        raise ValueError(
            f"the state lacks {' and '.join(map(repr, missing))}, as nn.Linear's does, but "
            "DendriticLinear stores its weights in the order of that wiring; convert an "
            "nn.Linear with DendriticLinear.from_linear, or load the wiring with the weights"
        )

    inputs, branch = state["inputs"], state["branch"]
    if not inputs.is_meta:
        inputs, branch = _convert_tables(inputs, branch)
        if not wiring.is_valid_wiring(inputs, branch, branches):
            stored_branches = int(branch.max()) + 1
            if wiring.is_valid_wiring(inputs, branch, max(1, stored_branches)):
                raise ValueError(f"the state has branches={stored_branches}, but {layer}")
            raise ValueError("the state's 'inputs' and 'branch' are not a valid wiring")
    return {"inputs": inputs, "branch": branch, "config": config.to(inputs.device)}


def _describe_config(config: Tensor) -> str:
    match config.float().round().int().tolist():
        case [branches, index] if index in range(len(NONLINEARITIES)):
            return f"branches={branches}, nonlinearity={NONLINEARITIES[index]!r}"
    return f"the unknown config {config.tolist()}"


def _convert_tables(inputs: Tensor, branch: Tensor) -> tuple[Tensor, Tensor]:
    """Recover the int32 tables, also from a state that was averaged or cast to floating point."""
    if not inputs.is_floating_point() or branch.dim() != 2:
        return inputs.int().contiguous(), branch.int().contiguous()
    # Half precision holds the small indices of `branch` exactly, but not those of `inputs`.
    tables = wiring.build_tables(branch.float().round())
    if not all(map(matches_indices, (inputs, branch), tables)):
        raise ValueError(
            f"the state's 'inputs' and 'branch' are {inputs.dtype} values that do not round to a "
            "valid wiring; states can be averaged only if they have the same wiring"
        )
    return tables
