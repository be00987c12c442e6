"""The wiring tables, which assign each input of a neuron to one branch.

A neuron stores its weights in *slots*, branch after branch. `inputs[o, s]` is the index of the
input that slot `s` of neuron `o` reads, and `branch[o, i]` is the branch of input `i`. The first
`in_features % branches` branches have one slot more than the others.
"""

import torch
from torch import Tensor


def get_slot_branches(
    in_features: int, branches: int, device: torch.device | None = None
) -> Tensor:
    """Return the branch of each slot, as int64 [in_features]."""
    branch_size, remainder = divmod(in_features, branches)
    slot = torch.arange(in_features, device=device)
    return torch.maximum(slot // (branch_size + 1), (slot - remainder) // max(branch_size, 1))


def sample_wiring(in_features: int, out_features: int, branches: int) -> tuple[Tensor, Tensor]:
    """Return random `inputs` and `branch` tables, both int32 [out_features, in_features].

    They come from PyTorch's CPU generator, so a seed gives the same wiring for every device.
    """
    cpu = torch.device("cpu")
    permutations = [torch.randperm(in_features, device=cpu) for _ in range(out_features)]
    return build_tables(get_slot_branches(in_features, branches, cpu)[torch.stack(permutations)])


def build_tables(branch: Tensor) -> tuple[Tensor, Tensor]:
    """Return the int32 `inputs` and `branch` tables for a branch assignment."""
    # Ascending inputs within a branch improve the locality of the kernels' memory accesses.
    return branch.argsort(dim=1, stable=True).int(), branch.int()


def check_assignment(wiring: Tensor, in_features: int, out_features: int, branches: int) -> Tensor:
    """Validate a user's branch assignment, and return it as int32 [out_features, in_features]."""
    wiring = torch.as_tensor(wiring, device="cpu")
    if wiring.is_floating_point() or wiring.is_complex() or wiring.dtype == torch.bool:
        raise TypeError(f"wiring must hold integer branch indices, got {wiring.dtype}")
    if wiring.shape not in ((in_features,), (out_features, in_features)):
        raise ValueError(
            f"wiring has shape {tuple(wiring.shape)}, but must have shape ({in_features},) "
            f"or ({out_features}, {in_features})"
        )
    branch = wiring.long().expand(out_features, in_features).contiguous()
    minimum, maximum = int(branch.min()), int(branch.max())
    if minimum < 0 or maximum >= branches:
        raise ValueError(
            f"wiring holds branch indices from {minimum} to {maximum}, "
            f"but branches={branches} allows 0 to {branches - 1}"
        )
    sizes = branch.new_zeros(out_features, branches)
    sizes.scatter_add_(1, branch, torch.ones_like(branch))
    expected = get_slot_branches(in_features, branches, branch.device).bincount(minlength=branches)
    if (sizes != expected).any():
        neuron, index = (sizes != expected).nonzero()[0].tolist()
        raise ValueError(
            f"wiring assigns {sizes[neuron, index]} inputs to branch {index} of neuron {neuron}, "
            f"but must assign {expected[index]}: the branch sizes must be those of "
            f"torch.arange({in_features}) % {branches}"
        )
    return branch.int()


def is_valid_wiring(inputs: Tensor, branch: Tensor, branches: int) -> bool:
    """Return whether each row of `inputs` is a permutation, and `branch` is consistent with it."""
    if inputs.dim() != 2 or inputs.min() < 0 or inputs.max() >= inputs.shape[1]:
        return False
    slot_branches = get_slot_branches(inputs.shape[1], branches, inputs.device).expand_as(inputs)
    expected = torch.full_like(slot_branches, -1).scatter_(1, inputs.long(), slot_branches)
    return bool(expected.min() >= 0) and torch.equal(expected, branch.to(expected))


def to_input_order(weight: Tensor, inputs: Tensor) -> Tensor:
    """Permute each row of `weight` from slot order to input order."""
    return torch.empty_like(weight).scatter(1, inputs.long(), weight)


def to_slot_order(weight: Tensor, inputs: Tensor) -> Tensor:
    """Permute each row of `weight` from input order to slot order."""
    return weight.gather(1, inputs.long())


def get_state_shape(
    rows: int, out_features: int, branches: int, rectify: bool
) -> tuple[int, int, int]:
    """Return the shape of the int32 state that a forward kernel saves for the backward kernel.

    For `max`, the state holds each row's winning branch, and rows are padded to a multiple of 16.
    With `rectify`, it holds one bit for each row in which a branch is positive, and rows are padded
    to a multiple of 128, which is four words.
    """
    if rectify:
        return out_features, branches, (rows + 127) // 128 * 4
    return out_features, 1, (rows + 15) // 16 * 16
