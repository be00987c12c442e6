"""A user's images, in a directory for each class."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from denn.core.errors import DennError
from denn.core.logging import ProgressLogger
from denn.core.specs import DatasetSpec, SourceSpec
from denn.data import scaling, search, splits
from denn.data.content_hash import ContentHash
from denn.data.image_layout import infer_layout
from denn.data.pixels import decode_image
from denn.data.resolver import FileResolver


def read_source(source: SourceSpec, resolver: FileResolver) -> splits.Arrays:
    """Return each image as a row of RGB pixels, with its label and its given part."""
    root, size = Path(source.options["path"]), source.options["size"]
    paths = search.list_dataset_images(root)
    layout = infer_layout(root, paths)
    row_count, feature_count = len(layout.labels), 3 * size**2
    if row_count * feature_count > splits.MAX_VALUES:
        raise DennError(f"{root} gives more than {splits.MAX_VALUES:,} values; lower `size`")
    pixel_format = _get_pixel_format(size)
    x = np.empty((row_count, feature_count), np.uint8)
    content_hash, progress = ContentHash(root), ProgressLogger(source.name, 10)
    row = 0
    for path in paths:
        content = content_hash.read_file(path)
        if path in layout.labels:
            x[row] = decode_image(content, path, pixel_format)
            row += 1
            if row % 1000 == 0:
                progress.update(f"read {row:,} of {row_count:,} images")
    content_hash.verify_unchanged(source.options["content"])
    return {
        "x": x,
        "y": np.array(list(layout.labels.values())),
        "part": np.array(layout.parts),
        "classes": np.array(layout.class_names),
        "size": np.array(size),
        "excluded": np.array(json.dumps(layout.excluded)),
    }


def _get_pixel_format(size: int) -> dict[str, Any]:
    return {"size": size, "mode": "RGB", "channels_first": False}


def split_dataset(dataset: DatasetSpec, arrays: splits.Arrays) -> splits.Split:
    """Keep the given validation and test sets, and draw any other from the training images."""
    y, given = arrays["y"], splits.group_by_part(arrays["part"])
    has_val, has_test = len(given.val) > 0, len(given.test) > 0
    drawn = splits.split_stratified(
        y[given.train], val_fraction=0 if has_val else 0.1, test_fraction=0 if has_test else 0.2
    )
    indices = splits.SplitIndices(
        train=given.train[drawn.train],
        val=given.val if has_val else given.train[drawn.val],
        test=given.test if has_test else given.train[drawn.test],
    )
    description = {
        (False, False): splits.STRATIFIED_DESCRIPTION,
        (False, True): "the given test directory; 10% of each training class validates",
        (True, False): "the given validation directory; 20% of each training class is the test set",
        (True, True): "the given training, validation and test directories",
    }[has_val, has_test]
    split = splits.create_scaled_split(
        arrays["x"],
        y,
        indices,
        description=description,
        scaling=scaling.PER_ROW,
        class_names=arrays["classes"].tolist(),
        image=_get_pixel_format(int(arrays["size"])),
    )
    excluded = json.loads(arrays["excluded"].item())
    return dataclasses.replace(split, preprocessing=split.preprocessing | {"excluded": excluded})
