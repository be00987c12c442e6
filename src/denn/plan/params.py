"""Loads and validates params.yaml, and compares it with the paper's protocol."""

import collections
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError

from denn.core.errors import DennError
from denn.data.readers.uci_tasks import load_published_results
from denn.plan.catalogue import TITLES
from denn.plan.fields import Section, format_suggestion
from denn.plan.schema import Params
from denn.plan.schema_data import OwnData
from denn.plan.schema_experiments import Experiment

PARAMS_PATH = Path("params.yaml")
RESERVED_SCALE_NAMES = ("runs", "reference", "checkpoints", "claims")
RESERVED_DATASET_NAMES = (*TITLES, "uci")
TOP_LEVEL_KEYS = ("data", "compute", "dvc_results", "scales")
# The sections that map names to entries. An invalid entry fails only the outputs that use it.
ENTRY_SCHEMAS: dict[str, type[Section]] = {"own_data": OwnData, "experiments": Experiment}


def load_params(path: Path = PARAMS_PATH) -> dict[str | None, Params]:
    """Return the settings of each scale. The key None has the top-level settings.

    An invalid entry of `own_data` or `experiments` is omitted, and `Params.check_entry` raises its
    error. Any other invalid setting raises DennError here.
    """
    values = _read_yaml(path)
    scales: dict[str | None, Params] = {None: _validate_params(values, path)}
    for name, overlay in scales[None].scales.items():
        if name in RESERVED_SCALE_NAMES:
            reserved = ", ".join(RESERVED_SCALE_NAMES)
            raise DennError(f"{path}: scales.{name}: the name must not be one of {reserved}")
        for key in overlay:
            if key in TOP_LEVEL_KEYS:
                raise DennError(f"{path}: scales.{name}.{key}: this key belongs at the top level")
        scales[name] = _validate_params(merge_settings(values, overlay), path, name)
    return scales


def merge_settings(base: Any, overlay: Any) -> Any:
    """Return `base` with `overlay` applied. Mappings merge recursively; other values replace."""
    if not (isinstance(base, dict) and isinstance(overlay, dict)):
        return overlay
    return base | {key: merge_settings(base.get(key), value) for key, value in overlay.items()}


def _read_yaml(path: Path) -> Any:
    try:
        return YAML(typ="safe").load(path.read_bytes()) or {}
    except FileNotFoundError:
        raise DennError(
            f"no {path} in the working directory; change to a project, or create one with "
            "`denn init`"
        ) from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        location = f"{path}, line {mark.line + 1}" if mark else str(path)
        raise DennError(f"{location}: {getattr(error, 'problem', error)}") from None


def _validate_params(values: Any, path: Path, scale: str | None = None) -> Params:
    scale_prefix = f"{path}: scales.{scale}." if scale else f"{path}: "
    try:
        params, errors = Params.model_validate(values), []
    except ValidationError as error:
        params, errors = None, error.errors()
    if file_errors := [error for error in errors if not _is_entry_error(error)]:
        raise DennError("\n".join(scale_prefix + _format_error(error) for error in file_errors))

    entry_errors: dict[Any, list[str]] = collections.defaultdict(list)
    for details in errors:
        entry_errors[details["loc"][:2]].append(_format_error(details))
    for name in RESERVED_DATASET_NAMES:
        if name in (values.get("own_data") or {}):
            entry_errors["own_data", name].append(
                f"own_data.{name}: the name must not be one of {', '.join(RESERVED_DATASET_NAMES)}"
            )
    if params is None or entry_errors:
        valid_entries = {
            section: {
                name: entry
                for name, entry in (values.get(section) or {}).items()
                if (section, name) not in entry_errors
            }
            for section in ENTRY_SCHEMAS
        }
        params = _validate_params(values | valid_entries, path, scale)
        overlay = params.scales[scale] if scale else {}
        for (section, name), messages in entry_errors.items():
            prefix = scale_prefix if name in (overlay.get(section) or {}) else f"{path}: "
            params._entry_errors[section, name] = "\n".join(prefix + text for text in messages)

    for task in params.uci.tasks or []:
        if task not in load_published_results():
            suggestion = format_suggestion(task, load_published_results())
            raise DennError(f"{scale_prefix}uci.tasks: Table A1 has no {task!r}{suggestion}")
    return params


def _is_entry_error(error: Any) -> bool:
    """Return whether a pydantic error is inside an entry that has a valid name."""
    location = error["loc"]
    return len(location) > 1 and location[0] in ENTRY_SCHEMAS and location[-1] != "[key]"


def _find_schema(location: Sequence[str]) -> Any:
    """Return the Section class that validates the mapping at `location`."""
    schema: Any = Params
    if location and location[0] in ENTRY_SCHEMAS:
        schema, location = ENTRY_SCHEMAS[location[0]], location[2:]
    for key in location:
        schema = schema.model_fields[key].annotation
    return schema


def _format_error(error: Any) -> str:
    location = [str(part) for part in error["loc"]]
    key, message = ".".join(location), error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        allowed_keys = _find_schema(location[:-1]).model_fields
        suggestion = format_suggestion(location[-1], allowed_keys)
        return f"{key}: unknown key{suggestion}; allowed: {', '.join(allowed_keys)}"
    if error["type"] == "missing":
        return f"{key}: this key is required"
    if error["type"] in ("model_type", "dict_type"):
        message = "must be a mapping of keys to values"
    if isinstance(error["input"], dict):
        return f"{key}: {message}" if key else message
    return f"{key or 'the file'}: {message}, but is {error['input']!r}"


@dataclass(frozen=True)
class Setting:
    """A protocol setting: dotted `key`, `value`, and the `paper` value and its `source`."""

    key: str
    value: Any
    paper: Any
    source: str

    @property
    def is_overridden(self) -> bool:
        """Whether `value` differs from the protocol's. The order of a list is ignored."""
        if isinstance(self.value, list) and isinstance(self.paper, list):
            return sorted(self.value) != sorted(self.paper)
        return bool(self.value != self.paper)


def list_protocol_settings(section: BaseModel, prefix: str = "") -> Iterator[Setting]:
    """Yield each setting of `section` that has a source, including those of nested sections."""
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, Section):
            yield from list_protocol_settings(value, f"{name}.")
        elif isinstance(field.json_schema_extra, dict):
            source = str(field.json_schema_extra["source"])
            yield Setting(prefix + name, value, field.default, source)
