"""The shipped profiles against a real Slurm, whose GPUs are stand-ins."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import torch
from helpers import TINY, Project, create_plan, prepare_dataset, wait_until

from denn.core import locks, records
from denn.core.manifests import get_run_log_path
from denn.jobs.train import train_run

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        os.geteuid() != 0 or not all(map(shutil.which, ["slurmctld", "slurmd", "munged", "ip"])),
        reason="needs root, and slurmctld, slurmd, munged and ip on PATH",
    ),
]
# This Slurm has no accounting, and the default intervals suit jobs of hours.
FAST_POLLING_FLAGS = [
    "--slurm-status-command=squeue",
    "--slurm-init-seconds-before-status-checks=1",
    "--seconds-between-status-checks=1",
]


@pytest.fixture
def project(tmp_path, project_directory, monkeypatch):
    with tempfile.TemporaryDirectory() as directory:  # a socket's path must be short
        script = Path(__file__).with_name("slurm.sh")
        unshare = ["unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
        command = [*unshare, "timeout", "900", "bash", script, directory]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as slurm:
            try:
                assert slurm.stdout.readline() == "ready\n"
                project = Project(tmp_path, TINY)
                monkeypatch.chdir(project.root)
                (project / ".venv").symlink_to(sys.prefix)  # a path to Python with a space
                pid = find_child_pid(slurm.pid)
                project.command_prefix = ["nsenter", "-t", str(pid), "-n", "-m", "-p"]
                project.command_prefix.append(f"--wd={project.root}")
                project.snakemake = [project / ".venv/bin/python", "-m", "snakemake"]
                project.snakemake += FAST_POLLING_FLAGS
                yield project
            finally:
                slurm.kill()


def find_child_pid(pid):
    return int(subprocess.check_output(["pgrep", "-P", str(pid)]))


def list_jobs(project):
    lines = project.run("scontrol", "-o", "show", "jobs").splitlines()
    jobs = [dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines]
    return [job for job in jobs if job.get("Comment", "").startswith("rule_")]


def set_partition_state(project, state, partitions=("main", "gpus", "cpus")):
    """A partition that is DOWN accepts jobs, but starts none."""
    for partition in partitions:
        project.run("scontrol", "update", f"PartitionName={partition}", f"State={state}")


def start_build(project, profile, *targets):
    timeout = ["timeout", "--foreground", "--signal=KILL", "600"]  # ends a `read_until`
    return project.start(*timeout, *project.snakemake, *targets, "--profile", profile)


def read_until(process, text, occurrences=1):
    output = ""
    while output.count(text) < occurrences:
        line = process.stdout.readline()
        assert line, output
        output += line
    return output


def finish_build(process, fails=False):
    output = process.stdout.read()
    assert bool(process.wait()) == fails, output
    return output


def kill_build(process):
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()


def prepare_relu_run(project, output="figA7"):
    plan = create_plan(project.settings)
    run = next(run for run in plan.list_runs(output) if run.model == "relu")
    prepare_dataset(plan, run.data)
    return run


def test_only_image_runs_request_a_gpu_and_queued_jobs_ignore_later_edits(project):
    compute = {"slurm_partition": "gpus", "slurm_cpu_partition": "cpus", "slurm_account": "lab"}
    project.set(compute=compute | {"slurm_cores": 2})
    prepare_relu_run(project)
    grid, count = (prepare_relu_run(project, name) for name in ("tableA1", "transitions_trained"))
    set_partition_state(project, "DOWN")
    process = start_build(
        project, "slurm", "results/figA7.pdf", grid.record_path, count.record_path
    )
    read_until(process, "has been submitted", 2)
    (project / "params.yaml").write_text("seeds: [not even valid")
    set_partition_state(project, "UP")
    finish_build(process)

    assert (project / "results/figA7.pdf").exists()
    requests = {
        job["Comment"].partition("_wildcards")[0]: (
            job["Partition"],
            job.get("TresPerJob", "").rpartition("gres:")[2],
            job["NumCPUs"],
            int(job["MinMemoryNode"].removesuffix("M")) // 100,
        )
        for job in list_jobs(project)
    }
    assert requests == {
        "rule_train": ("gpus", "gpu:1", "2", 25),
        "rule_train_grids": ("cpus", "", "1", 20),
        "rule_count_transitions": ("cpus", "", "1", 20),
    }
    assert [(job["Account"], job["TimeLimit"]) for job in list_jobs(project)] == [
        ("lab", "00:10:00")
    ] * 3


@pytest.mark.parametrize(
    ("seed_count", "flags", "expected_job_count"),
    [(5, [], 6), (20, [], 16), (5, ["--jobs=3"], 3)],
    ids=["figure_a7", "default_limit", "lowered_limit"],
)
def test_the_number_of_queued_jobs(project, seed_count, flags, expected_job_count):
    branches = [2**power for power in range(1, 9)]
    project.set(seeds=list(range(seed_count)), branches=branches)
    project.set(images={"width": 256}, transitions={"width": 256})
    prepare_relu_run(project)
    set_partition_state(project, "DOWN")
    process = start_build(project, "slurm", "results/figA7.pdf", *flags)
    output = read_until(process, "has been submitted", expected_job_count)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(3)  # time for any further submission
    kill_build(process)
    assert len(list_jobs(project)) == expected_job_count
    assert f"Runs to do: {19 * seed_count} in train" in output


def test_a_mistyped_partition_gives_the_message_of_sbatch(project):
    project.set(compute={"slurm_partition": "gpsu"})
    run = prepare_relu_run(project)
    output = finish_build(start_build(project, "slurm", run.record_path), fails=True)
    assert "invalid partition specified: gpsu" in output
    assert "invalid partition" in next(project.root.glob(".snakemake/log/*.log")).read_text()


def test_a_run_queued_before_the_login_shell_died_trains_once(project):
    run = prepare_relu_run(project)
    set_partition_state(project, "DOWN")
    orphaning_process = start_build(project, "slurm-cpu", run.record_path)
    read_until(orphaning_process, "has been submitted")
    kill_build(orphaning_process)
    process = start_build(project, "slurm-cpu", run.record_path)
    read_until(process, "has been submitted")
    set_partition_state(project, "UP")
    finish_build(process)
    wait_until(lambda: [job["JobState"] for job in list_jobs(project)] == ["COMPLETED"] * 2)
    assert get_run_log_path(run).read_text().count("epoch 1/") == 1


def test_a_run_survives_preemption_and_a_timeout_with_the_same_numbers(project):
    project.set(images={"epochs": 200})
    run = prepare_relu_run(project)
    log_path = get_run_log_path(run)
    process = start_build(project, "slurm-cpu", run.record_path)
    wait_until(lambda: log_path.exists() and "epoch 5/" in log_path.read_text())
    # The run could finish before Slurm pre-empts it. Pre-emption sends SIGCONT, then SIGTERM.
    project.run("scancel", "--signal=STOP", f"{list_jobs(project)[0]['JobId']}.0")
    project.run("sbatch", "-p", "urgent", "-c", "8", "-o", "/dev/null", "--wrap", "true")
    wait_until(lambda: "was stopped" in log_path.read_text())

    with contextlib.ExitStack() as stack:  # the lock keeps the requeued job idle until its limit
        lock_path = locks.get_run_lock_path(run.id)
        wait_until(lambda: stack.enter_context(locks.try_acquire_lock(lock_path)))
        read_until(process, "was pre-empted, and is queued again")
        job_id = list_jobs(project)[0]["JobId"]
        project.run("scontrol", "update", f"JobId={job_id}", "StartTime=now")
        # If the limit passes before `srun` has made its step, the job ends as FAILED instead.
        wait_until(lambda: f"{job_id}.0" in project.run("squeue", "--steps", "--format=%i").split())
        project.run("scontrol", "update", f"JobId={job_id}", "EndTime=now+2")
        output = read_until(process, "has been submitted")
    assert "TIMEOUT" in output and re.search(r"slurm_logs/rule_train/\S+\.log", output)
    finish_build(process)

    first, second = list_jobs(project)
    assert "TresPerJob" not in first and second["TimeLimit"] == "00:20:00"
    assert int(second["MinMemoryNode"][:-1]) == 2 * int(first["MinMemoryNode"][:-1])
    assert "resumed from a checkpoint" in log_path.read_text()
    resumed_result = records.read_record(run.training_record_path)["result"]
    shutil.rmtree(run.directory)
    train_run(run, torch.device("cpu"), lambda: False)
    assert records.read_record(run.training_record_path)["result"] == resumed_result
