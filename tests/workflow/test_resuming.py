import os
import shutil
import signal
import subprocess
import time

import pytest
import torch
from helpers import TINY, Project, create_plan, prepare_dataset, wait_until

from denn.core import records
from denn.core.manifests import get_run_log_path
from denn.jobs import checkpoints
from denn.jobs.train import train_run


def read_outcome(run):
    result = records.read_record(run.training_record_path)["result"]
    return result, (run.directory / "weights.ckpt").read_bytes()


@pytest.mark.slow
def test_a_killed_build_resumes_and_equals_an_uninterrupted_run(project_directory, monkeypatch):
    project = Project(project_directory, TINY)
    project.set(images={"epochs": 150})
    monkeypatch.chdir(project.root)
    plan = create_plan(project.settings)
    run = next(run for run in plan.list_runs("figA5") if run.model == "bn_relu")
    prepare_dataset(plan, run.data)
    log_path = get_run_log_path(run)

    process = project.start("snakemake", run.record_path)
    wait_until(lambda: log_path.exists() and "epoch 5/" in log_path.read_text())
    pid = int(subprocess.check_output(["pgrep", "-n", "-s", str(process.pid), "-f", "job train"]))
    os.kill(pid, signal.SIGSTOP)  # until a checkpoint is due, however fast the machine
    time.sleep(checkpoints.MIN_INTERVAL_SECONDS)
    os.kill(pid, signal.SIGCONT)
    wait_until(lambda: list(project.root.glob("results/checkpoints/**/latest.ckpt")))
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    assert not run.record_path.exists()

    assert project.build(run.record_path) == {"train": 1}
    log = log_path.read_text()
    assert "resumed from a checkpoint" in log and log.count("epoch 1/") == 1
    resumed_outcome = read_outcome(run)
    shutil.rmtree(run.directory)
    train_run(run, torch.device("cpu"), lambda: False)
    assert read_outcome(run) == resumed_outcome
