"""A user's table: delimited text, an .xlsx workbook or a Parquet file."""

import functools
import json
from pathlib import Path

import numpy as np

from denn.core.errors import DennError
from denn.core.specs import DatasetSpec, SourceSpec
from denn.data import search, splits
from denn.data.content_hash import ContentHash
from denn.data.resolver import FileResolver
from denn.data.tables import encoding, formats, header, schema
from denn.data.tables.options import TableOptions


def read_source(source: SourceSpec, resolver: FileResolver) -> splits.Arrays:
    """Return the parsed features and labels, and a JSON description of the columns."""
    settings = dict(source.options)
    path, planned_hash = Path(settings.pop("path")), settings.pop("content")
    content_hash = ContentHash(path)
    content = content_hash.read_file(search.validate_table_path(path))
    content_hash.verify_unchanged(planned_hash)
    options = TableOptions(**settings)
    table = schema.parse_columns(formats.parse_table(content, str(path), options), options)
    description = {
        "format": splits.PREPROCESSING_FORMAT,
        "kind": "table",
        "class_names": table.class_names,
        "label": table.label,
        "columns": table.features,
        "excluded": table.excluded,
        "missing_markers": options.missing_markers,
        "missing_category_markers": options.missing_category_markers,
    }
    return {"x": table.x, "y": table.y, "description": np.array(json.dumps(description))}


def split_dataset(dataset: DatasetSpec, arrays: splits.Arrays) -> splits.Split:
    """Split by class, and fit the preprocessing on the training rows alone."""
    from denn.data.tables import fitting  # imports scikit-learn, which `read_source` does not need

    x, y = arrays["x"], arrays["y"]
    preprocessing = json.loads(arrays["description"].item())
    indices = splits.split_stratified(y)

    is_usable = ~np.isnan(x)[indices.train].all(axis=0)
    features = []
    for feature, usable in zip(preprocessing["columns"], is_usable, strict=True):
        if usable:
            features.append(feature)
        else:
            preprocessing["excluded"][feature["name"]] = "it has no values in the training rows"
    if not features:
        raise DennError(f"{dataset.name}: no feature column has a value in the training rows")
    x, preprocessing["columns"] = x[:, is_usable], features

    scalar_indices = []
    for index, feature in enumerate(features):
        if feature["type"] == "categorical":
            x[:, index] = fitting.fit_categorical_feature(feature, x[:, index], indices.train)
        else:
            scalar_indices.append(index)
    preprocessing["scaling"] = fitting.fit_scalar_features(
        [features[index] for index in scalar_indices], x[np.ix_(indices.train, scalar_indices)]
    )

    feature_count = sum(map(encoding.count_outputs, features))
    if feature_count > header.MAX_COLUMNS or feature_count * len(y) > splits.MAX_VALUES:
        raise DennError(
            f"{dataset.name} has {len(y):,} rows of {feature_count:,} features after encoding; the "
            f"limits are {header.MAX_COLUMNS:,} features and {splits.MAX_VALUES:,} values, so list "
            "some columns under `ignore`"
        )
    transform = functools.partial(encoding.encode_rows, preprocessing)
    return splits.Split(x, y, indices, splits.STRATIFIED_DESCRIPTION, preprocessing, transform)
