"""report.html: one page that needs no network."""

import base64
import collections
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2

from denn.analysis import verdicts
from denn.analysis.results import Results
from denn.analysis.statistics import Evidence
from denn.core import files
from denn.core.formatting import format_count, format_interval, format_list, format_number
from denn.core.logging import format_duration
from denn.plan.catalogue import TABLE_OUTPUT
from denn.plan.claim_targets import estimate_claim_cost
from denn.plan.fields import ASSUMED
from denn.plan.models import format_model_label
from denn.plan.params import Setting, list_protocol_settings
from denn.plan.schema import Params
from denn.reporting.report import experiments, numbers, table

GetPng = Callable[[str], bytes]


def render_page(results: Results, get_png: GetPng) -> str:
    """Return the report's HTML. `get_png` returns the image of a figure or table output."""
    plan = results.plan
    reference = results if results.is_shipped else Results.from_reference()
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": _format_numbers,
        "embedded": _create_data_url,
        "counted": format_count,
        "listed": format_list,
        "duration": format_duration,
        "setting_value": _format_setting_value,
    }
    entries = verdicts.evaluate_claims(results)
    shipped_table = _select_shipped(results, reference, TABLE_OUTPUT)
    return environment.get_template("report.html").render(
        results=results,
        titles=verdicts.DATASET_TITLES,
        format_model_label=format_model_label,
        verdicts=entries,
        shipped_verdicts={} if results.is_shipped else _load_shipped_verdicts(reference),
        costs=[estimate_claim_cost(reference.plan, *key) for key in verdicts.list_claim_keys()],
        figures=[_describe_figure(results, reference, name, get_png) for name in plan.figures],
        table=table.describe_table(results, shipped_table)
        | {"png": get_png(TABLE_OUTPUT), "command": _format_command(results, TABLE_OUTPUT)},
        experiments=experiments.list_experiment_sections(results, get_png),
        settings=_list_settings(plan.params),
        provenance=_describe_provenance(results),
    )


def _format_numbers(value: float | list[float] | None) -> str:
    return format_interval(value, 4) if isinstance(value, list) else format_number(value, 4)


def _create_data_url(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _format_command(results: Results, output: str) -> str:
    return f"snakemake {Path('results', results.plan.scale or '', output).as_posix()}.pdf"


def _load_shipped_verdicts(reference: Results) -> dict[tuple[str, str], Evidence]:
    (path,) = reference.plan.list_files("claims")
    entries = files.read_json(path) if path.exists() else []
    return {(entry["id"], entry["dataset"]): entry for entry in entries}


def _select_shipped(results: Results, reference: Results, output: str) -> Results | None:
    """Return `reference` if its numbers for `output` can be shown beside those of `results`."""
    if results.is_shipped or output not in reference.plan.outputs:
        return None
    if results.plan.get_protocol_deviations(output) or not reference.list_finished(output):
        return None
    return reference


def _describe_figure(
    results: Results, reference: Results, output: str, get_png: GetPng
) -> dict[str, Any]:
    plan, finished_count = results.plan, len(results.list_finished(output))
    rows = numbers.build_rows(results, output, _select_shipped(results, reference, output))
    return {
        "name": output,
        "title": plan.get_title(output),
        "caption": plan.get_caption(output),
        "png": get_png(output) if finished_count else None,
        "adoption": results.describe_adoption(output),
        "rows": rows,
        "headings": list(dict.fromkeys(heading for row in rows.values() for heading in row.cells)),
        "finished_count": finished_count,
        "run_count": len(plan.list_runs(output)),
        "command": _format_command(results, output),
    }


def _list_settings(params: Params) -> list[Setting]:
    """Return the protocol's settings, and the seeds, which may differ without leaving it."""
    protocol = Params()
    return [
        Setting("seeds", params.seeds, protocol.seeds, ASSUMED),
        *list_protocol_settings(params),
        Setting("fairness.seeds", params.fairness.seeds, protocol.fairness.seeds, ASSUMED),
    ]


def _format_setting_value(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "all" if value is None else str(value).lower()


def _describe_provenance(results: Results) -> dict[str, Any]:
    finished = results.list_finished("report")
    provenances = [record["provenance"] for _, record in finished]
    machines = collections.Counter(
        (
            provenance["commit"] or "unknown",
            ", ".join(f"{name} {version}" for name, version in provenance["versions"].items()),
            provenance["gpu"] or provenance["cpu"],
            bool(provenance.get("adopted")),
        )
        for provenance in provenances
    )
    return {
        "finished_count": len(finished),
        "run_count": len(results.plan.list_runs("report")),
        "adopted_count": len(results.list_adopted(run for run, _ in finished)),
        "cpu_seconds": sum(item["cpu_seconds"] for item in provenances if not item["gpu"]),
        "gpu_seconds": sum(item["seconds"] for item in provenances if item["gpu"]),
        "machines": machines,
        "datasets": {
            run.data.name: record["data"] for run, record in finished if run.data.reader != "uci"
        },
    }
