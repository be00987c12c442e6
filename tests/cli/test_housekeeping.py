import dataclasses
from pathlib import Path

import pytest
from helpers import TINY, create_plan, write_fake_record
from ruamel.yaml import YAML

from denn.cli.main import main
from denn.core import files, locks
from denn.core.paths import CHECKPOINTS_DIRECTORY
from denn.workflow import dvc


@pytest.fixture
def plan(project_directory):
    YAML().dump(TINY, project_directory / "params.yaml")
    return create_plan(TINY)


@pytest.fixture
def old_run(plan):
    run = create_plan(TINY, {"images": {"lr": 0.5}}).list_runs("figA5")[0]
    write_fake_record(run)
    return run


def test_clean_lists_old_runs_and_deletes_them_only_on_request(plan, old_run, capsys):
    write_fake_record(needed_run := plan.list_runs("figA5")[0])
    assert main(["clean"]) == 0
    assert capsys.readouterr().out.startswith(f"{old_run.directory}\n1 directories")
    assert old_run.record_path.exists()
    dvc.export_runs()
    assert main(["clean", "--delete"]) == 0
    dvc.restore_runs()
    assert needed_run.record_path.exists() and not old_run.directory.exists()


def test_clean_deletes_nothing_during_a_build(old_run):
    with locks.acquire_workflow_lock():
        assert main(["clean", "--delete"]) == 1
    assert old_run.record_path.exists()


def test_clean_keeps_the_runs_on_a_copy_of_the_data_that_is_not_visible(project_directory):
    settings = {"seeds": [0], "branches": [2], "uci": {"tasks": ["iris"]}}
    YAML().dump(settings, project_directory / "params.yaml")
    plan = create_plan(settings, {"data": {"cifar_source": "folders"}})
    finished_run, unfinished_run, *_ = plan.list_runs("figA7")
    assert finished_run.id != create_plan(settings).list_runs("figA7")[0].id
    grid = plan.list_runs("tableA1")[0]
    grid = dataclasses.replace(grid, data=dataclasses.replace(grid.data, content="another copy"))
    write_fake_record(finished_run)
    write_fake_record(grid)
    files.write_atomic(checkpoint := CHECKPOINTS_DIRECTORY / unfinished_run.id / "cpu/a.ckpt", "")
    assert main(["clean", "--delete"]) == 0
    assert finished_run.record_path.exists() and grid.record_path.exists() and checkpoint.exists()


@pytest.mark.slow
def test_plan_counts_the_runs_done_and_left(plan, capsys):
    write_fake_record(plan.list_runs("figA5")[0])
    assert main(["plan", "results/transitions_trained.pdf"]) == 0
    assert "0 runs done, 10 left." in capsys.readouterr().out  # a count needs weights
    assert main(["plan", "results/figA5.pdf"]) == 0
    assert "1 runs done, 4 left." in capsys.readouterr().out


def test_init_overwrites_nothing(plan, capsys):
    content = Path("params.yaml").read_bytes()
    assert main(["init", "."]) == 0
    assert Path("params.yaml").read_bytes() == content and Path("Snakefile").exists()
    assert "kept your params.yaml" in capsys.readouterr().out


def test_an_earlier_snakefile_names_the_upgrade_that_replaces_it(plan):
    old_snakefile, settings = (
        "from denn.plan.plan import SUFFIXES\n",
        Path("params.yaml").read_text(),
    )
    Path("Snakefile").write_text(old_snakefile)
    Path("Snakefile.bak").write_text("an earlier backup")
    with pytest.raises(ImportError, match=r"denn init --upgrade \."):
        exec(old_snakefile)
    assert main(["init", "--upgrade", "."]) == 0
    imports = [line for line in Path("Snakefile").read_text().splitlines() if "from denn" in line]
    assert imports == ["from denn.workflow import get_rules_path"]
    assert Path("Snakefile.2.bak").read_text() == old_snakefile
    assert Path("Snakefile.bak").read_text() == "an earlier backup"
    assert Path("params.yaml").read_text() == settings


@pytest.mark.parametrize(
    "arguments",
    [
        ["plan"],
        pytest.param(["report"], marks=pytest.mark.slow),
        ["audit"],
        ["clean"],
        ["reference", "draw"],
        pytest.param(["bench", "x"], marks=pytest.mark.slow),
        ["init", "--upgrade", "."],
        ["job", "train"],
        ["job", "train", "missing.json"],
    ],
)
def test_an_error_is_one_line(project_directory, capsys, arguments):
    assert main(arguments) == 1
    assert len(capsys.readouterr().err.splitlines()) == 1
