"""`transform_inputs` must reproduce the prepared arrays from raw rows."""

import numpy as np
import pandas as pd
import pytest
from helpers import create_plan, prepare_dataset
from PIL import Image
from sklearn.datasets import load_digits, load_wine

from denn.core import files
from denn.core.errors import DennError
from denn.data import prepared, splits
from denn.data.inference import transform_inputs

FRAME = pd.DataFrame(
    {
        "mass": [np.nan, 1.125, 2.5, 950.0, 7.25] * 6,
        "code": ["007", "012", None] * 10,
        "fresh": [True, False, None, True, False, True] * 5,
        "sold": pd.date_range("2024-01-05", periods=30, freq="41h"),
        "label": ["a", "b"] * 15,
    }
)
TEST_ROWS = splits.split_stratified(np.arange(30) % 2).test


def read_preprocessing(dataset):
    return files.read_json(dataset.directory / "preprocessing.json")


@pytest.fixture
def table_dataset(prepare_entry):
    FRAME.to_csv("t.csv", sep=";", decimal=",", date_format="%d/%m/%Y %H:%M", index=False)
    return prepare_entry(table="t.csv", types={"code": "categorical"})


def test_raw_rows_in_any_form_give_the_prepared_test_rows(table_dataset):
    preprocessing, rows = read_preprocessing(table_dataset), FRAME.iloc[TEST_ROWS]
    forms = [
        rows,
        rows.iloc[:, ::-1].rename(columns=str.upper).assign(extra=1).drop(columns="LABEL"),
        rows.set_index("sold"),
        rows.to_dict("records"),
        rows.drop(columns="label").to_numpy(),
        pd.read_csv("t.csv", sep=";", dtype=str).iloc[TEST_ROWS],
        pd.read_csv("t.csv", sep=";", decimal=",").iloc[TEST_ROWS],
    ]
    expected = prepared.load_array(table_dataset, "test_x")
    for form in forms:
        np.testing.assert_array_equal(transform_inputs(preprocessing, form), expected, strict=True)
    for index in range(len(rows)):
        assert np.array_equal(transform_inputs(preprocessing, rows.iloc[index])[0], expected[index])
    assert transform_inputs(preprocessing, rows[:0]).shape == (0, expected.shape[1])


def test_an_unknown_category_is_zero_and_an_invalid_row_is_refused(table_dataset):
    preprocessing = read_preprocessing(table_dataset)
    assert not transform_inputs(preprocessing, FRAME.assign(code="new"))[:, -3:].any()
    for rows, message in [
        (FRAME.drop(columns="mass"), r"lacks 1 of the feature columns: \['mass'\]"),
        (FRAME.assign(mass="5 kg"), "column 'mass', row 0: '5 kg' is not a number"),
        (FRAME.assign(mass=np.inf), "column 'mass', row 0: 'inf' is not a number"),
        (FRAME.assign(fresh="maybe"), "'maybe' is neither true nor false"),
        (FRAME.assign(Mass=1), "two columns named 'mass'"),
        (np.zeros((2, 3)), r"an array of shape \(rows, 4\)"),
    ]:
        with pytest.raises(DennError, match=message):
            transform_inputs(preprocessing, rows)
    with pytest.raises(DennError, match="needs a newer denn"):
        transform_inputs(preprocessing | {"format": 2}, FRAME)


def test_image_files_and_pixel_arrays_give_the_prepared_test_rows(prepare_entry, project_directory):
    pixels = np.random.RandomState(0).randint(256, size=(30, 4, 4, 3), dtype=np.uint8)
    paths = [project_directory / f"pets/{row // 15}/{row:02}.png" for row in range(30)]
    for path, image in zip(paths, pixels, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    dataset = prepare_entry(images="pets", size=4)
    preprocessing, expected = read_preprocessing(dataset), prepared.load_array(dataset, "test_x")
    rows = splits.split_stratified(np.arange(30) // 15).test
    for form in ([str(paths[row]) for row in rows], (paths[row] for row in rows), pixels[rows]):
        np.testing.assert_array_equal(transform_inputs(preprocessing, form), expected)
    np.testing.assert_array_equal(transform_inputs(preprocessing, paths[rows[0]]), expected[:1])
    frame = pd.DataFrame(pixels[rows].reshape(-1, 48)).add_prefix("pixel")
    np.testing.assert_array_equal(transform_inputs(preprocessing, frame), expected)
    with pytest.raises(DennError, match=r"cannot read the image absent\.png"):
        transform_inputs(preprocessing, ["absent.png"])


@pytest.mark.parametrize(("name", "load"), [("cifar10", load_digits), ("wine", load_wine)])
def test_raw_arrays_give_the_prepared_test_rows(project_directory, name, load):
    plan = create_plan({"stand_ins": True})
    get_spec = plan.datasets.get_uci_task if name == "wine" else plan.datasets.get_dataset
    dataset = prepare_dataset(plan, get_spec(name))
    preprocessing, (x, y) = read_preprocessing(dataset), load(return_X_y=True)
    actual = transform_inputs(preprocessing, x[splits.split_stratified(y).test])
    np.testing.assert_array_equal(actual, prepared.load_array(dataset, "test_x"))
    with pytest.raises(DennError, match="must have"):
        transform_inputs(preprocessing, x[:, 1:])
    with pytest.raises(DennError, match="NaN"):
        transform_inputs(preprocessing, x * np.nan)
