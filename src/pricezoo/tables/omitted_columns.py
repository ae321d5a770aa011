"""Recognize the columns that were omitted when a table was saved, without storing their names."""

import hashlib

import pandas as pd

from pricezoo.errors import InputError

DIGESTS_ATTRIBUTE = "omitted_column_digests"
"""The key in `DataFrame.attrs` that lists `hash_column_name` of each omitted column."""


def hash_column_name(name: object) -> str:
    """Return a short digest of a column name."""
    return hashlib.sha256(str(name).encode()).hexdigest()[:16]


def validate_not_omitted(table: pd.DataFrame, name: object) -> None:
    """Raise `InputError` if `table` is a loaded fit's and column `name` was not saved with it."""
    if name not in table and hash_column_name(name) in table.attrs.get(DIGESTS_ATTRIBUTE, ()):
        raise InputError(
            f"Column {name!r} was not saved with this fit, because its spec does not read it. To "
            f"keep it, save the original fit with columns=[{name!r}], or fit again with "
            f"--columns {name} on the command line."
        )
