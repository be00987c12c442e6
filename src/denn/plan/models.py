"""The models. To add one, add an entry to MODELS; an experiment or a figure can then name it."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace

from denn.core.specs import LayerSpec

LayerFactory = Callable[[int, int], tuple[LayerSpec, ...]]  # (width, d) -> the hidden layers
PAPER_DEPTH = 2


@dataclass(frozen=True)
class Model:
    """A network architecture, and its style in figures."""

    label: str
    colour: str  # from Okabe and Ito's palette, and Paul Tol's
    marker: str
    hidden: LayerFactory  # the paper's two hidden layers
    has_branches: bool = True

    def create_layers(
        self, width: int, d: int, depth: int, dropout: float
    ) -> tuple[LayerSpec, ...]:
        """Return `depth` hidden layers, by repeating the paper's two.

        Maxout thus alternates width / d and width units, so each layer after the first has
        width² weights, as in every other model.
        """
        layers = self.hidden(width, d)
        if dropout:
            layers = tuple(replace(layer, dropout=dropout) for layer in layers)
        return tuple(itertools.islice(itertools.cycle(layers), depth))


def _make_dendritic_factory(dendrite: str) -> LayerFactory:
    return lambda width, d: (LayerSpec("dendritic", width, d, dendrite),) * PAPER_DEPTH


def _make_maxout_factory(first_kind: str) -> LayerFactory:
    return lambda width, d: (LayerSpec(first_kind, width // d, d), LayerSpec("maxout", width, d))


def _make_dense_factory(activation: str, norm: str | None = None) -> LayerFactory:
    return lambda width, _: (
        (LayerSpec("dense", width, norm=norm, activation=activation),) * PAPER_DEPTH
    )


MODELS = {
    "denn": Model("DENN", "#0072B2", "o", _make_dendritic_factory("max")),
    "denn_relu_mean": Model(
        "DENN (ReLU, mean)", "#56B4E9", "D", _make_dendritic_factory("relu_mean")
    ),
    "denn_relu_relu": Model(
        "DENN (two ReLUs)", "#332288", "P", _make_dendritic_factory("relu_relu")
    ),
    "maxout": Model("Maxout", "#D55E00", "s", _make_maxout_factory("maxout")),
    "maxout_unpooled": Model(
        "Maxout, unpooled (authors' code)", "#E69F00", "v", _make_maxout_factory("maxout_unpooled")
    ),
    "relu": Model("ReLU", "#000000", "^", _make_dense_factory("relu"), has_branches=False),
    "bn_relu": Model(
        "BN-ReLU", "#009E73", "<", _make_dense_factory("relu", "batch"), has_branches=False
    ),
    "ln_relu": Model(
        "LN-ReLU", "#CC79A7", ">", _make_dense_factory("relu", "layer"), has_branches=False
    ),
    "snn": Model("SNN", "#882255", "h", _make_dense_factory("selu"), has_branches=False),
}
BASELINES = ("relu", "bn_relu", "ln_relu")
# The unpooled Maxout network exists only to count transitions, in Figure A2.
TRAINABLE_MODELS = tuple(name for name in MODELS if name != "maxout_unpooled")


def format_model_label(model: str, d: int | None = None) -> str:
    """Return the model's display name, such as "DENN, d = 16"."""
    return MODELS[model].label + (f", d = {d}" if d else "")
