"""`denn inspect`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import create_plan, prepare_dataset
from PIL import Image
from ruamel.yaml import YAML

from denn.cli import inspect
from denn.cli.main import main
from denn.data import prepared

OWN_DATA = {
    "fruit": {"table": "fruit.csv", "ignore": ["note"]},
    "pets": {"images": "pets", "size": 2},
}


@pytest.fixture(autouse=True)
def project(project_directory):
    frame = pd.DataFrame(
        {
            "mass": [np.nan, *np.arange(29) % 3 + 0.5],
            "origin": ["Kenya", "Peru", "Laos"] * 10,
            "picked": pd.date_range("2024-01-01", periods=30),
            "note": "x",
            "label": ["fig"] * 10 + ["\x1b[2Jplum"] * 20,
        }
    )
    frame.to_csv("fruit.csv")
    invalid_entry = {"table": "fruit.csv", "encoding": "klingon"}
    YAML(typ="safe").dump({"own_data": OWN_DATA | {"invalid": invalid_entry}}, Path("params.yaml"))


def test_json_describes_the_arrays_that_training_will_read(capsys):
    assert main(["inspect", "fruit", "--json"]) == 0
    assert not Path("data").exists()
    description = json.loads(capsys.readouterr().out)
    assert description["rows"] == {"train": 21, "val": 3, "test": 6}
    assert description["class_counts"]["fig"] == {"train": 7, "val": 1, "test": 2}
    assert [(item["name"], item["type"], item["features"]) for item in description["columns"]] == [
        ("label", "label", 0),
        ("mass", "numeric", 1),
        ("origin", "categorical", 3),
        ("picked", "date", 5),
        ("column 1", "excluded", 0),
        ("note", "excluded", 0),
    ]
    plan = create_plan({"own_data": OWN_DATA})
    summary = prepared.read_summary(prepare_dataset(plan, plan.datasets.get_dataset("fruit")))
    assert summary.items() <= description.items()


def test_text_gives_each_reason_and_escapes_control_characters(capsys, monkeypatch):
    monkeypatch.setattr(inspect, "MAX_LISTED_ROWS", 2)
    assert main(["inspect", "fruit"]) == 0
    output = capsys.readouterr().out
    assert "30 rows, 9 features, 2 classes" in output
    assert "1 missing, imputed with the training median" in output
    assert "2 more columns" in output
    assert "it is a row index" in output
    assert "\\x1b[2Jplum" in output and "\x1b" not in output


def test_images_are_described(capsys):
    for index in range(6):
        Path(f"pets/{index % 2}").mkdir(parents=True, exist_ok=True)
        Image.new("L", (3, 5), index).save(f"pets/{index % 2}/{index}.png")
    assert main(["inspect", "pets"]) == 0
    assert "6 rows, 12 features, 2 classes" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("friut", "has no entry 'friut' (did you mean fruit?)"),
        ("invalid", "own_data.invalid.encoding: must name a text encoding"),
        ("pets", "there is no directory pets"),
    ],
)
def test_an_unusable_entry_is_an_error_without_a_traceback(capsys, name, message):
    assert main(["inspect", name]) == 1
    error = capsys.readouterr().err
    assert message in error and "Traceback" not in error
