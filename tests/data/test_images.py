"""A user's directory of images."""

import os
from pathlib import Path

import numpy as np
import pytest
from helpers import create_plan
from PIL import Image

from denn.core import files
from denn.core.errors import DennError
from denn.data import prepare, prepared, search
from denn.plan.datasets import create_file_resolver

pytestmark = pytest.mark.usefixtures("project_directory")


def write_images(*directories, count=10, suffix=".png"):
    """Write `count` distinct images into each of `directories`, below pets/."""
    rng = np.random.RandomState(0)
    for directory in directories:
        Path("pets", directory).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            pixels = rng.randint(256, size=(4, 4, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(Path("pets", directory, f"{index}{suffix}"))


@pytest.fixture
def read_summary(prepare_entry):
    return lambda: prepared.read_summary(prepare_entry(images="pets", size=4))


def test_each_image_is_standardised_and_labelled_by_its_directory(prepare_entry):
    write_images("train/cat", "train/dog", "test/cat", "test/dog", count=3)
    dataset = prepare_entry(images="pets", size=4)
    paths = sorted(Path("pets/test").glob("*/*"))
    x = np.array([np.asarray(Image.open(path)).ravel() for path in paths], float)
    expected = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
    np.testing.assert_allclose(prepared.load_array(dataset, "test_x"), expected, atol=1e-6)
    assert prepared.load_array(dataset, "test_y").tolist() == [0, 0, 0, 1, 1, 1]


def test_images_of_any_size_format_and_depth_are_read(prepare_entry):
    write_images("cat", "dog", count=8)
    Path("pets/cat/2024").mkdir()
    for name in ("cat/2024/a.PNG", "cat/b.jfif", "dog/c.avif", "dog/d.pgm", "preview.png"):
        Image.linear_gradient("L").resize((9, 20)).save(f"pets/{name}")
    for name in (".DS_Store", "cat/._0.png", "cat/Thumbs.db", "cat/labels.h5"):
        Path("pets", name).touch()
    dataset = prepare_entry(images="pets", size=4)
    summary = prepared.read_summary(dataset)
    assert summary["rows"] == {"train": 14, "val": 2, "test": 4}
    assert (summary["features"], summary["class_names"]) == (48, ["cat", "dog"])
    assert list(files.read_json(dataset.directory / "preprocessing.json")["excluded"]) == ["pets/*"]


@pytest.mark.parametrize(
    ("parts", "row_counts"),
    [
        (["train", "val", "test"], [20, 6, 6]),
        (["Train", "Test"], [18, 2, 6]),
        (["seg_train", "seg_test"], [18, 2, 6]),
        (["training", "valid"], [16, 6, 4]),
        (["train"], [14, 2, 4]),
    ],
)
def test_given_splits_are_kept(read_summary, parts, row_counts):
    for part in parts:
        write_images(f"{part}/cat", f"{part}/dog", count=10 if part == parts[0] else 3)
    assert list(read_summary()["rows"].values()) == row_counts


@pytest.mark.parametrize(
    "names", [["bus", "train"], ["freight_train", "night_train"], ["control", "test"]]
)
def test_a_class_may_have_the_name_of_a_split(read_summary, names):
    write_images(*names, count=3)
    assert read_summary()["class_names"] == names


@pytest.mark.parametrize(
    ("directories", "message"),
    [
        (["train", "test"], "pets/test has no class directories. The expected layout is"),
        (["train", "test", "extra"], "mixes splits with other directories"),
        (["train/cat", "train/dog", "extra"], "mixes splits with other directories"),
        (["cat/train", "cat/test", "dog/train", "dog/test"], "either level may be the classes"),
        (["pets/cat", "pets/dog"], "its only class is 'pets'"),
        (["."], "pets has no class directories"),
        (["train/cat", "train/dog", "test/fox"], "fox is a class with no training images"),
        (["train/cat", "train/dog", "test/Cat"], "'cat' and 'Cat' differ only in letter case"),
        (["cat", "dog", "fox/.hidden"], "pets/fox holds no image"),
    ],
)
def test_an_ambiguous_layout_is_refused(read_summary, directories, message):
    write_images(*directories, count=3)
    with pytest.raises(DennError, match=message):
        read_summary()


def test_a_class_name_that_is_not_utf_8_becomes_valid_text(read_summary):
    try:
        write_images(os.fsdecode(b"caf\xe9"), "tea", count=3)
    except OSError:
        pytest.skip("the file system allows only UTF-8 names")
    assert read_summary()["class_names"] == ["caf\\xe9", "tea"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: Path("pets/cat/1.png").write_text("no"), r"1\.png is not a readable image"),
        (lambda: Path("pets/cat/a.heic").write_text("no"), r"a\.heic is not a readable image"),
        (lambda: Image.new("I;16", (4, 4)).save("pets/cat/1.png"), "more than 8 bits"),
        (lambda: Path("pets/cat/loop").symlink_to(".."), "link to a directory that contains it"),
    ],
)
def test_an_unusable_file_is_named(read_summary, damage, message):
    write_images("cat", "dog", count=3)
    damage()
    with pytest.raises(DennError, match=message):
        read_summary()


def test_too_many_images_are_refused(read_summary, monkeypatch):
    write_images("cat", "dog", count=3)
    monkeypatch.setattr(search, "MAX_IMAGES", 5)
    with pytest.raises(DennError, match="more than the limit of 5 images"):
        read_summary()


def test_an_image_moved_after_planning_is_refused():
    write_images("cat", "dog", count=4)
    plan = create_plan({"own_data": {"mine": {"images": "pets"}}})
    source = plan.datasets.sources[plan.datasets.get_dataset("mine").id]
    Path("pets/cat/3.png").rename("pets/dog/4.png")
    with pytest.raises(DennError, match="pets was modified after the build was planned"):
        prepare.fetch_source(source, create_file_resolver(plan.params))
