"""The report, as a reviewer uses it in Chromium."""

import contextlib
import io
import re
import shutil
import unicodedata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pandas as pd
import pypdf
import pytest
from helpers import ROOT
from playwright.sync_api import sync_playwright
from result_helpers import create_results, set_metrics
from ruamel.yaml import YAML

from denn.analysis import uci
from denn.analysis.results import Results
from denn.cli.main import main
from denn.core import files, records
from denn.core.paths import REFERENCE_DIRECTORY
from denn.plan.params import list_protocol_settings
from denn.plan.plan import load_plans
from denn.plan.schema import Params
from denn.reporting import outputs

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
PHONE_WIDTH = 375
SETTINGS = {"seeds": [0, 1], "images": {"epochs": 3}}
PRINTED_DENN = uci.load_published_table().set_index("dataset").paper_denn
OFFSETS = {"iris": -0.3, "glass": 0.2, "wine": -0.1}

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")]


def modify_record(run, record):
    # The last name is a Latin-1 file name, as Python decodes it.
    record["data"]["class_names"] = ["<b id=injected>cat", "$\\dog{{ 1 }}$", "caf\udce9"]
    if run.data.reader == "uci" and run.data.name != "trains":
        accuracy = PRINTED_DENN[run.data.name] + OFFSETS.get(run.data.name, 0)
        set_metrics(record, test_accuracy=accuracy)
    elif run.kind == "train" and run.model == "relu":
        set_metrics(record, train_accuracy=0.5)
    elif run.kind == "transitions" and run.model == "maxout":
        for trajectory in record["result"]["trajectories"]:
            trajectory["untrained"][0] = 1024 // run.d


@pytest.fixture(scope="module")
def report_path(tmp_path_factory):
    """A report from some runs of a project, beside the shipped ones."""
    directory = tmp_path_factory.mktemp("report")
    with contextlib.chdir(directory), pytest.MonkeyPatch.context() as patch:
        patch.delenv("DENN_DATA", raising=False)
        shutil.copytree(ROOT / REFERENCE_DIRECTORY / "runs/iris", REFERENCE_DIRECTORY / "runs/iris")
        outputs.write_output(Results.from_reference(), "claims")
        YAML().dump(SETTINGS, Path("params.yaml"))
        for output in ("figA2", "figA8", "tableA1"):
            create_results(output, [SETTINGS], modify=modify_record)
        assert main(["report"]) == 0
        assert not load_plans()[None].is_current("report")
    return directory / "results/report.html"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE_FLAGS)


@pytest.fixture
def page(browser, report_path):
    page, urls, errors = browser.new_page(offline=True), [], []
    page.on("request", lambda request: urls.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(report_path.as_uri())
    yield page
    page.close()
    assert not errors and all(url.startswith(("file:", "data:")) for url in urls)


def open_all_details(page):
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")


def list_visible_tasks(page):
    return page.locator("#tasks tbody tr:visible td:first-child").all_text_contents()


def test_a_verdict_shows_its_checks_and_opens_to_its_rule_and_command(page, report_path):
    entries = files.read_json(report_path.with_name("claims.json"))
    assert page.locator(".claim summary .verdict").count() == 2 * len(entries)  # Ours and shipped.
    claim = page.locator('[id="maxout-transitions-grow.mnist"]')
    assert "contradicted 0 of 1 check agrees; holds as the authors' code runs it" in (
        claim.inner_text()
    )
    assert "Section B" not in claim.inner_text()
    claim.locator("summary").click()
    command = "snakemake results/claims/maxout-transitions-grow.mnist.json makes 8 runs"
    assert all(text in claim.inner_text() for text in ("Section B", "Wilcoxon", command))
    assert "ReLU stays at chance" in page.inner_text('[id="denn-fits-better.cifar100"]')


def test_the_page_explains_itself_and_keeps_users_text_as_text(page):
    open_all_details(page)
    text = page.inner_text("body")
    assert "only the supplement and the abstract" in text and "losses are geometric" in text
    assert {"d", "N, M", "SNN"} <= set(page.locator("#terms dt").all_inner_texts())
    assert not re.search(r"paper_|snn_our|published_|\bnan\b|\bNone\b", text)
    assert "Not run: 0 of 38 runs" in page.inner_text("#figA5")
    assert "<b id=injected>cat, $\\dog{{ 1 }}$, caf" in page.inner_text("#provenance")
    assert not page.locator("#injected").count()
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 500)")
    rows = [row.split("\t") for row in page.locator("#settings tbody tr").all_inner_texts()]
    assert ["seeds", "0, 1 (changed)", "0, 1, 2, 3, 4", "our assumption"] in rows
    assert ["stand_ins", "false", "false", "our option for demonstrations"] in rows


