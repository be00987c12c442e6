"""The hash that identifies a user's files, computed when planning and again when reading."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from denn.core.errors import DennError


class ContentHash:
    """SHA-256 of the contents of files and of their paths relative to `root`."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._digest = hashlib.sha256()

    def read_file(self, path: Path) -> bytes:
        """Return the content of `path`, and add it to the hash."""
        content = path.read_bytes()
        self.add_digest(path, hashlib.sha256(content).digest())
        return content

    def add_digest(self, path: Path, file_digest: bytes) -> None:
        """Add the file `path`, whose content has the SHA-256 `file_digest`."""
        self._digest.update(os.fsencode(path.relative_to(self._root).as_posix()))
        self._digest.update(file_digest)

    def hexdigest(self) -> str:
        """Return the hash of the files read so far."""
        return self._digest.hexdigest()

    def verify_unchanged(self, planned_hash: str) -> None:
        """Raise DennError unless the files read so far have the hash `planned_hash`."""
        if self.hexdigest() != planned_hash:
            raise DennError(
                f"{self._root} was modified after the build was planned; run the command again"
            )


def hash_files(root: Path, paths: Iterable[Path]) -> str:
    """Return the ContentHash of `paths`."""
    content_hash = ContentHash(root)
    for path in paths:
        with path.open("rb") as file:
            content_hash.add_digest(path, hashlib.file_digest(file, "sha256").digest())
    return content_hash.hexdigest()
