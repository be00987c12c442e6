"""The one progress line of a build."""

import sys
import threading
import time
from collections.abc import Iterable

from tqdm import tqdm

from denn.core.logging import format_duration
from denn.workflow.schedule import PendingRun

TERMINAL_INTERVAL_SECONDS = 2
LOG_INTERVAL_SECONDS = 60


class BuildProgress:
    """Counts the records that have appeared, which works for jobs on any machine."""

    def __init__(self, pending_runs: Iterable[PendingRun]) -> None:
        self._unfinished = list(pending_runs)
        self._run_count = len(self._unfinished)
        self._total_cost = self._sum_unfinished_costs()
        self._start_time = time.monotonic()

    def _sum_unfinished_costs(self) -> float:
        return sum(item.estimated_seconds for item in self._unfinished)

    def format_status(self) -> str:
        """Return the runs done, and the time left at the rate so far."""
        self._unfinished = [item for item in self._unfinished if not item.run.record_path.exists()]
        status = f"{self._run_count - len(self._unfinished)} of {self._run_count} runs done"
        remaining_cost = self._sum_unfinished_costs()
        if 0 < remaining_cost < self._total_cost:
            rate = (self._total_cost - remaining_cost) / (time.monotonic() - self._start_time)
            status += f", about {format_duration(remaining_cost / rate)} left"
        return status

    def display_until(self, stop_event: threading.Event) -> None:
        """Redraw the line on a terminal, or else print it once a minute, until the runs end."""
        is_terminal = sys.stderr.isatty()
        interval = TERMINAL_INTERVAL_SECONDS if is_terminal else LOG_INTERVAL_SECONDS
        with tqdm(bar_format="{desc}", disable=not is_terminal) as line:
            is_stopping = False
            while self._unfinished:
                status = self.format_status()
                line.set_description_str(status)
                if not is_terminal:
                    print(status, file=sys.stderr, flush=True)
                if is_stopping:
                    break
                is_stopping = stop_event.wait(interval)
