"""Writes an output's files from the records that exist.

The figure modules are imported on use, because seaborn is slow to import.
"""

import functools
import json
from collections.abc import Callable

from denn.analysis import experiments, metrics, tidy, uci, verdicts
from denn.analysis.results import Results
from denn.core import files
from denn.plan.claim_targets import ClaimTarget
from denn.plan.outputs import (
    ClaimsOutput,
    ExperimentOutput,
    FigureOutput,
    MetricsOutput,
    Output,
    ReportOutput,
    TableOutput,
)
from denn.reporting import claim_target

# A file's content by suffix. A slow one is a function, so that it is rendered only on request.
Contents = dict[str, bytes | str | Callable[[], bytes]]


def write_output(results: Results, output: str) -> None:
    """Write the files of `output`, and its manifest if none of its runs is missing."""
    plan = results.plan
    plan.get_manifest_path(output).unlink(missing_ok=True)
    contents = render_output(results, output)
    for path in plan.list_files(output):
        content = contents[path.suffix]
        if isinstance(content, str):  # A file name that is not UTF-8 leaves lone surrogates.
            content = content.encode(errors="backslashreplace")
        files.write_atomic(path, content)
    if not results.is_shipped and not results.list_missing(output):
        files.write_atomic(plan.get_manifest_path(output), plan.compute_output_hash(output))


def render_output(results: Results, output: str) -> dict[str, bytes | str]:
    """Return the content of each of the output's files, by suffix."""
    contents = _render(results.plan.outputs[output], results)
    return {suffix: item() if callable(item) else item for suffix, item in contents.items()}


@functools.singledispatch
def _render(output: Output, results: Results) -> Contents:
    raise NotImplementedError(f"no renderer is registered for {type(output).__name__}")


@_render.register
def _render_claims(output: ClaimsOutput, results: Results) -> Contents:
    return _render_json(verdicts.evaluate_claims(results))


@_render.register
def _render_claim_target(output: ClaimTarget, results: Results) -> Contents:
    return _render_json(claim_target.compare_with_shipped(output, results))


@_render.register
def _render_metrics(output: MetricsOutput, results: Results) -> Contents:
    return _render_json(metrics.compute_headline_metrics(results))


def _render_json(value: object) -> Contents:
    return {".json": json.dumps(value, indent=1, allow_nan=False) + "\n"}


@_render.register
def _render_report(output: ReportOutput, results: Results) -> Contents:
    from denn.reporting.report import page

    return {".html": page.render_page(results, functools.partial(_get_png, results))}


def _get_png(results: Results, output: str) -> bytes:
    """Read the output's PNG file if it is up to date, else render it.

    Shipped figures have no manifest, but are always drawn just before their report.
    """
    path = results.plan.directory / f"{output}.png"
    if path.exists() and (results.is_shipped or results.plan.is_current(output)):
        return path.read_bytes()
    png = _render(results.plan.outputs[output], results)[".png"]
    assert isinstance(png, bytes)
    return png


@_render.register
def _render_figure(output: FigureOutput, results: Results) -> Contents:
    from denn.reporting.figures import layouts, style

    figure = layouts.draw_figure(results, output.name)
    return {
        ".png": style.render_png(figure),
        ".pdf": lambda: style.render_pdf([figure]),
        ".csv": tidy.format_csv(tidy.build_table(results, output.name)),
    }


@_render.register
def _render_experiment(output: ExperimentOutput, results: Results) -> Contents:
    from denn.reporting.figures import style
    from denn.reporting.figures.experiments import draw_experiment

    experiment = experiments.summarize_experiment(results, output)
    figure = draw_experiment(results, output, experiment)
    return {
        ".png": style.render_png(figure),
        ".pdf": lambda: style.render_pdf([figure]),
        ".csv": tidy.format_csv(experiments.build_table(experiment)),
    }


@_render.register
def _render_table(output: TableOutput, results: Results) -> Contents:
    from denn.reporting.figures import style, table_pages, table_text
    from denn.reporting.figures.uci import draw_scatter_plot

    table, warnings = uci.build_table(results), results.list_warnings(output.name)
    notes = [uci.summarize_table(table), *warnings]
    pages = table_pages.draw_pages(table, notes, bool(warnings))
    scatter_plot = draw_scatter_plot(table, notes, bool(warnings))
    return {
        ".csv": tidy.format_csv(table),
        ".md": table_text.render_markdown(table, notes),
        ".tex": table_text.render_latex(table, notes),
        ".png": style.render_png(scatter_plot),
        ".pdf": lambda: style.render_pdf([*pages, scatter_plot]),
    }
