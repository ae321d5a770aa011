"""What the specs with a formula share, and what each must provide for prediction."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, cast

import numpy as np
import pandas as pd
from pydantic import Field, field_validator, model_validator

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.errors import InputError, suggestion
from pricezoo.models import segmenting
from pricezoo.models.model_size import validate_model_size
from pricezoo.models.populations import LatentClasses, Pooled, Population, population_of
from pricezoo.models.spec import Spec
from pricezoo.priors import ResolvedPriors, resolve
from pricezoo.tables.coding import Coding
from pricezoo.tables.columns import require_table, validate_not_dates
from pricezoo.tables.covariates import Covariates
from pricezoo.tables.design import Design, Rows
from pricezoo.tables.expressions import Part, label_columns
from pricezoo.tables.formula import Formula, parse
from pricezoo.tables.validation.price_columns import validate_price_columns
from pricezoo.tables.validation.similar_labels import validate_new_labels

if TYPE_CHECKING:
    import pymc as pm

type Link = Literal["identity", "log", "logit", "censored"]


@dataclass(frozen=True)
class Predictor:
    """The linear predictor of some rows in some draws, with what else a family needs of them."""

    eta: Floats
    """Shape (row, draw)."""
    sigma: Floats | float = 0.0
    """The residual scale, or a count's dispersion, broadcastable to `eta`."""
    task_starts: Ints | None = None
    """The first row of each choice task; a task's rows are adjacent."""


