import contextlib
import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import TINY, create_plan

from denn.core import code_hash
from denn.core.code_hash import EXCLUDED_MODULES, PACKAGE_DIRECTORY, SourceTree

# These call the entry points. They decide when and where a run executes, and not what it computes.
SCHEDULING_MODULES = ["denn.core.manifests", "denn.jobs.pool", "denn.jobs.workers"]
PRINT_HASHES = """
from denn.core import code_hash as c
print(c.SOURCE_TREE.hash_files(c.list_run_code("train") | c.list_run_code("transitions")))
print(c.hash_data_code("idx"), c.hash_output_code())
"""


def list_relative_paths(paths, directory=PACKAGE_DIRECTORY):
    return {path.relative_to(directory).as_posix() for path in paths}


@pytest.fixture
def small_package(tmp_path):
    sources = {
        "__init__.py": "from denn import unused",
        "unused.py": "open('unused.csv')",
        "core/__init__.py": "",
        "core/logging.py": "from denn import unused",
        "job/__init__.py": "",
        "job/entry.py": "from denn.core.logging import log\ndef f():\n from .lazy import g",
        "job/lazy.py": "import numpy, denn.job.entry\nopen('tables/used.csv')",
        "job/tables/used.csv": "1\n",
        "job/tables/unused.csv": "2\n",
    }
    for name, source in sources.items():
        (tmp_path / "denn" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "denn" / name).write_text(source)
    return tmp_path / "denn"


def test_closure_follows_lazy_relative_and_cyclic_imports_and_stops_at_exclusions(small_package):
    paths = SourceTree(small_package).list_files(["denn.job.entry"])
    assert list_relative_paths(paths, small_package) == {
        "core/__init__.py",
        "job/__init__.py",
        "job/entry.py",
        "job/lazy.py",
        "job/tables/used.csv",
    }


@pytest.mark.parametrize(
    ("name", "suffix", "is_changed"),
    [
        ("job/lazy.py", "\nx = 0", True),
        ("job/lazy.py", "\n# comment", False),
        ("job/tables/used.csv", "3", True),
        ("job/tables/unused.csv", "3", False),
        ("core/logging.py", "\nx = 0", False),
    ],
)
def test_hash_changes_only_with_the_closure(small_package, name, suffix, is_changed):
    def compute_hash():
        tree = SourceTree(small_package)
        return tree.hash_files(tree.list_files(["denn.job.entry"]))

    before, path = compute_hash(), small_package / name
    path.write_text(path.read_text() + suffix)
    assert (compute_hash() != before) == is_changed


def test_missing_entry_point_is_an_error(small_package):
    with pytest.raises(ModuleNotFoundError, match=r"denn\.job\.renamed"):
        SourceTree(small_package).list_files(["denn.job.renamed"])


def test_each_hash_covers_its_stage_and_no_later_one():
    training = list_relative_paths(code_hash.list_run_code("train"))
    assert {"data/prepared.py", "jobs/evaluate.py", "jobs/train.py", "core/specs.py"} <= training
    assert {"nn/cpu/forward.py", "nn/cuda/forward.py"} <= training
    assert not any(name.startswith(("plan/", "transitions/", "reporting/")) for name in training)
    assert "nn/cpu/forward.py" not in list_relative_paths(code_hash.list_run_code("train", True))
    assert "data/readers/cifar_classes.csv" in list_relative_paths(
        code_hash.list_data_code("cifar")
    )
    assert "data/readers/uci.py" not in list_relative_paths(code_hash.list_data_code("gaussian"))
    outputs = code_hash.list_output_code()
    assert {".py", ".html", ".css", ".js", ".csv"} <= {path.suffix for path in outputs}
    assert "data/readers/uci_tasks.py" in list_relative_paths(outputs)
    assert not any(name.startswith("training/") for name in list_relative_paths(outputs))


def get_module_path(name):
    base = PACKAGE_DIRECTORY.parent / name.replace(".", "/")
    return base / "__init__.py" if base.is_dir() else base.with_suffix(".py")


def test_excluded_modules_exist():
    assert [name for name in EXCLUDED_MODULES if not get_module_path(name).exists()] == []


@contextlib.contextmanager
def assert_executes_only(hashed_paths):
    """Fail if the block runs a function of the package that is neither hashed nor excluded."""
    executed, monitoring, tool_id = set(), sys.monitoring, 4

    def record_call(code, offset):
        executed.add(Path(code.co_filename))
        return monitoring.DISABLE

    monitoring.use_tool_id(tool_id, "test_code_hash")
    monitoring.register_callback(tool_id, monitoring.events.PY_START, record_call)
    monitoring.restart_events()
    monitoring.set_events(tool_id, monitoring.events.PY_START)
    try:
        yield
    finally:
        monitoring.set_events(tool_id, 0)
        monitoring.free_tool_id(tool_id)
    own_paths = {path for path in executed if path.is_relative_to(PACKAGE_DIRECTORY)}
    assert own_paths & hashed_paths
    exceptions = set(map(get_module_path, [*EXCLUDED_MODULES, *SCHEDULING_MODULES]))
    assert own_paths - hashed_paths - exceptions == set()


def test_the_execution_check_detects_an_unhashed_module():
    from denn.plan.models import format_model_label

    with pytest.raises(AssertionError, match=r"models\.py"):
        hashed_paths = code_hash.list_run_code("train")
        with assert_executes_only(hashed_paths):
            code_hash.hash_json(format_model_label("denn"))


@pytest.mark.slow
def test_numerical_jobs_execute_only_hashed_or_excluded_modules(project_directory):
    from denn.data import prepare
    from denn.jobs.pool import TaskQueue
    from denn.jobs.workers import run_cpu_worker
    from denn.plan.datasets import create_file_resolver

    plan = create_plan(TINY)
    outputs = ("figA2", "figA14", "tableA1", "transitions_trained")
    planned = [run for output in outputs for run in plan.list_runs(output)]
    runs = [run.parent for run in planned if run.parent] + planned
    resolver = create_file_resolver(plan.params)
    for dataset in {run.data.id: run.data for run in runs}.values():
        source = plan.datasets.sources[dataset.id]
        with assert_executes_only(code_hash.list_data_code(dataset.reader)):
            prepare.fetch_source(source, resolver)
            prepare.preprocess_dataset(dataset, source.directory)
    list_run_code = functools.cache(code_hash.list_run_code)
    for run in runs:
        with assert_executes_only(list_run_code(run.kind, run.model.endswith(("relu", "snn")))):
            run_cpu_worker([run], TaskQueue(1))
        assert run.record_path.exists()


@pytest.mark.slow
def test_hashes_are_the_same_on_python_3_12():
    python = shutil.which("python3.12")
    if not python or subprocess.run([python, "-V"], capture_output=True).returncode:
        pytest.skip("needs python3.12 on PATH")
    environment = os.environ | {"PYTHONPATH": str(PACKAGE_DIRECTORY.parent)}
    older, current = (
        subprocess.check_output([executable, "-B", "-c", PRINT_HASHES], env=environment)
        for executable in (python, sys.executable)
    )
    assert older == current
