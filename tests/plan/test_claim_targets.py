import json
import logging

import pytest
from helpers import ROOT, TINY, create_plan, write_fake_record

from denn.analysis import verdicts
from denn.analysis.results import Results
from denn.cli.main import main
from denn.core import files, records
from denn.core.logging import log
from denn.plan.claim_targets import estimate_claim_cost, list_claim_targets
from denn.plan.plan import resolve_target
from denn.reporting.outputs import write_output

FIT_TARGET = "claims/denn-fits-better.fashion_mnist"


@pytest.fixture
def project_with_reference(project_directory):
    (project_directory / "results").mkdir()
    (project_directory / "results/reference").symlink_to(ROOT / "results/reference")


def test_every_verdict_has_a_target_that_is_not_built_by_default(project_directory):
    keys = [(target.claim_id, target.dataset) for target in list_claim_targets()]
    assert keys == list(verdicts.list_claim_keys())
    plans = {None: create_plan()}
    assert resolve_target(plans, f"results/{FIT_TARGET}.json")[1] == FIT_TARGET
    assert not set(list_claim_targets()) & set(plans[None].list_default_outputs())


@pytest.mark.slow
def test_targets_need_the_runs_that_the_shipped_verdicts_compare(project_with_reference):
    results = Results.from_reference()
    for target in list_claim_targets():
        runs = results.plan.list_runs(target.name)
        key = target.claim_id, target.dataset
        shipped = verdicts.evaluate_claim(results, *key)
        restricted = verdicts.evaluate_claim(results, *key, runs)
        assert [restricted[name] for name in ("verdict", "effect", "interval", "runs")] == [
            shipped[name] for name in ("verdict", "effect", "interval", "runs")
        ]
        assert {run.model for run in runs} == set(target.models)
        if target.claim_id == "denn-fits-better":
            assert len(runs) == 25


def test_without_shipped_records_every_d_is_needed(project_directory):
    assert len(create_plan().list_runs(FIT_TARGET)) == 5 * (8 + 8 + 3)


def test_cost_is_the_sum_of_the_recorded_cpu_times(project_with_reference):
    plan = Results.from_reference().plan
    cost = estimate_claim_cost(plan, "denn-transitions-grow", "mnist")
    paths = list(ROOT.glob("results/reference/runs/mnist/denn-d*"))
    expected = sum(records.read_record(path)["provenance"]["cpu_seconds"] for path in paths)
    assert cost.command == "snakemake results/claims/denn-transitions-grow.mnist.json"
    assert (cost.run_count, cost.cpu_seconds) == (8, pytest.approx(expected))


def write_target(plan, name, caplog):
    log.addHandler(caplog.handler)
    with caplog.at_level(logging.INFO, log.name):
        write_output(Results(plan), name)
    log.removeHandler(caplog.handler)
    return json.loads(plan.list_files(name)[0].read_text())


@pytest.mark.slow
@pytest.mark.parametrize("is_reversed", [False, True])
def test_verdict_comes_from_the_users_records_and_is_compared_with_the_shipped_one(
    project_with_reference, caplog, is_reversed
):
    plan, name = create_plan(), "claims/denn-transitions-grow.mnist"
    runs = plan.list_runs(name)
    for run, source in zip(runs, runs[::-1] if is_reversed else runs, strict=True):
        record = records.read_record(source.reference_path) | {"id": run.id}
        files.write_json(run.record_path, record)
    entry = write_target(plan, name, caplog)
    assert entry["agrees_with_shipped"] is not is_reversed
    assert (entry["effect"] == entry["shipped"]["effect"]) is not is_reversed
    assert f"yours:   {entry['verdict']}; effect" in caplog.text
    assert f"shipped: {entry['shipped']['verdict']}; effect" in caplog.text
    assert ("DIFFER" in caplog.text) is is_reversed
    assert plan.is_current(name)


@pytest.mark.slow
def test_verdict_off_the_protocol_is_not_compared(project_with_reference, caplog):
    plan, name = create_plan(TINY), "claims/denn-exceeds-relu.mnist"
    for run in plan.list_runs(name):
        write_fake_record(run)
    assert write_target(plan, name, caplog)["agrees_with_shipped"] is None
    assert "cannot be compared. Not the paper's protocol" in caplog.text


@pytest.mark.slow
def test_plan_prices_only_the_targets_runs(project_directory, capsys):
    (project_directory / "params.yaml").write_text(json.dumps(TINY))
    assert main(["plan", "results/claims/denn-exceeds-relu.mnist.json"]) == 0
    assert "0 runs done, 2 left.\nEstimate: " in capsys.readouterr().out
