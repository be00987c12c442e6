import itertools

import pytest
from helpers import create_plan, write_fake_record
from ruamel.yaml import YAML

from denn.core.errors import DennError
from denn.plan import sizes
from denn.plan.plan import load_plans, resolve_target
from denn.plan.runs import Hyperparameters

pytestmark = pytest.mark.usefixtures("project_directory")

DEEP = {
    "dataset": "fashion_mnist",
    "models": ["denn", "bn_relu"],
    "grid": {"depth": [1, 2, 3], "weight_decay": [0, 1e-4]},
}


def list_experiment_runs(entry, **settings):
    return create_plan(settings | {"experiments": {"x": entry}}).list_runs("experiment_x")


def load_plans_from(project_directory, settings):
    YAML(typ="safe").dump(settings, project_directory / "params.yaml")
    return load_plans()


def test_each_model_trains_at_each_grid_point_d_and_seed():
    runs = list_experiment_runs(DEEP, seeds=[0, 1], branches=[2, 4])
    actual = [
        (run.model, run.d, len(run.fits[0].network.hidden), run.fits[0].weight_decay, run.seed)
        for run in runs
    ]
    variants = [("denn", 2), ("denn", 4), ("bn_relu", None)]
    product = itertools.product(variants, [1, 2, 3], [0, 1e-4], [0, 1])
    assert actual == [(*variant, *rest) for variant, *rest in product]


def test_every_grid_key_reaches_the_training_config():
    values = {
        "depth": 3,
        "width": 24,
        "lr": 0.5,
        "final_lr": 0.25,
        "batch_size": 7,
        "epochs": 9,
        "weight_decay": 0.125,
        "dropout": 0.375,
        "optimiser": "sgd",
    }
    entry = DEEP | {"models": ["denn", "maxout"], "grid": values | {"branches": 3}}
    denn_run, maxout_run = list_experiment_runs(entry, seeds=[5])
    (config,) = denn_run.fits
    layers = [(layer.width, layer.d, layer.dropout) for layer in config.network.hidden]
    assert layers == [(24, 3, 0.375)] * 3
    assert (config.lr, config.final_lr, config.batch_size, config.epochs) == (0.5, 0.25, 7, 9)
    assert (config.weight_decay, config.optimiser, config.seed) == (0.125, "sgd", 5)
    for run in (denn_run, maxout_run):
        assert vars(Hyperparameters.from_config(run.fits[0])) == values


def test_runs_equal_to_the_papers_are_shared():
    grid = {"depth": [2, 3], "weight_decay": 0, "dropout": 0, "lr": 0.01, "optimiser": "adam"}
    models = ["denn", "maxout", "relu", "bn_relu", "ln_relu"]
    plan = create_plan({"experiments": {"x": DEEP | {"models": models, "grid": grid}}})
    run_ids, paper_ids = (
        {run.id for run in plan.list_runs(name)} for name in ("experiment_x", "figA5")
    )
    assert paper_ids < run_ids and len(run_ids) == 2 * len(paper_ids)


def test_experiment_changes_no_run_or_deviation_of_the_claims():
    settings = {"seeds": [0], "uci": {"tasks": ["iris"]}}
    plan = create_plan(settings, {"experiments": {"x": DEEP | {"grid": {"epochs": 1}}}})
    assert plan.list_runs("claims") == create_plan(settings).list_runs("claims")
    assert [setting.key for setting in plan.get_protocol_deviations("report")] == ["uci.tasks"]


@pytest.mark.parametrize("depth", [1, 2, 3, 4, 5])
def test_models_have_equal_weight_counts_at_every_depth(depth):
    grid = {"depth": depth, "width": 32, "branches": 4}
    runs = list_experiment_runs(DEEP | {"models": ["denn", "maxout", "relu"], "grid": grid})
    counts = {sizes.count_weights(run.fits[0].network, 100) for run in runs}
    assert counts == {100 * 32 + (depth - 1) * 32**2}


