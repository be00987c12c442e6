"""Selects the networks and trajectories of a run, and counts their transitions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from denn.core.specs import NetworkSpec, RunSpec
from denn.data import prepared
from denn.training import networks
from denn.transitions import exact, pieces, sampled


def _iterate_endpoints(
    images: np.ndarray, seed: int, trajectory_count: int
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield a seed for the weights and two distinct images, which are the same for every model."""
    for index in range(trajectory_count):
        generator = np.random.RandomState([seed, index])
        x0, x1 = images[generator.choice(len(images), 2, replace=False)]
        yield generator.randint(2**31), x0, x1


def count_trajectory(
    hidden: nn.Sequential, x0: np.ndarray, x1: np.ndarray, settings: dict[str, Any]
) -> list[int]:
    """Return the transitions in each layer from `x0` to `x1`, with `settings["counter"]`."""
    torch.set_num_threads(1)
    if settings["counter"] == "exact":
        return exact.count_transitions(pieces.extract_pieces(hidden.eval()), x0, x1)
    return sampled.count_transitions(
        hidden.eval(), torch.tensor(x0), torch.tensor(x1), settings["points"]
    )


def count_untrained(run: RunSpec) -> Iterator[dict[str, list[int]]]:
    """Yield each trajectory's counts, in a new network so that they are independent samples."""
    network = NetworkSpec.parse(run.settings["network"])
    images = prepared.load_array(run.data, "train_x")
    for seed, x0, x1 in _iterate_endpoints(images, run.seed, run.settings["trajectories"]):
        torch.manual_seed(seed)
        hidden = networks.build_network(network, len(x0), None)
        yield {"untrained": count_trajectory(hidden, x0, x1, run.settings)}


def count_trained(run: RunSpec, weights: dict[str, torch.Tensor]) -> Iterator[dict[str, list[int]]]:
    """Yield each trajectory's counts in the parent run's initial network and with `weights`."""
    images = prepared.load_array(run.data, "test_x")
    class_count = prepared.read_summary(run.data)["classes"]
    stages = {}
    for stage in ("untrained", "trained"):
        torch.manual_seed(run.seed)
        stages[stage] = networks.build_network(
            NetworkSpec.parse(run.settings["network"]), images.shape[1], class_count
        )
    stages["trained"].load_state_dict(weights)
    for _, x0, x1 in _iterate_endpoints(images, run.seed, run.settings["trajectories"]):
        yield {
            stage: count_trajectory(network[:-1], x0, x1, run.settings)
            for stage, network in stages.items()
        }
