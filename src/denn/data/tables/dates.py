"""Parses dates, timestamps and times of day to days since 1970, in UTC."""

import warnings

import numpy as np
import pandas as pd

from denn.data.tables.columns import Column, match_pattern

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIME = r"(?:(?:T|,? +)[0-9]{1,2}:[0-9]{2}.*)?"
_YEAR_FIRST = rf"[12][0-9]{{3}}[-/.](?:0?[1-9]|1[0-2])[-/.][0-9]{{1,2}}{_TIME}"
# A dotted date with a two-digit year must be padded, or version numbers would match.
_YEAR_LAST = (
    r"(?:[0-9]{1,2}[-/.][0-9]{1,2}[-/.][12][0-9]{3}|[0-9]{1,2}[-/][0-9]{1,2}[-/][0-9]{2}"
    rf"|[0-3][0-9]\.[01][0-9]\.[0-9]{{2}}){_TIME}"
)
_MONTH_NAME = (
    rf"(?:[a-z]{{3,9}},? )?(?:[0-9]{{1,2}}[a-z]{{0,2}}[-. ]*{_MONTH}|{_MONTH}\.? [0-9]{{1,2}}"
    rf"[a-z]{{0,2}})[-,. ]+(?:[0-9]{{2}}|[0-9]{{4}}){_TIME}"
)
_TIME_OF_DAY = r"(?:[01]?[0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:\.[0-9]+)?)?(?: ?[AaPp][Mm])?"
_YEAR_AND_MONTH = "[12][0-9]{3}-(?:0[1-9]|1[0-2])"
_FULL_DATE = f"{_YEAR_FIRST}|{_YEAR_LAST}|(?i:{_MONTH_NAME})"
_ANY_DATE = f"{_FULL_DATE}|{_YEAR_AND_MONTH}|{_TIME_OF_DAY}"
CENTURY_PIVOT = 69  # as strptime: 69 is 1969, and 68 is 2068


def is_date_column(distinct_text: pd.Series) -> bool:
    """Return whether a column with these distinct cells is meant to hold dates or times."""
    # A majority of partial dates is not enough: "2011-12" beside "2012-13" is a season.
    return bool(
        match_pattern(distinct_text, _ANY_DATE).all()
        or match_pattern(distinct_text, _FULL_DATE).mean() > 0.5
    )


def infer_day_first(column: Column) -> bool | None:
    """Return whether dates such as 01/02/2024 start with the day, or None if no cell shows it."""
    fields = _split_year_last(column.text)
    if (fields["first"] > 12).any():
        return True
    if (fields["second"] > 12).any():
        return False
    return True if (fields["separator"] == ".").any() else None


def _split_year_last(text: pd.Series) -> pd.DataFrame:
    fields = text[match_pattern(text, _YEAR_LAST)].str.extract(
        r"(?P<first>\d+)(?P<separator>.)(?P<second>\d+).(?P<year>\d+),?(?P<time>.*)"
    )
    return fields.astype({"first": int, "second": int, "year": int})


def parse_dates(column: Column, day_first: bool | None) -> np.ndarray:
    """Return each cell as days since 1970. `day_first` is the order in dates like 01/02/2024."""
    column.check_cells(
        match_pattern(column.text, _ANY_DATE),
        "is not a date; correct it, list it under `missing`, or list the column under `ignore`",
    )
    text = column.text.copy()
    if (is_time := match_pattern(text, _TIME_OF_DAY)).any():
        column.check_cells(is_time, "has a date, but other cells have only a time of day")
        text = "1970-01-01 " + text
    if not (fields := _split_year_last(text)).empty:
        is_year_last = text.index.isin(fields.index)
        year_last = column.select_rows(is_year_last)
        if day_first is None:
            year_last.check_cells(
                fields["first"] == fields["second"],
                "may start with the day or the month; set `day_first` to true or false",
            )
        day, month = fields["first"], fields["second"]
        if not day_first:
            day, month = month, day
        order = "day" if day_first else "month"
        year_last.check_cells(month <= 12, f"is not a date that starts with the {order}")
        year = fields["year"]
        year = year.where(year >= 100, year + np.where(year >= CENTURY_PIVOT, 1900, 2000))
        date = year.astype("str").str.cat([month.astype("str"), day.astype("str")], sep="-")
        text[is_year_last] = date + fields["time"]
    days = _convert_to_days(text, "ISO8601")
    if (is_unparsed := np.isnan(days)).any():
        days[is_unparsed] = _convert_to_days(text[is_unparsed], "mixed")  # much slower
    column.check_cells(~np.isnan(days), "is not a valid date")
    return days


def _convert_to_days(text: pd.Series, date_format: str) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        timestamps = pd.to_datetime(text, format=date_format, utc=True, errors="coerce")
    microseconds = timestamps.dt.tz_localize(None).to_numpy("datetime64[us]")
    return (microseconds - np.datetime64(0, "us")) / np.timedelta64(1, "D")
