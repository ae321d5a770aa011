"""Recognize the columns that identify periods, whose differences in price are price changes."""

import re

import pandas as pd
from pydantic.alias_generators import to_snake

from pricezoo.tables.dates import has_dates

_PERIOD_WORD = "(date|day|wk|week|month|quarter|year|season|period|time|wave)s?"
_SUFFIX = "(no|nr|num|number|id|idx|index|code|key|start|starting|end|ending|name)?"
_PERIOD_NAME = re.compile(rf"(^| )({_PERIOD_WORD} ?)+{_SUFFIX}[ \d]*$")


def is_period_column(table: pd.DataFrame, name: str, time: str | None) -> bool:
    """Return whether a column is the spec's `time`, holds dates, or is named as a period."""
    words = re.sub(r"[\W_]+", " ", to_snake(name))
    return name == time or bool(_PERIOD_NAME.search(words)) or has_dates(table[name])
