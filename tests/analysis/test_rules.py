import numpy as np
import pandas as pd
import pytest
from scipy import stats

from denn.analysis import rules, statistics, summary, uci
from denn.analysis.tidy import COLUMNS

BRANCHES = [2, 4, 8]


def create_table(metric, sample_count, noise, **means):
    """Return a tidy table. A model's mean is one number, or a list with one for each d."""
    random = np.random.RandomState(0)
    rows = [
        ("data", model, d, seed, None, metric, mean * (1 + noise * random.randn()))
        for model, values in means.items()
        for d, mean in (
            zip(BRANCHES, values, strict=True) if isinstance(values, list) else [(None, values)]
        )
        for seed in range(sample_count)
    ]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"d": "Int64", "epoch": "Int64"})


def create_loss_table(seed_count, bn_relu, noise=0.05):
    rivals = {"maxout": [1e-3, 1e-2, 1], "relu": 1e-2, "bn_relu": bn_relu, "ln_relu": 1e-3}
    return create_table("train_loss", seed_count, noise, denn=[1e-1, 1e-5, 1e-3], **rivals)


def create_uci_table(noise=0.01, **offsets):
    """Return the printed table, with columns that are the printed DENN's plus an offset."""
    table, random = uci.load_published_table(), np.random.RandomState(1)
    for column, offset in offsets.items():
        table[column] = table.paper_denn + offset + noise * random.randn(len(table))
    return table


@pytest.mark.parametrize(
    ("counts", "sample_count", "noise", "verdict"),
    [
        ([100, 200, 300], 80, 0.05, "reproduced"),
        ([100, 300, 300], 80, 0, "reproduced"),
        ([100, 300, 200], 80, 0.05, "contradicted"),
        ([100, 100, 100], 80, 0, "inconclusive"),
        ([100, 200, 300], 4, 0.05, "inconclusive"),
    ],
)
def test_growth_needs_a_rise_and_no_fall(counts, sample_count, noise, verdict):
    table = create_table("transitions", sample_count, noise, denn=counts)
    assert rules.evaluate_growth(table, "denn")["verdict"] == verdict


@pytest.mark.parametrize(
    ("rival", "min_d", "verdict"),
    [
        (90, 1, "reproduced"),
        (100, 1, "inconclusive"),
        (100, 4, "reproduced"),
        (100, 16, "not run"),
        (101, 1, "contradicted"),
        ([90, 190, 310], 1, "contradicted"),
    ],
)
def test_dominance_needs_every_d_and_a_tie_is_no_win(rival, min_d, verdict):
    table = create_table("transitions", 80, 0, denn=[100, 200, 300], maxout=rival)
    assert rules.evaluate_dominance(table, "maxout", min_d)["verdict"] == verdict


@pytest.mark.parametrize(
    ("seed_count", "bn_relu", "noise", "verdict"),
    [
        (3, 1e-4, 0.05, "reproduced"),
        (3, 1e-6, 0.05, "contradicted"),
        (5, 1e-5, 0.05, "inconclusive"),
        (5, 1e-5, 0, "inconclusive"),
        (2, 1e-4, 0.001, "inconclusive"),
        (1, 0.0, 0.05, "inconclusive"),
    ],
)
def test_fit_needs_three_seeds_and_the_lowest_loss(seed_count, bn_relu, noise, verdict):
    assert rules.evaluate_fit(create_loss_table(seed_count, bn_relu, noise))["verdict"] == verdict


def test_fit_reports_the_closest_rival_in_decades():
    evidence = rules.evaluate_fit(create_loss_table(3, 1e-4, noise=0))
    assert evidence["effect"] == pytest.approx(1)
    assert evidence["effect_is"].startswith("BN-ReLU minus DENN, d = 4")
    assert [network["d"] for network in evidence["networks"]] == [4, 2, None, None, None]


