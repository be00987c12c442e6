import html
import io
import re

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, create_plan
from matplotlib.colors import to_hex
from pypdf import PdfReader
from record_helpers import write_training_record

from denn.analysis.experiments import summarize_experiment
from denn.analysis.results import Results
from denn.plan.models import MODELS
from denn.reporting import outputs
from denn.reporting.figures.experiments import draw_experiment
from denn.reporting.report import page

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("project_directory")]

ENTRY = {"dataset": "cifar10", "models": ["denn", "relu"], "grid": {"depth": [1, 3]}}
OUTPUT = "experiment_x"


def create_results(entry=ENTRY, seeds=(0, 1), is_finished=lambda run: True, diverged_depth=None):
    """Validation prefers depth 3 and d = 4. Test accuracy is 0.9 - depth / 10 - d / 100, ± 0.01."""
    settings = {"seeds": list(seeds), "branches": [2, 4], "experiments": {"x": entry}}
    plan = create_plan(TINY, settings)
    for run in filter(is_finished, plan.list_runs(OUTPUT)):
        depth, d = len(run.fits[0].network.hidden), run.d or 0
        noise = (0.02 * run.seed - 0.01) * bool(d)
        write_training_record(
            run,
            train_loss=1 / depth,
            val_accuracy=depth / 10 + d / 100,
            test_accuracy=0.9 - depth / 10 - d / 100 + noise,
            diverged=depth == diverged_depth,
        )
    return Results(plan)


def draw_figure(results):
    output = results.plan.outputs[OUTPUT]
    return draw_experiment(results, output, summarize_experiment(results, output))


def get_line_values(ax, model):
    colour = MODELS[model].colour.lower()
    (line,) = (line for line in ax.lines if to_hex(line.get_color()) == colour)
    return list(line.get_ydata())


def test_lines_show_the_settings_that_validation_selects():
    depth_accuracy, depth_loss, d_accuracy, _ = draw_figure(create_results()).axes
    assert [label.get_text() for label in depth_accuracy.get_xticklabels()] == ["1", "3"]
    assert get_line_values(depth_accuracy, "denn") == pytest.approx([0.76, 0.56])
    assert get_line_values(depth_accuracy, "relu") == pytest.approx([0.8, 0.6])
    assert get_line_values(depth_loss, "denn") == pytest.approx([1, 1 / 3])
    assert get_line_values(d_accuracy, "denn") == pytest.approx([0.58, 0.56])
    assert get_line_values(d_accuracy, "relu") == pytest.approx([0.6, 0.6])
    assert depth_loss.get_yscale() == "log"


def test_diverged_setting_leaves_a_gap_and_a_warning():
    figure = draw_figure(create_results(diverged_depth=3))
    assert get_line_values(figure.axes[0], "denn") == pytest.approx([0.76, np.nan], nan_ok=True)
    assert "6 of 12 runs diverged" in " ".join(figure.texts[-1].get_text().split())


@pytest.mark.parametrize(
    ("change", "options", "expected_text", "row_count"),
    [
        ({"grid": {"branches": 2}}, {"seeds": [0]}, "One seed a point", 2 * 4),
        ({"dataset": "gaussian"}, {}, "Training accuracy", 12 * 2),
        ({}, {"is_finished": lambda run: False}, "0 of 12 runs are done", 0),
        ({"grid": {"depth": 3}}, {"diverged_depth": 3}, "6 of 6 runs diverged", 6 * 5),
    ],
)
def test_degenerate_experiments_render(change, options, expected_text, row_count):
    contents = outputs.render_output(create_results(ENTRY | change, **options), OUTPUT)
    (pdf_page,) = PdfReader(io.BytesIO(contents[".pdf"])).pages
    assert expected_text in " ".join(pdf_page.extract_text().split())
    assert len(pd.read_csv(io.StringIO(contents[".csv"]))) == row_count


def test_report_shows_the_best_settings_and_their_paired_test():
    report = page.render_page(create_results(), lambda name: b"png")
    section = report.partition('<section id="experiments">')[2].partition("<details>")[0]
    rows = [
        [html.unescape(cell) for cell in re.findall(r"<td data-label[^>]*>(.*?)</td>", row)]
        for row in re.findall(r"<tr><td data-label.*?</tr>", section)
    ]
    assert [row[0] for row in rows] == ["DENN, d = 4, depth = 3", "ReLU, depth = 3", "DENN − ReLU"]
    # The differences are -0.05 and -0.03, so t = -4 with one degree of freedom.
    assert rows[2][1] == "−0.04"
    assert float(rows[2][-1]) == pytest.approx(1 - 2 * np.arctan(4) / np.pi, abs=1e-4)
