"""Classify a column by the words in its name, for checks that depend on its meaning."""

import re

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_NON_LEVEL_WORDS = frozenset({"log", "ln", "delta", "diff", "change", "gap", "off", "squared"})
_REVENUE_WORDS = frozenset(
    {"revenue", "revenues", "turnover", "gmv", "spend", "spending", "dollars", "profit"}
    | {"usd", "eur", "gbp"}
)
_QUANTITY_WORDS = frozenset(
    {"units", "quantity", "qty", "volume", "count", "orders", "passengers", "miles", "nights"}
)
_DERIVED_WORDS = _REVENUE_WORDS | frozenset(
    {"gap", "margin", "markup", "markdown", "discount", "ratio", "diff", "difference", "delta"}
    | {"change", "relative", "rel", "index", "premium", "saving", "savings", "total", "amount"}
    | {"minus", "over", "times", "vs"}
)
_INPUT_WORDS = _QUANTITY_WORDS | frozenset(
    {"cost", "cogs", "list", "msrp", "base", "regular", "reference", "rival", "competitor"}
    | {"lag", "previous", "size", "weight", "income"}
)
_PERIOD_WORDS = frozenset(
    {"date", "datetime", "timestamp", "time", "period", "wave", "trend", "day", "week", "wk"}
    | {"month", "quarter", "qtr", "year", "yr", "fy", "season"}
)


def split_words(name: str) -> list[str]:
    """Return the lowercase words of a snake_case, camelCase or spaced `name`."""
    return [word.lower() for word in _WORD.findall(name)]


def is_price_name(name: str) -> bool:
    """Return whether `name` denotes a price level, as `price` and `RivalPricePerLb` do."""
    words = split_words(name)
    head = words[: words.index("per")] if "per" in words else words
    return head[-1:] == ["price"] and _NON_LEVEL_WORDS.isdisjoint(words)


def is_period_name(name: str) -> bool:
    """Return whether `name` denotes a time, as `week` and `OrderDate` do, and `per_day` not."""
    words = split_words(name)
    return "per" not in words and (words == ["t"] or not _PERIOD_WORDS.isdisjoint(words))


def rank_name(name: str) -> int:
    """Return 1 if `name` suggests a computed column, -1 if it suggests an input, or else 0."""
    words = set(split_words(name))
    return 1 if words & _DERIVED_WORDS else -1 if words & _INPUT_WORDS else 0


def is_quantity_name(name: str) -> bool:
    """Return whether `name` evidently denotes a quantity."""
    return not _QUANTITY_WORDS.isdisjoint(split_words(name))


def is_revenue_name(name: str) -> bool:
    """Return whether `name` evidently denotes an amount of money that includes the price."""
    words = split_words(name)
    is_sales_value = "sales" in words and bool(
        {"value", "dollar", "amount"} & {*words} or "$" in name
    )
    return (is_sales_value or not _REVENUE_WORDS.isdisjoint(words)) and not is_quantity_name(name)
