import io
import itertools
import json

import numpy as np
import pandas as pd
import pypdf
import pytest
from helpers import TINY
from matplotlib.collections import FillBetweenPolyCollection, LineCollection
from matplotlib.colors import to_rgb
from result_helpers import create_results, set_metrics

from denn.analysis import tidy
from denn.core import records
from denn.core.paths import RUNS_DIRECTORY
from denn.plan.models import MODELS
from denn.reporting import outputs
from denn.reporting.figures import layouts, notes
from denn.reporting.report import page

pytestmark = pytest.mark.usefixtures("project_directory")


def find_line(ax, label):
    (line,) = (line for line in ax.lines if line.get_label() == label)
    return line


def list_artists(ax, artist_type):
    return [artist for artist in ax.collections if isinstance(artist, artist_type)]


def get_heading(figure):
    return " ".join(word for text in figure.texts for word in text.get_text().split())


def read_csv(results, output):
    return pd.read_csv(io.StringIO(tidy.format_csv(tidy.build_table(results, output))))


def test_a_sweep_draws_the_means_of_its_csv_and_each_row_finds_its_record():
    results = create_results("figA5")
    accuracy, loss, test = layouts.draw_figure(results, "figA5").axes
    assert [ax.get_title("left")[:3] for ax in (accuracy, loss, test)] == ["(a)", "(b)", "(c)"]
    assert (loss.get_yscale(), loss.xaxis.get_transform().base) == ("log", 2)
    assert find_line(test, "DENN").get_xydata() == pytest.approx(np.c_[[2, 4, 8], [0.6] * 3])
    assert find_line(loss, "Maxout").get_ydata() == pytest.approx([6 ** (1 / 3) / 3] * 3)

    table = read_csv(results, "figA5")
    assert list(table) == ["dataset", "model", "d", "seed", "epoch", "metric", "value", "run_id"]
    assert len(table) == 9 * 3 * 3
    for row in table[table.metric == "test_accuracy"].itertuples():
        record = records.read_record(RUNS_DIRECTORY / row.run_id / "record.json")
        assert (record["run"]["model"], record["result"]["test_accuracy"]) == (row.model, row.value)


@pytest.mark.slow
def test_a_narrow_interval_is_a_bar_and_a_wide_one_gives_way_to_its_seeds():
    def set_accuracies(run, record):
        spread = 0.001 if run.model == "denn" else 0.1
        set_metrics(record, test_accuracy=0.5 + spread * run.seed)

    results = create_results(
        "figA5",
        include=lambda run: run.model == "relu" or (run.model, run.d) == ("denn", 4),
        modify=set_accuracies,
    )
    ax = layouts.draw_figure(results, "figA5").axes[2]
    ((bar,),) = (bars.get_segments() for bars in list_artists(ax, LineCollection))
    margin = 4.3027 * 0.001 / 3**0.5  # Student's t, with two degrees of freedom.
    assert list(bar.flat) == pytest.approx([4, 0.501 - margin, 4, 0.501 + margin])
    dots = [line for line in ax.lines if line.get_linestyle() == "None"]
    (relu_dots,) = (line for line in dots if line.get_color() == MODELS["relu"].colour)
    assert relu_dots.get_ydata() == pytest.approx([0.5, 0.6, 0.7])


@pytest.mark.slow
def test_the_y_axis_spans_both_ends_of_every_bar():
    # ReLU's wider interval is short enough for a bar only after DENN's has widened the axis.
    def set_accuracies(run, record):
        start, spread = (0.7, 0.028) if run.model == "relu" else (0.5, 0.02)
        set_metrics(record, test_accuracy=start - spread * run.seed)

    results = create_results(
        "figA5",
        include=lambda run: run.model == "relu" or (run.model, run.d) == ("denn", 4),
        modify=set_accuracies,
    )
    ax = layouts.draw_figure(results, "figA5").axes[2]
    bars = [bar for bars in list_artists(ax, LineCollection) for bar in bars.get_segments()]
    assert len(bars) == 2
    bottom, top = ax.get_ylim()
    assert all(bottom < y < top for bar in bars for _, y in bar)


