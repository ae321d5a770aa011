"""Bid win-loss: a multilevel logit for the chance that a quote is accepted."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import field_validator, model_validator
from scipy.special import log_expit

from pricezoo.arrays import Flags, Floats, logistic
from pricezoo.errors import InputError, listing, suggestion
from pricezoo.models.formula_spec import Predictor
from pricezoo.models.regression import Regression
from pricezoo.priors import ResolvedPriors
from pricezoo.tables import columns
from pricezoo.tables.coding import Coding
from pricezoo.tables.columns import Level
from pricezoo.tables.design import Design, Rows
from pricezoo.tables.validation.similar_labels import normalize_label

if TYPE_CHECKING:
    import pymc as pm

_NOTABLE_Z = 2.5
_MAX_LISTED_VALUE_COUNT = 12


class WinLoss(Regression, frozen=True):
    """Whether a bid is won, as a multilevel logistic regression.

    For bid i in group j, `P(win) = logistic(x'coef + z'u_j)`, with `u_j ~ N(0, S)`. The card in
    `models/win_loss.md` gives the priors, columns and limits.

    Parameters
    ----------
    formula
        As in lme4, with the outcome column on the left.
    win
        The value, or values, that mean a win. It may be left out for a column of 0 and 1, or of
        booleans.
    loss
        The value, or values, that mean a loss. It may be left out if only one value remains.
    ignore
        The value, or values, whose rows are left out and counted, such as bids that are still open.
    price, weights, priors, population
        As for `Demand`.

    Examples
    --------
    >>> WinLoss("stage ~ log(price) + (1 | customer)", win="Won")
    WinLoss('stage ~ log(price) + (1 | customer)', win=('Won',))
    """

    model: ClassVar[str] = "win_loss"
    has_kernels: ClassVar[bool] = True

    win: tuple[Level, ...] = ()
    loss: tuple[Level, ...] = ()
    ignore: tuple[Level, ...] = ()

    def graph(self, design: Design, priors: ResolvedPriors) -> "pm.Model":
        """Define the model."""
        import pymc as pm

        from pricezoo.models import builders

        with pm.Model(coords=self.coords(design)) as model:
            log_odds = builders.linear_predictor(design, priors)
            builders.observe(design, pm.Bernoulli, logit_p=log_odds)
        return model

    def expected(self, predictor: Predictor) -> Floats:
        """Return the chance of winning."""
        return logistic(predictor.eta)

    def sensitivity(self, predictor: Predictor, expected: Floats) -> Floats:
        """Return the derivative of the chance of winning in the log odds."""
        return expected * (1 - expected)

    def log_likelihood(self, predictor: Predictor, outcome: Floats) -> Floats:
        """Return the log of the chance of what happened."""
        return log_expit((2 * outcome[:, None] - 1) * predictor.eta)

    def replicate(self, predictor: Predictor, rng: np.random.Generator) -> Floats:
        """Simulate wins, as 1, and losses."""
        return (rng.logistic(predictor.eta) > 0).astype(float)

    def usable(self, data: pd.DataFrame) -> pd.DataFrame:
        """Return the rows that are wins or losses, after checking that each value is classified."""
        table = self._drop_ignored(columns.require_table(data, self.columns))
        self._validate_outcomes(table)
        return super().usable(table)

    def left_out(self, data: pd.DataFrame) -> int:
        """Count the rows whose outcome `ignore` names."""
        return int(columns.holds(data, self.response.label, self.ignore).sum())

    @property
    def left_out_reason(self) -> str:
        """Which rows `left_out` counts."""
        return f"where {self.response.label} is {' or '.join(map(repr, self.ignore))}"

    def validate_categories(self, table: pd.DataFrame, by: Sequence[str]) -> None:
        """Check that categories with two outcome values each do not have different losses."""
        super().validate_categories(table, by)
        table = table[~columns.is_missing(table, self.response.label)]
        if self.win and not self.loss and len(self._get_other_values(table)) > 1:
            self._validate_losses(table, ())

    def with_outcomes(self, data: pd.DataFrame) -> pd.DataFrame:
        """Check another table that has outcomes, and return its wins and losses."""
        return self._drop_ignored(super().with_outcomes(data))

    def on_rows(self, design: Design, table: pd.DataFrame) -> Design:
        """Return a fitted design with another table's rows, whose losses must be known values."""
        if self.win:
            self._validate_losses(table, self.loss or design.coding.levels[self.response.label])
        return super().on_rows(design, table)

    def migrate(self, table: pd.DataFrame) -> Self:
        """Return the spec with `loss`, for a saved fit that took several values as losses."""
        if self.loss or not self.win or len(losses := self._get_other_values(table)) < 2:
            return self
        return self.changed(loss=sorted(losses))

    def _validate_outcomes(self, table: pd.DataFrame) -> None:
        """Raise `InputError` unless each value of the outcome is a win, a loss or ignored.

        Without `loss`, one value may be unnamed: it is the loss.
        """
        if not self.win:
            return
        name = self.response.label
        values = columns.membership(table, name, ()).new
        # With loss=, a misspelled win leaves a value unclassified, so a win may be absent.
        for value in () if self.loss else map(columns.spelling, self.win):
            if value not in values:
                matches = [v for v in values if normalize_label(value) in normalize_label(v)]
                hint = f"Did you mean {listing(map(repr, matches))}?" if matches else ""
                raise InputError(
                    f"win= names {value!r}, which column {name!r} never holds. "
                    + (hint or suggestion(value, values))
                )
        self.won(table[~columns.holds(table, name, self.ignore)])
        if self.loss or len(self._get_other_values(table)) > 1:
            self._validate_losses(table, self.loss)

    def _validate_losses(self, table: pd.DataFrame, losses: Sequence[Level]) -> None:
        name, known = self.response.label, {*map(columns.spelling, losses)}
        if not (unknown := [v for v in self._get_other_values(table) if v not in known]):
            return
        counts = (
            f"{value!r} in {columns.rows(table, columns.holds(table, name, [value]))}"
            for value in unknown[:_MAX_LISTED_VALUE_COUNT]
        )
        more = ", and others" if len(unknown) > _MAX_LISTED_VALUE_COUNT else ""
        raise InputError(
            f"Column {name!r} has values that the spec does not classify: {'; '.join(counts)}"
            f"{more}. List each value in win=, in loss= or, for bids that are still open and must "
            'be left out, in ignore=. For example: loss=["Lost"], ignore=["Open"].'
        )

    def _get_other_values(self, table: pd.DataFrame) -> list[str]:
        """Return the outcome's values that are in neither `win` nor `ignore`."""
        named = {*map(columns.spelling, self.win + self.ignore)}
        return [v for v in columns.membership(table, self.response.label, ()).new if v not in named]

    def _drop_ignored(self, table: pd.DataFrame) -> pd.DataFrame:
        if (is_ignored := columns.holds(table, self.response.label, self.ignore)).all():
            raise InputError(f"ignore= names every value of {self.response.label!r}.")
        return table[~is_ignored] if is_ignored.any() else table

    def design(self, table: pd.DataFrame, coding: Coding | None = None) -> Design:
        """Check and code the table to be fitted."""
        won = self.won(table)
        if won.all():
            raise InputError(
                f"Every row of {self.response.label!r} is a win. Without the lost bids, nothing "
                "shows how price changes the chance of winning. Add them to the table."
            )
        if not won.any():
            raise InputError(
                f"No row of {self.response.label!r} is a win: there is nothing to fit."
            )
        for name in self.parsed.predictors:
            _refuse_selective_gaps(table, name, won)
        design = self._design("binary", table, coding, won.astype(float))
        # on_rows() compares another table's outcomes with the fitted losses.
        losses = {self.response.label: sorted(self._get_other_values(table))} if self.win else {}
        levels = design.coding.levels | losses
        return replace(design, coding=design.coding.model_copy(update={"levels": levels}))

    def rows(self, table: pd.DataFrame, coding: Coding) -> Rows:
        """Code any table for prediction."""
        return self._validate_new_groups(table, coding, super().rows(table, coding))

    @property
    def number_columns(self) -> list[str]:
        """The columns that are read as numbers, even where a file has a label for each."""
        return [] if self._has_text_outcome else super().number_columns

    def outcomes(self, table: pd.DataFrame) -> Floats:
        """Return 1 for each win of any table, and 0 for each loss."""
        return self.won(table).astype(float)

    def won(self, table: pd.DataFrame) -> Flags:
        """Mark the wins, in a table of wins and losses."""
        name = self.response.label
        if (is_ignored := columns.holds(table, name, self.ignore)).any():
            raise InputError(
                f"Column {name!r} has a value of ignore= in {columns.rows(table, is_ignored)}, "
                "where a win or a loss is required. Remove those rows."
            )
        found = columns.membership(table, name, ())
        plain = {"0": False, "1": True, "false": False, "true": True}
        if not self.win and not {value.lower() for value in found.new} <= plain.keys():
            raise InputError(
                f"Column {name!r} holds {listing(map(repr, sorted(found.new)), 12)}. Say "
                "which of these mean a win, with win=. With over two values, also list the losses "
                "in loss=, and bids that are still open in ignore=."
            )
        wins = [columns.spelling(value) for value in self.win]
        classified = {*wins, *map(columns.spelling, self.loss)}
        folded = {value.strip().casefold() for value in wins}
        if twins := [
            v for v in found.new if v not in classified and v.strip().casefold() in folded
        ]:
            raise InputError(
                f"Column {name!r} also holds {listing(map(repr, twins))}, which would count as a "
                "loss. Add it to win=, or spell it the same way."
            )
        is_win = [value in wins if wins else plain[value.lower()] for value in found.new]
        return np.array(is_win)[found.index]

    @property
    def label_columns(self) -> list[str]:
        """The columns that are read as labels, even where they look like numbers."""
        return [*super().label_columns, *([self.response.label] if self._has_text_outcome else [])]

    @property
    def _has_text_outcome(self) -> bool:
        return any(isinstance(value, str) for value in self.win + self.loss + self.ignore)

    @field_validator("win", "loss", "ignore", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        values = given if isinstance(given, list | tuple | set) else [given] * (given is not None)
        return [value.item() if isinstance(value, np.generic) else value for value in values]

    @model_validator(mode="after")
    def _validate_values(self) -> Self:
        if self.loss and not self.win:
            raise InputError("loss= needs win=, with the values that mean a win.")
        for first, second in combinations(("win", "loss", "ignore"), 2):
            values = [{*map(columns.spelling, getattr(self, name))} for name in (first, second)]
            if shared := sorted(values[0] & values[1]):
                raise InputError(f"{first}= and {second}= both name {shared[0]!r}. Keep it in one.")
        return self

    @model_validator(mode="after")
    def _check_response(self) -> Self:
        self._require_plain_response("the outcome column; name the winning values in win=")
        return self


def _refuse_selective_gaps(table: pd.DataFrame, name: str, won: Flags) -> None:
    """Refuse missing cells with the reason, if they are much commoner on one side."""
    missing = columns.is_missing(table, name)
    share, of_wins, of_losses = missing.mean(), missing[won].mean(), missing[~won].mean()
    noise = np.sqrt(share * (1 - share) * (1 / won.sum() + 1 / (~won).sum()))
    if abs(of_wins - of_losses) > _NOTABLE_Z * noise:
        raise InputError(
            f"Column {name!r} is missing in {columns.rows(table, missing)}: {of_losses:.0%} of "
            f"losses and {of_wins:.0%} of wins. Its missingness depends on the outcome, so "
            "dropping or filling them would bias the fit. Recover the values, or omit the column."
        )
