"""Describe a long table, so that the user can check how their files were read."""

import shlex

import pandas as pd

from pricezoo.errors import listing
from pricezoo.tables import columns
from pricezoo.tables.fielded import drafts
from pricezoo.tables.fielded.long import RESERVED, attribute_names


def account(table: pd.DataFrame, price: str | None) -> list[str]:
    """Return a line on the respondents, the tasks, the none option and each attribute."""
    shown, names = drafts.products(table), attribute_names(table)
    sizes = shown.groupby(["respondent", "task"]).size()
    span = " to ".join(map(str, sorted({sizes.min(), sizes.max()})))
    people, none, skipped = table["respondent"].nunique(), "no", drafts.unanswered(table)
    if "none" in table:
        offered, taken = table["none"].sum(), (table["none"] * table["chosen"]).sum()
        none = f"offered in {offered:,} of the tasks, and chosen in {taken:,}"
    elif "would_buy" in table:
        buys = table.loc[table["chosen"] == 1, "would_buy"]
        none = f"dual response; would buy in {buys.sum():,.0f} of {len(buys):,} answered tasks"
    alone = ", one task each; if ids were missed, name them with --respondent"
    lines = [
        f"Respondents: {people:,}" + alone * (people == len(sizes)),
        f"Tasks: {len(sizes):,}, of {span} alternatives",
        f"None option: {none}",
        f"Unanswered tasks: {skipped:,}"
        + '; the spec leaves them out, with unanswered = "drop"' * bool(skipped),
        f"Attributes: {len(names)}",
    ]
    for name in names:
        values = shown[name].dropna()
        if values.dtype.kind in "biuf":
            line = f"a number, from {values.min():g} to {values.max():g}"
        else:
            line = listing(columns.levels_of(values.to_frame(), name), 8)
        if blank := len(shown) - len(values):
            line += f"; not shown in {blank:,} of the rows, so optional"
        if price is None and drafts.amounts(values):
            line += f"; if this is the price, --price {shlex.quote(name)} makes it a number"
        lines.append(f"  {name}: {line}")
    if others := [name for name in table if name not in (*RESERVED, *names)]:
        lines.append(f"Kept, but not in the formula: {listing(others, 20)}")
    return lines
