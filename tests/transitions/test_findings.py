"""Where the shipped A2 disagrees with the paper, plain NumPy or a closed form must agree."""

import gzip

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, require_data_file


@pytest.fixture(scope="module")
def image_pairs():
    copies = [
        path
        for path in require_data_file("train-images-idx3-ubyte.gz")
        if path.parent.name == "mnist"
    ]
    path = copies[0] if copies else pytest.skip("needs mnist/ in a directory named by DENN_DATA")
    images = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16)
    return images.reshape(-1, 2, 784)[:2000] / 255


def read_reference_counts(model, d, metric):
    table = pd.read_csv(ROOT / "results/reference/figA2.csv").fillna({"d": 0})
    return table[(table.model == model) & (table.d == d) & (table.metric == metric)].value


def count_maxout_by_sampling(pair, d, generator):
    angles = np.linspace(0, np.pi / 2, 600)[:, None]
    x, count = (np.cos(angles) * pair[0] + np.sin(angles) * pair[1]).astype(np.float32), 0
    for units in (512 // d, 512):
        weight = 0.01 * generator.standard_normal((x.shape[1], units * d), np.float32)
        kernels = (x @ weight).reshape(len(x), units, d)
        winners = kernels.argmax(axis=2)
        x = np.take_along_axis(kernels, winners[..., None], 2)[..., 0]
        count += np.count_nonzero(np.diff(winners, axis=0))
    return count


@pytest.mark.slow
def test_maxout_count_falls_at_large_d(image_pairs):
    generator, counts = np.random.default_rng(0), {}
    for d in (8, 256):
        counts[d] = pd.Series(
            [count_maxout_by_sampling(pair, d, generator) for pair in image_pairs[:30]]
        )
        reference = read_reference_counts("maxout", d, "transitions")
        assert abs(counts[d].mean() - reference.mean()) < 3 * np.hypot(
            counts[d].sem(), reference.sem()
        )
    assert counts[256].mean() < counts[8].mean()


@pytest.mark.parametrize(("model", "d"), [("relu", 0), ("denn", 2)])
def test_two_branches_switch_as_often_as_a_relu(image_pairs, model, d):
    """A random hyperplane separates two images with probability angle / π."""
    unit_vectors = image_pairs / np.linalg.norm(image_pairs, axis=2, keepdims=True)
    expected = 512 * np.arccos((unit_vectors[:, 0] * unit_vectors[:, 1]).sum(axis=1)).mean() / np.pi
    reference = read_reference_counts(model, d, "transitions_layer1")
    assert abs(reference.mean() - expected) < 3 * reference.sem()
