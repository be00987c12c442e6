import contextlib
import re
import shutil
from pathlib import Path

import pytest
import torch
from helpers import ROOT, TINY, create_plan, prepare_dataset

from denn.audit import reference
from denn.audit.replay import open_replayer
from denn.cli.main import main
from denn.core import files, records
from denn.core.errors import DennError
from denn.jobs.count import count_transitions
from denn.jobs.evaluate import evaluate_run
from denn.jobs.train import train_run
from denn.plan.params import load_params

pytestmark = pytest.mark.slow
IMAGE_RUN, GRID_RUN = "digits/denn-d2-seed0", "iris/relu-seed0"
COUNT_RUN = "digits/denn-d2-seed0-transitions"


@pytest.fixture(scope="module")
def reference_project(tmp_path_factory):
    """A project whose shipped records are five seeds of a small DENN, a count and a grid."""
    directory = tmp_path_factory.mktemp("reference")
    with contextlib.chdir(directory):
        plan = create_plan(TINY, {"seeds": [0, 1, 2, 3, 4], "images": {"lr": 0.01, "epochs": 4}})
        runs = [run for run in plan.list_runs("figA5") if run.model == "denn"]
        runs += [plan.list_runs("figA2")[0], plan.list_runs("tableA1")[-1]]
        for dataset in {run.data.id: run.data for run in runs}.values():
            prepare_dataset(plan, dataset)
        for run in runs:
            if run.kind == "train":
                train_run(run, torch.device("cpu"), lambda: False)
                evaluate_run(run)
            else:
                count_transitions(run)
            record = records.read_record(run.record_path)
            record["provenance"]["cpu_seconds"] = 1.0
            files.write_json(run.reference_path, record)
    return directory


@pytest.fixture
def shipped_runs(reference_project, project_directory):
    shutil.copytree(reference_project / "results/reference", "results/reference")
    Path("params.yaml").write_text("compute: {device: cpu}")
    return {item.run.name: item for item in reference.load_reference_runs()}


def save_record(item, other_cpu):
    if other_cpu:
        item.record["provenance"]["cpu"] = "another processor"
    files.write_json(item.run.reference_path, item.record)


def test_unchanged_records_are_identical_and_no_file_remains(
    shipped_runs, project_directory, capsys
):
    assert main(["audit", "--minutes", "30"]) == 0
    output = capsys.readouterr().out
    assert output.count(": identical (whole run)") == 7
    assert "Replayed 7 of 7 shipped runs (7 whole, 0 without power): 0 mismatched" in output
    assert re.search(r"Not reached: .*denn-fits-better\.cifar10", output)
    assert sorted(path.name for path in project_directory.iterdir()) == ["params.yaml", "results"]


@pytest.mark.parametrize(
    ("increment", "other_cpu", "status"), [(1e-9, False, 1), (0.005, True, 0), (0.9, True, 1)]
)
def test_changed_test_accuracy_is_detected(shipped_runs, capsys, increment, other_cpu, status):
    shipped_runs[IMAGE_RUN].record["result"]["test_accuracy"] += increment
    save_record(shipped_runs[IMAGE_RUN], other_cpu)
    assert main(["audit", "--run", IMAGE_RUN]) == status
    assert (f"{IMAGE_RUN}: MISMATCH" in capsys.readouterr().out) == bool(status)


def test_first_epochs_follow_the_full_schedule(shipped_runs, capsys):
    assert main(["audit", "--run", IMAGE_RUN, "--epochs", "2"]) == 0
    output = capsys.readouterr().out
    loss = shipped_runs[IMAGE_RUN].record["result"]["fits"][0]["history"]["train_loss"][1]
    assert f"{IMAGE_RUN}: identical (first 2 of 4 epochs)" in output
    assert re.search(rf"epoch 2 +shipped {loss:.6g} +replayed {loss:.6g} +tolerance", output)


