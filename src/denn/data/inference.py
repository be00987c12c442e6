"""Applies stored preprocessing to new rows, so that a trained network can classify them."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from denn.core.errors import DennError
from denn.data.pixels import decode_image
from denn.data.scaling import apply_scaling
from denn.data.splits import PREPROCESSING_FORMAT, Preprocessing


def transform_inputs(preprocessing: Preprocessing, rows: Any) -> np.ndarray:
    """Convert raw `rows` to network inputs, exactly as the training rows were converted.

    Args:
        preprocessing: The content of a data set's preprocessing.json.
        rows: For a table, a DataFrame that has the feature columns in any order, or a 2-D array
            of them in the table's order. For images, a path or a sequence of paths, or an array
            of pixel values of shape [rows, size, size] (grey), [rows, size, size, 3] (colour) or
            [rows, features]. For any other data set, an array of shape [rows, features].

    Returns:
        A float32 array of shape [rows, features].

    Raises:
        DennError: A column or a file is missing, a value is invalid, or the shape is wrong.

    Example:
        >>> preprocessing = json.loads((run_directory / "preprocessing.json").read_text())
        >>> x = transform_inputs(preprocessing, pandas.read_csv("new_rows.csv"))
    """
    if preprocessing["format"] > PREPROCESSING_FORMAT:
        raise DennError(f"preprocessing format {preprocessing['format']} needs a newer denn")
    if preprocessing["kind"] == "table":
        from denn.data.tables import encoding, frames  # these import pandas

        features = encoding.encode_rows(preprocessing, frames.parse_rows(preprocessing, rows))
    else:
        features = apply_scaling(preprocessing["scaling"], _convert_to_matrix(preprocessing, rows))
    return np.ascontiguousarray(features, np.float32)


def _convert_to_matrix(preprocessing: Preprocessing, rows: Any) -> np.ndarray:
    feature_count, pixel_format = preprocessing["input_features"], preprocessing.get("image")
    if isinstance(rows, str | os.PathLike):
        rows = [rows]
    elif not hasattr(rows, "shape"):
        rows = list(rows)
    if len(rows) == 0:
        return np.empty((0, feature_count))
    is_sequence = getattr(rows, "ndim", 1) == 1  # iterating a DataFrame yields its column names
    if pixel_format and is_sequence and all(isinstance(row, str | os.PathLike) for row in rows):
        return np.stack([_read_image(Path(row).expanduser(), pixel_format) for row in rows])
    try:
        matrix = np.asarray(rows, np.float64)
    except (TypeError, ValueError) as error:
        raise DennError(f"rows must be an array of numbers: {error}") from error
    if pixel_format:
        size = pixel_format["size"]
        if matrix.shape[1:] == ((size, size, 3) if pixel_format["mode"] == "RGB" else (size, size)):
            if pixel_format["channels_first"]:
                matrix = matrix.transpose(0, 3, 1, 2)
            matrix = matrix.reshape(len(matrix), -1)
    if matrix.shape[1:] != (feature_count,):
        raise DennError(f"rows has shape {matrix.shape}, but must have (rows, {feature_count})")
    if not np.isfinite(matrix).all():
        raise DennError("rows contains NaN or infinity")
    return np.ascontiguousarray(matrix)


def _read_image(path: Path, pixel_format: dict[str, Any]) -> np.ndarray:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise DennError(f"cannot read the image {path}: {error.strerror}") from error
    return decode_image(content, path, pixel_format)
