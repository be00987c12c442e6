"""Dendritic neural networks: the layer, and the workflow that reproduces the paper.

The public API is `DendriticLinear`, and `load_results`, `load_history` and `load_model` for the
workflow's runs. Invalid input raises `DennError`.
"""

from typing import TYPE_CHECKING, Any

from denn.core.errors import DennError

if TYPE_CHECKING:
    from denn.api.model import TrainedModel, load_model
    from denn.api.results import load_history, load_results
    from denn.nn.layer import DendriticLinear

__all__ = [
    "DendriticLinear",
    "DennError",
    "TrainedModel",
    "load_history",
    "load_model",
    "load_results",
]


def __getattr__(name: str) -> Any:
    # Imported on demand: planning and plotting must not import torch, nor the layer pandas.
    if name == "DendriticLinear":
        from denn.nn import layer

        return layer.DendriticLinear
    if name in ("load_results", "load_history"):
        from denn.api import results

        return getattr(results, name)
    if name in ("load_model", "TrainedModel"):
        from denn.api import model

        return getattr(model, name)
    raise AttributeError(f"module 'denn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
