"""The whole DAG at a tiny scale, through `dvc repro`."""

import copy
import json
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, TINY, Project, count_work, create_plan, write_fake_record
from ruamel.yaml import YAML

from denn.core import records
from denn.core.errors import DennError
from denn.workflow import dvc

GIT_IDENTITY = {
    f"GIT_{role}_{field}": "test@example.org"
    for role in ("AUTHOR", "COMMITTER")
    for field in ("NAME", "EMAIL")
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("dvc"), TINY | {"dvc_results": "results"})
    shutil.rmtree(project / "results/reference/runs")  # only slows Git, DVC and the report
    (project / "results/reference/runs").mkdir()
    (project / "results/reference/runs/.keep").touch()
    project.environment |= GIT_IDENTITY
    project.environment["DVC_SITE_CACHE_DIR"] = str(tmp_path_factory.mktemp("site"))
    project.run("git", "init", "-q")
    project.run("dvc", "remote", "add", "-d", "store", tmp_path_factory.mktemp("store"))
    project.run("dvc", "repro")
    project.run("dvc", "push")
    commit_all(project)
    return project


def commit_all(project):
    project.run("git", "add", "-A")
    project.run("git", "commit", "-qm", "Update")


@pytest.fixture
def clone(project, tmp_path, project_directory, monkeypatch):
    clone = copy.deepcopy(project)
    clone.root = tmp_path / "a clone"
    project.run("git", "clone", "-q", ".", clone.root)
    clone.run("dvc", "pull")
    monkeypatch.chdir(clone.root)
    return clone


def test_dvc_tracks_every_default_output_and_never_the_runs(project_directory):
    stages = YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"]
    tracked_paths = {
        Path(path.replace("${dvc_results}", "results"))
        for stage in stages.values()
        for entry in stage["outs"] + stage.get("metrics", [])
        for path in entry
    }
    plan = create_plan(TINY)
    outputs = plan.list_default_outputs()
    expected = {path for output in outputs for path in plan.list_files(output.name)}
    expected |= {Path("data/raw"), dvc.EXPORT_DIRECTORY, plan.get_manifest_path("report").parent}
    assert tracked_paths == expected


def test_the_export_follows_a_replaced_run_and_restores_a_missing_one(project_directory):
    run = create_plan(TINY).list_runs("figA5")[0]
    for diverged in (False, True):
        write_fake_record(run, diverged)
        dvc.export_runs()
    shutil.rmtree(run.directory)
    dvc.restore_runs()
    assert records.read_record(run.record_path)["result"]["chosen"] is None


def test_a_temporary_checkout_shares_the_workspaces_runs(project_directory, monkeypatch):
    pulled_run, new_run, *_ = create_plan(TINY).list_runs("figA5")
    write_fake_record(pulled_run)
    dvc.export_runs()
    shutil.rmtree(pulled_run.directory)
    Path("checkout").mkdir()
    monkeypatch.setenv("DVC_ROOT", str(project_directory))
    monkeypatch.chdir("checkout")
    dvc.link_workspace()
    assert pulled_run.record_path.exists()
    write_fake_record(new_run)
    monkeypatch.chdir(project_directory)
    shutil.rmtree("checkout")
    assert new_run.record_path.exists()


def test_own_data_that_dvc_does_not_watch_is_refused(project_directory):
    plan = create_plan({"own_data": {"mine": {"table": "datasets/../mine.csv", "label": "y"}}})
    with pytest.raises(DennError, match="only under datasets/"):
        dvc.check_own_data_is_watched(plan)


@pytest.mark.slow
def test_every_output_is_built_and_each_run_is_trained_once(project):
    plan = create_plan(TINY)
    for output in plan.list_default_outputs():
        assert all((project / path).stat().st_size for path in plan.list_files(output.name))
    claims = json.loads((project / "results/claims.json").read_text())
    assert {claim["verdict"] for claim in claims} == {"inconclusive"}
    logs = [path.read_text() for path in project.root.glob("logs/train/*/*.log")]
    training_runs = [run for run in plan.list_runs("report") if run.kind == "train"]
    assert [log.count("trained in") for log in logs] == [1] * len(training_runs)


@pytest.mark.slow
def test_metrics_fit_a_terminal_and_plots_are_shown(project):
    assert max(map(len, project.run("dvc", "metrics", "show").splitlines())) <= 120
    project.run("dvc", "plots", "show")
    page = (project / "dvc_plots/index.html").read_text()
    assert "figA7.png" in page and "paper_denn" in page


@pytest.mark.slow
def test_a_clone_trains_nothing_and_an_experiment_keeps_unlisted_runs(clone):
    assert clone.build() == {}
    unlisted_run = create_plan(TINY, {"seeds": [7]}).list_runs("figA5")[0]
    clone.run("dvc", "commit", "--force")
    write_fake_record(unlisted_run)
    output = clone.run("dvc", "exp", "run", "train", "-S", "uci.snn_widths=[4]")
    assert count_work(output) == {"preprocess": 1, "train_grids": 1, "export": 1}
    clone.run("git", "checkout", "HEAD", "--", "dvc.lock")
    clone.run("dvc", "checkout", "--force")
    assert unlisted_run.record_path.exists()


@pytest.mark.slow
def test_a_temporary_experiment_uses_its_own_code_and_the_workspaces_data(clone):
    (clone / "src/denn").unlink()
    shutil.copytree(ROOT / "src/denn", clone / "src/denn")
    shutil.copytree(ROOT / "workflow", clone / "workflow")
    rows = [f"{index % 7},{index % 2}" for index in range(40)]
    (clone / "datasets/mine.csv").write_text("\n".join(["x,y", *rows]))
    clone.set(own_data={"mine": {"table": "datasets/mine.csv", "label": "y"}})
    with (clone / "src/denn/cli/job.py").open("a") as file:
        file.write("print('job code:', __file__)\n")
    commit_all(clone)
    output = clone.run("dvc", "exp", "run", "--temp", "fetch")
    assert count_work(output) == {"download": 1, "sources": 1}
    assert f"job code: {clone.root}/.dvc/tmp/exps/" in output
