"""Formats the outcome of an audit for a terminal."""

import math

from denn.audit.agreement import Check, Comparison
from denn.audit.reference import RunGroup

MAX_CHECK_ROWS = 10


def format_comparison(comparison: Comparison) -> str:
    """Return a line with the outcome, then the shipped and replayed numbers and the tolerances."""
    checks, is_exact = comparison.checks, comparison.replay.expects_identical
    name, outcome = comparison.reference.display_name, _describe_outcome(comparison)
    lines = [f"{name}: {outcome} ({_describe_extent(comparison)})"]
    shown = checks
    if len(checks) > MAX_CHECK_ROWS:
        mismatches = [check for check in checks[1:-1] if check.is_mismatch]
        shown = [checks[0], *mismatches[:MAX_CHECK_ROWS], checks[-1]]
    for check in shown:
        tolerance = "0 (same environment)" if is_exact else _format_tolerance(check)
        lines.append(
            f"  {check.name:<27} shipped {check.shipped:<11.6g} replayed {check.replayed:<11.6g} "
            f"tolerance {tolerance}{'  MISMATCH' if check.is_mismatch else ''}"
        )
    if is_exact and comparison.differences:
        lines.append(f"  first difference: {comparison.differences[0]}")
    return "\n".join(lines)


def _describe_outcome(comparison: Comparison) -> str:
    if comparison.is_mismatch:
        return "MISMATCH"
    if not comparison.differences:
        return "identical"
    if comparison.has_power:
        return "within tolerance"
    seed_count = len(comparison.reference.other_seeds)
    if seed_count < 2:
        return f"no power, since a tolerance needs 2 other shipped seeds and there are {seed_count}"
    return f"no power, given the spread of the {seed_count} other shipped seeds"


def _describe_extent(comparison: Comparison) -> str:
    if comparison.replay.is_complete:
        return "whole run"
    settings, count = comparison.reference.run.settings, len(comparison.checks)
    if comparison.reference.is_single_fit:
        return f"first {count} of {settings['fits'][0]['epochs']} epochs"
    return f"first {count} of {settings['trajectories']} trajectories"


def _format_tolerance(check: Check) -> str:
    if math.isinf(check.tolerance):
        return "unknown"
    if not check.is_ratio:
        return f"±{check.tolerance:.3g}"
    text = f"{check.tolerance - 1:.1%}" if check.tolerance < 2 else f"factor {check.tolerance:.3g}"
    return text if check.has_power else f"{text} (no power)"


def format_coverage(groups: list[RunGroup], comparisons: list[Comparison]) -> str:
    """Return how many runs of each group were tested, and which groups had none."""
    tested = {item.reference for item in comparisons if item.has_power or item.is_mismatch}
    counts = {group: len(tested.intersection(group.runs)) for group in groups}
    lines = [
        f"{group.name}: {count} of {len(group.runs)} runs tested"
        for group, count in counts.items()
        if count
    ]
    if unreached := [group.name for group, count in counts.items() if not count]:
        lines.append(f"Not reached: {', '.join(unreached)}.")
    return "\n".join(lines)


def format_totals(comparisons: list[Comparison], shipped_count: int) -> str:
    """Return the last line of an audit."""
    complete_count = sum(item.replay.is_complete for item in comparisons)
    weak_count = sum(not item.has_power for item in comparisons)
    mismatch_count = sum(item.is_mismatch for item in comparisons)
    return (
        f"Replayed {len(comparisons)} of {shipped_count} shipped runs ({complete_count} whole, "
        f"{weak_count} without power): {mismatch_count} mismatched."
    )
