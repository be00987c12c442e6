"""The small data sets that scikit-learn bundles, which stand in for the real ones in the demo."""

import gzip
import importlib.util
from pathlib import Path

import numpy as np

from denn.core.errors import DennError
from denn.core.specs import DatasetSpec, SourceSpec
from denn.data import scaling, splits
from denn.data.resolver import FileResolver

FILE_NAMES = {
    "digits": "digits.csv.gz",
    "iris": "iris.csv",
    "wine": "wine_data.csv",
    "breast-cancer-wisc-diag": "breast_cancer.csv",
}


def read_source(source: SourceSpec, resolver: FileResolver) -> splits.Arrays:
    """Return the arrays of `sklearn.datasets.load_*`, without the seconds that its import takes."""
    package = importlib.util.find_spec("sklearn")
    if package is None or package.origin is None:
        raise DennError("the stand-in data needs scikit-learn; install denn[workflow]")
    path = Path(package.origin).parent / "datasets" / "data" / FILE_NAMES[source.name]
    if source.name == "digits":
        lines = gzip.decompress(path.read_bytes()).decode().splitlines()
        class_names = [str(digit) for digit in range(10)]
    else:
        header, *lines = path.read_text().splitlines()
        class_names = header.split(",")[2:]  # after the row count and the feature count
    table = np.loadtxt(lines, delimiter=",")
    return {"x": table[:, :-1], "y": table[:, -1].astype(int), "classes": np.array(class_names)}


def split_dataset(dataset: DatasetSpec, arrays: splits.Arrays) -> splits.Split:
    """Split by class, and scale as the data set that this one stands in for is scaled."""
    x, y = arrays["x"], arrays["y"]
    indices = splits.split_stratified(y)
    if dataset.name != "digits":
        training_rows = x[indices.train]
        fitted = scaling.create_standardization(training_rows.mean(0), training_rows.std(0))
    elif dataset.options.get("pixels"):
        fitted = scaling.create_division(16)
    else:
        fitted = scaling.PER_ROW
    return splits.create_scaled_split(
        x,
        y,
        indices,
        description=f"scikit-learn's copy; {splits.STRATIFIED_DESCRIPTION}",
        scaling=fitted,
        class_names=arrays["classes"].tolist(),
    )
