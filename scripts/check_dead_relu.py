"""Checks why plain ReLU stays at chance, without denn's training code.

The argument is figA8 for CIFAR-100, or figA14 for noise. The script reads the prepared data, which
any run of that figure creates.
"""

import argparse

import torch
from torch import nn

from denn.data import prepared
from denn.plan import plan

BATCH_SIZE, EPOCHS, FINAL_LR = 100, 100, 1e-5


def report_active_units(x, y, rate, seed):
    """Train for two epochs, and print how many second-layer units are ever positive."""
    torch.manual_seed(seed)
    class_count = int(y.max()) + 1
    network = nn.Sequential(
        nn.Linear(3072, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, class_count)
    )
    for layer in network[::2]:
        bound = 0.1 * (3 / layer.in_features) ** 0.5
        nn.init.uniform_(layer.weight, -bound, bound)
        nn.init.zeros_(layer.bias)
    optimizer = torch.optim.Adam(network.parameters(), rate, fused=True)
    decay = (FINAL_LR / rate) ** (BATCH_SIZE / len(x) / EPOCHS)
    for _ in range(2):
        for rows in torch.randperm(len(x)).split(BATCH_SIZE):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(x[rows]), y[rows]).backward()
            optimizer.step()
            optimizer.param_groups[0]["lr"] *= decay
    with torch.no_grad():
        is_active = network[:4](x) > 0
    print(
        f"rate {rate}, seed {seed}: {is_active.any(dim=0).sum()} second-layer units are ever "
        f"active, and {1 - is_active.any(dim=1).float().mean():.1%} of inputs activate none"
    )


if __name__ == "__main__":
    torch.set_flush_denormal(True)  # inactive units make Adam's state denormal, which is slow
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", choices=["figA8", "figA14"])
    data = plan.load_plans()[None].list_runs(parser.parse_args().figure)[0].data
    x, y = (prepared.load_array(data, name) for name in ("train_x", "train_y"))
    for rate, seed in [(1e-2, 0), (1e-2, 1), (1e-2, 2), (1e-3, 0)]:
        report_active_units(torch.from_numpy(x), torch.from_numpy(y), rate, seed)
