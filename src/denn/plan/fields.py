"""Field types that the sections of params.yaml share."""

import difflib
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

PAPER, CODE, ASSUMED = "paper", "authors' code", "our assumption"


def _check_distinct(values: list[Any]) -> list[Any]:
    if not values or len(set(values)) < len(values):
        raise ValueError("must list at least one value, and none twice")
    return values


Distinct = AfterValidator(_check_distinct)
Count = Annotated[int, Field(ge=1, le=10_000_000)]
Width = Annotated[int, Field(ge=1, le=16_384)]
Depth = Annotated[int, Field(ge=1, le=64)]
BatchSize = Annotated[int, Field(ge=2)]  # batch normalisation needs two rows
Dropout = Annotated[float, Field(ge=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$")]
Token = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.,@-]+$")]


def define_setting(default: Any, source: str) -> Any:
    """Return the field of a protocol setting: any value but `default` is a protocol deviation."""
    return Field(default, json_schema_extra={"source": source})


def format_suggestion(name: str, allowed_names: Iterable[str]) -> str:
    """Return " (did you mean X?)" for the allowed name closest to `name`, if one is close."""
    matches = difflib.get_close_matches(name, list(allowed_names), n=1)
    return f" (did you mean {matches[0]}?)" if matches else ""


class Section(BaseModel):
    """An immutable mapping of params.yaml, which rejects unknown keys and converts no types."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)