def test_checks_expose_a_maxout_that_loses_only_the_first_seed():
    table = create_loss_table(3, 1e-3, noise=0)
    assert rules.evaluate_fit_against_every_maxout(table)["verdict"] == "reproduced"
    is_later_seed = (table.model == "maxout") & (table.d == 4) & (table.seed > 0)
    table.loc[is_later_seed, "value"] = 1e-8
    assert rules.evaluate_fit(table)["verdict"] == "reproduced"
    for evidence in (
        rules.evaluate_fit_with_d_from_all_seeds(table),
        rules.evaluate_fit_against_every_maxout(table),
    ):
        assert evidence["verdict"] == "inconclusive"
        assert evidence["effect_is"].startswith("Maxout, d = 4 minus")
        assert evidence["effect"] == pytest.approx((-2 - 8 - 8) / 3 + 5)

    incomplete = table[~(is_later_seed & (table.seed == 2))]
    for evidence in (
        rules.evaluate_fit_with_d_from_all_seeds(incomplete),
        rules.evaluate_fit_against_every_maxout(incomplete),
    ):
        assert evidence["verdict"] == "not run" and evidence["reason"].endswith("at d = 4.")


def test_further_seeds_of_the_chosen_d_do_not_hide_a_better_d():
    table = create_loss_table(5, 1e-3, noise=0)
    assert rules.evaluate_fit_with_d_from_all_seeds(table)["verdict"] == "reproduced"
    is_rival = (table.model == "maxout") & (table.d == 4)
    table.loc[is_rival & (table.seed > 0), "value"] = 1e-8
    evidence = rules.evaluate_fit_with_d_from_all_seeds(table[~(is_rival & (table.seed > 2))])
    assert (evidence["verdict"], evidence["seeds"]) == ("inconclusive", [0, 1, 2])
    assert evidence["effect"] == pytest.approx((-2 - 8 - 8) / 3 + 5)


def test_the_seed_that_chose_d_can_be_left_out_of_the_test():
    table = create_loss_table(4, 1e-4, noise=0)
    table.loc[(table.model == "denn") & (table.d == 8) & (table.seed == 0), "value"] = 1e-12
    evidence = rules.evaluate_fit(table, exclude_first_seed=True)
    assert (evidence["seeds"], evidence["verdict"]) == ([1, 2, 3], "contradicted")
    assert evidence["effect"] == pytest.approx(-1)


@pytest.mark.parametrize(("relu_loss", "verdict"), [(1e-4, "reproduced"), (1e-7, "contradicted")])
def test_each_network_is_compared_at_its_own_best_rate(relu_loss, verdict):
    table = pd.concat(
        [
            create_table("train_loss", 1, 0, denn=1e-6, relu=2.3).assign(lr=0.01),
            create_table("train_loss", 1, 0, denn=1e-3, relu=relu_loss).assign(lr=0.001),
        ],
        ignore_index=True,
    )
    evidence = rules.compare_best_learning_rates(table.assign(d=[16, None] * 2))
    assert evidence["verdict"] == verdict
    assert evidence["effect"] == pytest.approx(np.log10(relu_loss) + 6)
    assert [row["lr_by_loss"] for row in evidence["learning_rates"]] == [0.01, 0.001]


def test_a_diverged_seed_leaves_no_verdict_and_no_mean():
    table = create_loss_table(5, 1e-4)
    diverged = table[(table.model == "relu") & (table.seed == 3)]
    table.loc[diverged.index, "value"] = np.nan
    table = pd.concat([table, diverged.assign(metric="diverged", value=1)], ignore_index=True)
    assert rules.evaluate_fit(table)["reason"] == "ReLU diverged on some seeds."
    point = summary.compute_means(table).set_index("model").loc["relu"]
    assert np.isnan(point["mean"]) and point.diverged == 1


def test_means_of_losses_are_geometric_with_students_interval():
    table = create_table("train_loss", 3, 0, relu=1.0).assign(value=[1e-1, 1e-2, 1e-3])
    point, margin = summary.compute_means(table).iloc[0], 4.302653 / 3**0.5
    expected = [-2 - margin, -2, -2 + margin]
    assert np.log10([point.low, point["mean"], point.high]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("metric", "values", "high"),
    [("test_accuracy", [0.1, 0.9], 1), ("transitions", [10, 90], 50 + 12.7062 * 40)],
)
def test_an_interval_stays_in_its_metrics_range(metric, values, high):
    table = create_table(metric, 2, 0, relu=1.0).assign(value=values)
    point = summary.compute_means(table).iloc[0]
    assert (point.low, point.high) == (0, pytest.approx(high, rel=1e-4))


