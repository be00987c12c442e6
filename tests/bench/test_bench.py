import copy
import csv
from argparse import Namespace
from collections import Counter

import pytest
import torch
from torch_helpers import needs_gpu

from denn import DendriticLinear
from denn.bench import measure, suites, whole_runs
from denn.bench.peers import PEERS
from denn.cli.main import main
from denn.training.loop import Trainer


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("name", PEERS)
def test_each_peer_computes_the_same_layer(name):
    torch.manual_seed(0)
    layer, x = DendriticLinear(23, 7, 4), torch.randn(9, 23, requires_grad=True)
    outputs = layer(x), PEERS[name](copy.deepcopy(layer))(x)
    torch.testing.assert_close(*[(y, *torch.autograd.grad(y.square().sum(), x)) for y in outputs])


def test_peak_memory_counts_live_tensors():
    def create_workload():
        tensor = torch.empty(250_000)
        return lambda: tensor + 1

    assert measure.measure_peak_memory_mb(create_workload, "cpu") == pytest.approx(2, abs=0.01)


def run_bench(tmp_path, suite, *arguments, device="cpu"):
    path = tmp_path / "bench.csv"
    defaults = ["--inputs", "32", "--branches", "2", "--rounds", "1", "--device", device]
    assert main(["bench", suite, *defaults, *arguments, "--csv", str(path)]) == 0
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.slow
def test_steps_lists_every_method_and_denns_memory_is_flat_in_d(tmp_path):
    rows = run_bench(tmp_path, "steps", "--branches", "2", "16")
    memory = {(row["method"], row["d"]): float(row["memory_mb"]) for row in rows}
    assert memory["DENN", "16"] <= memory["DENN", "2"]
    assert memory["masked dense", "16"] > 6 * memory["masked dense", "2"]
    assert {row["ratio"] for row in rows if row["method"] == "PyTorch ReLU"} == {"1"}
    dense = [row for row in rows if row["method"] in ("PyTorch ReLU", "pipeline relu")]
    assert min(float(row["ratio_to_fastest_dense"]) for row in dense) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suite", "expected_methods"),
    [
        ("peers", ["PyTorch ReLU", "DENN", *PEERS]),
        ("compiled", ["PyTorch ReLU", "DENN", *(f"{name}, compiled" for name in PEERS)]),
        ("shapes", ["PyTorch ReLU", "DENN"] * 2),
        ("small-batches", ["nn.Linear", "DENN"] * 7),
        ("transitions", ["exact", "sampled"] * 3),
    ],
)
def test_each_ratio_is_a_methods_time_over_its_baselines(
    tmp_path, monkeypatch, suite, expected_methods
):
    monkeypatch.setattr(torch, "compile", lambda network, dynamic: network)  # minutes otherwise
    monkeypatch.setattr(measure, "MIN_SAMPLE_SECONDS", 0)
    monkeypatch.setattr(suites, "SAMPLED_POINT_COUNT", 100)
    monkeypatch.setattr(suites, "RANDOM_SHAPE_COUNT", 1)
    monkeypatch.setitem(suites.RANDOM_SHAPE_RANGES, "inputs", (8, 16))
    rows = run_bench(tmp_path, suite)
    assert [row["method"] for row in rows] == expected_methods
    expected_ratio = float(rows[1]["ms"]) / float(rows[0]["ms"])
    assert float(rows[1]["ratio"]) == pytest.approx(expected_ratio, rel=1e-3)


def test_startup_gives_a_cold_step_a_new_cache_each_time(tmp_path, monkeypatch):
    caches = []
    monkeypatch.setattr(measure, "MIN_SAMPLE_SECONDS", 0)
    monkeypatch.setattr(
        suites,
        "subprocess",
        Namespace(run=lambda _, env, check: caches.append(env["NUMBA_CACHE_DIR"])),
    )
    assert len(run_bench(tmp_path, "startup")) == 5
    # Each method is called to warm up, to estimate its time, and in the one round.
    assert sorted(Counter(caches).values()) == [1, 1, 1, 12]


def test_one_seed_of_the_image_figures_is_108_runs():
    assert len(whole_runs.list_paper_variants([2**k for k in range(1, 9)])) == 108


@pytest.mark.slow
def test_runs_projects_100_epochs_and_five_seeds(tmp_path, monkeypatch):
    shapes = dict.fromkeys(whole_runs.DATASET_SHAPES, whole_runs.DatasetShape(100, 10, 8, 3))
    monkeypatch.setattr(whole_runs, "DATASET_SHAPES", shapes)
    monkeypatch.setattr(whole_runs, "WIDTH", 8)
    epochs, run_epoch = [], Trainer.run_epoch
    monkeypatch.setattr(Trainer, "run_epoch", lambda self: epochs.append(run_epoch(self)))
    monkeypatch.setattr(measure, "read_clock", lambda: len(epochs))  # an epoch takes one second
    alone, paper = run_bench(tmp_path, "runs", "--epochs", "3")
    assert (alone["seconds"], alone["projected_seconds"]) == ("3", "100")
    assert int(paper["projected_seconds"]) == 5 * 100 * int(paper["timed_runs"])


@needs_gpu
@pytest.mark.gpu
def test_graphs_times_every_capturable_method(tmp_path):
    rows = run_bench(tmp_path, "graphs", device="cuda")
    assert rows[0]["method"] == "PyTorch ReLU, graphed" and len(rows) == 8
