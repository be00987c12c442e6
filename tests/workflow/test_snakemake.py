"""The rules, through `snakemake`. test_schedule.py covers each kind of change in-process."""

import os
import shutil
import zipfile

import pytest
from helpers import TINY, Project, count_work, create_plan

from denn.core import locks
from denn.core.manifests import get_run_log_path

pytestmark = pytest.mark.slow
FIGURE = "results/figA5.pdf"


@pytest.fixture(scope="module")
def built_project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("built"), TINY)
    output = project.run("snakemake", FIGURE)
    assert count_work(output) == {"download": 1, "preprocess": 1, "train": 5, "figure": 1}
    assert "5 of 5 runs done" in output and "jobid" not in output and "Warning" not in output
    return project


@pytest.fixture
def project(built_project, tmp_path, project_directory):
    """A copy of the built project, with new file times and no .snakemake/."""
    project = Project(tmp_path, TINY)
    for name in ("data", "results"):
        shutil.copytree(
            built_project / name, project / name, copy_function=shutil.copy, dirs_exist_ok=True
        )
    return project


def test_a_stale_figure_is_replaced_even_if_dated_in_the_future(project, built_project):
    (project / "results/figA5.csv").write_text("edited")
    for path in project.root.glob("results/figA5.*"):
        os.utime(path, (4e9, 4e9))
    assert project.build(FIGURE) == {"figure": 1}
    for name in ("results/figA5.csv", "results/figA5.png", FIGURE):
        assert (project / name).read_bytes() == (built_project / name).read_bytes()


def test_forcing_train_replaces_the_records_and_the_figure(project, built_project):
    paths = [*project.root.glob("results/runs/*/*/*.json"), project / FIGURE]
    for path in paths:
        path.write_bytes(path.read_bytes() + b"\n\n")
    assert project.build(FIGURE, "-R", "train") == {"train": 5, "figure": 1}
    assert not any(path.read_bytes().endswith(b"\n\n") for path in paths)
    for path in project.root.glob("results/runs/*/*/weights.ckpt"):
        assert path.read_bytes() == (built_project / path.relative_to(project.root)).read_bytes()


def test_a_failed_run_leaves_the_others_to_finish_and_no_stale_figure(project):
    project.set(branches=[2, 4])
    broken, intact = (run for run in create_plan(project.settings).list_runs("figA5") if run.d == 4)
    (project / broken.directory / "weights.ckpt").mkdir(parents=True)
    output = project.run("snakemake", FIGURE, fails=True)
    assert str(get_run_log_path(broken)) in output
    assert "cannot write" in (project / get_run_log_path(broken)).read_text()
    assert (project / intact.record_path).exists() and not (project / FIGURE).exists()


def test_any_record_or_data_file_is_a_target(project):
    plan = create_plan(TINY)
    run = plan.list_runs("figA5")[0]
    shutil.rmtree(project / "data")
    (project / run.record_path).unlink()
    noise_source = plan.datasets.sources[plan.datasets.get_dataset("gaussian").id]
    targets = [
        noise_source.directory / "source.json",
        run.data.directory / "val_y.npy",
        run.record_path,
    ]
    work = project.build(*targets)
    assert work == {"download": 2, "preprocess": 1, "prepared_file": 1, "evaluate": 1}
    assert all((project / target).exists() for target in targets)


def test_a_second_snakemake_is_refused_before_it_deletes_anything(project):
    project.set(seeds=[0, 1])
    with locks.try_acquire_lock(project / locks.WORKFLOW_LOCK_PATH):
        output = project.run("snakemake", FIGURE, fails=True)
    assert "another snakemake process holds the lock" in output and (project / FIGURE).exists()


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"images": {"epocs": 3}}, [], "did you mean epochs"),
        ({}, ["--config", "seeds=[0]"], "not `seeds`. Change the setting in params.yaml"),
    ],
)
def test_a_mistake_stops_the_build_with_a_message(tmp_path, settings, arguments, message):
    output = Project(tmp_path, settings).run("snakemake", FIGURE, *arguments, fails=True)
    assert message in output and "Traceback" not in output


def test_the_rules_pass_snakemakes_linter(tmp_path):
    assert "in a good condition" in Project(tmp_path).run("snakemake", "--lint")


def test_snakemakes_report_holds_the_figure_and_its_caption(project):
    project.run("snakemake", FIGURE, "--report", "report.zip")
    with zipfile.ZipFile(project / "report.zip") as archive:
        image_name = next(name for name in archive.namelist() if name.endswith("figA5.png"))
        assert archive.read(image_name) == (project / "results/figA5.png").read_bytes()
        page = archive.read("report/report.html").decode()
    assert create_plan(TINY).get_title("figA5") in page
