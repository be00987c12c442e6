"""Builds a network from its description. Wiring and weights follow torch's seed."""

import math

from torch import Tensor, nn

from denn.core.specs import LayerSpec, NetworkSpec
from denn.nn.layer import DendriticLinear
from denn.training.layers import Dense, Maxout, Selu, UnpooledMaxout

NORMS = {"batch": nn.BatchNorm1d, "layer": nn.LayerNorm}
ACTIVATIONS = {"relu": nn.ReLU, "selu": Selu}


def build_network(network: NetworkSpec, features: int, classes: int | None) -> nn.Sequential:
    """Return a block for each hidden layer, then the read-out unless `classes` is None."""
    blocks = []
    for layer in [*network.hidden, *([LayerSpec("dense", classes)] if classes else [])]:
        linear = _create_linear_layer(layer, features)
        # The authors store a dendritic layer as [width * d, inputs], which makes this its fan.
        fan = layer.width * layer.d if layer.kind == "dendritic" else features
        initialize_weight(linear.weight, network.init, network.init_scale, fan)
        block = nn.Sequential(linear)
        if layer.norm:
            block.append(NORMS[layer.norm](layer.width))
        if layer.activation:
            block.append(ACTIVATIONS[layer.activation]())
        if layer.dropout:
            dropout = nn.AlphaDropout if layer.activation == "selu" else nn.Dropout
            block.append(dropout(layer.dropout))
        blocks.append(block)
        features = layer.width * (layer.d if layer.kind == "maxout_unpooled" else 1)
    return nn.Sequential(*blocks)


def _create_linear_layer(layer: LayerSpec, features: int) -> Dense | DendriticLinear:
    if layer.kind == "dendritic":
        return DendriticLinear(features, layer.width, layer.d, str(layer.dendrite))
    if layer.kind == "dense":
        return Dense(features, layer.width)
    layer_class = {"maxout": Maxout, "maxout_unpooled": UnpooledMaxout}[layer.kind]
    return layer_class(features, layer.width, layer.d)


def initialize_weight(weight: Tensor, rule: str, scale: float, fan: int) -> None:
    """Fill `weight` by `rule`: uniform, truncated_normal, normal or lecun_normal."""
    if rule == "uniform":
        bound = scale * math.sqrt(3 / fan)
        nn.init.uniform_(weight, -bound, bound)
    elif rule == "truncated_normal":
        std = math.sqrt(scale / fan)
        nn.init.trunc_normal_(weight, std=std, a=-2 * std, b=2 * std)
    else:
        nn.init.normal_(weight, std={"normal": scale, "lecun_normal": math.sqrt(scale / fan)}[rule])