def test_a_point_leads_to_the_records_behind_it(page):
    page.click("#figA8 summary")
    row = page.locator("#figA8 tr", has_text="DENN, d = 32")
    assert row.locator("[data-label=Seeds]").inner_text() == "2"
    accuracies = []
    for link in row.locator("+ tr a").all():
        path = Path(url2pathname(urlsplit(link.evaluate("link => link.href")).path))
        record = records.read_record(path)
        assert (record["id"], record["run"]["d"]) == (link.inner_text(), 32)
        accuracies.append(record["result"]["test_accuracy"])
    assert accuracies == [0.5, 0.6]
    assert row.locator("[data-label='Test accuracy']").inner_text().startswith("0.5500 (0.000 to 1")


def test_the_table_sorts_by_size_from_the_top_and_is_searchable(page):
    container = page.locator(".tall:has(#tasks)")
    container.evaluate("element => element.scrollTop = 1000")
    page.get_by_role("button", name="DENN difference").click()
    assert list_visible_tasks(page)[:3] == ["iris", "glass", "wine"]
    assert container.evaluate("element => element.scrollTop") == 0
    page.get_by_role("button", name="DENN difference").click()
    assert list_visible_tasks(page)[-4:] == ["wine", "glass", "iris", "trains"]
    page.get_by_role("button", name="N", exact=True).click()
    assert list_visible_tasks(page)[:2] == ["trains", "balloons"]
    page.get_by_label("Find a task").fill(" MONKS")
    assert sorted(list_visible_tasks(page)) == ["monks-1", "monks-2", "monks-3"]
    assert "test rows scaled differently" in page.inner_text("#tasks tbody")
    page.get_by_label("Find a task").fill("iris")
    shipped = pd.read_csv(ROOT / REFERENCE_DIRECTORY / "tableA1.csv", index_col="dataset")
    expected = [f"{shipped.loc['iris', column]:.4f}" for column in ("denn", "snn_our", "relu")]
    assert page.locator("#tasks tbody tr:visible td").all_text_contents()[-3:] == expected


def test_a_phone_shows_whole_figures_p_values_and_task_names(page):
    page.set_viewport_size({"width": PHONE_WIDTH, "height": 800})
    open_all_details(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_WIDTH
    right_edges = page.locator("img, [data-label='p (Holm)']").evaluate_all(
        "elements => elements.map(element => element.getBoundingClientRect().right)"
    )
    assert len(right_edges) > 50 and all(0 < edge <= PHONE_WIDTH for edge in right_edges)
    image = page.locator("#figA8 img")
    image.click()
    assert image.bounding_box()["width"] > 2 * PHONE_WIDTH

    page.locator(".tall:has(#tasks)").evaluate("element => element.scrollLeft = 600")
    box = page.locator("#tasks tbody td").first.bounding_box()
    assert 0 <= box["x"] < 30 and box["width"] < 0.4 * PHONE_WIDTH


def test_the_printed_page_holds_everything(page):
    page.get_by_label("Find a task").fill("iris")
    page.set_viewport_size({"width": 703, "height": 800})  # A4 less its margins, in CSS pixels.
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= 703
    colour = page.locator(".contradicted").first.evaluate("e => getComputedStyle(e).color")
    assert max(map(int, re.findall(r"\d+", colour))) < 128  # Dark even without its background.

    document = pypdf.PdfReader(io.BytesIO(page.pdf(format="A4")))
    text = "".join("".join(sheet.extract_text() for sheet in document.pages).split())
    table = uci.load_published_table()
    expected = [
        *(f"{task.dataset}{task.n}{task.m}" for task in table.itertuples()),
        *(setting.key for setting in list_protocol_settings(Params())),
        *page.locator(".claim dd, .check h4, .runs a").all_text_contents(),
    ]
    # The PDF has ligatures, which Unicode's compatibility form spells out.
    text = unicodedata.normalize("NFKC", text)
    assert [item for item in expected if "".join(item.split()) not in text] == []
    assert text.count("SNNdifference") > 1  # The header is repeated on each page.
