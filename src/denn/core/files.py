"""Atomic file writes, and JSON files."""

import gzip
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from denn.core.errors import DennError


@contextmanager
def open_atomic(path: Path) -> Iterator[IO[bytes]]:
    """Open a temporary file that replaces `path` if the block exits without an exception."""
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary_path.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise DennError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        if temporary_path.exists():
            temporary_path.unlink()


def write_atomic(path: Path, content: bytes | str) -> None:
    """Write `content` to `path` atomically. Text is encoded as UTF-8."""
    with open_atomic(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    """Write `value` as JSON atomically, compressed if `path` ends in .gz."""
    text = json.dumps(value, indent=indent, allow_nan=False) + "\n"
    write_atomic(path, gzip.compress(text.encode(), mtime=0) if path.suffix == ".gz" else text)


def read_json(path: Path) -> Any:
    """Read a file of `write_json`, or raise DennError if it cannot be parsed."""
    try:
        content = path.read_bytes()
        return json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DennError(f"{path} is damaged; delete it, and it will be made again") from error
