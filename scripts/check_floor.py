"""Finds the lowest training loss that any network could reach on CIFAR-100.

It needs the prepared data, which any run of Figure A8 creates.
"""

import collections

import numpy as np

from denn.data import prepared
from denn.plan import plan


def report_minimum_loss(x, y):
    """Print the loss of the optimal predictor, which outputs each image's label frequencies."""
    labels = collections.defaultdict(list)
    for image, label in zip(x, y, strict=True):
        labels[image.tobytes()].append(label)
    conflicts = [group for group in labels.values() if len(set(group)) > 1]
    total = sum(np.log(len(group) / group.count(label)) for group in conflicts for label in group)
    print(f"{len(conflicts)} images have several labels: the loss is at least {total / len(x):.3g}")


if __name__ == "__main__":
    data = plan.load_plans()[None].list_runs("figA8")[0].data
    report_minimum_loss(*(prepared.load_array(data, name) for name in ("train_x", "train_y")))
