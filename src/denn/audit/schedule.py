"""Divides an audit's time between groups of runs."""

import random
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from denn.audit.agreement import Comparison, compare_replay, has_first_epoch_power
from denn.audit.reference import ReferenceRun, RunGroup
from denn.core.logging import log

if TYPE_CHECKING:
    from denn.audit.replay import Replayer

MIN_TIME_SLICES = 4  # so one run gets at most a quarter of the remaining time
INITIAL_SLOWDOWN = 4.0  # of this machine against a record's, as assumed before any grid overruns
FIRST_DATASETS = ("fashion_mnist", "mnist", "uci")  # the quickest to prepare


def shuffle_runs(runs: list[ReferenceRun], generator: random.Random) -> list[ReferenceRun]:
    """Return `runs` in random order, with a DENN first and runs without power last."""
    shuffled = generator.sample(runs, len(runs))
    weak = [item for item in shuffled if item.is_single_fit and not has_first_epoch_power(item)]
    strong = [item for item in shuffled if item not in weak]
    first_denn = [item for item in strong if item.run.model == "denn"][:1]
    return list(dict.fromkeys(first_denn + strong + weak))


class Scheduler:
    """Replays one run at a time until `deadline`, a value of `time.monotonic`.

    Each data set is selected once, then each group, then the group that has used the least time.
    """

    def __init__(
        self, replayer: "Replayer", groups: list[RunGroup], seed: int, deadline: float
    ) -> None:
        generator = random.Random(seed)
        ordered = [group for name in FIRST_DATASETS for group in groups if group.dataset == name]
        ordered += [group for group in groups if group.dataset not in FIRST_DATASETS]
        self._queues = {group: shuffle_runs(group.runs, generator) for group in ordered}
        self._seconds_used = dict.fromkeys(ordered, 0.0)
        self._visited: set[RunGroup] = set()
        self._replayer, self._deadline, self._slowdown = replayer, deadline, INITIAL_SLOWDOWN

    def iterate_comparisons(self) -> Iterator[Comparison]:
        """Yield the outcome of each replay, until no pending run fits in the remaining time."""
        while selection := self._select_run():
            group, reference = selection
            if not self._replayer.prepare_data(reference):
                self._dequeue_run(reference)
                continue
            start, slice_seconds = time.monotonic(), self._compute_slice_seconds()
            replay = self._replayer.replay_run(reference, start + slice_seconds, self._deadline)
            seconds = time.monotonic() - start
            self._seconds_used[group] += seconds
            self._visited.update(self._dequeue_run(reference))
            if replay:
                yield compare_replay(reference, replay)
            else:
                log.info("%s: abandoned after %.0f s", reference.display_name, seconds)
                self._slowdown = max(self._slowdown, 2 * seconds / _get_recorded_seconds(reference))

    def _dequeue_run(self, reference: ReferenceRun) -> list[RunGroup]:
        """Remove `reference` from every queue, and return the groups that had it."""
        groups = [group for group, queue in self._queues.items() if reference in queue]
        for group in groups:
            self._queues[group].remove(reference)
        return groups

    def _compute_slice_seconds(self) -> float:
        pending = {group: queue for group, queue in self._queues.items() if queue}
        run_count = len({reference for queue in pending.values() for reference in queue})
        slice_count = min(run_count, max(MIN_TIME_SLICES, len(pending.keys() - self._visited)))
        return (self._deadline - time.monotonic()) / max(1, slice_count)

    def _select_run(self) -> tuple[RunGroup, ReferenceRun] | None:
        remaining_seconds = self._deadline - time.monotonic()
        slice_seconds = self._compute_slice_seconds()
        visited_datasets = {group.dataset for group in self._visited}

        def get_priority(group: RunGroup) -> tuple[bool, bool, float]:
            is_visited = group in self._visited
            return group.dataset in visited_datasets, is_visited, self._seconds_used[group]

        for group in sorted(self._queues, key=get_priority):
            for reference in self._queues[group]:
                grid_seconds = _get_recorded_seconds(reference) * self._slowdown
                if reference.is_grid and grid_seconds > slice_seconds:
                    continue
                if self._replayer.estimate_minimum_seconds(reference) < remaining_seconds:
                    return group, reference
        return None


def _get_recorded_seconds(reference: ReferenceRun) -> float:
    return max(0.01, reference.record["provenance"]["cpu_seconds"])
