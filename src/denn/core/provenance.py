"""What produced a run: commit, library versions, processor, time and memory."""

import functools
import importlib.metadata
import json
import platform
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from denn.core.paths import get_template_directory


class RunTimer:
    """Measures a run's wall time and its thread's CPU time, summed over all its attempts."""

    def __init__(self) -> None:
        self._start_times = self._read_clocks()
        self.previous_durations = dict.fromkeys(self._start_times, 0.0)

    @staticmethod
    def _read_clocks() -> dict[str, float]:
        return {"seconds": time.monotonic(), "cpu_seconds": time.thread_time()}

    def read(self) -> dict[str, float]:
        """Return `seconds` and `cpu_seconds`, as a record's provenance stores them."""
        return {
            name: round(now - self._start_times[name] + self.previous_durations[name], 2)
            for name, now in self._read_clocks().items()
        }


def get_peak_memory_mb() -> int:
    """Return the peak resident memory of this process, in MiB."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak // (2**20 if sys.platform == "darwin" else 2**10)


@functools.cache
def get_environment() -> dict[str, Any]:
    """Return the commit, library versions and processor, as they were at the first call."""
    versions = {name: importlib.metadata.version(name) for name in ("torch", "numpy", "numba")}
    return {
        "commit": get_commit(),
        "versions": {"python": platform.python_version(), **versions},
        "cpu": _describe_processor(),
    }


def get_commit() -> str | None:
    """Return the commit of this code, with `+edits` if src/ differs from it, or None."""
    checkout = get_template_directory()
    if (checkout / ".git").exists() and shutil.which("git"):  # compute nodes often lack git
        git = ["git", "--no-optional-locks", "-C", str(checkout)]
        head = subprocess.run([*git, "rev-parse", "HEAD"], capture_output=True, text=True)
        if head.returncode:
            return None
        status = subprocess.run([*git, "status", "--porcelain", "src"], capture_output=True)
        return head.stdout.strip() + ("+edits" if status.stdout else "")
    for distribution in importlib.metadata.distributions(name="denn"):
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id")
    return None


def _describe_processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    entries = (line.partition(":") for line in lines)
    fields = {key.strip(): value.strip() for key, _, value in entries}
    if "model name" not in fields:
        return platform.machine()
    return (
        f"{fields['model name']} (family {fields.get('cpu family')}, model {fields.get('model')})"
    )
