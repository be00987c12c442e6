"""Shows `relu_relu` dendrites becoming inactive at d = 256, without denn's layer or training code.

The argument is figA12 for Fashion-MNIST, or figA13 for CIFAR-10. The script reads the prepared
data, which any run of that figure creates.
"""

import argparse

import torch
from torch import nn

from denn.data import prepared
from denn.plan import plan

BATCH_SIZE, STEP_COUNT, WIDTH = 100, 40, 512
LEARNING_RATE = 1e-2  # constant, since the schedule lowers it by only 0.5% in STEP_COUNT steps


class RectifiedDendrites(nn.Module):
    def __init__(self, input_count, d):
        super().__init__()
        self.input_indices = torch.rand(WIDTH, input_count).argsort().flatten()
        self.branch_offsets = torch.arange(WIDTH * d) * input_count // d
        bound = 0.1 * (3 / (WIDTH * d)) ** 0.5
        self.weight = nn.Parameter(torch.empty(WIDTH * input_count).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(WIDTH))

    def forward(self, x):
        branches = nn.functional.embedding_bag(
            self.input_indices,
            x.T.contiguous(),
            self.branch_offsets,
            mode="sum",
            per_sample_weights=self.weight,
        )
        return (branches.relu().view(WIDTH, -1, len(x)).mean(dim=1).T + self.bias).relu()


def report_active_units(x, y, d, seed):
    """Train briefly, and print how many units of each layer are positive on a held-out batch."""
    torch.manual_seed(seed)
    network = nn.Sequential(
        RectifiedDendrites(x.shape[1], d), RectifiedDendrites(WIDTH, d), nn.Linear(WIDTH, 10)
    )
    bound = 0.1 * (3 / WIDTH) ** 0.5
    nn.init.uniform_(network[2].weight, -bound, bound)
    nn.init.zeros_(network[2].bias)
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE)
    *batches, held_out = torch.randperm(len(x)).split(BATCH_SIZE)[: STEP_COUNT + 1]
    for rows in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(x[rows]), y[rows]).backward()
        optimizer.step()
    with torch.no_grad():
        active_counts = [
            int((network[:depth](x[held_out]) > 0).any(dim=0).sum()) for depth in (1, 2)
        ]
        loss = nn.functional.cross_entropy(network(x[held_out]), y[held_out])
    print(
        f"d = {d}, seed {seed}: {active_counts} units are active in the two layers; loss {loss:.3f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", choices=["figA12", "figA13"])
    data = plan.load_plans()[None].list_runs(parser.parse_args().figure)[0].data
    x, y = (torch.from_numpy(prepared.load_array(data, name)) for name in ("train_x", "train_y"))
    for d in (256, 64):
        for seed in range(3):
            report_active_units(x, y, d, seed)
