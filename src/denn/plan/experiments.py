"""Expands an entry of `experiments` into its runs."""

import itertools
from dataclasses import dataclass

from denn.core.errors import DennError
from denn.core.specs import RunSpec
from denn.plan import runs
from denn.plan.catalogue import TITLES
from denn.plan.datasets import DatasetRegistry
from denn.plan.fields import format_suggestion
from denn.plan.runs import Hyperparameters
from denn.plan.schema import Params
from denn.plan.schema_experiments import Experiment

MAX_RUN_COUNT = 20_000
BUILT_IN_DATASETS = tuple(name for name in TITLES if name != "digits")  # only a stand-in


@dataclass(frozen=True)
class Trial:
    """A run of an experiment, and the grid point that it was created from."""

    run: RunSpec
    point: Hyperparameters


def get_experiment(params: Params, name: str) -> Experiment:
    """Return the experiment `name`. Raise DennError if it or its data set is invalid."""
    params.check_entry("experiments", name)
    experiment = (params.experiments or {})[name]
    params.check_entry("own_data", experiment.dataset)
    dataset_names = [*BUILT_IN_DATASETS, *(params.own_data or {})]
    if experiment.dataset not in dataset_names:
        raise DennError(
            f"params.yaml: experiments.{name}.dataset: unknown data set {experiment.dataset!r}"
            f"{format_suggestion(experiment.dataset, dataset_names)}; "
            f"allowed: {', '.join(BUILT_IN_DATASETS)}, or an entry of own_data"
        )
    return experiment


def list_trials(params: Params, datasets: DatasetRegistry, name: str) -> list[Trial]:
    """Return a trial for each model, d, grid point and seed of the experiment `name`."""
    experiment = get_experiment(params, name)
    branches = experiment.grid.branches or params.branches
    variants = runs.list_sweep_variants(
        params.model_copy(update={"branches": branches}), *experiment.models
    )
    axes = experiment.grid.get_axes()
    points = [
        Hyperparameters.from_params(params, **dict(zip(axes, values, strict=True)))
        for values in itertools.product(*axes.values())
    ]

    run_count = len(variants) * len(points) * len(params.seeds)
    if run_count > MAX_RUN_COUNT:
        raise DennError(
            f"params.yaml: experiments.{name}: has {run_count:,} runs ({len(points):,} grid points "
            f"× {len(variants)} pairs of model and d × {len(params.seeds)} seeds), but the limit "
            f"is {MAX_RUN_COUNT:,}"
        )
    min_width = min(point.width for point in points)
    if "maxout" in experiment.models and max(branches) > min_width:
        raise DennError(
            f"params.yaml: experiments.{name}: branches has {max(branches)}, but may be at most "
            f"width ({min_width}), since Maxout's first layer has width / d units; "
            "set grid.branches or grid.width"
        )

    dataset = datasets.get_training_dataset(experiment.dataset)
    return [
        Trial(runs.create_training_run(params, dataset, variant, seed, point), point)
        for variant, point, seed in itertools.product(variants, points, params.seeds)
    ]
