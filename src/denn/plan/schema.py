"""The schema of params.yaml. Its defaults are the paper's protocol."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from denn.core.errors import DennError
from denn.plan.fields import (
    ASSUMED,
    CODE,
    PAPER,
    BatchSize,
    Count,
    Depth,
    Distinct,
    Dropout,
    Name,
    Positive,
    Section,
    Seed,
    Width,
    define_setting,
)
from denn.plan.schema_compute import Compute
from denn.plan.schema_data import DataSettings, OwnData
from denn.plan.schema_experiments import Experiment


class Images(Section):
    """The training settings of Figures A3 to A14, of `own_data` and of `experiments`."""

    width: Width = define_setting(512, CODE)
    epochs: Count = define_setting(100, CODE)
    batch_size: BatchSize = define_setting(100, CODE)
    lr: Positive = define_setting(1e-2, CODE)
    final_lr: Positive = define_setting(1e-5, CODE)
    init_scale: Positive = define_setting(0.1, CODE)
    fashion_validation: Annotated[int, Field(ge=1, le=59_000)] = define_setting(5000, CODE)
    cifar_validation: Annotated[int, Field(ge=1, le=49_000)] = define_setting(2000, CODE)
    denn_d: Width = define_setting(16, PAPER)
    maxout_d: Width = define_setting(2, PAPER)


class Gaussian(Section):
    """The random data set of Figure A14."""

    rows: Annotated[int, Field(ge=2, le=1_000_000)] = define_setting(50_000, ASSUMED)
    features: Width = define_setting(3072, ASSUMED)
    classes: Annotated[int, Field(ge=2, le=1000)] = define_setting(10, ASSUMED)
    seed: Seed = define_setting(0, ASSUMED)


class Transitions(Section):
    """The settings for counting transitions, in untrained and trained networks."""

    width: Width = define_setting(512, CODE)
    weight_std: Positive = define_setting(0.01, CODE)
    trajectories: Count = define_setting(80, CODE)
    trained_trajectories: Count = define_setting(20, ASSUMED)
    counter: Literal["exact", "sampled"] = define_setting("exact", ASSUMED)
    points: Annotated[int, Field(ge=2, le=10_000_000)] = define_setting(100_000, CODE)
    seed: Seed = define_setting(0, ASSUMED)


class Uci(Section):
    """The tasks and hyperparameter grids of Table A1."""

    tasks: Annotated[list[str], Distinct] | None = define_setting(None, PAPER)
    width: Width = define_setting(512, CODE)
    lr: Positive = define_setting(1e-2, CODE)
    batch_size: Count = define_setting(128, CODE)
    min_batches: Count = define_setting(5, CODE)
    epochs: Count = define_setting(100, CODE)
    patience: Count = define_setting(20, CODE)
    smoothing: Count = define_setting(10, CODE)
    init_scale: Positive = define_setting(2.6, CODE)
    restarts: Annotated[int, Field(ge=1, le=100)] = define_setting(2, CODE)
    relu_restarts: Annotated[int, Field(ge=1, le=100)] = define_setting(16, ASSUMED)
    snn_widths: Annotated[list[Width], Distinct] = define_setting([256, 512], ASSUMED)
    snn_depths: Annotated[list[Depth], Distinct] = define_setting([2, 4], ASSUMED)
    snn_lrs: Annotated[list[Positive], Distinct] = define_setting([0.01, 0.1], ASSUMED)
    snn_dropouts: Annotated[list[Dropout], Distinct] = define_setting([0.0, 0.05], ASSUMED)
    seed: Seed = define_setting(0, ASSUMED)


class Fairness(Section):
    """The learning rates and seeds of the fairness check."""

    lrs: Annotated[list[Positive], Distinct] = define_setting([1e-2, 1e-3, 1e-4], ASSUMED)
    seeds: Annotated[list[Seed], Distinct] = [0]


class Params(Section):
    """All the settings of one scale."""

    seeds: Annotated[list[Seed], Distinct] = [0, 1, 2, 3, 4]
    branches: Annotated[list[Width], Distinct] = define_setting(
        [2, 4, 8, 16, 32, 64, 128, 256], PAPER
    )
    stand_ins: bool = define_setting(False, PAPER)
    images: Images = Field(default_factory=Images)
    gaussian: Gaussian = Field(default_factory=Gaussian)
    transitions: Transitions = Field(default_factory=Transitions)
    uci: Uci = Field(default_factory=Uci)
    fairness: Fairness = Field(default_factory=Fairness)
    own_data: dict[Name, OwnData] | None = None
    experiments: dict[Name, Experiment] | None = None
    data: DataSettings = Field(default_factory=DataSettings)
    compute: Compute = Field(default_factory=Compute)
    dvc_results: Annotated[str, Field(pattern=r"^results(/[A-Za-z0-9_-]+)?$")] = "results"
    scales: dict[Name, dict[str, Any]] = {}
    # (section, name) -> error message, for each entry that `load_params` removed as invalid.
    _entry_errors: dict[tuple[str, str], str] = PrivateAttr(default_factory=dict)

    def list_entry_names(self, section: str) -> list[str]:
        """Return the names in `own_data` or `experiments`, including those of invalid entries."""
        invalid_names = [name for key, name in self._entry_errors if key == section]
        return [*(getattr(self, section) or {}), *invalid_names]

    def check_entry(self, section: str, name: str) -> None:
        """Raise DennError if `name` is an invalid entry of `own_data` or `experiments`."""
        if message := self._entry_errors.get((section, name)):
            raise DennError(message)

    @model_validator(mode="after")
    def _check_maxout_widths(self) -> Self:
        max_d = max(self.branches)
        for key, d, section, width in [
            ("branches", max_d, "images", self.images.width),
            ("branches", max_d, "transitions", self.transitions.width),
            ("images.maxout_d", self.images.maxout_d, "images", self.images.width),
        ]:
            if d > width:
                raise ValueError(
                    f"{key} has {d}, but may be at most {section}.width ({width}), "
                    "since Maxout's first layer has width / d units"
                )
        return self
