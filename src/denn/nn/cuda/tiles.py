"""Tile sizes for each shape of layer, aimed at batch 100 and 512 neurons on 132 multiprocessors."""

import math

Tiles = dict[str, int]
READERS_PER_NEURON = 8
MAX_VECTOR = 4  # elements in a 128-bit load


def select_forward_tiles(in_features: int, branches: int) -> Tiles:
    """Return the constants of `dendritic_forward_kernel`."""
    block_branches = min(READERS_PER_NEURON, 1 << (branches - 1).bit_length())
    split, branch_size = READERS_PER_NEURON // block_branches, in_features // branches
    vector = math.gcd(in_features, MAX_VECTOR)
    if branch_size < 2 * MAX_VECTOR:  # a wide load would mostly fetch the adjacent branches
        vector = math.gcd(vector, branch_size, in_features % branches)
    return {
        "BLOCK_ROWS": 32,  # one cache line of the packed input
        "BLOCK_NEURONS": 16,
        "BLOCK_BRANCHES": block_branches,
        "SPLIT": split,
        "VECTOR": vector,
        "UNROLL": 2 if branch_size % (2 * split * vector) == 0 else 1,
        "num_warps": 32,
    }


def select_weight_gradient_tiles(in_features: int, out_features: int) -> Tiles:
    """Return the constants of `weight_gradient_kernel`."""
    return {
        # Larger tiles need fewer loads, but would leave multiprocessors idle in a small layer.
        "BLOCK_NEURONS": 32 if in_features >= 2048 else 16,
        "BLOCK_INPUTS": 128,
        "VECTOR": math.gcd(out_features, MAX_VECTOR),
        "UNROLL": 4,
        "num_warps": 4,
    }


INPUT_GRADIENT_TILES = {
    "SPLIT": 16,
    "BLOCK_ROWS": 4,
    "BLOCK_INPUTS": 128,
    "UNROLL": 2,
    "num_warps": 16,
}
