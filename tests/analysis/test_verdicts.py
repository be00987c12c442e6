import json
import re

import pytest
from helpers import ROOT
from result_helpers import create_results, set_metrics

from denn.analysis import metrics, tidy, uci, verdicts
from denn.analysis.claims import CLAIMS
from denn.analysis.results import Results
from denn.core.errors import DennError

pytestmark = pytest.mark.usefixtures("project_directory")


def evaluate_transition_claim(claim_id, settings=(), modify=None):
    results = create_results("figA2", settings, modify=modify)
    return verdicts.evaluate_claim(results, claim_id, "mnist")


@pytest.mark.slow
def test_a_check_that_differs_is_named_and_leaves_the_verdict():
    def reverse_maxout(run, record):
        if run.model == "maxout":
            for trajectory in record["result"]["trajectories"]:
                trajectory["untrained"][0] = 1024 // run.d

    entry = evaluate_transition_claim("maxout-transitions-grow", modify=reverse_maxout)
    assert entry["verdict"] == "contradicted"
    assert entry["checks"] == "0 of 1 check agrees; holds as the authors' code runs it"
    assert [(check["id"], check["agrees"]) for check in entry["sensitivity"]] == [
        ("authors-code", False)
    ]
    # Layer 2's mean is 39.5 at every d.
    assert entry["explanation"].startswith("The mean count goes from 552 at d = 2 to 44 at d = 256")
    assert "at 7 of 7 steps" in entry["explanation"] and len(entry["runs"]) == 8


def test_each_layer_is_checked_alone():
    entry = evaluate_transition_claim("denn-transitions-grow")
    assert entry["verdict"] == "reproduced"
    assert entry["checks"] == "1 of 2 checks agree; not shown in layer 2 alone"


@pytest.mark.slow
def test_a_reduced_scale_judges_nothing():
    settings = [{"transitions": {"trajectories": 40}}]
    entry = evaluate_transition_claim("denn-transitions-grow", settings)
    assert entry["verdict"] == "inconclusive" and entry["effect"] == 10 * (256 - 2)
    assert "judges nothing of the paper" in entry["explanation"]
    assert entry["checks"] == "" and {check["agrees"] for check in entry["sensitivity"]} == {None}


@pytest.mark.slow
def test_claims_without_runs_are_not_run():
    results = create_results("figA2", [], include=lambda run: False)
    entries = verdicts.evaluate_claims(results)
    assert {entry["verdict"] for entry in entries} == {"not run"}
    assert all(entry["source"] and entry["rule"] and not entry["runs"] for entry in entries)
    assert list(metrics.compute_headline_metrics(results)) == ["verdicts"]
    with pytest.raises(DennError, match=r"there are .*denn-fits-better\.cifar10"):
        verdicts.evaluate_claim(results, "denn-fits-better", "mnist")


@pytest.mark.slow
def test_a_baseline_at_chance_is_named_beside_the_verdict_and_stays_in_the_test():
    def set_losses(run, record):
        loss = {"denn": 1e-6 * (run.d or 0), "relu": 0.69}.get(run.model, 1e-2)
        accuracy = 0.505 if run.model == "relu" and run.seed else 1.0
        set_metrics(record, loss * (1 + run.seed), accuracy)

    results = create_results("figA7", [{"seeds": [0, 1, 2]}], modify=set_losses)
    entry = verdicts.evaluate_claim(results, "denn-fits-better", "cifar10")
    assert entry["verdict"] == "reproduced" and len(entry["comparisons"]) == 4
    assert entry["at_chance"] == ["ReLU stays at chance on 2 of 3 seeds"]
    assert entry["caveats"][0].startswith(entry["at_chance"][0])
    assert entry["checks"] == "2 of 2 checks agree; 2 checks not run"
    assert "which is 5,000 (5,000 to 5,000) times that" in entry["explanation"]

    runs = [run for run in results.plan.list_runs("figA7") if run.config_id in entry["runs"]]
    restricted = verdicts.evaluate_claim(results, "denn-fits-better", "cifar10", runs)
    assert len(runs) == 15 and restricted["comparisons"] == entry["comparisons"]

    headline = metrics.compute_headline_metrics(results)
    assert headline["cifar10_acc"] == 0.6
    assert 10 ** headline["cifar10_log10_loss"] == pytest.approx(2e-6 * 6 ** (1 / 3), rel=1e-3)
    assert "reproduced   denn-fits-better.cifar10" in headline["verdicts"].splitlines()
    widths = [max(map(len, [key, *str(value).splitlines()])) for key, value in headline.items()]
    assert sum(widths) < 80


@pytest.mark.parametrize(
    ("class_count", "accuracy", "expected"),
    [(2, 0.51, True), (2, 0.55, False), (10, 0.105, True), (100, 0.0105, True), (100, 0.02, False)],
)
def test_chance_depends_on_the_number_of_classes(class_count, accuracy, expected):
    fit = {"diverged": False, "history": {"train_accuracy": [0.0, accuracy]}}
    record = {"data": {"classes": class_count}, "result": {"fits": [fit]}}
    assert tidy.is_at_chance(record) is expected


@pytest.mark.slow
def test_uci_checks_select_their_tasks_and_need_only_the_compared_column():
    printed = uci.load_published_table().set_index("dataset").paper_denn.fillna(0.5)
    large_tasks = ("abalone", "bank", "yeast")

    def copy_printed_column(run, record):
        task = run.data.name
        record["data"]["rows"]["test"] = 500 if task in large_tasks else 499
        set_metrics(record, test_accuracy=printed[task] - (0.05 if task in large_tasks else 0))

    results = create_results(
        "tableA1", [], include=lambda run: run.model == "denn", modify=copy_printed_column
    )
    entry = verdicts.evaluate_claim(results, "uci-denn-replicates", "uci")
    assert (entry["verdict"], entry["n"], len(entry["runs"])) == ("reproduced", 120, 120)
    assert entry["effect"] == pytest.approx(-0.05 * 3 / 120)
    assert [check["n"] for check in entry["sensitivity"]] == [3, 115]
    assert entry["checks"] == "1 of 2 checks agree; fails on tasks with 500 test rows or more"
    published = verdicts.evaluate_claim(results, "uci-denn-outranks-published", "uci")
    assert [len(test["comparisons"]) for test in [published, *published["sensitivity"]]] == [
        6,
        7,
        6,
    ]
    assert verdicts.evaluate_claim(results, "uci-denn-outranks", "uci")["verdict"] == "not run"
    assert not re.search(r"paper_|snn_our|published_", json.dumps(published["comparisons"]))


def test_the_protocol_page_describes_every_check():
    page = (ROOT / "docs/protocol.md").read_text(encoding="utf-8")
    section = page.partition("## Sensitivity checks")[2].partition("\n## ")[0]
    assert all(f"`{check.id}`" in section for claim in CLAIMS for check in claim.checks)


def test_the_shipped_table_reports_no_cause_for_a_missing_run():
    table = uci.build_table(Results.from_reference())
    assert set(table.note) == {"not run"}
