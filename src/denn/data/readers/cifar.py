"""CIFAR-10 and CIFAR-100, from the official archives or from class directories of images."""

import functools
import hashlib
import tarfile
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from denn.core.errors import DennError
from denn.core.logging import ProgressLogger
from denn.core.specs import DatasetSpec, SourceSpec
from denn.data import mirrors, scaling, search, splits
from denn.data.readers import cifar_classes
from denn.data.resolver import DataIntegrityError, FileResolver

ROW_COUNTS = {"train": 50_000, "test": 10_000}
PIXEL_FORMAT = {"size": 32, "mode": "RGB", "channels_first": True}


def read_source(source: SourceSpec, resolver: FileResolver) -> splits.Arrays:
    """Return the verified images as rows of three colour planes. Training rows come first."""
    name = source.name
    if source.options["origin"] == "archive":
        dataset_class = mirrors.get_torchvision_class(name)
        return resolver.resolve_file(
            name,
            [dataset_class.url],
            search.find_cifar_archives(name, resolver.search_directories),
            functools.partial(_read_archive, dataset_class),
        )
    failure = (
        f"no directory in DENN_DATA or data.folders holds {name} as train/<class>/, test/<class>/"
    )
    for directory in search.find_cifar_directories(name, resolver.search_directories):
        try:
            return _read_class_directories(name, directory)
        except DataIntegrityError as error:
            failure = str(error)
    raise DennError(failure)


def _read_archive(dataset_class: Any, path: Path) -> splits.Arrays:
    from torchvision.datasets.utils import check_integrity

    checksums = dict([*dataset_class.train_list, *dataset_class.test_list])
    checksums[dataset_class.meta["filename"]] = dataset_class.meta["md5"]
    # torchvision unpickles these files. A private copy cannot change between check and use.
    with tempfile.TemporaryDirectory() as root:
        batch_directory = Path(root, dataset_class.base_folder)
        batch_directory.mkdir()
        for file_name, content in _read_members(path, checksums):
            (batch_directory / file_name).write_bytes(content)
        for file_name, md5 in checksums.items():
            if not check_integrity(batch_directory / file_name, md5):
                raise DataIntegrityError(f"{file_name} is missing or has the wrong checksum")
        parts = [dataset_class(root, train=is_training) for is_training in (True, False)]
    return {
        "x": np.concatenate([part.data.transpose(0, 3, 1, 2).reshape(-1, 3072) for part in parts]),
        "y": np.concatenate([part.targets for part in parts]),
        "official_order": np.array(True),
    }


def _read_members(path: Path, file_names: Collection[str]) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each of `file_names` in the tar file or directory `path`."""
    if path.is_dir():
        for file_name in file_names:
            if (path / file_name).is_file():
                yield file_name, (path / file_name).read_bytes()
        return
    with tarfile.open(path) as archive:
        for member in archive:
            file_name = Path(member.name).name
            if file_name in file_names and member.isfile():
                yield file_name, archive.extractfile(member).read()  # type: ignore[union-attr]


def _read_class_directories(dataset_name: str, directory: Path) -> splits.Arrays:
    checksums = cifar_classes.load_checksums(dataset_name)
    class_count = len(checksums)
    paths = {
        (part, class_name): _list_class_images(
            directory / part / class_name, row_count // class_count
        )
        for part, row_count in ROW_COUNTS.items()
        for class_name in checksums
    }
    images: dict[str, list[bytes]] = {part: [] for part in ROW_COUNTS}
    progress = ProgressLogger(dataset_name, 10)
    for label, (class_name, checksum) in enumerate(checksums.items()):
        # Sorted by content, so that the result is independent of the file names.
        pixels = {part: sorted(map(_read_planes, paths[part, class_name])) for part in ROW_COUNTS}
        if compute_class_checksum(pixels["train"] + pixels["test"]) != checksum:
            raise DataIntegrityError(
                f"the images of class {class_name} in {directory} are not those of {dataset_name}"
            )
        for part in ROW_COUNTS:
            images[part] += pixels[part]
        progress.update(f"read {label + 1} of {class_count} classes")
    x = np.frombuffer(b"".join(images["train"] + images["test"]), np.uint8).reshape(-1, 3072)
    y = np.concatenate([np.arange(count) * class_count // count for count in ROW_COUNTS.values()])
    order = np.arange(len(x))
    np.random.RandomState(0).shuffle(order[: ROW_COUNTS["train"]])
    return {"x": x[order], "y": y[order], "official_order": np.array(False)}


def compute_class_checksum(images: list[bytes]) -> str:
    """Return the checksum of one class, as cifar_classes.csv lists it."""
    return hashlib.sha256(b"".join(images)).hexdigest()[:16]


def _list_class_images(directory: Path, expected_count: int) -> list[Path]:
    if not directory.is_dir():
        raise DataIntegrityError(f"the class directory {directory} is missing")
    if len(paths := search.list_dataset_images(directory)) != expected_count:
        raise DataIntegrityError(f"{directory} holds {len(paths)} images, not {expected_count}")
    return paths


def _read_planes(path: Path) -> bytes:
    """Return the pixels in the archives' order: the red plane, then green, then blue."""
    try:
        with Image.open(path) as image:
            if image.size != (32, 32):
                raise DataIntegrityError(f"{path} is {image.width}×{image.height}, not 32×32")
            return b"".join(plane.tobytes() for plane in image.convert("RGB").split())
    except OSError as error:
        raise DataIntegrityError(f"{path} is not a readable image") from error


def split_dataset(dataset: DatasetSpec, arrays: splits.Arrays) -> splits.Split:
    """Keep the official test set, and validate on the last `validation` training images."""
    y, val_count = arrays["y"], dataset.options["validation"]
    boundaries = [ROW_COUNTS["train"] - val_count, ROW_COUNTS["train"]]
    if arrays["official_order"]:
        description = f"official; the last {val_count:,} training images validate"
    else:
        description = (
            f"class folders, shuffled with a fixed seed; {val_count:,} training images validate, "
            "which are not the authors'"
        )
    return splits.create_scaled_split(
        arrays["x"],
        y,
        splits.SplitIndices(*np.split(np.arange(len(y)), boundaries)),
        description=description,
        scaling=scaling.PER_ROW,
        class_names=list(cifar_classes.load_checksums(dataset.name)),
        image=PIXEL_FORMAT,
    )
