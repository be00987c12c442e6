"""Recounts a trained DENN or Maxout network in plain NumPy.

python scripts/check_trained.py results/runs/DATA/RUN ...
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np

from denn.core import records
from denn.core.specs import RunSpec
from denn.data import prepared
from denn.jobs import checkpoints

TRAJECTORY_COUNT, POINT_COUNT = 20, 500


def compute_branch_sums(x, state, layer):
    """Return an array of shape [rows, neurons, branches], with the bias."""
    weight, inputs, branch, bias = (
        state[f"{layer}.0.{name}"] for name in ("weight", "inputs", "branch", "bias")
    )
    columns, sums = np.ascontiguousarray(x.T), []
    for w, i, b in zip(weight, inputs, branch, strict=True):
        sums.append([w[b[i] == k] @ columns[i[b[i] == k]] for k in range(b.max() + 1)])
    return np.moveaxis(sums, 2, 0) + bias[:, None]


def compute_kernel_sums(x, state, layer, d):
    """Return an array of shape [rows, units, kernels]."""
    sums = x @ state[f"{layer}.0.weight"].T + state[f"{layer}.0.bias"]
    return sums.reshape(len(x), -1, d)


def compute_layer_sums(x, state, run):
    compute_sums = (
        partial(compute_kernel_sums, d=run.d) if run.model == "maxout" else compute_branch_sums
    )
    first = compute_sums(x, state, 0)
    return first, compute_sums(first.max(axis=2), state, 1)


def check_run(directory):
    """Print the transition counts and test accuracy of the run in `directory`."""
    record = records.read_record(directory / "record.json")
    run = RunSpec.parse(record["run"])
    state = {k: v.numpy() for k, v in checkpoints.read(directory / "weights.ckpt").items()}
    x, y = (prepared.load_array(run.data, name) for name in ("test_x", "test_y"))

    angles, counts = np.linspace(0, np.pi / 2, POINT_COUNT, dtype=np.float32)[:, None], []
    for index in range(TRAJECTORY_COUNT):
        x0, x1 = x[np.random.RandomState([run.seed, index]).choice(len(x), 2, replace=False)]
        layers = compute_layer_sums(np.cos(angles) * x0 + np.sin(angles) * x1, state, run)
        counts.append([np.count_nonzero(np.diff(s.argmax(axis=2), axis=0)) for s in layers])

    def compute_accuracy(hidden):
        return ((hidden @ state["2.0.weight"].T + state["2.0.bias"]).argmax(axis=1) == y).mean()

    def iterate_second_layer():
        return (compute_layer_sums(rows, state, run)[1] for rows in np.array_split(x, 20))

    # Two passes, since all of a Maxout's second layer is 5 GB at d = 256.
    winners = np.concatenate([sums.argmax(axis=2) for sums in iterate_second_layer()]).T
    modal_branches = [np.bincount(neuron).argmax() for neuron in winners]
    outputs = [
        (s.max(axis=2), s[:, range(len(modal_branches)), modal_branches])
        for s in iterate_second_layer()
    ]
    original, fixed = np.concatenate(outputs, axis=1)
    print(
        f"{run.name}: transitions by layer {np.mean(counts, axis=0)}; "
        f"test accuracy {compute_accuracy(original)}, "
        f"recorded {record['result']['test_accuracy']}\n"
        f"  {np.sum(np.ptp(winners, axis=1) == 0)} second-layer neurons use one branch throughout; "
        f"with all fixed to their most frequent one, {compute_accuracy(fixed)}"
    )


if __name__ == "__main__":
    for name in sys.argv[1:]:
        check_run(Path(name))
