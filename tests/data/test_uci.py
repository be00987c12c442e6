"""UCI archives: a synthetic task with the shape of iris, and the real archive where available."""

import dataclasses
import functools
import hashlib
import http.server
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, TINY, create_plan, prepare_dataset, require_data_file

from denn.analysis import uci
from denn.analysis.results import Results
from denn.core import files
from denn.core.errors import DennError
from denn.core.paths import REFERENCE_DIRECTORY
from denn.core.specs import SourceSpec
from denn.data import mirrors, prepare, prepared, search
from denn.data.readers import uci_tasks
from denn.data.resolver import FileResolver

X = np.random.RandomState(0).randn(150, 4)
Y = X[:, :3].argmax(1)
IS_TEST, IS_VAL = np.arange(150) % 4 == 0, np.arange(150) % 3 == 0
SHA256 = hashlib.sha256(
    X.astype("<f4").tobytes() + Y.tobytes() + np.where(IS_TEST, 2, IS_VAL).tobytes()
).hexdigest()


@pytest.fixture
def publish_iris(project_directory, monkeypatch):
    """Makes the synthetic task the official iris. The function sets other published values."""
    published = uci_tasks.load_published_results()

    def publish(**changes):
        monkeypatch.setitem(published, "iris", dataclasses.replace(published["iris"], **changes))

    publish(sha256=SHA256)
    return publish


def write_archive(path="datasets/data_py.zip", x=X, y=Y, newline="\n"):
    tables = {
        "iris": x,
        "labels": y,
        "folds": np.c_[IS_TEST, ~IS_TEST],
        "validation_folds": np.c_[IS_VAL, ~IS_VAL],
    }
    Path(path).parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data/abalone_py.dat", "a file outside any task")
        for stem, table in tables.items():
            with archive.open(f"data/iris/{stem}_py.dat", "w") as file:
                np.savetxt(file, table, delimiter=",", newline=newline)


def create_iris_plan(**archive_options):
    write_archive(**archive_options)
    search.clear_cache()
    return create_plan(
        TINY, {"stand_ins": False, "branches": [2, 4], "uci": {"tasks": ["iris", "wine"]}}
    )


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_column_zero_of_the_folds_splits_a_task(publish_iris, newline):
    plan = create_iris_plan(newline=newline)
    dataset = prepare_dataset(plan, plan.datasets.get_uci_task("iris"))
    assert dataset.content == uci_tasks.load_published_results()["iris"].checksum
    parts = {"test": IS_TEST, "val": IS_VAL & ~IS_TEST, "train": ~IS_VAL & ~IS_TEST}
    for part, rows in parts.items():
        np.testing.assert_allclose(prepared.load_array(dataset, f"{part}_x"), X[rows], rtol=1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": np.r_[Y[:-1], (Y[-1] + 1) % 3]}, "labels or folds of iris have been altered"),
        ({"x": X + 1e-3}, "labels or folds of iris have been altered"),
        ({"x": X[:, :3]}, "iris has 3 features, but Table A1 says 4"),
    ],
)
def test_an_altered_local_archive_is_refused(publish_iris, changes, message):
    plan = create_iris_plan(**changes)
    with pytest.raises(DennError, match=message):
        prepare_dataset(plan, plan.datasets.get_uci_task("iris"))


def test_a_download_with_changed_labels_is_refused(publish_iris, start_server, monkeypatch):
    write_archive("server/data_py.zip", y=np.roll(Y, 1))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory="server")
    monkeypatch.setattr(mirrors, "UCI_URLS", [f"{start_server(handler)}/data_py.zip"])
    checksum = uci_tasks.load_published_results()["iris"].checksum
    source = SourceSpec("uci", "uci", {"tasks": {"iris": checksum}}, code="")
    resolver = FileResolver((), offline=False)
    with pytest.raises(DennError, match=f"iris have been altered.* must be {SHA256}"):
        prepare.fetch_source(source, resolver)
    assert not [path for path in Path("data").rglob("*") if path.is_file()]
    write_archive("server/data_py.zip")
    prepare.fetch_source(source, resolver)
    assert np.array_equal(np.load(source.directory / "arrays.npz")["iris.y"], Y)


def test_a_task_without_a_known_checksum_is_identified_by_its_content(publish_iris):
    publish_iris(sha256="", checksum="")
    datasets = [create_iris_plan(y=y).datasets.get_uci_task("iris") for y in (Y, Y, np.roll(Y, 1))]
    assert datasets[0].id == datasets[1].id != datasets[2].id


@pytest.mark.slow
def test_selection_sees_no_test_label(publish_iris):
    import torch

    from denn.training.evaluate import compute_test_accuracy
    from denn.training.search import GridSearch

    publish_iris(sha256="", checksum="")
    permuted = Y.copy()
    permuted[IS_TEST] = np.random.RandomState(1).permutation(Y[IS_TEST])

    def train_runs(labels):
        plan = create_iris_plan(y=labels)
        for run in plan.list_runs("tableA1"):
            prepare_dataset(plan, run.data)
            grid = GridSearch.from_run(run, torch.device("cpu"))
            while not grid.is_done:
                grid.train_epoch()
            yield grid.result, compute_test_accuracy(run.data, grid.predictions.numpy())

    results, accuracies = zip(*train_runs(Y), strict=True)
    permuted_results, permuted_accuracies = zip(*train_runs(permuted), strict=True)
    assert results == permuted_results
    assert all(np.not_equal(accuracies, permuted_accuracies))


def test_a_missing_task_is_marked_and_gets_no_published_value(publish_iris):
    table = uci.build_table(Results(create_iris_plan()))
    assert table.note[0] == "not run yet"
    assert table.note[1].startswith("not run: ")
    assert table[["denn", "snn_our", "relu"]].isna().all().all()
    assert table.paper_denn.notna().all()
    assert uci.summarize_table(table) == "0 of 2 tasks run, 2 not run."


def test_offline_mode_without_an_archive_is_an_error(project_directory):
    plan = create_plan()
    with pytest.raises(DennError, match=r"uci needs data_py\.zip"):
        prepare_dataset(plan, plan.datasets.get_uci_task("iris"))


def test_shipped_records_name_the_verified_copy_of_each_task():
    """`denn reference adopt` compares `content`, so the published checksums must not change."""
    published = uci_tasks.load_published_results()
    assert [task for task, row in published.items() if not row.sha256] == ["miniboone"]
    paths = list((ROOT / REFERENCE_DIRECTORY).glob("runs/*/snn-*.json.gz"))
    assert paths
    for path in paths:
        dataset = files.read_json(path)["run"]["data"]
        assert dataset["content"] == published[dataset["name"]].checksum


@pytest.mark.slow
def test_the_real_test_sets_are_the_papers(project_directory):
    archive_path = require_data_file("uci-120-tasks.zip")[0]
    plan = create_plan({"data": {"folders": [str(archive_path.parent)]}})
    iris = prepare_dataset(plan, plan.datasets.get_uci_task("iris"))
    arrays = np.load(plan.datasets.sources[iris.id].directory / "arrays.npz")
    accuracies = {
        task: row.denn
        for task, row in uci_tasks.load_published_results().items()
        if row.denn and plan.datasets.get_uci_task(task)
    }
    assert len(accuracies) == 119
    for task, accuracy in accuracies.items():
        test_count = (arrays[f"{task}.part"] == 2).sum()
        assert round(accuracy * test_count) / test_count == pytest.approx(accuracy, abs=1.01e-4)
