"""Compares a replay with its shipped record. docs/reviewers.md explains the tolerances."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from denn.analysis.summary import SMALLEST_LOSS
from denn.audit.reference import ReferenceRun
from denn.audit.tolerance import MAX_FACTOR_WITH_POWER, compute_loss_factor

MIN_ACCURACY_TOLERANCE = 0.02
STANDARD_ERROR_COUNT = 4.0
RELATIVE_COUNT_TOLERANCE, MIN_COUNT_TOLERANCE = 0.01, 2
# The final error of a network that never fits its training set varies widely.
TRAINING_ERROR_FACTOR = 3.0
TEST_TOLERANCE_PER_TRAINING_ERROR = 1 / 3
# Once a network fits, its loss falls by decades, so a later fit changes the exponent.
MIN_FINAL_LOSS_FACTOR = 10.0
RELATIVE_EXPONENT_TOLERANCE = 1 / 3

Result = dict[str, Any]  # a record's `result`


@dataclass(frozen=True)
class Replay:
    """What running a shipped run again produced.

    An incomplete `result` has the first trajectories, or one fit with the first epochs' `history`.
    `expects_identical` means that the hardware, versions, code and data are the record's.
    """

    result: Result
    is_complete: bool
    expects_identical: bool = False


@dataclass(frozen=True)
class Check:
    """One number of a record beside the replay's. `tolerance` bounds a difference or a ratio."""

    name: str
    shipped: float
    replayed: float
    tolerance: float
    is_ratio: bool = False
    has_power: bool = True

    @property
    def is_mismatch(self) -> bool:
        """Whether only one number exists, or they differ by more than a tolerance with power."""
        if math.isnan(self.shipped) or math.isnan(self.replayed):
            return not (math.isnan(self.shipped) and math.isnan(self.replayed))
        if not self.has_power:  # an unstable network's loss has heavier tails than any tolerance
            return False
        low, high = sorted((self.shipped, self.replayed))
        if self.is_ratio:
            return max(high, SMALLEST_LOSS) / max(low, SMALLEST_LOSS) > self.tolerance
        return high - low > self.tolerance


@dataclass(frozen=True)
class Comparison:
    """The outcome of one replay. `differences` lists unequal values, within tolerance or not."""

    reference: ReferenceRun
    replay: Replay
    checks: list[Check]
    differences: list[str]

    @property
    def is_mismatch(self) -> bool:
        """Whether the replay contradicts the record."""
        if self.replay.expects_identical:
            return bool(self.differences)
        return any(check.is_mismatch for check in self.checks)

    @property
    def has_power(self) -> bool:
        """Whether agreement is evidence for the record."""
        if self.replay.expects_identical or not self.differences:
            return True
        return any(check.has_power for check in self.checks)


def compare_replay(reference: ReferenceRun, replay: Replay) -> Comparison:
    """Compare `replay` with as much of the shipped result as it covers."""
    shipped, replayed = reference.record["result"], replay.result
    if "trajectories" in replayed:
        if not replay.is_complete:
            shipped = {"trajectories": shipped["trajectories"][: len(replayed["trajectories"])]}
        checks = list(_check_counts(shipped, replayed))
    elif replay.is_complete:
        checks = list(_check_epochs(reference, replayed, 1)) if reference.is_single_fit else []
        checks += _check_final_result(reference, replayed)
    else:
        epoch_count = len(_get_history(replayed)["train_loss"])
        history = {name: values[:epoch_count] for name, values in _get_history(shipped).items()}
        shipped = {"fits": [{"history": history}]}
        checks = list(_check_epochs(reference, replayed, epoch_count))
    return Comparison(reference, replay, checks, list(_list_differences(shipped, replayed)))


def has_first_epoch_power(reference: ReferenceRun) -> bool:
    """Return whether the other seeds agree closely enough for one epoch to test this run."""
    return compute_loss_factor(_list_seed_losses(reference), 0, 1) <= MAX_FACTOR_WITH_POWER


def _get_history(result: Result) -> dict[str, list[float]]:
    return result["fits"][0]["history"]


def _list_seed_losses(reference: ReferenceRun) -> list[list[float]]:
    return [_get_history(record["result"])["train_loss"] for record in reference.other_seeds]


