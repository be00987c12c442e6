"""MNIST: a miniature in the IDX format, and the real files where they are available."""

import gzip
import hashlib
import struct

import numpy as np
import pytest
from helpers import REAL_DATA, create_plan, prepare_dataset, require_data_file
from PIL import Image

from denn.core import files
from denn.core.errors import DennError
from denn.data import prepare, prepared
from denn.data.inference import transform_inputs
from denn.data.readers import idx
from denn.plan.datasets import create_file_resolver

pytestmark = pytest.mark.slow  # importing torchvision takes seconds
PIXELS = np.random.RandomState(0).randint(256, size=(8, 28, 28), dtype=np.uint8)
LABELS = np.arange(8, dtype=np.uint8)


@pytest.fixture
def plan(project_directory, monkeypatch):
    arrays = {
        "train-images-idx3-ubyte.gz": PIXELS[:6],
        "train-labels-idx1-ubyte": LABELS[:6],
        "t10k-images.idx3-ubyte": PIXELS[6:],
        "t10k-labels-idx1-ubyte": LABELS[6:],
    }
    checksums = []
    for name, array in arrays.items():
        content = (
            struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()
        )
        checksums.append(hashlib.sha256(content).hexdigest())
        stored = gzip.compress(content) if name.endswith(".gz") else content
        files.write_atomic(project_directory / "datasets" / name, stored)
    monkeypatch.setitem(idx.SHA256, "mnist", checksums)
    monkeypatch.setattr(idx, "TRAINING_ROW_COUNT", 6)
    return create_plan({"images": {"fashion_validation": 2}})


def test_figure_a2_gets_pixels_between_0_and_1(plan):
    dataset = prepare_dataset(plan, plan.datasets.get_dataset("mnist"))
    expected = PIXELS[6:].reshape(2, -1) / 255
    np.testing.assert_allclose(prepared.load_array(dataset, "test_x"), expected, rtol=1e-6)
    assert prepared.load_array(dataset, "train_y").tolist() == [0, 1, 2, 3, 4, 5]


def test_training_validates_on_the_first_images(plan):
    dataset = prepare_dataset(plan, plan.datasets.get_training_dataset("mnist"))
    assert prepared.load_array(dataset, "val_y").tolist() == [0, 1]
    Image.fromarray(PIXELS[0]).save("digit.png")
    preprocessing = files.read_json(dataset.directory / "preprocessing.json")
    x = transform_inputs(preprocessing, ["digit.png"])
    np.testing.assert_array_equal(x, prepared.load_array(dataset, "val_x")[:1])
    np.testing.assert_allclose([x.mean(), x.std()], [0, 1], atol=1e-6)


def test_an_altered_file_is_refused_with_torchvisions_url(plan, project_directory):
    from torchvision.datasets import MNIST

    (project_directory / "datasets/t10k-labels-idx1-ubyte").write_bytes(bytes(10))
    with pytest.raises(DennError, match=f"(?s){MNIST.mirrors[0]}t10k-labels.*checksum is not"):
        prepare_dataset(plan, plan.datasets.get_dataset("mnist"))


def test_the_real_fashion_mnist_has_the_published_statistics(project_directory):
    paths = require_data_file("train-images-idx3-ubyte.gz")
    if not any("fashion" in str(path).lower() for path in paths):
        pytest.skip("needs Fashion-MNIST in a directory listed in DENN_DATA")
    plan = create_plan({"data": {"folders": list(map(str, REAL_DATA))}})
    dataset = plan.datasets.get_dataset("fashion_mnist")
    source = plan.datasets.sources[dataset.id]
    split = prepare.read_split(source, dataset, create_file_resolver(plan.params))
    assert list(map(len, split.indices)) == [55_000, 5000, 10_000]
    assert np.bincount(split.y).tolist() == [7000] * 10
    assert split.x[:60_000].mean() / 255 == pytest.approx(0.2860, abs=1e-4)
    assert split.preprocessing["class_names"][split.y[0]] == "Ankle boot"