@pytest.mark.slow
def test_a_wide_band_gives_way_to_a_line_for_each_seed():
    def set_accuracies(run, record):
        set_metrics(record, train_accuracy=0.6 + 0.1 * run.seed if run.model == "relu" else 1.0)

    results = create_results("figA6", modify=set_accuracies)
    ax = layouts.draw_figure(results, "figA6").axes[0]
    assert len(list_artists(ax, FillBetweenPolyCollection)) == 4
    seed_lines = [line for line in ax.lines if line.get_label().startswith("_")]
    assert [line.get_ydata()[0] for line in seed_lines] == pytest.approx([0.6, 0.7, 0.8])


def test_baselines_span_the_panel_when_there_is_one_d():
    ax = layouts.draw_figure(create_results("figA5", [TINY]), "figA5").axes[1]
    for label in ("ReLU", "BN-ReLU", "LN-ReLU"):
        start, end = ax.transAxes.inverted().transform(
            ax.transData.transform(find_line(ax, label).get_xydata())
        )
        assert start[0] == pytest.approx(0, abs=1e-9) and 0.5 < end[0] < 1 and 0 < end[1] < 1


@pytest.mark.slow
def test_networks_at_chance_are_named_and_do_not_flatten_the_panel():
    def set_accuracies(run, record):
        if run.model == "relu" or (run.model, run.d) == ("denn_relu_relu", 8):
            set_metrics(record, train_accuracy=0.5, test_accuracy=0.5)
        else:
            set_metrics(record, test_accuracy=0.88 + run.seed / 100)

    figure = layouts.draw_figure(create_results("figA12", modify=set_accuracies), "figA12")
    ax = figure.axes[2]
    assert ax.get_ylim() == pytest.approx((0.88, 0.9), abs=0.005)
    assert [text.get_text() for text in ax.texts] == ["0.5", "ReLU at chance: 0.5"]
    assert "DENN (two ReLUs), d = 8 (3 of 3 seeds) and ReLU (3 of 3 seeds)" in get_heading(figure)
    assert "dendrites with two ReLUs" in figure.texts[0].get_text()


@pytest.mark.slow
def test_eight_values_of_d_have_distinct_colours_and_markers():
    results = create_results("figA3", [{"seeds": [0], "images": {"epochs": 2}}])
    ax = layouts.draw_figure(results, "figA3").axes[0]
    lines = [find_line(ax, f"d = {2**exponent}") for exponent in range(1, 9)]
    colours = np.array([to_rgb(line.get_color()) for line in lines])
    assert min(np.linalg.norm(a - b) for a, b in itertools.combinations(colours, 2)) > 0.3
    assert len({line.get_marker() for line in lines}) == 8


@pytest.mark.slow
def test_a_panel_without_runs_says_so():
    results = create_results("figA3", include=lambda run: (run.model, run.d) == ("denn", 2))
    figure = layouts.draw_figure(results, "figA3")
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["DENN, d = 2"]
    assert [text.get_text() for text in figure.axes[1].texts] == ["not run"]
    assert "Incomplete: seed 0 lacks 8 of its runs" in get_heading(figure)


@pytest.mark.parametrize(
    ("repeated_models", "expected"),
    [
        ([], "1 seed a point. Dots are trajectories;"),
        (["denn"], "1 to 3 seeds a point. Dots are seeds (for a single seed, trajectories);"),
        (MODELS, "3 seeds a point. Dots are seeds;"),
    ],
)
def test_the_note_says_what_the_samples_of_trained_counts_are(repeated_models, expected):
    results = create_results(
        "transitions_trained", include=lambda run: run.seed == 0 or run.model in repeated_models
    )
    assert notes.describe_samples(results, "transitions_trained").startswith(expected)


@pytest.mark.slow
@pytest.mark.parametrize(("rates", "ring_count"), [([1e-2], 0), ([1e-2, 1e-3], 5)])
def test_a_rate_is_ringed_only_once_every_rate_is_run(rates, ring_count):
    settings = (TINY, {"fairness": {"lrs": [1e-2, 1e-3]}})
    results = create_results("fairness", settings, include=lambda run: run.fits[0].lr in rates)
    axes = layouts.draw_figure(results, "fairness").axes
    assert [text.get_text() for text in axes[0].texts] == ["not run"] * (2 - len(rates))
    # Noise has no validation or test rows, and so only a panel of losses.
    assert [ax.get_title("left") for ax in axes[3:]] == ["(d) Gaussian noise"]
    assert [len(axes[index].collections[-1].get_offsets()) for index in (0, 2, 3)] == [
        ring_count
    ] * 3


