"""What is scheduled after each kind of change. Every test starts from a finished Figure A5."""

import collections
import os
import shutil
from pathlib import Path

import pytest
from helpers import TINY, create_plan, write_fake_record

from denn.core import code_hash, files
from denn.plan.plan import Plan
from denn.plan.schema import Params
from denn.workflow import progress
from denn.workflow.batches import Hardware, Rule
from denn.workflow.schedule import ForcedWork, Schedule


def finish_output(plan, output):
    for run in plan.list_runs(output):
        write_fake_record(run)
        if run.kind == "train":
            shutil.copyfile(run.record_path, run.training_record_path)
    for path in plan.list_files(output):
        files.write_atomic(path, "rendered")
    files.write_atomic(plan.get_manifest_path(output), plan.compute_output_hash(output))


@pytest.fixture
def runs(project_directory):
    plan = create_plan(TINY)
    finish_output(plan, "figA5")
    return plan.list_runs("figA5")


def schedule_work(changes=None, outputs=("figA5",), rules=(), paths=()):
    """Return the number of runs, or outputs, that each rule would make."""
    plan = create_plan(TINY, changes or {})
    schedule = Schedule(Hardware(), ForcedWork(frozenset(rules), frozenset(paths)))
    rendered = [output for output in outputs if schedule.request_output(plan, output)]
    counts = collections.Counter(item.batch.rule for item in schedule.pending_runs.values())
    return dict(counts + collections.Counter(render=len(rendered)))


def schedule_paper(hardware, output="report", **compute):
    plan = Plan(Params.model_validate({"compute": compute}), use_local_data=False)
    schedule = Schedule(hardware, ForcedWork())
    schedule.request_runs(plan, plan.list_runs(output))
    return schedule


def test_file_times_and_missing_training_records_schedule_nothing(runs):
    for run in runs:
        os.utime(run.record_path, (4e9, 4e9))
        run.training_record_path.unlink()  # as after `denn reference adopt`
    assert schedule_work() == {}


@pytest.mark.parametrize(
    ("changes", "run_count"),
    [({"images": {"lr": 1e-3}}, 5), ({"branches": [2, 4]}, 2), ({"seeds": [0, 1]}, 5)],
)
def test_a_changed_setting_trains_only_the_new_runs(runs, changes, run_count):
    assert schedule_work(changes) == {"train": run_count, "render": 1}


def test_returning_to_earlier_settings_only_renders(runs):
    finish_output(create_plan(TINY, {"images": {"lr": 1e-3}}), "figA5")
    assert schedule_work() == {"render": 1}


def test_new_training_code_retrains_and_new_drawing_code_only_renders(runs, monkeypatch):
    monkeypatch.setattr(code_hash, "hash_output_code", lambda: "changed")
    assert schedule_work() == {"render": 1}
    monkeypatch.setattr(code_hash, "hash_run_code", lambda *arguments: "changed")
    assert schedule_work() == {"train": 5, "render": 1}


def test_only_what_is_deleted_or_edited_is_made_again(runs):
    Path("results/figA5.csv").write_text("edited")
    assert schedule_work() == {"render": 1}
    shutil.rmtree(runs[0].directory)
    runs[1].record_path.unlink()
    assert schedule_work() == {"train": 1, "evaluate": 1, "render": 1}


def test_a_count_retrains_a_parent_without_weights_and_its_figure_follows(runs):
    runs[0].training_record_path.unlink()
    work = schedule_work(outputs=["transitions_trained", "figA5"])
    assert work == {"train": 1, "count_transitions": 5, "render": 2}


def test_forcing_a_rule_or_a_file_rebuilds_all_that_follows(runs):
    finish_output(create_plan(TINY), "transitions_trained")
    finish_output(create_plan(TINY), "tableA1")
    outputs = ["figA5", "transitions_trained", "tableA1"]
    assert schedule_work(outputs=outputs) == {}
    assert schedule_work(outputs=outputs, rules=["train"]) == {
        "train": 5,
        "train_grids": 3,
        "count_transitions": 5,
        "render": 3,
    }
    assert schedule_work(outputs=outputs, paths=[runs[0].training_record_path]) == {
        "train": 1,
        "count_transitions": 1,
        "render": 2,
    }
    assert schedule_work(rules=["evaluate"]) == {"evaluate": 5, "render": 1}
    assert schedule_work(outputs=outputs, rules=["table"]) == {"render": 1}


def test_a_run_that_outputs_share_is_scheduled_once(project_directory):
    assert schedule_work(outputs=["figA5", "figA6", "figA7"]) == {"train": 5, "render": 3}


@pytest.mark.slow
def test_the_paper_takes_few_slurm_jobs_and_only_image_runs_take_a_gpu(project_directory):
    cluster = Hardware(is_cluster=True, has_gpu=True)
    assert len(schedule_paper(cluster, "figA7").batches) <= 12
    batches = schedule_paper(cluster, slurm_partition="g", slurm_cpu_partition="c").batches.values()
    assert len(batches) <= 120
    assert {
        (batch.rule, batch.manifest.device, batch.resources.slurm_partition) for batch in batches
    } == {(Rule.TRAIN, "cuda", "g"), (Rule.TRAIN_GRIDS, "cpu", "c"), (Rule.COUNT, "cpu", "c")}
    assert max(batch.resources.runtime for batch in batches) <= 24 * 60
    run_ids = [run.id for batch in batches for run in batch.manifest.runs]
    assert len(run_ids) == len(set(run_ids)) > 1000


@pytest.mark.parametrize(("has_gpu", "expected_cores"), [(False, [4, 4]), (True, [2, 2])])
def test_local_batches_use_every_core(project_directory, has_gpu, expected_cores):
    plan = create_plan(TINY, {"compute": {"device": "auto"}, "uci": {"tasks": ["iris", "wine"]}})
    schedule = Schedule(Hardware(local_cores=4, has_gpu=has_gpu), ForcedWork())
    schedule.request_runs(plan, plan.list_runs("figA5") + plan.list_runs("tableA1"))
    assert [batch.resources.cpus_per_task for batch in schedule.batches.values()] == expected_cores


def test_the_progress_line_extrapolates_the_time_left(project_directory, monkeypatch):
    plan = create_plan(TINY, {"seeds": [0, 1, 2, 3]})
    runs = [run for run in plan.list_runs("figA5") if run.model == "relu"]
    schedule = Schedule(Hardware(), ForcedWork())
    schedule.request_runs(plan, runs)
    monkeypatch.setattr(progress.time, "monotonic", lambda: 0)
    build_progress = progress.BuildProgress(schedule.pending_runs.values())
    assert build_progress.format_status() == "0 of 4 runs done"
    write_fake_record(runs[0])
    monkeypatch.setattr(progress.time, "monotonic", lambda: 600)
    assert build_progress.format_status() == "1 of 4 runs done, about 30 min left"
