"""Creates the run specs of the protocol, with every setting resolved."""

import itertools
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from denn.core import code_hash
from denn.core.specs import DatasetSpec, LayerSpec, NetworkSpec, RunSpec, TrainingConfig
from denn.plan.catalogue import Figure
from denn.plan.models import BASELINES, MODELS, PAPER_DEPTH
from denn.plan.schema import Params

Variant = tuple[str, int | None]  # a model and its d
UCI_MODELS = ("denn", "snn", "relu")
UCI_SEED_STRIDE = 10_000  # between the training seeds of consecutive values of `uci.seed`
SNN_INIT = ("lecun_normal", 1.0)  # self-normalisation requires this initialisation


@dataclass(frozen=True)
class Hyperparameters:
    """The settings of one training run that an experiment's grid can vary, apart from d."""

    depth: int
    width: int
    lr: float
    final_lr: float
    batch_size: int
    epochs: int
    weight_decay: float
    dropout: float
    optimiser: str

    @classmethod
    def from_params(cls, params: Params, **overrides: Any) -> "Hyperparameters":
        """Return the values of the `images` section, with `overrides` applied."""
        images = params.images
        defaults: dict[str, Any] = {
            "depth": PAPER_DEPTH,
            "width": images.width,
            "lr": images.lr,
            "final_lr": images.final_lr,
            "batch_size": images.batch_size,
            "epochs": images.epochs,
            "weight_decay": 0.0,
            "dropout": 0.0,
            "optimiser": "adam",
        }
        return cls(**(defaults | overrides))

    @classmethod
    def from_config(cls, config: TrainingConfig) -> "Hyperparameters":
        """Return the values that `config` was created from."""
        layers = config.network.hidden
        # A Maxout network's first layer has width / d units of d kernels each.
        first_width = layers[0].width * (layers[0].d if layers[0].kind == "maxout" else 1)
        return cls(
            depth=len(layers),
            width=layers[1].width if len(layers) > 1 else first_width,
            lr=config.lr,
            final_lr=config.final_lr,
            batch_size=config.batch_size,
            epochs=config.epochs,
            weight_decay=config.weight_decay,
            dropout=layers[0].dropout,
            optimiser=config.optimiser,
        )


def list_sweep_variants(params: Params, *models: str) -> list[Variant]:
    """Return each model at each d of `params.branches`, or once if it has no branches."""
    return [
        (model, d)
        for model in models
        for d in (sorted(params.branches) if MODELS[model].has_branches else [None])
    ]


def list_default_variants(params: Params) -> list[Variant]:
    """Return DENN and Maxout at their default d, and the baselines."""
    variants: list[Variant] = [("denn", params.images.denn_d), ("maxout", params.images.maxout_d)]
    return variants + list_sweep_variants(params, *BASELINES)


def list_figure_runs(params: Params, figure: Figure, dataset: DatasetSpec) -> Iterator[RunSpec]:
    """Yield the runs that `figure` shows for `dataset`."""
    if figure.layout == "transitions":
        for variant in list_sweep_variants(params, "denn", "maxout", "maxout_unpooled", "relu"):
            yield _create_untrained_count_run(params, dataset, variant)
    elif figure.layout == "fairness":
        points = [Hyperparameters.from_params(params, lr=lr) for lr in params.fairness.lrs]
        variants = list_default_variants(params)
        for variant, seed, point in itertools.product(variants, params.fairness.seeds, points):
            yield create_training_run(params, dataset, variant, seed, point)
    else:
        point = Hyperparameters.from_params(params)
        if figure.layout == "accuracy_curves":
            variants = list_default_variants(params)
        else:
            variants = list_sweep_variants(params, figure.model, "maxout", *BASELINES)
        for variant, seed in itertools.product(variants, params.seeds):
            run = create_training_run(params, dataset, variant, seed, point)
            if figure.layout == "transitions_trained":
                run = _create_trained_count_run(params, run)
            yield run


