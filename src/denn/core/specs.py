"""Immutable specifications of data sets and runs, whose ids are hashes of their content."""

import functools
import hashlib
import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from denn.core.paths import PREPARED_DIRECTORY, RAW_DIRECTORY, REFERENCE_DIRECTORY, RUNS_DIRECTORY


def hash_json(value: Any) -> str:
    """Return the first 12 hexadecimal digits of the SHA-256 of `value` as JSON."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class LayerSpec:
    """A hidden layer, with the normalisation, activation and dropout that follow it."""

    kind: str  # dense, dendritic, maxout or maxout_unpooled
    width: int
    d: int = 1
    dendrite: str | None = None
    norm: str | None = None
    activation: str | None = None
    dropout: float = 0.0


@dataclass(frozen=True)
class NetworkSpec:
    """A network's hidden layers, and how its weights are initialised."""

    hidden: tuple[LayerSpec, ...]
    init: str  # see training.networks.initialize_weight
    init_scale: float

    @classmethod
    def parse(cls, value: dict[str, Any]) -> "NetworkSpec":
        """Return the spec whose serialised fields are `value`."""
        return replace(cls(**value), hidden=tuple(LayerSpec(**layer) for layer in value["hidden"]))


@dataclass(frozen=True)
class TrainingConfig:
    """How to train one network."""

    network: NetworkSpec
    optimiser: str
    lr: float
    final_lr: float
    batch_size: int
    epochs: int
    seed: int
    min_batches: int = 1
    patience: int | None = None
    smoothing: int = 1
    weight_decay: float = 0.0

    def serialize(self) -> dict[str, Any]:
        """Return the fields as `RunSpec.settings` stores them.

        A field added after record format 1 is omitted at its default, so that it renames no run.
        """
        # `asdict` makes deep copies, which would be most of the time of a dry run.
        hidden = [vars(layer) for layer in self.network.hidden]
        values = vars(self) | {"network": vars(self.network) | {"hidden": hidden}}
        if not self.weight_decay:
            del values["weight_decay"]
        return values

    @classmethod
    def parse(cls, value: dict[str, Any]) -> "TrainingConfig":
        """Return the config whose serialised fields are `value`."""
        return replace(cls(**value), network=NetworkSpec.parse(value["network"]))


@dataclass(frozen=True)
class _NamedSpec:
    name: str
    reader: str

    @functools.cached_property
    def id(self) -> str:
        """The name, and a hash of every field."""
        return f"{self.name}-{hash_json(asdict(self))}"


@dataclass(frozen=True)
class SourceSpec(_NamedSpec):
    """Raw data, which is verified and stored as arrays."""

    options: dict[str, Any]
    code: str

    @property
    def directory(self) -> Path:
        """Where the verified arrays are stored."""
        return RAW_DIRECTORY / self.id


@dataclass(frozen=True)
class DatasetSpec(_NamedSpec):
    """A data set, split and scaled. `content` identifies the raw data that it is made from."""

    content: str
    options: dict[str, Any]
    code: str

    @property
    def directory(self) -> Path:
        """Where the prepared arrays are stored."""
        return PREPARED_DIRECTORY / self.id

    @property
    def summary_path(self) -> Path:
        """The summary, which preprocessing writes last."""
        return self.directory / "data.json"


@dataclass(frozen=True)
class RunSpec:
    """A run of kind `train`, which keeps the best of `settings["fits"]`, or `transitions`."""

    kind: str
    data: DatasetSpec
    model: str
    d: int | None
    seed: int
    settings: dict[str, Any]
    code: str
    parent: "RunSpec | None" = None  # the trained network that `transitions` counts in

    @classmethod
    def parse(cls, value: dict[str, Any]) -> "RunSpec":
        """Return the spec whose serialised fields are `value`, as in a record's `run`."""
        parent = value["parent"] and cls.parse(value["parent"])
        return replace(cls(**value), data=DatasetSpec(**value["data"]), parent=parent)

    @property
    def name(self) -> str:
        """The id without its hash, such as `cifar10/denn-d16-seed0`."""
        parts = [self.model, f"d{self.d}" if self.d else "", f"seed{self.seed}"]
        parts += ["transitions"] if self.kind == "transitions" else []
        return f"{self.data.name}/{'-'.join(filter(None, parts))}"

    @functools.cached_property
    def id(self) -> str:
        """The name, and a hash of the data, settings, code and parent."""
        parent = self.parent and self.parent.id
        return f"{self.name}-{hash_json([self.data.id, self.settings, self.code, parent])}"

    @functools.cached_property
    def config_id(self) -> str:
        """Like `id`, but the same for every version of the code and every copy of the data."""
        parent = self.parent and self.parent.config_id
        return (
            f"{self.name}-{hash_json([self.data.reader, self.data.options, self.settings, parent])}"
        )

    @property
    def directory(self) -> Path:
        """Where the run's record, weights and predictions are stored."""
        return RUNS_DIRECTORY / self.id

    @property
    def record_path(self) -> Path:
        """The finished record."""
        return self.directory / "record.json"

    @property
    def training_record_path(self) -> Path:
        """The record as training leaves it, without the test accuracy."""
        return self.directory / "trained.json"

    @property
    def reference_path(self) -> Path:
        """The shipped record with this configuration."""
        return REFERENCE_DIRECTORY / "runs" / f"{self.config_id}.json.gz"

    @property
    def fits(self) -> list[TrainingConfig]:
        """The training configurations, in the order in which they are trained."""
        return [TrainingConfig.parse(fit) for fit in self.settings["fits"]]
