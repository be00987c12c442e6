"""Requeues pre-empted jobs. With `PreemptMode=CANCEL`, the Slurm plugin would wait for ever."""

import os
import signal
import subprocess
import sys
import threading


def requeue_preempted_jobs(build_id: str) -> list[str]:
    """Requeue the pre-empted jobs of a build, and return an error for each that Slurm refuses."""
    query = ["squeue", "--me", "--noheader", "--states=PREEMPTED", "--format=%i %k"]
    errors = []
    for line in subprocess.run(query, capture_output=True, text=True).stdout.splitlines():
        job_id, _, comment = line.partition(" ")
        if build_id not in comment:  # the plugin puts a job's wildcards in its comment
            continue
        result = subprocess.run(["scontrol", "requeue", job_id], capture_output=True, text=True)
        if result.returncode:
            errors.append(f"Slurm job {job_id} was pre-empted: {result.stderr.strip()}")
        else:
            print(f"Slurm job {job_id} was pre-empted, and is queued again.", file=sys.stderr)
    return errors


def watch_for_preemption(build_id: str, interval_seconds: float, stop: threading.Event) -> None:
    """Requeue pre-empted jobs until `stop` is set. If Slurm keeps refusing, interrupt the build."""
    previous_errors: list[str] = []
    while not stop.wait(interval_seconds):
        errors = requeue_preempted_jobs(build_id)
        # One refusal may only mean that Slurm was requeueing the job itself.
        if repeated := [error for error in errors if error in previous_errors]:
            print(f"denn: {repeated[0]}; run snakemake again to resume", file=sys.stderr)
            os.kill(os.getpid(), signal.SIGINT)
            return
        previous_errors = errors
