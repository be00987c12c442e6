import io
import math

import numpy as np
import pandas as pd
import pytest
from helpers import create_plan
from record_helpers import write_training_record
from scipy import stats

from denn.analysis import experiments
from denn.analysis.results import Results

pytestmark = pytest.mark.usefixtures("project_directory")

# By (model, d, depth). The best validation accuracy and the best test accuracy never coincide.
VAL_ACCURACY = {
    ("denn", 2, 1): 0.70,
    ("denn", 2, 3): 0.80,
    ("denn", 4, 1): 0.75,
    ("denn", 4, 3): 0.90,
    ("relu", None, 1): 0.85,
    ("relu", None, 3): 0.60,
}
SEED_NOISE = {"denn": [0.00, 0.02, 0.01], "relu": [0.01, 0.00, 0.03]}


def get_key(run):
    return run.model, run.d, len(run.fits[0].network.hidden)


def summarize(diverged=(), missing=(), seeds=(0, 1, 2), dataset="fashion_mnist"):
    """Write a record for each run but those in `missing`, a list of (key, seed), and summarize."""
    entry = {"dataset": dataset, "models": ["denn", "relu"], "grid": {"depth": [3, 1]}}
    plan = create_plan({"seeds": list(seeds), "branches": [2, 4], "experiments": {"x": entry}})
    for run in plan.list_runs("experiment_x"):
        if (get_key(run), run.seed) not in missing:
            accuracy = VAL_ACCURACY[get_key(run)]
            write_training_record(
                run,
                train_loss=accuracy * 10**-run.seed,
                val_accuracy=accuracy,
                test_accuracy=1.5 - accuracy + SEED_NOISE[run.model][run.seed],
                diverged=(get_key(run), run.seed) in diverged,
            )
    return experiments.summarize_experiment(Results(plan), plan.outputs["experiment_x"])


def list_labels(experiment, *keys):
    best = experiment.select_best(*keys)
    return [experiments.describe_setting(row, experiment.axes) for _, row in best.iterrows()]


def test_best_setting_is_selected_by_validation_accuracy():
    experiment = summarize()
    assert experiment.axes == {"depth": [1, 3], "d": [2, 4]}
    assert list_labels(experiment) == ["DENN, d = 4, depth = 3", "ReLU, depth = 1"]
    assert sorted(list_labels(experiment, "depth")) == [
        "DENN, d = 4, depth = 1",
        "DENN, d = 4, depth = 3",
        "ReLU, depth = 1",
        "ReLU, depth = 3",
    ]
    best = experiment.select_best().iloc[0]
    assert best.test_accuracy == pytest.approx(0.61)
    assert best.train_loss == pytest.approx(0.09)  # the geometric mean of 0.9, 0.09 and 0.009


def test_paired_test_agrees_with_scipy():
    (row,) = summarize().compare_models()
    expected = stats.ttest_rel(
        0.6 + np.array(SEED_NOISE["denn"]), 0.65 + np.array(SEED_NOISE["relu"])
    )
    assert row["comparison"] == "DENN − ReLU"
    assert row["p_holm"] == pytest.approx(expected.pvalue)
    assert row["interval"] == pytest.approx(list(expected.confidence_interval()))


def test_one_seed_gives_no_paired_test():
    assert summarize(seeds=[0]).compare_models() == []


@pytest.mark.parametrize("fault", ["diverged", "missing"])
def test_setting_with_a_diverged_or_missing_seed_is_not_selected(fault):
    experiment = summarize(**{fault: [(("denn", 4, 3), 1)]})
    assert list_labels(experiment) == ["DENN, d = 2, depth = 3", "ReLU, depth = 1"]


def test_experiment_without_records_is_empty():
    experiment = summarize(missing=[(key, seed) for key in VAL_ACCURACY for seed in range(3)])
    assert experiment.planned_count == 18
    assert experiment.select_best().empty and experiment.compare_models() == []
    assert experiments.build_table(experiment).empty


def test_data_without_validation_rows_selects_by_training_loss():
    experiment = summarize(dataset="gaussian")
    assert list_labels(experiment) == ["DENN, d = 2, depth = 1", "ReLU, depth = 3"]
    assert experiment.compare_models() == []


def test_csv_has_a_row_for_each_run_and_metric():
    text = experiments.build_table(summarize(diverged=[(("relu", None, 3), 2)])).to_csv(index=False)
    table = pd.read_csv(io.StringIO(text))
    assert len(table) == 18 * 4 + 1 and table.run_id.nunique() == 18
    values = table.query("model == 'denn' and d == 4 and depth == 1 and seed == 1")
    assert dict(zip(values.metric, values.value, strict=True)) == pytest.approx(
        {"train_loss": 0.075, "train_accuracy": 1, "val_accuracy": 0.75, "test_accuracy": 0.77}
    )
    diverged = table.query("model == 'relu' and depth == 3 and seed == 2").set_index("metric")
    assert diverged.value["diverged"] == 1 and math.isnan(diverged.value["test_accuracy"])
