"""Multilevel demand: a normal regression whose coefficients vary by group."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from formulae.terms.call_resolver import LazyOperator
from pydantic import FiniteFloat, model_validator

from pricezoo.arrays import Floats, Ints
from pricezoo.errors import InputError
from pricezoo.models import floors
from pricezoo.models.formula_spec import Link, Predictor
from pricezoo.models.regression import Regression
from pricezoo.priors import ResolvedPriors
from pricezoo.priors.resolve import resolve_noise_family
from pricezoo.tables import columns, selection
from pricezoo.tables.coding import Coding, learn_group
from pricezoo.tables.design import Design, Floor, Rows
from pricezoo.tables.expressions import evaluate, function_name, walk
from pricezoo.tables.formula import parse
from pricezoo.tables.indexes import combine
from pricezoo.tables.series import Series, series_of
from pricezoo.tables.validation.exact_fit import validate_residuals
from pricezoo.tables.validation.similar_labels import validate_new_labels

if TYPE_CHECKING:
    import pymc as pm

_PRIORS_THAT_EXCLUDE_ZERO = ("InverseGamma", "LogNormal")
"""Scale priors whose density near 0 falls faster than any power."""


class Demand(Regression, frozen=True):
    """Quantity sold, or its log, as a multilevel normal regression.

    For row i in group j, `y = x'coef + z'u_j + e`, with `u_j ~ N(0, S)` and `e ~ N(0, sigma**2)`.
    With `log(quantity)` on the left, the coefficient of `log(price)` is the price elasticity.
    The card in `models/demand.md` gives the priors, columns and limits.

    Parameters
    ----------
    formula
        As in lme4. The terms in a bracket vary together, with a full covariance matrix.
    price
        The price column, which only the pricing functions need.
    noise_by
        A column, each of whose levels gets its own residual scale.
    time
        A column of period numbers or dates. Residuals then follow an AR(1) process within the
        lowest unit, with the correlation `rho**gap` across a gap.
    truncated_below
        A quantity below which rows are missing from the table. Predictions are of all rows.
    censored_below
        A quantity that is recorded in place of any lower one. Predictions include the pile there.
    weights
        A column of frequency weights: a row of weight 3 counts as three identical rows.
    priors
        Overrides by parameter, or "bayesm".
    population
        How the groups' coefficients are distributed, if not as one normal: `Mixture(k)`,
        `DirichletProcess()` or `LatentClasses(k)`. `Pooled()` leaves the formula's brackets out.

    Examples
    --------
    >>> Demand("log(units) ~ log(price) + (log(price) | store)", price="price")
    Demand('log(units) ~ log(price) + (log(price) | store)', price='price')
    """

    model: ClassVar[str] = "demand"
    has_kernels: ClassVar[bool] = True

    noise_by: str | None = None
    time: str | None = None
    truncated_below: FiniteFloat | None = None
    censored_below: FiniteFloat | None = None

    def graph(self, design: Design, priors: ResolvedPriors) -> "pm.Model":
        """Define the model."""
        import pymc as pm

        from pricezoo.models import builders
        from pricezoo.models.autoregression import AutoregressiveNormal

        with pm.Model(coords=self.coords(design)) as model:
            mean = builders.linear_predictor(design, priors)
            sigma = builders.residual_scale(design, priors)
            if priors.rho and design.series:
                normal, rho = AutoregressiveNormal(design.series), priors.rho.variable("rho")
                builders.observe(design, normal, mu=mean, sigma=sigma, rho=rho)
            else:
                kind = floors.FlooredNormal(design.floor) if design.floor else pm.Normal
                builders.observe(design, kind, mu=mean, sigma=sigma)
        return model

    def expected(self, predictor: Predictor) -> Floats:
        """Return the expected quantity: on the log scale, the mean of a lognormal."""
        if self.floor and self.floor.censored:
            return floors.censored_mean(self.floor, predictor, logged=self.is_log)
        return np.exp(predictor.eta + predictor.sigma**2 / 2) if self.is_log else predictor.eta

    def sensitivity(self, predictor: Predictor, expected: Floats) -> Floats | float:
        """Return the derivative of an expected quantity in its linear predictor."""
        if self.floor and self.floor.censored:
            return floors.censored_slope(self.floor, predictor, logged=self.is_log)
        return expected if self.is_log else 1.0

    def log_likelihood(self, predictor: Predictor, outcome: Floats) -> Floats:
        """Return the log density, on the formula's scale."""
        residual = (outcome[:, None] - predictor.eta) / predictor.sigma
        normal = -(residual**2 + math.log(2 * math.pi)) / 2 - np.log(predictor.sigma)
        return (
            floors.log_likelihood(self.floor, predictor, outcome, normal) if self.floor else normal
        )

    def replicate(self, predictor: Predictor, rng: np.random.Generator) -> Floats:
        """Simulate outcomes on the formula's scale."""
        if self.floor:
            return floors.replicate(self.floor, predictor, rng)
        return np.asarray(rng.normal(predictor.eta, predictor.sigma))

    def adapted(self, table: pd.DataFrame) -> Self:
        """Return the spec with any correction that a pruned table calls for."""
        spec, least = super().adapted(table), selection.threshold(table, self.quantity)
        if least is None or (self.truncated_below is not None and self.truncated_below >= least):
            return spec
        if self.time or self.censored_below is not None:
            raise InputError(
                f"The table was pruned of sales up to {least:g}, and the correction for that does "
                "not work with time= or censored_below=. Prune the whole table with this spec."
            )
        return spec.changed(truncated_below=least)

    def build_design(self, table: pd.DataFrame) -> Design:
        """Return the design for a new fit, which must leave residuals to estimate `sigma` from."""
        design = super().build_design(table)
        noise = resolve_noise_family(self.priors, design)
        if noise and noise.prior and noise.prior.dist not in _PRIORS_THAT_EXCLUDE_ZERO:
            validate_residuals(design, level_prior_weight=noise.nu or 0.0)
        return design

    def design(self, table: pd.DataFrame, coding: Coding | None = None) -> Design:
        """Check and code the table to be fitted."""
        if np.ptp(outcome := self.outcomes(table)) == 0:
            raise InputError(f"{self.response.label!r} never varies: there is nothing to explain.")
        design = self._design("normal", table, coding, outcome)
        if self.noise_by and len(design.coding.groups[self.noise_by]) == 1:
            raise InputError(f"noise_by={self.noise_by!r} has only one level. Leave it out.")
        for factor in design.factors:
            if len(factor.levels) == len(table) and self.weights is None and not design.classes:
                raise InputError(
                    f"Every {factor.name!r} has a single row, so its effect cannot be told from "
                    "the residual. Remove its bracket, or group by something coarser."
                )
        series = self._series(table, design)
        return replace(design, noise_by=self.noise_by, series=series, floor=self.floor)

    def rows(self, table: pd.DataFrame, coding: Coding) -> Rows:
        """Code any table for prediction."""
        noise = coding.members([self.noise_by], table) if self.noise_by else None
        rows = self._validate_new_groups(table, coding, super().rows(table, coding))
        if self.noise_by and noise:
            levels = coding.groups[self.noise_by]
            validate_new_labels(table, self.noise_by, levels, noise, self.accept)
        return replace(rows, noise=noise)

    def on_rows(self, design: Design, table: pd.DataFrame) -> Design:
        """Return a fitted design with another table's rows and outcomes in place of its own."""
        other = super().on_rows(design, table)
        if self.time and columns.column(table, self.time).nunique(dropna=False) == 1:
            return replace(other, series=None)  # The rows of one period are independent.
        return replace(other, series=self._series(table, other))

    @property
    def label_columns(self) -> list[str]:
        """The columns that are read as labels, even where they look like numbers."""
        return [*super().label_columns, *filter(None, [self.noise_by])]

    @property
    def columns(self) -> list[str]:
        """Every column that fitting reads."""
        return [*super().columns, *filter(None, [self.time])]

    @property
    def fixed_roles(self) -> list[tuple[str, str]]:
        """The role and name of each column outside the terms that a price change leaves fixed."""
        return [*super().fixed_roles, *([("noise_by=", self.noise_by)] if self.noise_by else [])]

    @property
    def quantity_node(self) -> Any:
        """The outcome's expression, without any `log()` around it."""
        return self.response.node.args[0] if self.is_log else self.response.node

    @property
    def is_log(self) -> bool:
        """Whether the formula models the log of quantity."""
        return function_name(self.response.node) == "log"

    @property
    def quantity(self) -> str:
        """The outcome as the formula writes it, without any `log()` or `I()` around it."""
        node = self.response.node
        while function_name(node) in ("log", "I"):
            node = node.args[0]
        return str(node)

    @property
    def link(self) -> Link:
        """How the linear predictor gives the expected outcome."""
        return (
            "censored" if self.censored_below is not None else "log" if self.is_log else "identity"
        )

    @property
    def floor(self) -> Floor | None:
        """The least outcome that is recorded."""
        if (least := self._least) is None:
            return None
        return Floor(float(np.log(least)) if self.is_log else least, self.truncated_below is None)

    @property
    def _least(self) -> float | None:
        return self.censored_below if self.truncated_below is None else self.truncated_below

    @model_validator(mode="after")
    def _check_floor(self) -> Self:
        if self._least is None:
            return self
        if None not in (self.truncated_below, self.censored_below):
            raise InputError("Give truncated_below= or censored_below=, not both.")
        if self.is_log and self._least <= 0:
            raise InputError(
                f"A floor is a quantity, not its log, so under {self.response.label} it must be "
                "positive. For sales that pile up at 0, leave log() out, or use Orders."
            )
        if self.time:
            raise InputError("time= does not work with truncated_below= or censored_below=.")
        return self

    @model_validator(mode="after")
    def _check_response(self) -> Self:
        for node in walk(self.quantity_node):
            shifted = isinstance(node, LazyOperator) and node.symbol not in ("*", "/")
            if shifted or self.response.contrast or function_name(node) not in (None, "I"):
                raise InputError(
                    f"Demand models a quantity or its log(), not {self.response.label!r}. Adding "
                    "a constant before the log distorts elasticities: counts with zeros need a "
                    "count model such as Orders."
                )
        if self.time and self.weights:
            raise InputError("weights= repeats a row, which a series under time= cannot do.")
        if self.time and self._rows_are_units:
            raise InputError("With time=, LatentClasses needs a bracket that names the unit.")
        return self

    def _learn(self, table: pd.DataFrame) -> Coding:
        coding = super()._learn(table)
        noise = {self.noise_by: learn_group([self.noise_by], table)} if self.noise_by else {}
        return coding.model_copy(update={"groups": coding.groups | noise})

    def index_series_groups(self, table: pd.DataFrame) -> dict[str, Ints]:
        """Return each row's group by factor of the formula as written, even for a pooled fit."""
        return {
            varying.name: combine([columns.membership(table, c, ()).index for c in varying.columns])
            for varying in parse(self.formula).varying
        }

    def _series(self, table: pd.DataFrame, design: Design) -> Series | None:
        if self.time is None:
            return None
        series = series_of(table, self.time, self.index_series_groups(table))
        if design.rows.noise and not series.keeps(design.rows.noise.index):
            raise InputError(
                f"noise_by={self.noise_by!r} changes within a series, and time= needs one residual "
                "scale for each series."
            )
        return series

    def outcomes(self, table: pd.DataFrame) -> Floats:
        """Return any table's outcomes, on the formula's scale."""
        quantity = evaluate(self.quantity_node, table, {})
        if self._least is not None and (low := quantity < self._least).any():
            if self.truncated_below is not None:
                raise InputError(
                    f"truncated_below={self._least:g} says that lower sales are never seen, but "
                    f"they are in {columns.rows(table, low)}. Lower it, or drop those rows."
                )
            quantity = np.where(low, self._least, quantity)
        if self.is_log and (bad := quantity <= 0).any():
            raise InputError(
                f"{self.response.label} needs positive sales, but they are zero or negative in "
                f"{columns.rows(table, bad)}. Adding 1 or dropping those rows would bias the "
                "elasticity: use Orders, which models counts, or sum over longer periods."
            )
        outcome = np.log(quantity) if self.is_log else quantity
        # The logarithms of an array and of one number can differ in the last place.
        return (
            np.where(quantity == self._least, self.floor.value, outcome) if self.floor else outcome
        )
