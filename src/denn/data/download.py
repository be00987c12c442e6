"""Downloads one file over HTTP, with retries."""

import gzip
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

import requests
from tqdm import tqdm

from denn.core import files
from denn.data.resolver import DataIntegrityError

MAX_ATTEMPTS = 3
RETRY_DELAY_SECONDS = 2.0
TIMEOUT_SECONDS = 30
MAX_DOWNLOAD_BYTES = 10**9


def download_file[T](url: str, path: Path, read_verified: Callable[[Path], T]) -> T:
    """Return `read_verified` of the download, which is stored at `path` only if that succeeds."""
    with files.open_atomic(path) as file:
        for attempt in range(1, MAX_ATTEMPTS + 1):
            try:
                _stream_response(url, file, path.name)
                break
            except requests.RequestException as error:
                reason, is_transient = _classify_error(error)
                if attempt == MAX_ATTEMPTS or not is_transient:
                    raise DataIntegrityError(reason) from error
                time.sleep(RETRY_DELAY_SECONDS * attempt)
        file.flush()
        try:
            return read_verified(Path(file.name))
        except gzip.BadGzipFile as error:  # open_atomic would report this OSError as a failed write
            raise DataIntegrityError(str(error)) from error


def _stream_response(url: str, file: IO[bytes], file_name: str) -> None:
    file.seek(0)
    file.truncate()
    with requests.get(url, stream=True, timeout=TIMEOUT_SECONDS) as response:
        response.raise_for_status()
        if "text/html" in response.headers.get("Content-Type", ""):
            raise DataIntegrityError("the server returned an HTML page instead of the file")
        size = int(response.headers.get("Content-Length", 0)) or None
        with tqdm(desc=file_name, total=size, unit="B", unit_scale=True, mininterval=1) as progress:
            for chunk in response.iter_content(2**16):
                progress.update(file.write(chunk))
                if file.tell() > MAX_DOWNLOAD_BYTES:
                    raise DataIntegrityError(f"the response exceeds {MAX_DOWNLOAD_BYTES:,} bytes")


def _classify_error(error: requests.RequestException) -> tuple[str, bool]:
    """Return a description of `error`, and whether a retry may succeed."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        status = error.response.status_code
        return f"HTTP {status}", status >= 500 or status == 429
    if isinstance(error, requests.exceptions.SSLError):
        return "the server's certificate could not be verified", False
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the response was truncated", True
    return "the connection failed or timed out", True
