"""MNIST and Fashion-MNIST, from IDX files, compressed or not."""

import functools
import gzip
import hashlib
import tempfile
from pathlib import Path

import numpy as np

from denn.core.specs import DatasetSpec, SourceSpec
from denn.data import mirrors, scaling, search, splits
from denn.data.resolver import DataIntegrityError, FileResolver

# In the order of torchvision's `resources`. Its MD5s are those of the .gz files, and would reject
# a recompressed copy such as Debian's, so these are of the decompressed content.
SHA256 = {
    "mnist": (
        "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    ),
    "fashion_mnist": (
        "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
        "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    ),
}
PIXEL_FORMAT = {"size": 28, "mode": "L", "channels_first": False}
TRAINING_ROW_COUNT = 60_000


def read_source(source: SourceSpec, resolver: FileResolver) -> splits.Arrays:
    """Verify the four files, and parse them with torchvision. Training rows come first."""
    dataset_class = mirrors.get_torchvision_class(source.name)
    with tempfile.TemporaryDirectory() as root:
        raw_directory = Path(root, dataset_class.__name__, "raw")
        raw_directory.mkdir(parents=True)
        for (file_name, _), sha256 in zip(
            dataset_class.resources, SHA256[source.name], strict=True
        ):
            stem = file_name.removesuffix(".gz")
            content = resolver.resolve_file(
                source.name,
                mirrors.list_idx_urls(source.name, file_name),
                search.find_files(
                    resolver.search_directories, stem, file_name, stem.replace("-idx", ".idx")
                ),
                functools.partial(read_verified, sha256=sha256, dataset_name=source.name),
            )
            (raw_directory / stem).write_bytes(content)
        parts = [dataset_class(root, train=is_training) for is_training in (True, False)]
    return {
        "x": np.concatenate([part.data.flatten(1).numpy() for part in parts]),
        "y": np.concatenate([part.targets.numpy() for part in parts]),
        "classes": np.array(dataset_class.classes),
    }


def read_verified(path: Path, sha256: str, dataset_name: str) -> bytes:
    """Return the decompressed content of `path`, which must have the digest `sha256`."""
    content = gzip.decompress(path.read_bytes()) if ".gz" in path.suffixes else path.read_bytes()
    if hashlib.sha256(content).hexdigest() != sha256:
        raise DataIntegrityError(f"its SHA-256 checksum is not that of {dataset_name}")
    return content


def split_dataset(dataset: DatasetSpec, arrays: splits.Arrays) -> splits.Split:
    """Keep the official test set, and validate on the first `validation` training images."""
    y, val_count = arrays["y"], dataset.options.get("validation", 0)
    val, train, test = np.split(np.arange(len(y)), [val_count, TRAINING_ROW_COUNT])
    description = "official"
    if val_count:
        description += f"; the first {val_count:,} training images validate"
    return splits.create_scaled_split(
        arrays["x"],
        y,
        splits.SplitIndices(train, val, test),
        description=description,
        scaling=scaling.create_division(255) if dataset.options.get("pixels") else scaling.PER_ROW,
        class_names=arrays["classes"].tolist(),
        image=PIXEL_FORMAT,
    )
