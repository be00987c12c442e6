"""Finds data files by name in the user's directories, at any depth."""

import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from denn.core.errors import DennError
from denn.data.readers import cifar_classes

Directories = tuple[Path, ...]
DirectoryEntry = tuple[Path, list[str], list[str]]  # path, subdirectory names, file names

# The archive's stem and its first batch. Planning needs them, and must not import torchvision.
CIFAR_FILE_NAMES = {
    "cifar10": ("cifar-10-python", "data_batch_1"),
    "cifar100": ("cifar-100-python", "train"),
}
# Pillow registers these formats, but decodes them only with an external program or not at all.
UNDECODABLE_FORMATS = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}
# These are listed as images so that they cause an error, and are not silently skipped.
UNSUPPORTED_IMAGE_SUFFIXES = {".cr2", ".dcm", ".dng", ".heic", ".heif", ".jxl", ".nef"}
MAX_TABLE_BYTES = 500 * 10**6
MAX_IMAGES = 200_000


def get_search_directories(configured: Sequence[str]) -> Directories:
    """Return the directories in DENN_DATA, followed by those in `configured`."""
    names = [*os.environ.get("DENN_DATA", "").split(os.pathsep), *configured]
    return tuple(Path(name).expanduser() for name in names if name)


def is_hidden(name: str) -> bool:
    """Return whether `name` is a dot file or the metadata directory of a macOS archive."""
    return name.startswith(".") or name == "__MACOSX"


def clear_cache() -> None:
    """Discard the cached directory listings, so that the next search sees new files."""
    _scan_directories.cache_clear()


@functools.cache
def _scan_directories(roots: Directories) -> list[DirectoryEntry]:
    entries, visited = [], set()
    for root in roots:
        for directory, subdirectories, file_names in os.walk(root, followlinks=True):
            if (real_path := os.path.realpath(directory)) in visited:
                subdirectories.clear()
                continue
            visited.add(real_path)
            subdirectories[:] = sorted(name for name in subdirectories if not is_hidden(name))
            entries.append((Path(directory), list(subdirectories), sorted(file_names)))
            if {"train", "test"} <= set(subdirectories) and _is_cifar(Path(directory)):
                # Listing its 60,000 images would slow down every dry run.
                subdirectories.remove("train")
                subdirectories.remove("test")
    return entries


def find_files(roots: Directories, *names: str) -> list[Path]:
    """Return every file below `roots` that has one of `names`."""
    return [
        directory / name
        for directory, _, file_names in _scan_directories(roots)
        for name in names
        if name in file_names
    ]


def find_cifar_archives(dataset_name: str, roots: Directories) -> list[Path]:
    """Return the directories that hold an extracted official archive, then the archives."""
    stem, first_batch = CIFAR_FILE_NAMES[dataset_name]
    extracted = [path.parent for path in find_files(roots, first_batch)]
    if dataset_name == "cifar100":
        extracted = [directory for directory in extracted if (directory / "test").is_file()]
    return extracted + find_files(roots, f"{stem}.tar.gz", f"{stem}.tar", f"{stem}.tgz")


def _is_cifar(directory: Path, dataset_names: Sequence[str] = tuple(CIFAR_FILE_NAMES)) -> bool:
    """Return whether `directory`/train has most of the classes of one of `dataset_names`."""
    found = {path.name for path in (directory / "train").iterdir()}
    class_sets = (set(cifar_classes.load_checksums(name)) for name in dataset_names)
    return any(2 * len(found & expected) > len(expected) for expected in class_sets)


def find_cifar_directories(dataset_name: str, roots: Directories) -> list[Path]:
    """Return the directories that hold `dataset_name` as train/<class>/ and test/<class>/."""
    return [
        directory
        for directory, subdirectories, _ in _scan_directories(roots)
        if {"train", "test"} <= set(subdirectories) and _is_cifar(directory, [dataset_name])
    ]


def find_uci_archives(roots: Directories) -> list[Path]:
    """Return every zip file, since any may hold UCI tasks, then the directories that hold some."""
    zip_paths = [
        directory / name
        for directory, _, file_names in _scan_directories(roots)
        for name in file_names
        if name.lower().endswith(".zip") and not is_hidden(name)
    ]
    return zip_paths + sorted({path.parents[1] for path in find_files(roots, "labels_py.dat")})


def validate_table_path(path: Path) -> Path:
    """Return `path`, or raise DennError unless it is a file within the size limit."""
    if not path.is_file():
        raise DennError(f"own_data: there is no file {path}")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise DennError(f"{path} is larger than the limit of {MAX_TABLE_BYTES // 10**6} MB")
    return path


@functools.cache
def get_image_suffixes() -> frozenset[str]:
    """Return the lower-case suffixes of the files that count as images."""
    from PIL import Image  # planning needs Pillow only for a user's images

    registered = Image.registered_extensions()
    decodable = Image.OPEN.keys() - UNDECODABLE_FORMATS
    suffixes = {suffix for suffix, name in registered.items() if name in decodable}
    return frozenset(suffixes | UNSUPPORTED_IMAGE_SUFFIXES)


def list_dataset_images(directory: Path) -> list[Path]:
    """Return the image files at any depth below `directory`, sorted by path."""
    if not directory.is_dir():
        raise DennError(f"own_data: there is no directory {directory}")
    paths = []
    for path in _walk_images(directory, ancestors=frozenset()):
        paths.append(path)
        if len(paths) > MAX_IMAGES:
            raise DennError(f"{directory} holds more than the limit of {MAX_IMAGES:,} images")
    return paths


def _walk_images(directory: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    if (real_path := directory.resolve()) in ancestors:
        raise DennError(f"{directory} is a symbolic link to a directory that contains it")
    for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
        if is_hidden(entry.name):
            continue
        path = directory / entry.name
        if entry.is_dir():
            yield from _walk_images(path, ancestors | {real_path})
        elif path.suffix.lower() in get_image_suffixes():
            yield path
