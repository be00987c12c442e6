"""Batches of runs. The GPU worker's threads are also tested on the CPU, with fake streams."""

import contextlib
import dataclasses
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch
from helpers import TINY, create_plan, prepare_dataset, wait_until
from torch_helpers import each_device

from denn.cli.main import main
from denn.core import files, locks, records
from denn.core.errors import DennError
from denn.core.logging import configure_logging
from denn.core.manifests import BatchManifest, get_run_log_path
from denn.data import prepared
from denn.jobs import batch, devices, workers
from denn.jobs.pool import TaskQueue, TaskState
from denn.jobs.train import train_run

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def prepare_runs(models=("relu", "bn_relu"), output="figA5"):
    plan = create_plan(TINY, {"seeds": [0, 1]})
    runs = [run for run in plan.list_runs(output) if run.model in models]
    prepare_dataset(plan, runs[0].data)
    return runs


def read_outcome(run):
    result = records.read_record(run.training_record_path)["result"]
    return result, (run.directory / "weights.ckpt").read_bytes()


def assert_equal_to_runs_alone(runs, device):
    for run in runs:
        outcome = read_outcome(run)
        shutil.rmtree(run.directory)
        train_run(run, torch.device(device), lambda: False)
        assert read_outcome(run) == outcome
        lines = get_run_log_path(run).read_text().splitlines()
        assert [f"{run.name}: " in line for line in lines if "epoch" in line] == [True] * 3


@pytest.fixture
def fake_cuda(monkeypatch):
    monkeypatch.setattr(devices, "initialize_cuda", lambda device: None)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    monkeypatch.setattr(torch.cuda, "Stream", lambda device: object())
    monkeypatch.setattr(torch.cuda, "stream", contextlib.nullcontext)


def run_gpu_worker_on_cpu(runs, runs_per_gpu):
    queue = TaskQueue(len(runs))
    workers.run_gpu_worker(runs, torch.device("cpu"), runs_per_gpu, queue)
    return queue.list_states()


@pytest.mark.slow
@each_device
def test_runs_in_a_batch_equal_runs_alone_and_have_their_own_logs(project_directory, device):
    runs = prepare_runs(("denn", "maxout", "relu", "bn_relu"))
    manifest = {"runs": [dataclasses.asdict(run) for run in runs], "device": device, "workers": 2}
    files.write_json(Path("batch.json"), manifest)
    assert main(["job", "train", "batch.json"]) == 0
    assert all(run.record_path.exists() for run in runs)
    assert_equal_to_runs_alone(runs, device)


@pytest.mark.slow
def test_threads_equal_runs_alone(project_directory, fake_cuda):
    configure_logging()
    runs = prepare_runs()
    assert run_gpu_worker_on_cpu(runs, 4) == [TaskState.SUCCEEDED] * 4
    assert_equal_to_runs_alone(runs, "cpu")


def test_consecutive_runs_load_their_data_once(project_directory, fake_cuda, monkeypatch):
    runs, loaded_names, load_array = prepare_runs(), [], prepared.load_array
    monkeypatch.setattr(
        prepared,
        "load_array",
        lambda dataset, name: loaded_names.append(name) or load_array(dataset, name),
    )
    assert run_gpu_worker_on_cpu(runs, 1) == [TaskState.SUCCEEDED] * 4
    assert loaded_names.count("train_x") == 1


def test_runs_overlap_on_a_gpu_unless_they_use_dropout(project_directory, fake_cuda, monkeypatch):
    runs = create_plan(TINY, {"uci": {"tasks": ["iris", "wine"]}}).list_runs("tableA1")
    barrier, active_models, overlaps = threading.Barrier(4, timeout=30), [], []

    def record_overlap(executor, run):
        active_models.append(run.model)
        if run.model != "snn":
            barrier.wait()
        overlaps.append(sorted(active_models))
        if run.model != "snn":
            barrier.wait()
        active_models.remove(run.model)

    monkeypatch.setattr(workers.RunExecutor, "_write_missing_files", record_overlap)
    assert run_gpu_worker_on_cpu(runs, 8) == [TaskState.SUCCEEDED] * 6
    assert overlaps == [["denn", "denn", "relu", "relu"]] * 4 + [["snn"]] * 2


