"""Preparing data, and detecting damage to what was stored."""

import subprocess
import sys

import numpy as np
import pytest
from helpers import create_plan, prepare_dataset
from sklearn import datasets

from denn.core import files
from denn.core.errors import DennError
from denn.core.paths import RAW_DIRECTORY
from denn.data import prepare, prepared


@pytest.fixture
def plan(project_directory):
    return create_plan({"stand_ins": True})


@pytest.fixture
def iris(plan):
    return prepare_dataset(plan, plan.datasets.get_uci_task("iris"))


def flip_bit(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)


def truncate_file(path, size):
    path.write_bytes(path.read_bytes()[:size])


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("digits", datasets.load_digits),
        ("iris", datasets.load_iris),
        ("wine", datasets.load_wine),
        ("breast-cancer-wisc-diag", datasets.load_breast_cancer),
    ],
)
def test_a_stand_in_equals_what_scikit_learn_loads(plan, name, load):
    registry = plan.datasets
    dataset = registry.get_dataset("cifar10") if name == "digits" else registry.get_uci_task(name)
    split, expected = prepare.read_split(registry.sources[dataset.id], dataset, None), load()
    assert np.array_equal(split.x, expected.data) and np.array_equal(split.y, expected.target)
    assert split.preprocessing["class_names"] == list(map(str, expected.target_names))
    stored = prepared.read_summary(prepare_dataset(plan, dataset))
    assert prepare.summarize_split(dataset, split) == stored


@pytest.mark.slow
def test_the_demos_data_jobs_import_no_large_library():
    code = """
import sys
import denn.data.prepare, denn.data.readers.bundled, denn.data.readers.gaussian, denn.plan.datasets
print(*{"torch", "pandas", "sklearn", "requests", "PIL"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


@pytest.mark.parametrize(
    ("file_name", "damage"),
    [
        ("train_x.npy", lambda path: flip_bit(path, -1)),
        ("train_x.npy", lambda path: flip_bit(path, 62)),  # the shape in the header
        ("train_x.npy", lambda path: truncate_file(path, 200)),
        ("train_x.npy", lambda path: path.unlink()),
        ("data.json", lambda path: files.write_json(path, files.read_json(path) | {"classes": 4})),
        ("checksums.json", lambda path: truncate_file(path, 20)),
    ],
)
def test_damage_to_a_prepared_dataset_is_refused(iris, file_name, damage):
    prepared.verify_dataset(iris)
    damage(iris.directory / file_name)
    message = f"{file_name} is (damaged|missing).*; delete {iris.directory}"
    with pytest.raises(DennError, match=message):
        prepared.load_array(iris, "train_x")
    with pytest.raises(DennError, match=message):
        prepared.verify_dataset(iris)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: truncate_file(path, 3000),
        lambda path: truncate_file(path, 0),
        lambda path: flip_bit(path, 1000),
        lambda path: path.unlink(),
    ],
)
def test_damage_to_the_raw_arrays_is_refused(plan, iris, damage):
    raw_directory = plan.datasets.sources[iris.id].directory
    damage(raw_directory / "arrays.npz")
    with pytest.raises(
        DennError, match=f"arrays.npz is damaged or missing; delete {raw_directory}"
    ):
        prepare.preprocess_dataset(iris, raw_directory)


def test_an_imported_table_named_uci_is_not_taken_for_the_archive(project_directory):
    source = {"name": "uci", "reader": "table", "options": {"label": "kind"}}
    files.write_json(RAW_DIRECTORY / "uci-0123456789ab/source.json", source)
    assert create_plan().datasets.get_uci_task("iris").content == "bea735b8aac5"
