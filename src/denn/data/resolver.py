"""Resolves a published file to a verified copy, local or downloaded."""

import gzip
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from denn.core.errors import DennError
from denn.core.logging import log
from denn.core.paths import DOWNLOADS_DIRECTORY
from denn.data.search import Directories


class DataIntegrityError(DennError):
    """A copy of a published data set is incomplete, or fails its checksum."""


_INTEGRITY_ERRORS = (
    DataIntegrityError,
    EOFError,
    gzip.BadGzipFile,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True)
class FileResolver:
    """Tries local copies, then an earlier download, then each URL unless `offline`."""

    search_directories: Directories
    offline: bool
    downloads: Path = DOWNLOADS_DIRECTORY

    def resolve_file[T](
        self,
        dataset_name: str,
        urls: Sequence[str],
        local_paths: Sequence[Path],
        read_verified: Callable[[Path], T],
    ) -> T:
        """Return `read_verified(path)` for the first copy that raises no DataIntegrityError."""
        file_name = urls[0].rpartition("/")[2]
        download_path = self.downloads / dataset_name / file_name
        failures = [
            f"{path} is not a directory" for path in self.search_directories if not path.is_dir()
        ]
        for path in [*local_paths, download_path] if download_path.exists() else local_paths:
            try:
                return read_verified(path)
            except _INTEGRITY_ERRORS as error:
                failures.append(f"{path}: {error}")
        if self.offline or os.environ.get("DENN_OFFLINE", "").lower() not in ("", "0", "false"):
            failures.append("downloads are disabled (DENN_OFFLINE or data.offline)")
        else:
            from denn.data.download import download_file  # requests takes 0.3 s to import

            for url in urls:
                try:
                    return download_file(url, download_path, read_verified)
                except _INTEGRITY_ERRORS as error:
                    failures.append(f"{url}: {error}")
                    log.info("%s", failures[-1])
        raise DennError(
            f"{dataset_name} needs {file_name}: get it from {urls[0]} and put it in "
            f"datasets/{dataset_name}/, or in a directory listed in DENN_DATA.\n"
            f"Tried: {'; '.join(failures)}"
        )