def create_training_run(
    params: Params, dataset: DatasetSpec, variant: Variant, seed: int, point: Hyperparameters
) -> RunSpec:
    """Return the run that trains one network. Figures and experiments share equal runs by this."""
    model, d = variant
    layers = MODELS[model].create_layers(point.width, d or 1, point.depth, point.dropout)
    init, init_scale = SNN_INIT if model == "snn" else ("uniform", params.images.init_scale)
    config = TrainingConfig(
        network=NetworkSpec(layers, init, init_scale),
        optimiser=point.optimiser,
        lr=point.lr,
        final_lr=point.final_lr,
        batch_size=point.batch_size,
        epochs=point.epochs,
        seed=seed,
        weight_decay=point.weight_decay,
    )
    return _create_search_run(dataset, variant, seed, [config])


def create_uci_run(params: Params, dataset: DatasetSpec, model: str) -> RunSpec:
    """Return the run that searches `model`'s hyperparameter grid on one UCI task."""
    uci = params.uci
    configs = [
        TrainingConfig(
            network=network,
            optimiser=optimiser,
            lr=lr,
            final_lr=lr,
            batch_size=uci.batch_size,
            epochs=uci.epochs,
            seed=uci.seed * UCI_SEED_STRIDE + index,
            min_batches=uci.min_batches,
            patience=uci.patience,
            smoothing=uci.smoothing,
        )
        for index, (network, optimiser, lr) in enumerate(_iterate_uci_grid(params, model))
    ]
    return _create_search_run(dataset, (model, None), uci.seed, configs)


def _iterate_uci_grid(params: Params, model: str) -> Iterator[tuple[NetworkSpec, str, float]]:
    """Yield (network, optimiser, lr). The search breaks ties by the later entry, so d ascends."""
    uci = params.uci
    if model == "snn":
        axes = uci.snn_widths, uci.snn_depths, uci.snn_lrs, uci.snn_dropouts
        for width, depth, lr, dropout in itertools.product(*axes):
            layer = LayerSpec("dense", width, activation="selu", dropout=dropout)
            yield NetworkSpec((layer,) * depth, *SNN_INIT), "sgd", lr
        return
    dense_layer = LayerSpec("dense", uci.width, activation="relu")
    if model == "denn":
        branch_counts = sorted(params.branches * uci.restarts)
        second_layers = [LayerSpec("dendritic", uci.width, d, "max") for d in branch_counts]
    else:
        second_layers = [dense_layer] * uci.relu_restarts
    for layer in second_layers:
        yield NetworkSpec((dense_layer, layer), "truncated_normal", uci.init_scale), "adam", uci.lr


def _create_search_run(
    dataset: DatasetSpec, variant: Variant, seed: int, configs: list[TrainingConfig]
) -> RunSpec:
    settings = {"fits": [config.serialize() for config in configs]}
    code = code_hash.hash_run_code("train", settings)
    return RunSpec("train", dataset, *variant, seed, settings, code)


def _create_untrained_count_run(params: Params, dataset: DatasetSpec, variant: Variant) -> RunSpec:
    section, (model, d) = params.transitions, variant
    network = NetworkSpec(MODELS[model].hidden(section.width, d or 1), "normal", section.weight_std)
    settings = _create_count_settings(
        network, section.counter, section.points, section.trajectories
    )
    code = code_hash.hash_run_code("transitions", settings)
    return RunSpec("transitions", dataset, model, d, section.seed, settings, code)


def _create_trained_count_run(params: Params, parent: RunSpec) -> RunSpec:
    section, network = params.transitions, parent.fits[0].network
    is_piecewise_linear = not any(
        layer.norm == "layer" or layer.activation == "selu" for layer in network.hidden
    )
    counter = section.counter if is_piecewise_linear else "sampled"
    settings = _create_count_settings(
        network, counter, section.points, section.trained_trajectories
    )
    code = code_hash.hash_run_code("transitions", settings)
    return RunSpec(
        "transitions", parent.data, parent.model, parent.d, parent.seed, settings, code, parent
    )


def _create_count_settings(
    network: NetworkSpec, counter: str, point_count: int, trajectory_count: int
) -> dict[str, Any]:
    settings = {"network": asdict(network), "counter": counter, "trajectories": trajectory_count}
    if counter == "sampled":
        settings["points"] = point_count
    return settings