def test_scale_sets_only_what_the_grid_omits(project_directory):
    settings = {
        "experiments": {"x": DEEP | {"grid": {"width": 300}}},
        "scales": {"small": {"images": {"width": 256, "epochs": 2}}},
    }
    plans = load_plans_from(project_directory, settings)
    plan, output = resolve_target(plans, "results/small/experiment_x.csv")
    (config,) = plan.list_runs(output)[0].fits
    assert (config.network.hidden[0].width, config.epochs) == (300, 2)


def test_only_replaced_data_is_a_deviation(project_directory):
    entries = {"x": DEEP, "own": DEEP | {"dataset": "table"}}
    own_data = {"table": {"table": "table.csv"}}
    plan = create_plan({"stand_ins": True, "own_data": own_data, "experiments": entries})
    assert [setting.key for setting in plan.get_protocol_deviations("experiment_x")] == [
        "stand_ins"
    ]
    assert plan.get_protocol_deviations("experiment_own") == []
    assert plan.get_protocol_deviations("compare_table") == []


@pytest.mark.slow
def test_adding_an_experiment_of_shared_runs_changes_the_report_hash():
    settings = {"seeds": [0], "uci": {"tasks": ["iris"]}}
    plans = [
        create_plan(settings, {"experiments": entries})
        for entries in ({}, {"a": DEEP | {"grid": {}}}, {"b": DEEP | {"grid": {}}})
    ]
    write_fake_record(plans[1].list_runs("experiment_a")[0])
    assert len({len(plan.list_runs("report")) for plan in plans}) == 1
    assert len({plan.compute_output_hash("report") for plan in plans}) == 3
    assert len({plan.compute_output_hash("figA5") for plan in plans}) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grid": {"optimizer": "sgd"}}, r"x.grid.optimizer: unknown key \(did you mean optimiser"),
        ({"grid": {"depth": [0]}}, "x.grid.depth.0: .*greater than or equal to 1"),
        ({"grid": {"depth": []}}, "x.grid.depth: must list at least one value"),
        ({"grid": {"lr": [0.1, 1e-1]}}, "x.grid.lr: .*none twice"),
        ({"grid": {"dropout": 1}}, "x.grid.dropout.0: .*less than 1"),
        ({"grid": {"optimiser": "lion"}}, "'adam' or 'sgd', but is 'lion'"),
        ({"grid": {"epochs": list(range(1, 1002))}}, "1,001 points, but the limit is 1,000"),
        ({"grid": {"epochs": list(range(1, 501))}}, "22,500 runs .* the limit is 20,000"),
        ({"models": ["bnrelu"]}, "x.models.0: .*did you mean bn_relu"),
        ({"models": ["maxout"], "grid": {"width": 64}}, r"256, but may be at most width \(64\)"),
        ({"dataset": "fashion"}, "unknown data set 'fashion' .did you mean fashion_mnist"),
        ({"dataset": "invalid"}, "own_data.invalid: must have either"),
        ({"dataset": "absent"}, "absent.csv"),
    ],
)
def test_invalid_experiment_fails_only_its_output(project_directory, change, message):
    settings = {
        "own_data": {"invalid": {}, "absent": {"table": "absent.csv"}},
        "experiments": {"x": DEEP | change, "valid": DEEP | {"grid": {}}},
    }
    plan = load_plans_from(project_directory, settings)[None]
    assert len(plan.list_runs("experiment_valid")) == 45
    assert len(plan.list_runs("figA5")) == 95
    with pytest.raises(DennError, match=message):
        plan.list_runs("experiment_x")


def test_invalid_entry_fails_the_report_but_not_the_claims(project_directory):
    settings = {"seeds": [0], "uci": {"tasks": ["iris"]}, "experiments": {"x": {"models": "denn"}}}
    plan = load_plans_from(project_directory, settings)[None]
    assert plan.list_runs("claims")
    with pytest.raises(DennError, match=r"experiments\.x\.dataset: this key is required"):
        plan.list_runs("report")
