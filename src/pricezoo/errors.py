"""What pricezoo raises and warns of, and the phrases that its messages share."""

import difflib
from collections.abc import Iterable
from itertools import islice


class InputError(ValueError):
    """Input that cannot be used. The message names the column, the rows and the remedy."""


class ConvergenceWarning(UserWarning):
    """The sampler stopped before its draws could be trusted."""


class ApproximationWarning(UserWarning):
    """A result rests on an approximation that is poor, or that changes the model."""


class FailureWarning(UserWarning):
    """Some of the categories in `fit_many` could not be fitted."""


def listing(items: Iterable[object], most: int = 5) -> str:
    """Join the first few items, and count the rest."""
    remaining = iter(items)
    shown = ", ".join(str(item) for item in islice(remaining, most))
    more = sum(1 for _ in remaining)
    return f"{shown} and {more:,} more" if more else shown


def counted(count: int, noun: str) -> str:
    """Return, say, `1 row` or `1,200 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(word: object, choices: Iterable[object]) -> str:
    """Propose the choice that `word` misspells or, failing that, list the choices."""
    by_folded = {str(choice).casefold().strip(): choice for choice in choices}
    close = difflib.get_close_matches(str(word).casefold(), by_folded, n=1)
    if close:
        return f"Did you mean {by_folded[close[0]]!r}?"
    return (
        f"The choices are {listing(map(repr, by_folded.values()), most=12)}." if by_folded else ""
    )
