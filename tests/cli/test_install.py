"""Installs the working tree, and uses it outside the checkout. Dependencies come from this venv."""

import re
import shlex
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from helpers import ROOT, Project
from ruamel.yaml import YAML

pytestmark = pytest.mark.slow

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE_FLAGS = ["--no-deps", "--no-build-isolation", "--no-index"]


def install_package(tmp_path, requirement):
    """Install into tmp_path/site, and return a Project that runs that copy in tmp_path."""
    site_directory = tmp_path / "site"
    subprocess.run(
        [*PIP, "install", *OFFLINE_FLAGS, "--target", site_directory, requirement], check=True
    )
    project = Project(tmp_path / "from checkout")
    project.root = tmp_path
    project.environment["PYTHONPATH"] = str(site_directory)
    project.environment["NUMBA_CACHE_DIR"] = str(tmp_path / "kernels")
    project.environment["PATH"] = f"{site_directory / 'bin'}:{project.environment['PATH']}"
    return project


def list_relative_files(root):
    return {path.relative_to(root) for path in root.rglob("*") if path.is_file()}


def list_worked_example_blocks():
    """Return (language, text) for each code block of the docs' worked example."""
    page = (ROOT / "docs/experiments.md").read_text(encoding="utf-8")
    section = page.partition("\n## Worked example\n")[2].partition("\n## ")[0]
    return re.findall(r"```(\w+)\n(.*?)```", section, re.S)


def run_block(project, language, text):
    """Do what the docs ask of a reader with this block, and return what it prints."""
    if language == "python":
        return project.run("python", "-c", text)
    if language == "yaml":
        yaml, path = YAML(typ="safe"), project / "params.yaml"
        yaml.dump(yaml.load(path) | yaml.load(text), path)
        return ""
    output = ""
    for command in map(shlex.split, text.splitlines()):
        if command[0] == "cd":
            project.root /= command[1]
        else:
            output += project.run(*command)
    return output


def test_worked_example_runs_from_a_wheel(tmp_path):
    subprocess.run([*PIP, "wheel", *OFFLINE_FLAGS, "-w", tmp_path, ROOT], check=True)
    project = install_package(tmp_path, next(tmp_path.glob("*.whl")))
    first_block, *blocks = list_worked_example_blocks()
    run_block(project, *first_block)
    assert (project / "src/denn").resolve() == tmp_path / "site/denn"
    expected_files = list_relative_files(tmp_path / "from checkout/my project")
    assert list_relative_files(project.root) == expected_files

    for block in blocks:
        run_block(project, *block)

    # The last block asserts that predictions on raw rows reproduce the record's test accuracy.
    assert "== best.test_accuracy" in blocks[-1][1]
    rows = pd.read_csv(project / "datasets/patients.csv")
    assert rows.marker.isna().any() and rows.clinic.isna().any()
    table = pd.read_csv(project / "results/experiment_depth.csv")
    accuracies = table[table.metric == "test_accuracy"]
    assert len(accuracies) == 20
    # The label depends on marker × smoker, so a network must use the categorical column.
    assert accuracies.groupby(["model", "depth"]).value.mean().min() > 0.8
    assert (project / "results/experiment_depth.pdf").read_bytes().startswith(b"%PDF")

    code = "import denn; print(len(denn.load_results(shipped=True)))"
    project.root = tmp_path  # outside any project, the wheel's own records are read
    assert int(project.run("python", "-c", code)) > 0


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_install_from_a_git_url_records_the_commit(tmp_path):
    # pip installs a commit, so commit a copy of the working tree.
    repository = tmp_path / "repository"
    listing = ["git", "-C", ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, text=True).split("\0"):
        if (ROOT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(ROOT / name, repository / name)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "--force", "."], ["commit", "-qm", "Copy"]):
        subprocess.run([*git, *arguments], check=True)
    expected_commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True)

    project = install_package(tmp_path, f"git+{repository.as_uri()}")
    code = "from denn.core import provenance; print(provenance.get_environment()['commit'])"
    assert project.run("python", "-c", code) == expected_commit