def test_a_cuda_error_fails_one_run_and_leaves_the_rest_to_a_new_worker(
    project_directory, fake_cuda, monkeypatch
):
    barrier = threading.Barrier(2, timeout=30)

    def raise_cuda_error(executor, run):
        barrier.wait()
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    monkeypatch.setattr(workers.RunExecutor, "_write_missing_files", raise_cuda_error)
    states = run_gpu_worker_on_cpu(create_plan(TINY).list_runs("figA5"), 2)
    assert sorted(states) == [TaskState.PENDING] * 4 + [TaskState.FAILED]


@pytest.mark.slow
def test_a_failed_run_leaves_the_others_to_finish(project_directory):
    broken, *others = runs = prepare_runs()
    (broken.directory / "weights.ckpt").mkdir(parents=True)
    batch.execute_batch(BatchManifest(runs), "train", keep_going=True)
    assert all(run.record_path.exists() for run in others) and not broken.record_path.exists()
    assert "cannot write" in get_run_log_path(broken).read_text()
    with pytest.raises(DennError, match=f"1 of 4 tasks did not finish; the first is {broken.name}"):
        batch.execute_batch(BatchManifest(runs), "train")
    assert all(get_run_log_path(run).read_text().count("epoch 1/") == 1 for run in others)


def test_a_killed_worker_is_replaced_and_fails_the_job(project_directory, monkeypatch):
    fatal, *others = runs = prepare_runs()

    def train_or_die(run, *arguments):
        if run == fatal:
            os.kill(os.getpid(), signal.SIGKILL)  # as when memory runs out
        train_run(run, *arguments)

    monkeypatch.setattr(workers, "train_run", train_or_die)
    with pytest.raises(DennError, match="1 of 4 tasks did not finish"):
        batch.execute_batch(BatchManifest(runs), "train", keep_going=True)
    assert all(run.record_path.exists() for run in others)


def test_a_run_that_another_job_holds_goes_last_and_is_not_repeated(project_directory, monkeypatch):
    monkeypatch.setattr(workers, "LOCK_POLL_SECONDS", 0.02)
    locked, *others = runs = prepare_runs()
    queue = TaskQueue(len(runs))
    worker = threading.Thread(target=workers.run_cpu_worker, args=(runs, queue))
    with locks.try_acquire_lock(locks.get_run_lock_path(locked.id)):
        worker.start()
        wait_until(lambda: all(run.record_path.exists() for run in others), 60)
        files.write_atomic(locked.training_record_path, "from the other job")
        files.write_atomic(locked.record_path, "from the other job")
    worker.join()
    assert queue.list_states() == [TaskState.SUCCEEDED] * 4
    assert locked.training_record_path.read_text() == "from the other job"


def test_a_run_keeps_its_preprocessing_beside_its_weights(project_directory):
    run = prepare_runs()[0]
    files.write_json(run.data.directory / "preprocessing.json", {"class_names": ["a"]})
    train_run(run, torch.device("cpu"), lambda: False)
    assert files.read_json(run.directory / "preprocessing.json") == {"class_names": ["a"]}


def test_a_batch_planned_with_other_code_is_refused(project_directory):
    run = dataclasses.replace(create_plan(TINY).list_runs("figA5")[0], code="0" * 12)
    with pytest.raises(DennError, match="the code has changed"):
        batch.execute_batch(BatchManifest([run]), "train")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_job_that_cannot_use_its_gpu_fails_with_the_reason(project_directory):
    manifest = BatchManifest(create_plan(TINY).list_runs("figA5"), "cuda")
    with pytest.raises(DennError, match="needs a GPU, but PyTorch can't use one"):
        batch.execute_batch(manifest, "train", keep_going=True)


def test_every_gpu_gets_a_worker(project_directory, monkeypatch):
    started = []
    monkeypatch.setattr(devices, "count_gpus", lambda: 3)
    monkeypatch.setattr(batch.pool, "run_workers", lambda queue, workers: started.extend(workers))
    with pytest.raises(DennError, match="5 of 5 tasks"):
        batch.execute_batch(BatchManifest(create_plan(TINY).list_runs("figA5"), "auto"), "train")
    assert [worker.args[1:] for worker in started] == [
        (torch.device("cuda", i), 2) for i in range(3)
    ]


@pytest.mark.slow
def test_tf32_in_the_environment_is_overridden():
    code = (
        "import torch; from denn.jobs import devices; matmul = torch.backends.cuda.matmul;"
        "print(matmul.allow_tf32); devices.select_device('cpu'); print(matmul.allow_tf32)"
    )
    environment = os.environ | {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.split() == ["True", "False"]
