"""Infers each image's class and part from the directories that hold it."""

import os
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from denn.core.errors import DennError
from denn.data import search, spelling, splits

TRAIN, VAL, TEST = range(3)
PARTS_BY_WORD = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VAL),
    **dict.fromkeys(("test", "testing"), TEST),
}


@dataclass(frozen=True)
class ImageLayout:
    """`labels` and `parts` have one entry for each image in a class directory, in path order."""

    class_names: list[str]
    labels: dict[Path, int]
    parts: list[int]
    excluded: dict[str, str]  # the reason, by path pattern


def infer_layout(root: Path, paths: list[Path]) -> ImageLayout:
    """Assign the images `paths` below `root` to classes and parts, or raise DennError."""
    part_directories = _find_part_directories(root, paths)
    class_parts = {
        class_directory: part
        for directory, part in part_directories.items()
        for class_directory in _list_class_directories(root, directory)
    }
    class_depth = len(next(iter(class_parts)).parts)
    class_directories = {
        path: Path(*path.parts[:class_depth]) for path in paths if len(path.parts) > class_depth
    }
    image_counts = Counter(class_directories.values())
    for directory in class_parts:
        if not image_counts[directory]:
            raise _create_layout_error(root, f"{_decode_path(directory)} holds no image")

    names = {directory: _decode_path(directory.name) for directory in class_parts}
    training_counts: dict[str, int] = {}
    for directory, part in class_parts.items():
        if part == TRAIN:
            name = names[directory]
            training_counts[name] = training_counts.get(name, 0) + image_counts[directory]
    if conflict := spelling.find_spelling_conflict(names.values()):
        raise DennError(
            f"{root}: the class directories {conflict[0]!r} and {conflict[1]!r} "
            f"{spelling.describe_difference(*conflict)}; merge or rename them"
        )
    if len(training_counts) == 1:
        raise _create_layout_error(root, f"its only class is {next(iter(training_counts))!r}")
    splits.check_class_counts(str(root), training_counts)
    for directory, name in names.items():
        if name not in training_counts:
            raise DennError(f"{_decode_path(directory)} is a class with no training images")

    labels = {name: label for label, name in enumerate(training_counts)}
    loose_counts = Counter(path.parent for path in paths if path not in class_directories)
    return ImageLayout(
        class_names=list(labels),
        labels={path: labels[names[directory]] for path, directory in class_directories.items()},
        parts=[class_parts[directory] for directory in class_directories.values()],
        excluded={
            _decode_path(directory / "*"): f"{count:,} images outside any class directory"
            for directory, count in loose_counts.items()
        },
    )


def _find_part_directories(root: Path, paths: list[Path]) -> dict[Path, int]:
    """Return the part that each directory of class directories holds."""
    directories = _list_class_directories(root, root)
    parts = {path: part for path in directories if (part := _parse_part(path.name)) is not None}
    distinct_parts = set(parts.values())
    if TRAIN in distinct_parts and len(distinct_parts) == len(directories):
        return parts

    # "train" may also be a class, beside "bus"; it then holds images and has no sibling "test".
    image_parents = {path.parent for path in paths}
    has_nested_training = any(
        part == TRAIN and path not in image_parents for path, part in parts.items()
    )
    if has_nested_training or (TRAIN in distinct_parts and len(distinct_parts) > 1):
        found = ", ".join(f"{_decode_path(path.name)}/" for path in directories[:12])
        raise _create_layout_error(root, f"it mixes splits with other directories: {found}")
    if len(directories) > 1 and image_parents.isdisjoint(directories):
        shared = set.intersection(
            *({inner.name for inner in _list_subdirectories(path)} for path in directories)
        )
        if len(shared) > 1:
            found = ", ".join(f"{_decode_path(name)}/" for name in sorted(shared)[:12])
            raise _create_layout_error(
                root, f"each of its directories holds {found}, so either level may be the classes"
            )
    return {root: TRAIN}


def _parse_part(directory_name: str) -> int | None:
    """Return the part that a name such as "Train" or "seg_test" denotes, if any."""
    words = re.findall("[a-z]+", directory_name.casefold())
    return next((PARTS_BY_WORD[word] for word in words if word in PARTS_BY_WORD), None)


def _list_class_directories(root: Path, directory: Path) -> list[Path]:
    if not (subdirectories := _list_subdirectories(directory)):
        raise _create_layout_error(root, f"{_decode_path(directory)} has no class directories")
    return subdirectories


def _list_subdirectories(directory: Path) -> list[Path]:
    entries = (entry for entry in os.scandir(directory) if not search.is_hidden(entry.name))
    return sorted(directory / entry.name for entry in entries if entry.is_dir())


def _decode_path(path: Path | str) -> str:
    """Return `path` as valid Unicode, with escapes for any bytes that are not UTF-8."""
    return unicodedata.normalize("NFC", os.fsencode(path).decode(errors="backslashreplace"))


def _create_layout_error(root: Path, cause: str) -> DennError:
    return DennError(
        f"{root}: {cause}. The expected layout is {root}/<class>/<image>, or "
        f"{root}/train/<class>/<image> with optional val/<class>/ and test/<class>/"
    )
