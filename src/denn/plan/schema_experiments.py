"""The `experiments` section of params.yaml."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from denn.plan.fields import (
    BatchSize,
    Count,
    Depth,
    Distinct,
    Dropout,
    Positive,
    Section,
    Width,
    format_suggestion,
)
from denn.plan.models import TRAINABLE_MODELS

MAX_GRID_POINTS = 1000


def _wrap_scalar(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _check_model_name(name: str) -> str:
    if name not in TRAINABLE_MODELS:
        suggestion = format_suggestion(name, TRAINABLE_MODELS)
        raise ValueError(f"must be one of {', '.join(TRAINABLE_MODELS)}{suggestion}")
    return name


# A list of distinct values; a scalar stands for a list of one.
type Values[T] = Annotated[list[T], BeforeValidator(_wrap_scalar), Distinct]


class Grid(Section):
    """The values to train with. A key that is None takes the protocol's value."""

    depth: Values[Depth] | None = None
    width: Values[Width] | None = None
    branches: Values[Width] | None = None
    lr: Values[Positive] | None = None
    final_lr: Values[Positive] | None = None
    batch_size: Values[BatchSize] | None = None
    epochs: Values[Count] | None = None
    weight_decay: Values[Annotated[float, Field(ge=0, allow_inf_nan=False)]] | None = None
    dropout: Values[Dropout] | None = None
    optimiser: Values[Literal["adam", "sgd"]] | None = None

    def get_axes(self) -> dict[str, list[Any]]:
        """Return the sorted values of each key that is set, except `branches`."""
        return {key: sorted(values) for key, values in self if values and key != "branches"}

    @model_validator(mode="after")
    def _check_point_count(self) -> Self:
        point_count = math.prod(map(len, self.get_axes().values()))
        if point_count > MAX_GRID_POINTS:
            raise ValueError(f"has {point_count:,} points, but the limit is {MAX_GRID_POINTS:,}")
        return self


class Experiment(Section):
    """An entry of `experiments`: models to train on one data set, at each point of a grid."""

    dataset: str
    models: Values[Annotated[str, AfterValidator(_check_model_name)]]
    grid: Grid = Field(default_factory=Grid)
