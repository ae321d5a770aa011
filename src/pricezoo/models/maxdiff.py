"""MaxDiff: the best and the worst of a few items, on the choice model's likelihood."""

from dataclasses import replace
from typing import ClassVar, Self

from pydantic import model_validator

from pricezoo.errors import InputError
from pricezoo.models.choice import Choice
from pricezoo.tables.choices import ChoiceTable


class MaxDiff(Choice, frozen=True):
    """Which item of a few a respondent finds best, and which worst.

    The best is a logit pick by the respondent's utilities, and the worst is one among the rest by
    their negatives. The card in `models/maxdiff.md` gives the priors, columns and limits.

    Parameters
    ----------
    formula
        `answer ~ item`. The answer is 1 in the best row, -1 in the worst and 0 in the others.
    respondent, task, covariates, weights, constraints, holdout, unanswered, priors, population
        As for `Choice`.

    Examples
    --------
    >>> MaxDiff("answer ~ item", respondent="id", task="block")
    MaxDiff('answer ~ item', respondent='id', task='block')
    """

    model: ClassVar[str] = "maxdiff"

    @property
    def item(self) -> str:
        """The column that names the items."""
        return self.parsed.predictors[0]

    @property
    def table(self) -> ChoiceTable:
        """The meaning of the long table's columns."""
        table = super().table
        return replace(table, answers=replace(table.answers, best_worst=True), labels=(self.item,))

    @property
    def label_columns(self) -> list[str]:
        """The columns that are read as labels, even where they look like numbers."""
        return [*super().label_columns, self.item]

    @property
    def bare_columns(self) -> list[str]:
        """Those of the covariates. The items are levels whatever their values."""
        return [name for name in super().bare_columns if name != self.item]

    @model_validator(mode="after")
    def _check_items(self) -> Self:
        parts = self.parsed.parts
        if len(parts) != 1 or not (parts[0].contrast or parts[0].label in parts[0].columns):
            raise InputError(
                "The right of a MaxDiff formula is the one column that names the items."
            )
        for name in ("none", "dual_response", "price", "optional", "fixed"):
            if getattr(self, name):
                raise InputError(f"MaxDiff takes no {name}=.")
        return self
