"""`denn inspect`: how an entry of `own_data` is read."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np

from denn.core.errors import DennError
from denn.data import prepare
from denn.data.splits import Preprocessing
from denn.data.tables import encoding
from denn.data.tables.values import Feature
from denn.plan.datasets import DatasetRegistry, create_file_resolver
from denn.plan.fields import format_suggestion
from denn.plan.params import load_params
from denn.plan.schema import Params

MAX_LISTED_CATEGORIES = 5
MAX_LISTED_ROWS = 200
PERIOD_NAMES = {365: "year", 7: "week", 1: "day"}


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `denn inspect`."""
    parser.add_argument("name", help="a key of own_data in params.yaml")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run_command(args: Namespace) -> None:
    """Print the description of the entry `args.name`."""
    description = describe_dataset(load_params()[None], args.name)
    print(json.dumps(description, indent=2) if args.json else format_description(description))


def describe_dataset(params: Params, name: str) -> dict[str, Any]:
    """Read the entry `name` in memory, and return its summary, class counts and columns."""
    params.check_entry("own_data", name)
    entries = params.own_data or {}
    if name not in entries:
        raise DennError(
            f"params.yaml: own_data has no entry {name!r}{format_suggestion(name, entries)}; its "
            f"entries are: {', '.join(entries) or 'none'}"
        )
    registry = DatasetRegistry(params)
    dataset = registry.get_dataset(name)
    source = registry.sources[dataset.id]
    split = prepare.read_split(source, dataset, create_file_resolver(params))
    summary = prepare.summarize_split(dataset, split)
    counts = {
        part: np.bincount(split.y[rows], minlength=summary["classes"]).tolist()
        for part, rows in split.indices._asdict().items()
    }
    return {
        "name": name,
        "path": source.options["path"],
        **summary,
        "class_counts": {
            class_name: {part: counts[part][label] for part in counts}
            for label, class_name in enumerate(summary["class_names"])
        },
        "columns": _describe_columns(split.preprocessing),
    }


def _describe_columns(preprocessing: Preprocessing) -> list[dict[str, Any]]:
    """Return the `name`, `type`, number of `features` and `treatment` of each column."""
    if preprocessing["kind"] == "table":
        rows = [(preprocessing["label"], "label", 0, "the class to predict")]
        rows += [
            (item["name"], item["type"], encoding.count_outputs(item), _describe_feature(item))
            for item in preprocessing["columns"]
        ]
    else:
        size = preprocessing["image"]["size"]
        treatment = f"RGB, cropped and resized to {size}x{size}, standardised image by image"
        rows = [("pixels", "image", preprocessing["input_features"], treatment)]
    rows += [(name, "excluded", 0, reason) for name, reason in preprocessing["excluded"].items()]
    return [dict(zip(("name", "type", "features", "treatment"), row, strict=True)) for row in rows]


def _describe_feature(feature: Feature) -> str:
    missing_count = feature["missing_count"]
    if feature["type"] == "categorical":
        names = ["(missing)" if name is None else name[:30] for name in feature["categories"]]
        text = f"one-hot: {', '.join(names[:MAX_LISTED_CATEGORIES])}"
        if len(names) > MAX_LISTED_CATEGORIES:
            text += f" and {len(names) - MAX_LISTED_CATEGORIES} more"
        return f"{text}; {missing_count:,} missing" if missing_count else text

    steps, fill = ["standardised"], f"{feature['fill']:g}"
    if feature.get("decimal") == ",":
        steps.insert(0, "decimal comma")
    if feature.get("unit"):
        steps.insert(0, f"in {feature['unit']}")
    if feature["type"] == "date":
        minute = np.datetime64(round(feature["fill"] * 24 * 60), "m")
        fill = str(minute).removeprefix("1970-01-01T").removesuffix("T00:00")
        steps += [f"phase of the {PERIOD_NAMES[int(days)]}" for days in feature["periods"]]
        if feature["day_first"] is not None:
            steps.insert(0, "day first" if feature["day_first"] else "month first")
    if missing_count:
        steps.append(f"{missing_count:,} missing, imputed with the training median {fill}")
    return "; ".join(steps)


def format_description(description: dict[str, Any]) -> str:
    """Return the result of `describe_dataset` as text for a terminal."""
    row_counts = description["rows"]
    class_rows = [
        (name, *counts.values(), sum(counts.values()))
        for name, counts in [*description["class_counts"].items(), ("(all)", row_counts)]
    ]
    column_rows = [tuple(column.values()) for column in description["columns"]]
    return "\n".join(
        [
            f"{description['name']}: {_escape_text(description['path'])}",
            f"{sum(row_counts.values()):,} rows, {description['features']:,} features, "
            f"{description['classes']:,} classes",
            f"split: {description['split']}",
            "",
            *_format_table(("class", *row_counts, "total"), class_rows),
            "",
            *_format_table(
                ("column", "type", "features", "treatment"), _truncate_rows(column_rows)
            ),
            "",
            f"sha256: {description['sha256']}",
        ]
    )


def _truncate_rows(column_rows: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """Keep the first rows and every excluded column, which the user most needs to see."""
    rest = column_rows[MAX_LISTED_ROWS:]
    excluded = [row for row in rest if row[1] == "excluded"]
    if len(excluded) == len(rest):
        return column_rows
    omitted = ("...", "", "", f"{len(rest) - len(excluded):,} more columns; --json lists them")
    return [*column_rows[:MAX_LISTED_ROWS], omitted, *excluded]


def _format_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[str]:
    cells = [[_escape_text(str(value)) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligners = [str.rjust if isinstance(value, int) else str.ljust for value in rows[0]]
    return [
        "  ".join(
            align(cell, width) for cell, align, width in zip(row, aligners, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def _escape_text(text: str) -> str:
    """Escape control characters, which a terminal would interpret."""
    return text if text.isprintable() else repr(text)[1:-1]
