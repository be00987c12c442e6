import doctest
import gzip
import json
import subprocess
import sys

import pandas as pd
import pytest
from helpers import ROOT, create_plan
from record_helpers import write_training_record

import denn
from denn.analysis import experiments, tidy
from denn.analysis.results import Results
from denn.api import results as results_module
from denn.core import files

FORMAT1_PROJECT = ROOT / "tests/api/format1"
ENTRY = {"dataset": "cifar10", "models": ["maxout", "relu"], "grid": {"depth": [1, 3]}}


@pytest.fixture
def plan(project_directory):
    """A plan of 8 runs, with records. The test accuracy is depth / 10 + seed / 100."""
    plan = create_plan({"seeds": [0, 1], "branches": [4], "experiments": {"x": ENTRY}})
    for run in plan.list_runs("experiment_x"):
        depth = len(run.fits[0].network.hidden)
        diverged = (run.model, depth, run.seed) == ("relu", 3, 1)
        write_training_record(run, 0.25, 0.5, depth / 10 + run.seed / 100, diverged)
    return plan


@pytest.fixture(scope="module")
def shipped_runs():
    return denn.load_results(ROOT, shipped=True)


def test_each_run_has_a_row_with_its_settings_and_metrics(plan):
    runs = denn.load_results()
    assert set(runs.run_id) == {run.id for run in plan.list_runs("experiment_x")}
    (row,) = runs.query("model == 'maxout' and depth == 1 and seed == 1").to_dict("records")
    expected = {"dataset": "cifar10", "d": 4, "width": 512, "lr": 0.01, "optimiser": "adam"}
    expected |= {"train_loss": 0.25, "val_accuracy": 0.5, "test_accuracy": 0.11, "chosen_epoch": 2}
    assert {key: row[key] for key in expected} == pytest.approx(expected)
    assert runs.query("model == 'relu'").d.isna().all()
    (diverged,) = runs[runs.diverged].itertuples()
    assert pd.isna([diverged.train_loss, diverged.val_accuracy, diverged.test_accuracy]).all()


def test_history_has_a_row_for_each_epoch(plan):
    history = denn.load_history(plan.list_runs("experiment_x")[0].id)
    assert history.to_dict("list") == {
        "epoch": [1, 2, 3],
        "train_loss": [0.75, 0.25, 0.5],
        "train_accuracy": [0.5, 1.0, 0.75],
        "val_accuracy": [0.0, 0.5, 0.25],
    }


def test_output_selects_the_runs_of_its_csv(plan):
    summary = experiments.summarize_experiment(Results(plan), plan.outputs["experiment_x"])
    files.write_atomic(
        plan.directory / "experiment_x.csv", tidy.format_csv(experiments.build_table(summary))
    )
    write_training_record(plan.list_runs("figA5")[0], 1, 1, 1)
    assert len(denn.load_results()) == 9
    assert set(denn.load_results(output="results/experiment_x.pdf").dataset) == {"cifar10"}
    with pytest.raises(denn.DennError, match=r"figA5\.csv does not exist"):
        denn.load_results(output="results/figA5.pdf")


def test_runs_of_the_first_release_are_listed():
    runs = denn.load_results(str(FORMAT1_PROJECT))
    assert list(runs.model) == ["bn_relu", "denn"]
    assert runs.commit.str.startswith("4aa27cf").all()
    for row in runs.itertuples():
        record = json.loads(
            (FORMAT1_PROJECT / f"results/runs/{row.run_id}/record.json").read_text()
        )
        assert row.test_accuracy == record["result"]["test_accuracy"]
        assert row.val_accuracy == pytest.approx(record["result"]["fits"][0]["score"])


@pytest.mark.slow
def test_shipped_runs_agree_with_the_shipped_figure(shipped_runs):
    paths = (ROOT / "results/reference/runs").glob("*/*.json.gz")
    assert len(shipped_runs) == sum("-transitions-" not in path.name for path in paths)
    figure = pd.read_csv(ROOT / "results/reference/figA7.csv", dtype={"d": "Int64"})
    runs = shipped_runs.query("dataset == 'cifar10' and lr == 0.01").set_index(
        ["model", "d", "seed"]
    )
    for metric in ("train_loss", "test_accuracy"):
        expected = figure[figure.metric == metric].set_index(["model", "d", "seed"]).value
        assert runs[metric].reindex(expected.index).tolist() == pytest.approx(expected.tolist())


@pytest.mark.slow
def test_history_finds_shipped_runs_outside_a_project(shipped_runs, project_directory):
    noise_run = shipped_runs.query("dataset == 'gaussian' and not diverged").iloc[0]
    history = denn.load_history(noise_run.run_id)
    assert history.train_loss.min() == noise_run.train_loss and history.val_accuracy.isna().all()

    uci_run = shipped_runs.query("dataset == 'iris' and model == 'denn'").iloc[0]
    path = ROOT / f"results/reference/runs/{uci_run.config_id}.json.gz"
    record = json.loads(gzip.decompress(path.read_bytes()))
    index = record["result"]["chosen"]
    assert uci_run.d == record["run"]["settings"]["fits"][index]["network"]["hidden"][1]["d"]
    expected = record["result"]["fits"][index]["history"]["val_accuracy"]
    assert denn.load_history(uci_run.run_id).val_accuracy.tolist() == expected


def test_project_without_runs_gives_an_empty_table(project_directory):
    with pytest.raises(denn.DennError, match=r"has neither results/runs nor params\.yaml"):
        denn.load_results()
    (project_directory / "params.yaml").touch()
    runs = denn.load_results()
    assert runs.empty and runs.dtypes.equals(denn.load_results(FORMAT1_PROJECT).dtypes)


@pytest.mark.parametrize(
    ("run_id", "message"),
    [
        ("cifar10/denn-d2-seed0-000000000000", "no finished run has run_id"),
        ("cifar10/*", "no finished run has run_id"),
        ("denn-d2-seed0", "run_id must be a string such as"),
        (3, "run_id must be a string such as"),
    ],
)
def test_unknown_run_id_raises(project_directory, run_id, message):
    with pytest.raises(denn.DennError, match=message):
        denn.load_history(run_id)


@pytest.mark.slow
def test_docstring_examples_pass(project_directory):
    outcome = doctest.testmod(results_module)
    assert outcome.attempted > 0 and outcome.failed == 0


@pytest.mark.slow
def test_loading_results_does_not_import_torch():
    code = (
        "import sys, denn; denn.load_history(denn.load_results().run_id[0]); "
        "print({'torch', 'numba'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=FORMAT1_PROJECT, text=True)
    assert output == "set()\n"
