import io

import pandas as pd
import pypdf
import pytest
from result_helpers import create_results, set_metrics

from denn.analysis import uci
from denn.core import records
from denn.core.paths import RUNS_DIRECTORY
from denn.reporting import outputs
from denn.reporting.figures import uci as uci_figures

pytestmark = pytest.mark.usefixtures("project_directory")


@pytest.mark.slow
def test_the_full_table_is_whole_in_every_format():
    results = create_results("tableA1", [], diverges=lambda run: run.name == "zoo/snn-seed0")
    contents = outputs.render_output(results, "tableA1")
    table = pd.read_csv(io.StringIO(contents[".csv"]))
    pages = pypdf.PdfReader(io.BytesIO(contents[".pdf"])).pages
    first_words = {line.split()[0] for page in pages for line in page.extract_text().splitlines()}
    assert len(pages) == 4 and len(table) == 121 and set(table.dataset) <= first_words
    zoo = "| zoo | 101 | 16 | 0.5000 | diverged | 0.5000 | 1.0000 | 0.9200 | 0.9600 |"
    assert zoo in contents[".md"]
    assert contents[".tex"].count("\\\\\n") == 121 + 1
    assert "_" not in contents[".tex"].replace(r"\_", "")
    assert "annealing, monks-1, monks-2, monks-3, spectf: test rows scaled" in contents[".tex"]
    released_columns = "dataset,n,m,denn,snn_our,relu,paper_denn,paper_snn,paper_snn_our,"
    assert contents[".csv"].startswith(released_columns)
    for model, column in [("denn", "run_id"), ("snn", "snn_run_id"), ("relu", "relu_run_id")]:
        run = records.read_record(RUNS_DIRECTORY / table[column].iloc[-1] / "record.json")["run"]
        assert (run["model"], run["data"]["name"]) == (model, "zoo")


@pytest.mark.slow
def test_the_scatter_plot_names_its_outliers_and_the_rescaled_tasks():
    printed = uci.load_published_table().set_index("dataset").paper_denn
    offsets = {"annealing": 0.0, "glass": 0.2, "iris": -0.3, "wine": -0.01}

    def set_accuracy(run, record):
        set_metrics(record, test_accuracy=printed[run.data.name] + offsets[run.data.name])

    results = create_results("tableA1", [{"uci": {"tasks": list(offsets)}}], modify=set_accuracy)
    figure = uci_figures.draw_scatter_plot(uci.build_table(results), [], False)
    labels = [text.get_text() for text in figure.axes[0].texts]
    assert labels == ["1", "1  iris (−0.3)", "2", "2  glass (0.2)"]
    assert figure.texts[1].get_text().endswith("training rows in annealing.")


def test_the_critical_difference_diagram_includes_the_published_networks():
    _, ax = uci_figures.draw_critical_differences(None, [], False).axes
    labels = [text.get_text() for text in ax.texts]
    assert (labels[0], labels[-1]) == ("printed DENN, 3.37", "published batch norm, 5.21")
    # Demšar (2006) gives 3.031 as Nemenyi's critical value for eight models.
    start, _, end = ax.lines[0].get_xdata()
    assert len(labels) == 8 and end - start == pytest.approx(3.031 * (72 / 720) ** 0.5, rel=1e-3)
