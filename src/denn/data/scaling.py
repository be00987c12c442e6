"""Feature scaling. A scaling is a JSON object, so that it can be stored with a trained network."""

from typing import Any

import numpy as np

Scaling = dict[str, Any]
IDENTITY: Scaling = {"method": "identity"}
PER_ROW: Scaling = {"method": "per_row"}


def create_division(divisor: int) -> Scaling:
    """Return the scaling that divides every value by `divisor`."""
    return {"method": "divide", "divisor": divisor}


def create_standardization(mean: np.ndarray, std: np.ndarray) -> Scaling:
    """Return the scaling that subtracts `mean` from each row and divides it by `std`."""
    return {"method": "per_feature", "mean": mean.tolist(), "std": std.tolist()}


def apply_scaling(scaling: Scaling, x: np.ndarray) -> np.ndarray:
    """Return `x`, of shape [rows, features], scaled. Each row's result depends on it alone."""
    match scaling["method"]:
        case "identity":
            return x
        case "divide":
            return x / scaling["divisor"]
        case "per_feature":
            return (x - np.array(scaling["mean"])) / np.array(scaling["std"])
        case "per_row":
            # As tf.image.per_image_standardization, which the authors use.
            x = x.astype(np.float64)
            min_std = 1 / np.sqrt(x.shape[1])
            return (x - x.mean(1, keepdims=True)) / np.maximum(x.std(1, keepdims=True), min_std)
    raise ValueError(f"unknown scaling method {scaling['method']!r}")
