"""A miniature CIFAR-10, with matching checksums."""

import hashlib
import pickle
import shutil
import tarfile

import numpy as np
import pytest
from helpers import create_plan, prepare_dataset
from PIL import Image

from denn.core import files
from denn.core.errors import DennError
from denn.data import mirrors, prepared, search
from denn.data.inference import transform_inputs
from denn.data.readers import cifar, cifar_classes

CLASS_NAMES = ["bird", "cat", "dog"]
PIXELS = np.random.RandomState(0).randint(256, size=(15, 3072), dtype=np.uint8)
IMAGES = PIXELS.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
LABELS = np.arange(15) % 3
PARTS = {"train": range(12), "test": range(12, 15)}


@pytest.fixture(autouse=True)
def miniature_checksums(project_directory, monkeypatch):
    checksums = {
        name: cifar.compute_class_checksum(
            [
                image
                for rows in PARTS.values()
                for image in sorted(PIXELS[row].tobytes() for row in rows if LABELS[row] == label)
            ]
        )
        for label, name in enumerate(CLASS_NAMES)
    }
    monkeypatch.setattr(cifar, "ROW_COUNTS", {"train": 12, "test": 3})
    monkeypatch.setattr(cifar_classes, "load_checksums", lambda name: checksums)


def prepare_cifar():
    plan = create_plan({"images": {"cifar_validation": 2}})
    return prepare_dataset(plan, plan.datasets.get_dataset("cifar10"))


def standardize_rows(rows):
    x = PIXELS[rows].astype(float)
    return (x - x.mean(1)[:, None]) / x.std(1)[:, None]


@pytest.fixture
def image_directory(project_directory):
    root = project_directory / "datasets/nested/cifar"
    for part, rows in PARTS.items():
        for row in rows:
            directory = root / part / CLASS_NAMES[LABELS[row]]
            directory.mkdir(parents=True, exist_ok=True)
            Image.fromarray(IMAGES[row]).save(directory / f"{row}.png")
            (directory / ".DS_Store").touch()
            (directory / f"._{row}.png").touch()
    return root


@pytest.fixture
def batch_directory(project_directory, monkeypatch):
    directory = project_directory / "datasets/cifar-10-batches-py"

    def write_pickle(name, value):
        files.write_atomic(directory / name, content := pickle.dumps(value))
        return hashlib.md5(content).hexdigest()

    dataset_class = mirrors.get_torchvision_class("cifar10")
    for name, (part, rows) in zip(["data_batch_1", "test_batch"], PARTS.items(), strict=True):
        md5 = write_pickle(name, {"data": PIXELS[rows], "labels": LABELS[rows].tolist()})
        monkeypatch.setattr(dataset_class, f"{part}_list", [[name, md5]])
    md5 = write_pickle("batches.meta", {"label_names": CLASS_NAMES})
    monkeypatch.setitem(dataset_class.meta, "md5", md5)
    return directory


@pytest.mark.slow
@pytest.mark.parametrize("is_compressed", [False, True])
def test_an_archive_keeps_the_authors_split(batch_directory, is_compressed):
    if is_compressed:
        with tarfile.open(batch_directory.with_name("cifar-10-python.tar.gz"), "w:gz") as archive:
            archive.add(batch_directory, batch_directory.name)
        shutil.rmtree(batch_directory)
    dataset = prepare_cifar()
    val_x = prepared.load_array(dataset, "val_x")
    np.testing.assert_allclose(val_x, standardize_rows([10, 11]), atol=1e-6)
    assert prepared.read_summary(dataset)["split"].startswith("official")


@pytest.mark.slow
@pytest.mark.parametrize("file_name", ["test_batch", "batches.meta"])
def test_an_altered_file_is_never_unpickled(batch_directory, monkeypatch, file_name):
    (batch_directory / file_name).write_bytes(pickle.dumps("altered"))
    monkeypatch.delattr(pickle, "load")
    monkeypatch.delattr(pickle, "loads")
    with pytest.raises(DennError, match=f"{file_name} is missing or has the wrong checksum"):
        prepare_cifar()


@pytest.mark.slow
def test_planning_searches_for_torchvisions_file_names():
    for name, (stem, first_batch) in search.CIFAR_FILE_NAMES.items():
        dataset_class = mirrors.get_torchvision_class(name)
        assert dataset_class.filename == f"{stem}.tar.gz"
        assert dataset_class.train_list[0][0] == first_batch


def test_class_directories_with_hidden_files_give_the_archives_images(image_directory):
    dataset = prepare_cifar()
    test_x, train_y = (prepared.load_array(dataset, name) for name in ("test_x", "train_y"))
    np.testing.assert_allclose(test_x, standardize_rows([12, 13, 14]), atol=1e-6)
    assert list(train_y) != sorted(train_y)
    assert "not the authors'" in prepared.read_summary(dataset)["split"]
    preprocessing = files.read_json(dataset.directory / "preprocessing.json")
    for rows in (sorted(image_directory.glob("test/*/1?.png")), IMAGES[12:], PIXELS[12:]):
        np.testing.assert_array_equal(transform_inputs(preprocessing, rows), test_x)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: shutil.rmtree(path.parent), "train/cat is missing"),
        (lambda path: path.unlink(), "cat holds 3 images, not 4"),
        (lambda path: Image.new("RGB", (31, 32)).save(path), "1.png is 31×32"),
        (lambda path: Image.new("RGB", (32, 32)).save(path), "class cat .* not those of cifar10"),
        (lambda path: path.write_bytes(b"no"), "1.png is not a readable image"),
    ],
)
def test_damage_to_a_class_directory_is_named(image_directory, damage, message):
    damage(image_directory / "train/cat/1.png")
    with pytest.raises(DennError, match=message):
        prepare_cifar()
