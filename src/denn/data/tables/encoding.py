"""Applies a table's fitted preprocessing to parsed rows."""

import numpy as np

from denn.data.scaling import apply_scaling
from denn.data.splits import Preprocessing
from denn.data.tables.values import Feature


def count_outputs(feature: Feature) -> int:
    """Return the number of network inputs that `feature` is encoded as."""
    if feature["type"] == "categorical":
        return len(feature["categories"])
    return 1 + 2 * len(feature.get("periods", ()))


def encode_rows(preprocessing: Preprocessing, x: np.ndarray) -> np.ndarray:
    """Return the network inputs for `x`, which has a column for each of the table's features.

    The standardised numbers, booleans and dates come first, in the table's order. The sine and
    cosine of each date's periods follow, and then the one-hot categories.
    """
    features = preprocessing["columns"]
    scalar_indices = [index for index, feature in enumerate(features) if "fill" in feature]
    scalars = x[:, scalar_indices]
    fill = [features[index]["fill"] for index in scalar_indices]
    scalars = np.where(np.isnan(scalars), fill, scalars)
    blocks = [apply_scaling(preprocessing["scaling"], scalars)]
    for position, index in enumerate(scalar_indices):
        for period in features[index].get("periods", ()):
            angle = 2 * np.pi * (scalars[:, position] % period) / period
            blocks.append(np.stack([np.sin(angle), np.cos(angle)], axis=1))
    for index, feature in enumerate(features):
        if feature["type"] == "categorical":
            blocks.append(x[:, index, None] == np.arange(len(feature["categories"])))
    return np.hstack(blocks)
