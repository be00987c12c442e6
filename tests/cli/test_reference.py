import io
import json
import re
import shutil
from unittest.mock import Mock

import pandas as pd
import pypdf
import pytest
from helpers import ROOT, write_fake_record

from denn.analysis.results import Results
from denn.cli import reference
from denn.cli.main import main
from denn.core import files, records
from denn.core.paths import REFERENCE_DIRECTORY, list_reference_records
from denn.core.specs import RunSpec
from denn.plan.plan import load_plans
from denn.reporting import outputs
from denn.reporting.docs import blocks

SHIPPED_DIRECTORY = ROOT / REFERENCE_DIRECTORY


def copy_shipped_records(*datasets):
    """Copy the records of `datasets`, or all of them, and params.yaml to the working directory."""
    for name in datasets or [""]:
        shutil.copytree(SHIPPED_DIRECTORY / "runs" / name, REFERENCE_DIRECTORY / "runs" / name)
    shutil.copy(ROOT / "params.yaml", ".")


def extract_text(content):
    if isinstance(content, bytes):
        content = pypdf.PdfReader(io.BytesIO(content)).pages[0].extract_text()
    return " ".join(content.split())


@pytest.mark.slow
def test_every_shipped_record_opens_and_belongs_to_the_protocol(monkeypatch):
    monkeypatch.chdir(ROOT)
    paths = list(REFERENCE_DIRECTORY.glob("runs/*/*"))
    finished = Results.from_reference().list_finished("report")
    assert len(finished) == len(paths) == len({record["id"] for _, record in finished}) > 0
    for run, record in finished:
        assert RunSpec.parse(record["run"]).reference_path == run.reference_path
        assert len(record["provenance"]["commit"]) == 40 and "adopted" not in record["provenance"]
    assert sum(path.stat().st_size for path in SHIPPED_DIRECTORY.rglob("*")) < 25e6


@pytest.mark.slow
def test_the_shipped_numbers_and_the_docs_follow_from_the_shipped_records(project_directory):
    copy_shipped_records()
    documents = {path: (ROOT / path).read_text(encoding="utf-8") for path in blocks.DOCUMENT_PATHS}
    names = {match["name"] for match in blocks.BLOCK_PATTERN.finditer("".join(documents.values()))}
    for path, text in documents.items():
        files.write_atomic(path, blocks.replace_blocks(text, dict.fromkeys(names, "stale")))

    assert main(["reference", "draw"]) == 0

    hint = "run `denn reference draw`"
    assert {path: path.read_text(encoding="utf-8") for path in documents} == documents, hint
    directories = (REFERENCE_DIRECTORY, SHIPPED_DIRECTORY)
    drawn_names, shipped_names = ({path.name for path in d.iterdir()} for d in directories)
    assert drawn_names == shipped_names
    for path in SHIPPED_DIRECTORY.glob("*.csv"):
        pd.testing.assert_frame_equal(*(pd.read_csv(d / path.name) for d in directories))
    keys = ["id", "verdict", "effect", "n", "checks", "caveats", "runs"]
    pd.testing.assert_frame_equal(
        *(pd.DataFrame(files.read_json(d / "claims.json"))[keys] for d in directories)
    )


@pytest.mark.slow
def test_every_output_says_which_runs_were_adopted(project_directory):
    copy_shipped_records("mnist", "iris")
    plan = load_plans()[None]
    own_run, *adopted_runs = plan.list_runs("figA2")
    write_fake_record(own_run)
    assert len(Results(plan).list_finished("report")) == 1
    assert main(["reference", "adopt", "--any-code"]) == 0

    results = Results(plan)
    names = ("figA2", "tableA1", "claims", "metrics", "report")
    contents = {name: outputs.render_output(results, name) for name in names}
    for name, by_suffix in contents.items():
        for suffix in by_suffix.keys() - {".png"}:
            assert re.search("verif(y|ies) nothing", extract_text(by_suffix[suffix])), name + suffix
    assert "24 of 25 runs adopted" in extract_text(contents["figA2"][".pdf"])
    shipped_ids = {records.read_record(run.reference_path)["id"] for run in adopted_runs}
    table = pd.read_csv(io.StringIO(contents["figA2"][".csv"]))
    assert set(table.run_id[table.run_note.notna()]) == shipped_ids
    assert set(table.run_id[table.run_note.isna()]) == {own_run.id}
    growth = json.loads(contents["claims"][".json"])[0]
    assert len(growth["adopted_runs"]) == 7 and set(growth["adopted_runs"]) < shipped_ids
    report = contents["report"][".html"]
    assert report.count("(adopted)") == 24 + 3 and "your runs" not in report


@pytest.mark.slow
def test_shipping_adds_only_new_runs_of_ones_own_at_the_protocol(
    project_directory, capsys, monkeypatch
):
    draw_outputs = Mock()
    monkeypatch.setattr(reference, "draw_outputs", draw_outputs)
    copy_shipped_records("mnist")
    plans = load_plans()
    new_run, repeated_run, adopted_run, *_ = plans[None].list_runs("figA2")
    for run in (new_run, repeated_run, plans["quick"].list_runs("figA2")[0]):
        write_fake_record(run)
    assert main(["reference", "adopt", "--any-code"]) == 0
    new_run.reference_path.unlink()
    adopted_run.reference_path.unlink()
    before = {path: path.read_bytes() for path in list_reference_records()}

    assert main(["reference", "ship"]) == 0

    assert set(list_reference_records()) == {*before, new_run.reference_path}
    assert all(path.read_bytes() == content for path, content in before.items())
    assert records.read_record(new_run.reference_path) == records.read_record(new_run.record_path)
    draw_outputs.assert_called_once()
    output = capsys.readouterr().out
    assert "added 1 run" in output and "1 run already shipped" in output and "23 adopted" in output


@pytest.mark.parametrize("action", ["draw", "adopt"])
def test_a_project_without_shipped_records_gets_an_error(project_directory, action, capsys):
    shutil.copy(ROOT / "params.yaml", ".")
    assert main(["reference", action]) != 0
    assert "there are no records in results/reference" in capsys.readouterr().err