class FormulaSpec(Spec, frozen=True):
    """A spec whose outcome follows a linear predictor."""

    subject: ClassVar[str] = "formula"
    allows_zero_price: ClassVar[bool] = False
    """Whether a few prices of 0 are valid, and not outliers."""

    formula: str = Field(kw_only=False)
    price: str | None = None
    population: Population | None = None

    def __init__(self, formula: str | None = None, **options: Any) -> None:
        super().__init__(**(options if formula is None else options | {"formula": formula}))

    _read_population = field_validator("population", mode="before")(population_of)

    @model_validator(mode="after")
    def _check_formula(self) -> Self:
        formula = parse(self.formula)
        if formula.response is None:
            raise InputError(f"The formula needs an outcome, as in 'y ~ {self.formula}'.")
        if not (formula.common.intercept or formula.common.terms):
            raise InputError(f"The formula {self.formula!r} has no term outside its brackets.")
        if any(part == formula.response for part in formula.parts):
            raise InputError(f"{formula.response.label!r} is on both sides of the formula.")
        if self.price is not None and self.price not in formula.predictors:
            raise InputError(
                f"price= names {self.price!r}, which is not a column in the formula's terms. "
                + suggestion(self.price, formula.predictors)
            )
        return self

    @property
    def parsed(self) -> Formula:
        """The formula that the model follows."""
        return parse(self.formula)

    @property
    def response(self) -> Part:
        """The formula's left-hand side."""
        assert self.parsed.response is not None
        return self.parsed.response

    def _require_plain_response(self, meaning: str) -> None:
        if self.response.columns != (self.response.label,):
            raise InputError(f"The left of a {type(self).__name__} formula is {meaning}.")

    @property
    def label_columns(self) -> list[str]:
        """The columns that are read as labels, even where they look like numbers."""
        own = [name for part in self.parsed.parts for name in label_columns(part)]
        return own + (self.traits.label_columns if self.traits else [])

    @property
    def number_columns(self) -> list[str]:
        """The columns that are read as numbers, even where a file has a label for each."""
        return list(self.response.columns)

    @property
    def columns(self) -> list[str]:
        """Every column that fitting reads."""
        names = [*self.response.columns, *self.parsed.predictors, *self.label_columns]
        return list(dict.fromkeys(names + (self.traits.columns if self.traits else [])))

    @property
    def factor_columns(self) -> list[str]:
        """The columns in which each different text is a different level."""
        names = dict.fromkeys([*self.label_columns, *self.bare_columns])
        return [name for name in names if name not in (*self.response.columns, self.price)]

    @property
    def covariate_parts(self) -> list[Part]:
        """The parts that describe a unit, outside the formula."""
        return self.traits.terms.parts if self.traits else []

    @property
    def bare_columns(self) -> list[str]:
        """The columns that are terms on their own, so that their values decide their coding."""
        parts = [*self.parsed.parts, *self.covariate_parts]
        return [part.label for part in parts if part.columns == (part.label,)]

    @property
    def groupings(self) -> list[tuple[str, ...]]:
        """The columns of each grouping factor in the formula as written, even under `Pooled()`."""
        return [varying.columns for varying in parse(self.formula).varying]

    @property
    def fixed_roles(self) -> list[tuple[str, str]]:
        """The role and name of each column outside the terms that a price change leaves fixed."""
        groups = [("a group", name) for varying in self.parsed.varying for name in varying.columns]
        weights = getattr(self, "weights", None)
        return [*groups, *([("weights=", weights)] if weights else [])]

    @property
    def quantity_node(self) -> Any:
        """The expression for the quantity sold, or None if the outcome is not a quantity."""
        return None

    @property
    @abstractmethod
    def unit(self) -> tuple[str, ...]:
        """The columns that tell apart the units of the first grouping factor."""

    @property
    def traits(self) -> Covariates | None:
        """The covariates that predict a unit's latent class."""
        return segmenting.traits_of(self.population, self.unit, None)

    def _with_traits(self, coding: Coding, table: pd.DataFrame) -> Coding:
        coding = self.traits.learn(coding, table) if self.traits else coding
        validate_model_size(self, coding)
        return coding

    def _with_classes(self, rows: Rows, coding: Coding, table: pd.DataFrame) -> Rows:
        classed = isinstance(self.population, LatentClasses)
        return segmenting.class_rows(rows, self.traits, coding, table) if classed else rows

    def _with_population(self, design: Design, table: pd.DataFrame) -> Design:
        if self.population is None or isinstance(self.population, Pooled):
            return design
        return segmenting.segmented_design(design, self.population, self.traits, table)

    def priors_for(self, design: Design) -> ResolvedPriors:
        """Return the priors as plain numbers."""
        return resolve(self.priors, design)

    def build_design(self, table: pd.DataFrame) -> Design:
        """Return the design for a new fit, after checking its dates, labels and prices."""
        is_priced = self.priced_rows(table)
        priced = table if is_priced.all() else table[is_priced]
        for name in self.bare_columns:
            validate_not_dates(priced, name)
        design = cast(Design, super().build_design(table))
        validate_price_columns(
            priced,
            self.parsed,
            self.price,
            groupings=self.groupings,
            label_columns=self.label_columns,
            time=getattr(self, "time", None),
            allow_zero=self.allows_zero_price,
            accept=self.accept,
        )
        return design

    def _validate_new_groups(self, table: pd.DataFrame, coding: Coding, rows: Rows) -> Rows:
        """Return `rows`, unless a new group's label is similar to another group's."""
        names = [varying.name for varying in self.parsed.varying] or self.unit
        for name, members in zip(names, rows.members, strict=False):
            validate_new_labels(table, name, coding.groups[name], members, self.accept)
        return rows

    @abstractmethod
    def design(self, table: pd.DataFrame, coding: Coding | None = None) -> Design:
        """Check and code the table to be fitted; with a stored coding, code it as before."""

    @abstractmethod
    def rows(self, table: pd.DataFrame, coding: Coding) -> Rows:
        """Code any table for prediction."""

    @abstractmethod
    def outcomes(self, table: pd.DataFrame) -> Floats:
        """Return any table's `Design.outcome`."""

    def migrate(self, table: pd.DataFrame) -> Self:
        """Return the spec with any option that its fitted `table` has needed since it was saved."""
        return self

    def with_outcomes(self, data: pd.DataFrame) -> pd.DataFrame:
        """Check another table that has outcomes, and return it as `on_rows` takes it."""
        return require_table(data, self.columns)

    def on_rows(self, design: Design, table: pd.DataFrame) -> Design:
        """Return a fitted design with another table's rows and outcomes in place of its own."""
        rows = self.rows(table, design.coding)
        return replace(design, rows=rows, outcome=self.outcomes(table), weights=None)

    @abstractmethod
    def graph(self, design: Design, priors: ResolvedPriors) -> "pm.Model":
        """Define the model."""

    @abstractmethod
    def expected(self, predictor: Predictor) -> Floats:
        """Return the expected outcome in natural units, by row and draw."""

    @abstractmethod
    def sensitivity(self, predictor: Predictor, expected: Floats) -> Floats | float:
        """Return the derivative of an expected outcome in its own row's linear predictor."""

    @abstractmethod
    def log_likelihood(self, predictor: Predictor, outcome: Floats) -> Floats:
        """Return the log likelihood by observation (a row, or a choice task) and draw."""

    @abstractmethod
    def replicate(self, predictor: Predictor, rng: np.random.Generator) -> Floats:
        """Simulate `Design.outcome`, by row and draw; for choices, each task's first pick."""

    @property
    def link(self) -> Link:
        """How the linear predictor gives the expected outcome."""
        return "logit"

    def priced_rows(self, table: pd.DataFrame) -> Flags:
        """Mark the rows that stand for something on sale."""
        return np.ones(len(table), bool)
