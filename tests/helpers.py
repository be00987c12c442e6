"""Temporary projects, small plans and fake run records."""

import collections
import os
import re
import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML

from denn.cli import init
from denn.core import files, provenance, records
from denn.data import prepare, search
from denn.plan.datasets import create_file_resolver
from denn.plan.params import merge_settings
from denn.plan.plan import Plan
from denn.plan.schema import Params
from denn.workflow.batches import Rule

ROOT = Path(__file__).parents[1]
REAL_DATA = tuple(path.absolute() for path in search.get_search_directories([]))
TINY = {
    "stand_ins": True,
    "seeds": [0],
    "branches": [2],
    "images": {"width": 16, "epochs": 3, "denn_d": 2},
    "gaussian": {"rows": 200, "features": 8},
    "transitions": {"width": 16, "trajectories": 3, "trained_trajectories": 2, "points": 200},
    "uci": {"tasks": ["iris"], "width": 8, "epochs": 5, "relu_restarts": 2, "snn_widths": [8]},
    "fairness": {"lrs": [0.01]},
    "compute": {"device": "cpu"},
}


def require_data_file(name):
    """Return the copies of the real data file `name`, or skip the test."""
    found = search.find_files(REAL_DATA, name)
    return found or pytest.skip(f"needs {name} in a directory named by DENN_DATA")


def create_plan(*settings):
    values = {}
    for overlay in settings:
        values = merge_settings(values, overlay)
    return Plan(Params.model_validate(values))


def prepare_dataset(plan, dataset):
    source = plan.datasets.sources[dataset.id]
    prepare.fetch_source(source, create_file_resolver(plan.params))
    prepare.preprocess_dataset(dataset, source.directory)
    return dataset


def write_fake_record(run, diverged=False):
    """Write a record with losses of (seed + 1) / epoch, and a test accuracy of 0.5 + seed / 10."""
    if run.kind == "transitions":
        stages = ["untrained", "trained"] if run.parent else ["untrained"]
        counts = [
            {stage: [10 * (run.d or 1), index] for stage in stages}
            for index in range(run.settings["trajectories"])
        ]
        result = {"trajectories": [] if diverged else counts}
    else:
        epochs = np.arange(1, 2 if diverged else run.fits[0].epochs + 1)
        accuracies = (1 - 0.5 / epochs).tolist()
        history = {
            "train_loss": ((run.seed + 1) / epochs).tolist(),
            "train_accuracy": accuracies,
            "val_accuracy": accuracies,
        }
        result = {
            "fits": [{"history": history, "diverged": diverged, "chosen_epoch": len(epochs)}]
            * len(run.fits),
            "chosen": None if diverged else 0,
            "test_accuracy": None if diverged else 0.5 + run.seed / 10,
        }
    data = {
        "rows": {"train": 9, "val": 3, "test": 3},
        "classes": 2,
        "split": "fake",
        "class_names": ["<b id=x>cat", "dog"],
    }
    files.write_json(
        run.record_path, records.create_record(run, data, result, provenance.RunTimer())
    )


def wait_until(condition, timeout_seconds=180):
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


class Project:
    """A project made by `denn init` in a directory whose name has a space."""

    def __init__(self, parent, settings=None):
        self.root, self.settings = parent / "my project", {}
        self.command_prefix, self.snakemake = [], ["snakemake"]
        init.run_command(Namespace(directory=self.root, upgrade=False))
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.environment = os.environ | {"PATH": path, "DENN_DATA": ""}
        if settings:
            self.set(**settings)

    def __truediv__(self, name):
        return self.root / name

    def set(self, **changes):
        """Merge `changes` into the settings, and write them as params.yaml."""
        self.settings = merge_settings(self.settings, changes)
        YAML(typ="safe").dump(self.settings, self / "params.yaml")

    def start(self, *command):
        return subprocess.Popen(
            [*self.command_prefix, *map(str, command)],
            cwd=self.root,
            env=self.environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def run(self, *command, fails=False):
        """Run `command`, check its exit status, and return its stdout and stderr."""
        process = self.start(*command)
        output = process.communicate(timeout=800)[0]
        assert bool(process.returncode) == fails, output
        return output

    def build(self, *arguments):
        """Run snakemake, and return its work as `count_work` does."""
        return count_work(self.run(*self.snakemake, *arguments))

    def planned(self, *arguments):
        """Return the work of a dry run, as `count_work` does."""
        return self.build("--dry-run", *arguments)


def count_work(output):
    """Return the runs of each batch rule, and the jobs of each data or output rule."""
    counts = collections.Counter()
    for table in set(re.findall(r"Job stats:\n(.*?)\ntotal", output, re.S)):
        for rule, job_count in re.findall(r"^(\w+) +(\d+)$", table, re.M):
            if rule not in {*Rule, "run_file"}:
                counts[rule] += int(job_count)
    for line in re.findall(r"Runs to do: (.*)", output):
        for run_count, rule in re.findall(r"(\d+) in (\w+)", line):
            counts[rule] += int(run_count)
    return dict(counts)
