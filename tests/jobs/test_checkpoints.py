import os
from pathlib import Path

import pytest
import torch
from helpers import TINY, create_plan, prepare_dataset

from denn.core import provenance, records
from denn.core.errors import RunInterruptedError
from denn.jobs import checkpoints
from denn.jobs.train import train_run


def test_a_truncated_checkpoint_falls_back_to_the_previous_one(tmp_path):
    store = checkpoints.CheckpointStore(tmp_path)
    store.save({"epoch": 1})
    store.save({"epoch": 2})
    assert store.load() == {"epoch": 2}
    os.truncate(tmp_path / "latest.ckpt", 200)
    assert store.load() == {"epoch": 1}
    (tmp_path / "previous.ckpt").write_bytes(b"")
    assert store.load() is None


def test_a_checkpoint_of_format_1_is_read_completely():
    state = checkpoints.read(str(Path(__file__).with_name("format1.ckpt")))
    trainer = state["search"]["trainer"]
    assert state["clock"] == {"seconds": 1.0, "cpu_seconds": 2.0}
    assert len(trainer["history"]["train_loss"]) == 2 and trainer["tensors"][-1] == 10


def test_a_resumed_run_records_each_processor(project_directory, monkeypatch):
    plan = create_plan(TINY, {"images": {"epochs": 4}})
    run = next(run for run in plan.list_runs("figA5") if run.model == "relu")
    prepare_dataset(plan, run.data)
    for cpu in "ABB":
        monkeypatch.setattr(provenance, "get_environment", lambda cpu=cpu: {"cpu": cpu})
        with pytest.raises(RunInterruptedError):
            train_run(run, torch.device("cpu"), lambda: True)
    train_run(run, torch.device("cpu"), lambda: False)
    assert records.read_record(run.training_record_path)["provenance"]["cpu"] == "A, then B"