def test_an_interval_of_accuracy_differences_stays_within_one():
    table = create_uci_table(0, denn=0)[:2].assign(denn=[0.1, 0.9])
    assert rules.evaluate_equivalence(table, "denn", "paper_denn")["interval"] == [-1, 1]


@pytest.mark.parametrize(
    ("offset", "verdict"),
    [(0.005, "reproduced"), (-0.015, "inconclusive"), (-0.03, "contradicted")],
)
def test_equivalence_needs_a_mean_within_the_margin(offset, verdict):
    table = create_uci_table(denn=offset)
    assert rules.evaluate_equivalence(table, "denn", "paper_denn")["verdict"] == verdict


@pytest.mark.parametrize(
    ("offset", "task_count", "verdict"),
    [(0.01, 121, "contradicted"), (0, 121, "reproduced"), (0, 50, "inconclusive")],
)
def test_no_difference_needs_a_hundred_tasks(offset, task_count, verdict):
    table = create_uci_table(offset, snn_our=offset)[:task_count]
    assert rules.evaluate_difference(table, "snn_our", "paper_denn")["verdict"] == verdict


@pytest.mark.parametrize(
    ("relu", "verdict"), [(-0.01, "reproduced"), (0, "inconclusive"), (0.01, "contradicted")]
)
def test_outranking_needs_a_lead_over_every_rival(relu, verdict):
    table = create_uci_table(0, denn=0, snn_our=-0.02, relu=relu)
    assert rules.evaluate_ranking(table, "denn", ["snn_our", "relu"])["verdict"] == verdict


def test_known_answers_from_the_printed_table():
    table = uci.load_published_table()
    ranking = rules.evaluate_ranking(table, "paper_denn", ["paper_snn", "paper_snn_our"])
    against_snn = ranking["comparisons"][0]
    assert ranking["n"] == 120 and ranking["verdict"] == "inconclusive"
    assert list(ranking["means"].values()) == pytest.approx([0.8231, 0.8139, 0.8081], abs=5e-5)
    assert [against_snn[key] for key in ("wins", "ties", "losses")] == [66, 9, 45]
    assert against_snn["p"] == pytest.approx(0.10, abs=0.005)
    assert list(ranking["mean_ranks"].values()) == pytest.approx([1.867, 2.083, 2.050], abs=5e-4)
    assert ranking["friedman_p"] == pytest.approx(0.157, abs=5e-4)
    assert ranking["critical_difference"] == pytest.approx(2.343 * (12 / 720) ** 0.5, rel=1e-3)
    between_snns = rules.evaluate_difference(table, "paper_snn_our", "paper_snn")
    assert between_snns["comparisons"][0]["p"] == pytest.approx(0.71, abs=0.005)


def test_known_answers_from_the_published_networks():
    table = uci.add_published_networks(uci.load_published_table())
    names = ["snn", "relu", "layer_norm", "highway", "resnet", "weight_norm", "batch_norm"]
    ranking = rules.evaluate_ranking(table, "paper_denn", [f"published_{name}" for name in names])
    expected_ranks = [3.37, 3.82, 4.40, 4.44, 4.68, 4.93, 5.15, 5.21]
    assert list(ranking["mean_ranks"].values()) == pytest.approx(expected_ranks, abs=0.0051)
    p_values = [row["p"] for row in ranking["comparisons"]]
    assert p_values[1:3] == pytest.approx([0.0059, 0.0025], abs=1e-4) and max(p_values[3:]) < 1e-4
    # The paper quotes Klambauer et al.'s SNN column, so the two transcriptions check each other.
    assert table.published_snn.to_numpy() == pytest.approx(table.paper_snn, abs=1e-4, nan_ok=True)


def test_holm_correction():
    expected = [0.03, 0.06, 0.06, 0.02]
    assert statistics.correct_holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx(expected)


def test_the_t_test_agrees_with_scipys_paired_test():
    first, second = np.random.RandomState(0).randn(2, 5)
    (row,) = statistics.run_paired_tests({"difference": pd.Series(first - second)}, "t")
    expected = stats.ttest_rel(first, second)
    assert row["p"] == pytest.approx(expected.pvalue)
    assert row["interval"] == pytest.approx(list(expected.confidence_interval()))
