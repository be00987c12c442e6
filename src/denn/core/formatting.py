"""Numbers and lists as they appear in sentences and tables."""

from collections.abc import Iterable, Sequence


def format_number(value: float | None, digits: int = 3, keep_zeros: bool = False) -> str:
    """Return `value` to `digits` significant digits, or an empty string for None.

    Values below 10,000 keep all the digits before their decimal point.
    """
    if value is None:
        return ""
    if 10**digits - 0.5 <= abs(value) < 1e6:
        text = f"{value if abs(value) < 1e4 else float(f'{value:.{digits}g}'):,.0f}"
    else:
        text = f"{value:{'#' if keep_zeros else ''}.{digits}g}".removesuffix(".")
        text = text.replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")
    return text.replace("-", "−", 1) if value < 0 else text


def format_interval(interval: Sequence[float] | None, digits: int = 3) -> str:
    """Return "low to high", or an empty string for None."""
    return " to ".join(format_number(bound, digits, keep_zeros=True) for bound in interval or [])


def format_estimate(value: float, interval: Sequence[float] | None, digits: int = 3) -> str:
    """Return `value`, followed by `interval` in parentheses if there is one."""
    text = format_number(value, digits, keep_zeros=True)
    return f"{text} ({format_interval(interval, digits)})" if interval else text


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Return a phrase such as "1 seed" or "5 seeds"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_list(items: Iterable[object], limit: int | None = None, separator: str = ", ") -> str:
    """Return "a, b and c". Items past `limit` are counted and not named."""
    names = [str(item) for item in items]
    if limit is not None and len(names) > limit:
        names = [*names[:limit], f"{len(names) - limit} more"]
    return " and ".join(filter(None, [separator.join(names[:-1]), *names[-1:]]))
