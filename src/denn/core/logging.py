"""Logging: INFO and above to the console, and every level to log files."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

log = logging.getLogger("denn")
_HANDLERS_LOCK = threading.Lock()


def configure_logging(log_file: Path | None = None, console_level: int = logging.INFO) -> None:
    """Log to stderr from `console_level`, and to `log_file`, if given, at every level."""
    console = logging.StreamHandler(sys.stderr)
    console.setLevel(console_level)
    log.handlers, log.propagate = [console], False
    log.setLevel(logging.DEBUG)
    if log_file is not None:
        log.addHandler(_create_file_handler(log_file))


def _create_file_handler(path: Path) -> logging.Handler:
    path.parent.mkdir(parents=True, exist_ok=True)
    handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    return handler


@contextmanager
def log_thread_to_file(path: Path) -> Iterator[None]:
    """Append the messages of the calling thread to the file `path`."""
    handler, thread_id = _create_file_handler(path), threading.get_ident()
    handler.addFilter(lambda record: record.thread == thread_id)
    # Replace the list, since other threads may be iterating over it.
    with _HANDLERS_LOCK:
        log.handlers = [*log.handlers, handler]
    try:
        yield
    finally:
        with _HANDLERS_LOCK:
            log.handlers = [other for other in log.handlers if other is not handler]
        handler.close()


class ProgressLogger:
    """Logs every update at DEBUG, and one per `interval_seconds` at INFO."""

    def __init__(self, name: str, interval_seconds: float = 20) -> None:
        self._name, self._interval_seconds = name, interval_seconds
        self._last_info_time = time.monotonic()

    def update(self, message: str) -> None:
        """Log `message`, prefixed with the name."""
        is_due = time.monotonic() - self._last_info_time >= self._interval_seconds
        log.log(logging.INFO if is_due else logging.DEBUG, "%s: %s", self._name, message)
        if is_due:
            self._last_info_time = time.monotonic()


def format_duration(seconds: float) -> str:
    """Format a duration in seconds, minutes or hours, by its magnitude."""
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