def _list_differences(shipped: Any, replayed: Any, path: str = "result") -> Iterator[str]:
    if isinstance(shipped, dict) and isinstance(replayed, dict):
        for key in shipped | replayed:
            yield from _list_differences(shipped.get(key), replayed.get(key), f"{path}.{key}")
    elif isinstance(shipped, list) and isinstance(replayed, list):
        for index, (left, right) in enumerate(itertools.zip_longest(shipped, replayed)):
            yield from _list_differences(left, right, f"{path}[{index}]")
    elif shipped != replayed:
        yield f"{path}: shipped {shipped!s:.60}, replayed {replayed!s:.60}"


def _check_counts(shipped: Result, replayed: Result) -> Iterator[Check]:
    totals = (
        [sum(trajectory["untrained"]) for trajectory in result["trajectories"]]
        for result in (shipped, replayed)
    )
    for number, (expected, actual) in enumerate(
        itertools.zip_longest(*totals, fillvalue=math.nan), 1
    ):
        tolerance = max(MIN_COUNT_TOLERANCE, RELATIVE_COUNT_TOLERANCE * actual)
        yield Check(f"transitions, trajectory {number}", expected, actual, tolerance)


def _check_epochs(reference: ReferenceRun, replayed: Result, epoch_count: int) -> Iterator[Check]:
    seed_losses = _list_seed_losses(reference)
    # The history of a run that diverged ends early.
    shipped_losses, replayed_losses = (
        _get_history(result)["train_loss"] + [math.nan] * epoch_count
        for result in (reference.record["result"], replayed)
    )
    for index in range(epoch_count):
        factor = compute_loss_factor(seed_losses, index, epoch_count)
        yield Check(
            f"training loss, epoch {index + 1}",
            shipped_losses[index],
            replayed_losses[index],
            factor,
            is_ratio=True,
            has_power=factor <= MAX_FACTOR_WITH_POWER,
        )


def _get_training_error(result: Result) -> float:
    return 1 - max(_get_history(result)["train_accuracy"])


def _get_lowest_loss(result: Result) -> float:
    return max(SMALLEST_LOSS, min(_get_history(result)["train_loss"]))


def _compute_range(values: list[float]) -> float:
    return max(values, default=0) - min(values, default=0)


def _check_final_result(reference: ReferenceRun, replayed: Result) -> Iterator[Check]:
    """Each tolerance is a fixed rule, widened to the range of the other seeds if that is larger."""
    shipped = reference.record["result"]
    if shipped["chosen"] is None or replayed["chosen"] is None:
        yield Check("diverged", shipped["chosen"] is None, replayed["chosen"] is None, 0)
        return
    seeds = [record["result"] for record in reference.other_seeds]
    seeds = [result for result in seeds if result["chosen"] is not None]
    smaller_error = 0.0
    if reference.is_single_fit:  # a grid may select another setting, with an unrelated loss
        errors = _get_training_error(shipped), _get_training_error(replayed)
        smaller_error = min(errors)
        tolerance = max(
            MIN_ACCURACY_TOLERANCE,
            (TRAINING_ERROR_FACTOR - 1) * smaller_error,
            _compute_range([_get_training_error(result) for result in seeds]),
        )
        yield Check("lowest training error", *errors, tolerance)
        loss = _get_lowest_loss(replayed)
        factor = max(
            MIN_FINAL_LOSS_FACTOR,
            loss**-RELATIVE_EXPONENT_TOLERANCE,
            math.exp(_compute_range([math.log(_get_lowest_loss(result)) for result in seeds])),
        )
        yield Check("lowest training loss", _get_lowest_loss(shipped), loss, factor, is_ratio=True)
    if row_count := reference.record["data"]["rows"]["test"]:
        accuracy = replayed["test_accuracy"]
        tolerance = max(
            compute_accuracy_tolerance(accuracy, row_count),
            TEST_TOLERANCE_PER_TRAINING_ERROR * smaller_error,
            _compute_range([result["test_accuracy"] for result in seeds]),
        )
        yield Check("test accuracy", shipped["test_accuracy"], accuracy, tolerance)


def compute_accuracy_tolerance(accuracy: float, row_count: int) -> float:
    """Return a multiple of the standard error of a difference of two accuracies on `row_count`."""
    proportion = (accuracy * row_count + 2) / (row_count + 4)  # Agresti-Coull: never 0 or 1
    standard_error = math.sqrt(2 * proportion * (1 - proportion) / row_count)
    return max(MIN_ACCURACY_TOLERANCE, STANDARD_ERROR_COUNT * standard_error)
