import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ROOT, prepare_dataset
from PIL import Image
from record_helpers import write_training_record
from ruamel.yaml import YAML
from sklearn.datasets import load_digits

import denn
from denn.core import files
from denn.jobs.evaluate import evaluate_run
from denn.jobs.train import train_run
from denn.plan.plan import load_plans

pytestmark = pytest.mark.usefixtures("project_directory")

GRID = {"width": 16, "branches": 2, "epochs": 8, "batch_size": 10, "final_lr": 0.01}


def plan_run(settings, dataset, model="bn_relu", **grid):
    """Write params.yaml with an experiment of one run, and return the plan and that run."""
    entry = {"dataset": dataset, "models": model, "grid": GRID | grid}
    YAML(typ="safe").dump(
        settings | {"seeds": [0], "experiments": {"x": entry}}, Path("params.yaml")
    )
    plan = load_plans()[None]
    (run,) = plan.list_runs("experiment_x")
    return plan, run


def train_model(settings, dataset, model="bn_relu", **grid):
    plan, run = plan_run(settings, dataset, model, **grid)
    prepare_dataset(plan, run.data)
    train_run(run, torch.device("cpu"), lambda: False)
    evaluate_run(run)
    return run


def assert_predictions_match_training(model, test_rows, project):
    """Compare with the test predictions that the training job stored."""
    labels = np.load(project / f"results/runs/{model.run_id}/predictions.npy")
    assert len(set(labels)) > 1
    assert list(model.predict(test_rows)) == [model.class_names[label] for label in labels]


@pytest.fixture
def table(project_directory):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"size": rng.normal(100, 20, 150), "colour": rng.choice(["red", "blue", "grey"], 150)}
    )
    table["label"] = np.where((table["size"] > 100) ^ (table.colour == "red"), "yes", "no")
    table.loc[::9, "size"] = table.loc[::13, "colour"] = None
    table.to_csv(project_directory / "table.csv", index=False)
    return pd.read_csv(project_directory / "table.csv")


TABLE_SETTINGS = {"own_data": {"things": {"table": "table.csv"}}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model_name", "grid"),
    [
        ("denn", {"depth": 3, "weight_decay": 1e-4}),
        ("maxout", {"depth": 3, "dropout": 0.1}),
        ("bn_relu", {"depth": 1, "optimiser": "sgd", "lr": 0.1}),
        ("snn", {"dropout": 0.05}),
    ],
)
def test_raw_rows_reproduce_the_test_predictions(project_directory, table, model_name, grid):
    model = denn.load_model(train_model(TABLE_SETTINGS, "things", model_name, **grid).id)
    rows = table.iloc[model.load_split()["test"]]
    assert_predictions_match_training(model, rows[["colour", "size"]], project_directory)
    assert (model.predict(rows) == rows.label).mean() == model.record["result"]["test_accuracy"]


@pytest.mark.slow
def test_model_needs_only_its_run_directory(project_directory, table):
    run = train_model(TABLE_SETTINGS, "things")
    expected = denn.load_model(run.id).predict(table)
    shutil.copytree(run.directory, project_directory / "elsewhere" / run.directory)
    (project_directory / "table.csv").unlink()
    shutil.rmtree("data")

    rng_state = torch.get_rng_state()
    model = denn.load_model(run.id, "elsewhere")
    assert torch.equal(torch.get_rng_state(), rng_state)
    assert list(model.predict(table)) == list(expected)
    assert list(model.predict(table.iloc[[5]])) == [expected[5]]
    assert model.predict(table.head(0)).shape == (0,)
    probabilities = model.predict_proba(table[10:20])
    assert probabilities.idxmax(axis=1).to_dict() == dict(enumerate(expected[10:20], 10))
    assert probabilities.sum(axis=1).to_numpy() == pytest.approx(1)
    assert model.network(model.transform(table)).shape == (150, 2)
    with pytest.raises(denn.DennError, match="colour"):
        model.predict(table[["size"]])


@pytest.mark.slow
def test_image_paths_reproduce_the_test_predictions(project_directory):
    rng = np.random.default_rng(0)
    for index in range(40):
        pixels = rng.integers(0, 120, (8, 8, 3), dtype=np.uint8)
        pixels[np.s_[:4] if index % 2 else np.s_[:, :4]] += 100
        path = project_directory / "shapes" / ("top" if index % 2 else "left") / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    run = train_model({"own_data": {"shapes": {"images": "shapes", "size": 4}}}, "shapes")
    model = denn.load_model(run.id)
    paths = model.load_split()["test"]
    assert_predictions_match_training(model, paths, project_directory)
    assert list(model.predict(list(map(str, paths)))) == [path.parent.name for path in paths]


@pytest.mark.slow
def test_built_in_data_needs_no_stored_preprocessing(project_directory):
    run = train_model({"stand_ins": True}, "mnist", epochs=1)
    (run.directory / "preprocessing.json").unlink()
    model = denn.load_model(run.id)
    pixels = load_digits().data[model.load_split()["test"]]
    assert_predictions_match_training(model, pixels, project_directory)


@pytest.fixture
def format1_project(project_directory):
    return shutil.copytree(ROOT / "tests/api/format1", project_directory / "format1")


@pytest.mark.slow
def test_runs_of_the_first_release_predict(format1_project):
    table = pd.read_csv(format1_project / "datasets/flowers.csv")
    for run_id in denn.load_results(format1_project).run_id:
        model = denn.load_model(run_id, str(format1_project))
        rows = table.iloc[model.load_split()["test"], ::-1]
        assert_predictions_match_training(model, rows, format1_project)


@pytest.mark.slow
def test_changed_data_is_not_used_for_a_run_of_the_first_release(format1_project):
    path = format1_project / "datasets/flowers.csv"
    table = pd.read_csv(path)
    table.assign(length=table.length**2).to_csv(path, index=False)
    model = denn.load_model(denn.load_results(format1_project).run_id[0], format1_project)
    assert model.network(torch.zeros(2, 3)).shape == (2, 3)
    with pytest.raises(denn.DennError, match=r"stored no preprocessing.*'flowers' has changed"):
        model.predict(table)


def test_run_without_weights_raises_with_the_reason():
    _, run = plan_run({}, "cifar10")
    write_training_record(run, 1, 1, 1, diverged=True)
    with pytest.raises(denn.DennError, match="its training diverged"):
        denn.load_model(run.id)
    write_training_record(run, 1, 1, 1)
    with pytest.raises(denn.DennError, match=r"weights\.ckpt is missing"):
        denn.load_model(run.id)
    for pattern, message in [
        ("cifar10/relu-seed0-????????????.json.gz", "shipped and adopted runs have only"),
        ("iris/denn-*", "a Table A1 run"),
        ("mnist/relu-*-transitions-*", "counts transitions"),
    ]:
        record = files.read_json(next((ROOT / "results/reference/runs").glob(pattern)))
        with pytest.raises(denn.DennError, match=message):
            denn.load_model(record["id"])
