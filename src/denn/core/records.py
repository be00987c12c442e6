"""Run records: a run's spec, results and provenance. docs/architecture.md has the format."""

from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from denn.core import files, provenance
from denn.core.errors import DennError
from denn.core.specs import RunSpec

RECORD_FORMAT = 1
Record = dict[str, Any]


def create_record(
    run: RunSpec,
    dataset_summary: dict[str, Any],
    result: dict[str, Any],
    timer: provenance.RunTimer,
    **hardware: str | None,
) -> Record:
    """Return the record of `run`, which finishes now. `hardware` is added to its provenance."""
    return {
        "format": RECORD_FORMAT,
        "id": run.id,
        "run": asdict(run),
        "data": dataset_summary,
        "result": result,
        "provenance": {
            **provenance.get_environment(),
            "gpu": None,
            **hardware,
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            **timer.read(),
            "peak_memory_mb": provenance.get_peak_memory_mb(),
        },
    }


def read_record(path: Path) -> Record:
    """Read a record, optionally gzipped. Raise DennError if it is damaged or of a newer format."""
    record = files.read_json(path)
    if not isinstance(record, dict) or not {"format", "run", "result", "provenance"} <= set(record):
        raise DennError(f"{path} is not a run record; delete it, and the workflow rebuilds it")
    if record["format"] != RECORD_FORMAT:
        raise DennError(f"{path} has format {record['format']}, which requires a newer denn")
    return record
