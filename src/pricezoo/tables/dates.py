"""Recognize a column of dates, whatever its dtype."""

import re

import pandas as pd

_YEAR = r"(?:19|20)\d\d"
_MONTH = r"(?:0?[1-9]|1[0-2])"
_DAY = r"(?:0?[1-9]|[12]\d|3[01])"
_ANY_YEAR = rf"(?:{_YEAR}|\d\d)"
_MONTH_NAME = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_ORDINAL_DAY = rf"{_DAY}(?:st|nd|rd|th|\.)?"
_DATE_FORMATS = (
    rf"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}",
    rf"(?:{_DAY}[-/.]{_MONTH}|{_MONTH}[-/.]{_DAY})[-/.]{_ANY_YEAR}",
    rf"(?:{_ORDINAL_DAY}[-/ ]?)?{_MONTH_NAME},?[-/ ]?{_ANY_YEAR}",
    rf"{_MONTH_NAME}[-/ ]{_ORDINAL_DAY},?[-/ ]{_ANY_YEAR}",
    rf"{_YEAR}[-/ ]{_MONTH_NAME}(?:[-/ ]{_DAY})?",
    rf"{_YEAR}[-/]{_MONTH}|{_MONTH}[-/]{_YEAR}",
    rf"{_YEAR}[- ]?(?:q[1-4]|w[0-5]\d)|q[1-4][- ]?{_YEAR}",
    rf"{_YEAR}(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = r"(?:(?:t|,? )\d{1,2}:\d\d.*)?"
_DATE = re.compile(rf"{_WEEKDAY}(?:{'|'.join(_DATE_FORMATS)}){_TIME}", re.IGNORECASE)
_MAX_SAMPLE_SIZE = 1000
_MIN_DATE_FRACTION = 0.9


def has_dates(values: pd.Series) -> bool:
    """Return whether `values` are dates: datetimes, periods, date objects, text or `YYYYMMDD`.

    Text may have a few other values, such as `TBD`. A categorical is a declared factor, not dates.
    """
    if values.dtype.kind == "M" or isinstance(values.dtype, pd.PeriodDtype):
        return True
    if isinstance(values.dtype, pd.CategoricalDtype) or values.dtype.kind in "bfmc":
        return False
    stride = -(-len(values) // _MAX_SAMPLE_SIZE) or 1
    texts = [" ".join(str(value).split()) for value in values.iloc[::stride].dropna()]
    matches = [_DATE.fullmatch(text) is not None for text in texts if text]
    min_fraction = 1 if values.dtype.kind in "iu" else _MIN_DATE_FRACTION
    return any(matches) and sum(matches) >= min_fraction * len(matches)
