"""Orders: multilevel counts with exposure and overdispersion."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from pricezoo.arrays import Floats
from pricezoo.errors import InputError
from pricezoo.models import counts
from pricezoo.models.formula_spec import Link, Predictor
from pricezoo.models.regression import Regression
from pricezoo.priors import ResolvedPriors
from pricezoo.tables import columns
from pricezoo.tables.coding import Coding
from pricezoo.tables.design import Design, Dispersion, Rows

if TYPE_CHECKING:
    import pymc as pm

_MOST_REPEATED_ROWS = 2_000_000


class Orders(Regression, frozen=True):
    """A count of orders or units, as a multilevel Poisson regression with overdispersion.

    For row i in group j, `y ~ Poisson(exposure * exp(x'coef + z'u_j + e))`, with `u_j ~ N(0, S)`
    and `e ~ N(0, dispersion**2)`. The card in `models/orders.md` gives the priors, columns and
    limits.

    Parameters
    ----------
    formula
        As in lme4, with the count itself on the left.
    exposure
        A column, such as days open or visitors, to which the expected count is proportional.
    dispersion
        "lognormal" is the row effect e. "negative_binomial" puts a gamma factor in its place, for
        a variance of `mean + mean**2 / alpha`. "none" is the plain Poisson.
    price, weights, priors, population
        As for `Demand`.

    Examples
    --------
    >>> Orders("orders ~ log(price) + (1 | store)", exposure="days")
    Orders('orders ~ log(price) + (1 | store)', exposure='days')
    """

    model: ClassVar[str] = "orders"
    has_kernels: ClassVar[bool] = True

    exposure: str | None = None
    dispersion: Dispersion = "lognormal"

    def graph(self, design: Design, priors: ResolvedPriors) -> "pm.Model":
        """Define the model."""
        import pymc as pm

        from pricezoo.models import builders

        with pm.Model(coords=self.coords(design)) as model:
            log_mean = builders.linear_predictor(design, priors)
            if self.exposure:
                log_mean += pm.Data("log_exposure", design.rows.offset, dims="row")
            if self.dispersion == "lognormal":
                log_mean += builders.dispersion(design, priors) * pm.Normal("row_raw", dims="row")
            if self.dispersion == "negative_binomial":
                builders.dispersion(design, priors)
                mean, alpha = pm.math.exp(log_mean), model["alpha"]
                builders.observe(design, pm.NegativeBinomial, mu=mean, alpha=alpha)
            else:
                builders.observe(design, pm.Poisson, mu=pm.math.exp(log_mean))
        return model

    def expected(self, predictor: Predictor) -> Floats:
        """Return the expected count, averaged over the row effect."""
        lift = predictor.sigma**2 / 2 if self.dispersion == "lognormal" else 0
        return np.exp(predictor.eta + lift)

    def sensitivity(self, predictor: Predictor, expected: Floats) -> Floats:
        """Return the derivative of an expected count in its linear predictor."""
        return expected

    def log_likelihood(self, predictor: Predictor, outcome: Floats) -> Floats:
        """Return the log chance of each count, with any row effect integrated out."""
        return counts.LOG_CHANCE[self.dispersion](outcome[:, None], predictor.eta, predictor.sigma)

    def replicate(self, predictor: Predictor, rng: np.random.Generator) -> Floats:
        """Simulate counts, with fresh row effects."""
        mean, shape = np.exp(predictor.eta), predictor.eta.shape
        if self.dispersion == "lognormal":
            mean *= rng.lognormal(0, predictor.sigma, shape)
        elif self.dispersion == "negative_binomial":
            mean *= rng.gamma(predictor.sigma**-2, predictor.sigma**2, shape)
        return rng.poisson(np.minimum(mean, 1e18)).astype(float)

    def usable(self, data: pd.DataFrame) -> pd.DataFrame:
        """Return the rows to fit. Rows that each have a row effect are weighted by repeating."""
        table = super().usable(data)
        if not (self.weights and self.dispersion == "lognormal"):
            return table
        weights = columns.positive(table, self.weights)
        if (weights % 1).any() or weights.sum() > _MOST_REPEATED_ROWS:
            raise InputError(
                f"With a lognormal row effect, the weights in {self.weights!r} must be whole and "
                f"sum to at most {_MOST_REPEATED_ROWS:,}. For any weights, use "
                "dispersion='negative_binomial'."
            )
        return table.iloc[np.arange(len(table)).repeat(weights.astype(int))].assign(
            **{self.weights: 1}
        )

    def design(self, table: pd.DataFrame, coding: Coding | None = None) -> Design:
        """Check and code the table to be fitted."""
        if not (outcome := self.outcomes(table)).any():
            raise InputError(
                f"Column {self.response.label!r} is 0 in every row: there is nothing to fit."
            )
        return replace(self._design("count", table, coding, outcome), dispersion=self.dispersion)

    def outcomes(self, table: pd.DataFrame) -> Floats:
        """Return any table's counts."""
        name = self.response.label
        outcome = columns.numbers(table, name)
        if (bad := (outcome < 0) | (outcome % 1 != 0)).any():
            raise InputError(
                f"Column {name!r} must hold whole counts of 0 or more, but has {outcome[bad][0]:g} "
                f"in {columns.rows(table, bad)}. For a rate, give the count and name what it is "
                "per in exposure=; for amounts, use Demand."
            )
        return outcome

    def rows(self, table: pd.DataFrame, coding: Coding) -> Rows:
        """Code any table for prediction."""
        offset = np.log(columns.positive(table, self.exposure)) if self.exposure else None
        rows = replace(super().rows(table, coding), offset=offset)
        return self._validate_new_groups(table, coding, rows)

    @property
    def fixed_roles(self) -> list[tuple[str, str]]:
        """The role and name of each column outside the terms that a price change leaves fixed."""
        return [*super().fixed_roles, *([("exposure=", self.exposure)] if self.exposure else [])]

    @property
    def quantity_node(self) -> Any:
        """The count column."""
        return self.response.node

    @property
    def columns(self) -> list[str]:
        """Every column that fitting reads."""
        return [*super().columns, *filter(None, [self.exposure])]

    @property
    def link(self) -> Link:
        """How the linear predictor gives the expected outcome."""
        return "log"

    @model_validator(mode="after")
    def _check_response(self) -> Self:
        self._require_plain_response("the count itself, since the model takes the log of its mean")
        return self
