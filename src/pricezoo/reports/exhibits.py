"""The parts of a report: sentences, and pictures with their explanations."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import pandas as pd
from matplotlib.figure import Figure

from pricezoo.decisions.assigning import ASSIGNED
from pricezoo.errors import InputError
from pricezoo.inference.intervals import PROB

MEANS = f"Posterior means with {PROB:.0%} intervals."
MEDIANS = f"Posterior medians with {PROB:.0%} intervals."


@dataclass(frozen=True)
class Exhibit:
    """A picture or a table, or both, with an explanation."""

    title: str
    caption: str
    figure: Figure | None
    table: pd.DataFrame
    page_columns: tuple[str, ...] | None = None
    """The columns of `table` that the page shows; by default, all. Exports always have all."""


@dataclass
class Findings:
    """The answer, and its support."""

    title: str
    subtitle: str
    sentences: list[str] = field(default_factory=list)
    exhibits: list[Exhibit] = field(default_factory=list)
    slider: Slider | None = None
    omissions: dict[str, str] = field(default_factory=dict)
    """The reason why each omitted section is missing, by the section's name."""

    def show(self, make: Callable[..., Exhibit], *arguments: object) -> Exhibit | None:
        """Add the exhibit `make(*arguments)`. If that raises `InputError`, record the omission."""
        try:
            exhibit = make(*arguments)
        except InputError as error:
            self.omissions[_format_section_name(make, arguments)] = str(error)
            return None
        self.exhibits.append(exhibit)
        return exhibit


def _format_section_name(make: Callable[..., Exhibit], arguments: tuple[object, ...]) -> str:
    """Name a section after its function, as in `pz.plots`, and the arguments that select it."""
    name = make.__name__.replace("_", " ").capitalize()
    if any(isinstance(argument, pd.DataFrame) for argument in arguments):
        return f"{name} of the given products"
    labels = [argument for argument in arguments if isinstance(argument, str)]
    return f"{name} ({', '.join(labels)})" if labels else name


@dataclass(frozen=True)
class Slider:
    """Text for each position of a slider, for each of some subjects."""

    caption: str
    measures: list[str]
    subjects: list[dict[str, object]]
    """Each has a `name`, a `start`, and `stops`: a label, then an estimate for each measure."""

    @classmethod
    def of(
        cls,
        caption: str,
        table: pd.DataFrame,
        labels: dict[Any, list[str]],
        start: dict[Any, int],
    ) -> Self:
        """Lay out estimates by subject, measure and position."""
        measures, subjects = list(table.index.unique(1)), []
        for name, own in table.groupby(level=0, sort=False):
            values = own[["mean", "lower", "upper"]].to_numpy().reshape(len(measures), -1, 3)
            stops = [
                [label, *([amount(m), f"{amount(low)} to {amount(high)}"] for m, low, high in rows)]
                for label, rows in zip(labels[name], values.swapaxes(0, 1), strict=True)
            ]
            subjects.append({"name": str(name), "start": start[name], "stops": stops})
        return cls(caption, measures, subjects)


def amount(value: float) -> str:
    """Format a price, a quantity or a sum of money."""
    return number(value, ".2f" if abs(value) >= 1 or not value else "#.3g")


def estimate(row: pd.Series, form: str, name: str = "") -> str:
    """Spell out a row of a table of estimates."""
    labels = (name, f"{name}_lower", f"{name}_upper") if name else ("mean", "lower", "upper")
    mean, lower, upper = (number(row[label], form) for label in labels)
    return f"{mean} ({PROB:.0%} interval {lower} to {upper})"


def number(value: float, form: str = ".2f") -> str:
    """Format a number with a true minus sign, after which no line breaks."""
    value = float(f"{value:.4g}") if abs(value) >= 100_000 else value  # More digits would mislead.
    return format(value, ",.0f" if abs(value) >= 1000 and "%" not in form else form).replace(
        "-", "−"
    )


def elasticity_sentence(overall: pd.Series, response: str, setting: str = "") -> str:
    """Say what an elasticity means for some measure of demand."""
    direction = "lower" if overall["mean"] < 0 else "higher"
    return (
        f"The price elasticity is {estimate(overall, '.2f')}: {setting}a price 1% higher goes with "
        f"a {abs(overall['mean']):.2f}% {direction} {response}."
    )


def spoken(by: str) -> str:
    """Name a grouping in a sentence."""
    return "assigned class" if by == ASSIGNED else by