@pytest.mark.parametrize(("factor", "status"), [(1.001, 0), (0.3, 1)])
def test_changed_first_epoch_loss_is_detected_on_another_processor(shipped_runs, factor, status):
    shipped_runs[IMAGE_RUN].record["result"]["fits"][0]["history"]["train_loss"][0] *= factor
    save_record(shipped_runs[IMAGE_RUN], other_cpu=True)
    for seed in range(1, 5):  # seeds that agree to 1%, as those of a full-size DENN do
        other = shipped_runs[f"digits/denn-d2-seed{seed}"]
        other.record["result"]["fits"][0]["history"]["train_loss"] = [2 + seed / 100] * 4
        save_record(other, other_cpu=True)
    assert main(["audit", "--run", IMAGE_RUN, "--epochs", "1"]) == status


def test_audit_without_power_fails(shipped_runs, capsys):
    for seed in range(2, 5):
        shipped_runs[f"digits/denn-d2-seed{seed}"].run.reference_path.unlink()
    shipped_runs[IMAGE_RUN].record["result"]["fits"][0]["history"]["train_loss"][0] *= 2
    save_record(shipped_runs[IMAGE_RUN], other_cpu=True)
    assert main(["audit", "--run", IMAGE_RUN, "--epochs", "1"]) == 1
    assert "no replay had power" in capsys.readouterr().err


def test_changed_count_is_detected_on_another_processor(shipped_runs, capsys):
    shipped_runs[COUNT_RUN].record["result"]["trajectories"][1]["untrained"][0] += 9
    save_record(shipped_runs[COUNT_RUN], other_cpu=True)
    assert main(["audit", "--run", COUNT_RUN]) == 1
    assert re.search(r"trajectory 2 .*MISMATCH", capsys.readouterr().out)


def test_changed_settings_are_detected(shipped_runs, capsys):
    path, record = shipped_runs[IMAGE_RUN].run.reference_path, shipped_runs[IMAGE_RUN].record
    record["run"]["settings"]["fits"][0]["lr"] = 0.5
    files.write_json(path, record)
    assert main(["audit"]) == 1
    assert "do not hash to its file name" in capsys.readouterr().err


def test_past_its_deadline_a_replay_returns_its_first_step_and_a_grid_nothing(shipped_runs):
    with open_replayer(load_params()[None]) as replayer:
        image, count, grid = (
            replayer.prepare_data(item) and replayer.replay_run(item, soft_deadline=0)
            for item in map(shipped_runs.get, (IMAGE_RUN, COUNT_RUN, GRID_RUN))
        )
    assert len(image.result["fits"][0]["history"]["train_loss"]) == 1 and not image.is_complete
    assert len(count.result["trajectories"]) == 1 and not count.is_complete
    assert grid is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--minutes", "0.00001"], "no run was replayed"),
        (["--run", "digits/denn-d2-seed9"], "the closest are digits/denn-d2-seed"),
        (["--claim", "denn-fits-better.mnist"], "denn-fits-better.cifar10"),
        (["--run", GRID_RUN, "--epochs", "1"], "--epochs applies to image runs"),
    ],
)
def test_audit_that_cannot_test_anything_fails_with_the_cause(
    shipped_runs, capsys, arguments, message
):
    assert main(["audit", *arguments]) == 1
    assert message in capsys.readouterr().err


def test_shipped_runs_are_found_by_name_id_and_claim(monkeypatch):
    monkeypatch.chdir(ROOT)
    references = reference.load_reference_runs()
    name = "fashion_mnist/denn-d16-seed0"
    assert reference.find_run(references, name).run.fits[0].lr == 0.01
    namesakes = [item for item in references if item.run.name == name]
    assert len(namesakes) > 1
    for item in namesakes:
        assert reference.find_run(references, item.display_name) is item
        assert reference.find_run(references, item.record["id"]) is item
        assert all(record["run"]["seed"] != 0 for record in item.other_seeds)
    with pytest.raises(DennError, match="no weights are shipped"):
        reference.find_run(references, f"{name}-transitions")
    targets = reference.find_claim_targets("denn-exceeds-relu")
    (group,) = reference.group_by_claim(references, targets)
    assert sorted(item.run.model for item in group.runs) == ["denn"] * 8 + ["relu"]