@pytest.mark.slow
def test_the_same_numbers_give_the_same_bytes_with_truetype_fonts_and_a_warning():
    results = create_results("figA6")
    first, second = (outputs.render_output(results, "figA6") for _ in range(2))
    assert first == second and b"/FontFile2" in first[".pdf"] and b"/Type3" not in first[".pdf"]
    text = pypdf.PdfReader(io.BytesIO(first[".pdf"])).pages[0].extract_text()
    assert "Not the paper's protocol (small stand-ins" in text


@pytest.mark.slow
def test_a_figure_of_own_data_does_not_mention_stand_ins(project_directory):
    (project_directory / "table.csv").write_text("x,label\n1,a\n2,b\n")
    settings = [TINY, {"own_data": {"mine": {"table": "table.csv", "label": "label"}}}]
    figure = layouts.draw_figure(create_results("compare_mine", settings), "compare_mine")
    assert "images.width = 16" in get_heading(figure) and "stand-in" not in get_heading(figure)


@pytest.mark.slow
@pytest.mark.parametrize("output", ["figA3", "figA5", "figA6", "fairness", "transitions_trained"])
def test_a_diverged_run_is_marked_and_leaves_no_mean(output):
    results = create_results(
        output, diverges=lambda run: (run.model, run.d, run.seed) == ("denn", 2, 0)
    )
    figure = layouts.draw_figure(results, output)
    assert "diverged, so no mean is drawn: DENN, d = 2" in get_heading(figure)
    assert any(line.get_marker() == "x" for ax in figure.axes for line in ax.lines)
    if output == "figA5":
        means = find_line(figure.axes[2], "DENN").get_ydata()
        assert means == pytest.approx([np.nan, 0.6, 0.6], nan_ok=True)


@pytest.mark.slow
@pytest.mark.parametrize(("output", "first_epochs"), [("figA3", 27), ("figA5", 0)])
def test_a_figure_whose_runs_all_diverged_has_no_later_value(output, first_epochs):
    contents = outputs.render_output(create_results(output, diverges=lambda run: True), output)
    table = pd.read_csv(io.StringIO(contents[".csv"]))
    assert table[table.metric == "diverged"].run_id.nunique() == 27
    assert table[table.metric != "diverged"].value.count() == first_epochs


@pytest.mark.slow
def test_summaries_of_runs_that_all_diverged_hold_no_number():
    results = create_results("report", [TINY], diverges=lambda run: run.kind == "train")
    entries = json.loads(outputs.render_output(results, "claims")[".json"])
    trained = [entry for entry in entries if entry["output"] != "figA2"]
    assert [entry["verdict"] for entry in trained] == ["inconclusive"] * 4 + ["not run"] * 4
    assert {(entry["effect"], entry["n"]) for entry in trained} == {(None, 0)}
    assert list(json.loads(outputs.render_output(results, "metrics")[".json"])) == ["verdicts"]
    report = page.render_page(results, lambda output: b"PNG")
    assert "DENN diverged; SNN diverged; ReLU diverged" in report and "1 of 1 diverged" in report


@pytest.mark.slow
@pytest.mark.parametrize("output", ["figA2", "figA3", "figA10", "transitions_trained"])
def test_labels_stay_on_the_page_and_overlap_no_other_panel(output):
    settings = [{"seeds": [0], "images": {"epochs": 5}, "transitions": {"trajectories": 3}}]
    figure = layouts.draw_figure(create_results(output, settings), output)
    figure.draw_without_rendering()
    boxes = [artist.get_tightbbox() for artist in [*figure.axes, *figure.legends, *figure.texts]]
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


@pytest.mark.slow
@pytest.mark.parametrize("loss", [0.0, 0.3, 1e30])
def test_identical_losses_have_a_finite_axis_with_ticks(loss):
    results = create_results("figA14", [TINY], modify=lambda run, record: set_metrics(record, loss))
    ax = layouts.draw_figure(results, "figA14").axes[1]
    low, high = ax.get_ylim()
    assert low < find_line(ax, "DENN").get_ydata()[0] < high and len(ax.get_yticks()) >= 2
