"""Hierarchical-Bayes choice: a multinomial logit whose part-worths vary by respondent."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, field_validator, model_validator

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.errors import InputError, suggestion
from pricezoo.models import picks, segmenting
from pricezoo.models.formula_spec import FormulaSpec, Predictor
from pricezoo.models.populations import DirichletProcess, LatentClasses, Mixture, Pooled
from pricezoo.options import listed
from pricezoo.priors import ResolvedPriors
from pricezoo.tables import columns, selection
from pricezoo.tables.answers import Answers
from pricezoo.tables.choices import NONE, ChoiceTable
from pricezoo.tables.coding import Coding
from pricezoo.tables.columns import Level
from pricezoo.tables.covariates import Covariates, covariate_terms, covariates_of
from pricezoo.tables.design import Design, Rows
from pricezoo.tables.expressions import Part
from pricezoo.tables.formula import Terms
from pricezoo.tables.orderings import Ordering, read_ordering
from pricezoo.tables.validation.accept import format_accept

if TYPE_CHECKING:
    import pymc as pm


class Choice(FormulaSpec, frozen=True):
    """Which alternative a respondent picks, as a hierarchical multinomial logit.

    `P(alternative j) = softmax(x_j'b_h)`, with `b_h = coef + covariate_coef'w_h + v_h`,
    `v_h ~ N(0, V)` and centred covariates `w_h`. The table has a row per alternative. The card in
    `models/choice.md` gives the priors, columns and limits.

    Parameters
    ----------
    formula
        `chosen ~ attributes`. There is no intercept, and every term varies by respondent.
    respondent, task
        The columns that say who chose, and in which task. Task ids may restart per respondent.
    covariates
        A right-hand side of respondent facts that shift the varying part-worths.
    fixed
        Terms that all respondents share.
    none
        `{column: value}` marks the rows of a none option, which gets the constant `none`.
    dual_response
        A column that says whether the chosen product would be bought, as 1 or 0.
    optional
        Attributes that only some alternatives have. An empty cell counts as the average level.
    constraints
        By attribute: "positive", "negative", or its levels from worst to best. They hold for
        every respondent in every draw.
    weights
        A column of survey weights, one for each respondent.
    holdout
        Task ids, or `{column: value}`, for the tasks to keep out of the fit and to test it on.
    unanswered
        What to do with a task in which nothing is chosen. Dropped tasks are counted in the fit.
    price
        The price column, which only the pricing functions need.
    priors
        Overrides by parameter, or "bayesm".
    population
        How part-worths are distributed, if not as one normal: `Mixture(k)`, `DirichletProcess()`
        or `LatentClasses(k)`. `Pooled()` gives everyone the same ones.

    Examples
    --------
    >>> Choice("chosen ~ brand + price", respondent="id", task="task", fixed=["price"])
    Choice('chosen ~ brand + price', respondent='id', task='task', fixed=('price',))
    """

    model: ClassVar[str] = "choice"
    has_kernels: ClassVar[bool] = True
    observation: ClassVar[str] = "task"
    allows_zero_price: ClassVar[bool] = True

    respondent: str
    task: str
    covariates: str | None = None
    fixed: tuple[str, ...] = ()
    none: dict[str, Level] | None = None
    dual_response: str | None = None
    optional: tuple[str, ...] = ()
    constraints: dict[str, Ordering] = Field(default={})
    weights: str | None = None
    holdout: tuple[Level, ...] | dict[str, Level] = ()
    unanswered: Literal["refuse", "drop"] = "refuse"

    def graph(self, design: Design, priors: ResolvedPriors) -> "pm.Model":
        """Define the model."""
        import pymc as pm

        from pricezoo.models import builders

        with pm.Model(coords=self.coords(design)) as model:
            utility = builders.linear_predictor(design, priors)
            if design.rows.offset is not None:
                utility += pm.Data("correction", design.rows.offset, dims="row")
            logits = picks.answer_logits(design, utility)
            picked = pm.Data("observed", self.observed_from(design), dims="task")
            builders.observe(design, pm.Categorical, picked, "task", logit_p=logits)
        return model

    def expected(self, predictor: Predictor) -> Floats:
        """Return each alternative's chance of being chosen."""
        return np.exp(picks.log_softmax(predictor.eta, predictor))

    def sensitivity(self, predictor: Predictor, expected: Floats) -> Floats:
        """Return the derivative of a choice probability in that alternative's utility."""
        return expected * (1 - expected)

    def priced_rows(self, table: pd.DataFrame) -> Flags:
        """Mark every row but the none option's."""
        return ~self.table.answers.is_none(table)

    def log_likelihood(self, predictor: Predictor, outcome: Floats) -> Floats:
        """Return the log of the chance of each task's answers."""
        return picks.log_chances(predictor, outcome, self.table.answers.second)

    def replicate(self, predictor: Predictor, rng: np.random.Generator) -> Floats:
        """Simulate choices, as the highest utility after Gumbel noise."""
        utility = predictor.eta + rng.gumbel(size=predictor.eta.shape)
        return np.asarray(utility == picks.per_task(np.maximum, utility, predictor), float)

    def coords(self, design: Design) -> dict[str, Any]:
        """Return the labels of the PyMC model's dimensions. A slot is a possible answer."""
        tasks, answers = picks.possible_answers(design)[0].shape
        sizes = {"row": len(design.outcome), "task": tasks, "slot": answers}
        return design.coords | {name: range(size) for name, size in sizes.items()}

    def observed_from(self, design: Design) -> Ints:
        """Return the place of each task's answer among the possible ones."""
        (first, second), marks = picks.possible_answers(design), np.r_[design.outcome, 0]
        return (2 * (marks[first] == 1) + (marks[second] == -1)).argmax(axis=1)

    def outcome_from(self, design: Design, observed: Floats | Ints) -> Floats:
        """Undo `observed_from`."""
        marks, given = (
            np.zeros(len(design.outcome) + 1),
            (np.arange(len(observed)), observed.astype(int)),
        )
        for rows, mark in zip(picks.possible_answers(design), (1, -1), strict=True):
            marks[rows[given]] = mark
        return marks[:-1]

    def usable(self, data: pd.DataFrame) -> pd.DataFrame:
        """Return the tasks to use. Under a dual response, each gets a none row."""
        return self._completed(super().usable(data))

    def with_outcomes(self, data: pd.DataFrame) -> pd.DataFrame:
        """Check another table of answered tasks, and return it as `on_rows` takes it."""
        names = [self.response.label, *self.parsed.predictors, self.respondent, self.task]
        return self._completed(columns.require_table(data, names))

    def _completed(self, table: pd.DataFrame) -> pd.DataFrame:
        answers, taken = self.table.answers, table.index
        if self.unanswered == "drop" and (table := table[answers.answered(table)]).empty:
            raise InputError(f"No task has a 1 in {answers.chosen!r}.")
        if self.dual_response is None:
            return table
        completed = answers.with_none_rows(table, self.parsed.predictors)
        if len(completed) == len(table):
            return completed
        return completed.set_axis(table.index.append(_unused(completed.index[len(table) :], taken)))

    def left_out(self, data: pd.DataFrame) -> int:
        """Count the rows of unanswered tasks that are dropped."""
        return int((~self.table.answers.answered(data)).sum()) if self.unanswered == "drop" else 0

    @property
    def left_out_reason(self) -> str:
        """Which rows `left_out` counts."""
        return "of unanswered tasks"

    def held_out(self, table: pd.DataFrame) -> Flags:
        """Mark the rows of the tasks that `holdout` names."""
        if not self.holdout:
            return super().held_out(table)
        [(name, values)] = (
            self.holdout.items() if isinstance(self.holdout, dict) else [(self.task, self.holdout)]
        )
        for value in listed(values):
            if not columns.holds(table, name, [value]).any():
                hint = suggestion(value, table[name].dropna().unique().tolist())
                raise InputError(f"holdout= names {value!r}, which {name!r} never holds. {hint}")
        task = self.table.answers.number(table)
        held = np.bincount(task, columns.holds(table, name, listed(values)))[task] > 0
        if held.all():
            raise InputError("holdout= names every task, which leaves none to fit.")
        return held

    def design(self, table: pd.DataFrame, coding: Coding | None = None) -> Design:
        """Check and code the table to be fitted."""
        coding = coding or self._with_traits(self.table.learn_coding(table), table)
        if coding.respondent_price_level and isinstance(self.population, LatentClasses):
            raise InputError(
                f"The mean of {self.price!r} differs by respondent, and LatentClasses would take "
                "that for a response to price. Omit population=, or write the price relative to "
                "each respondent's own, as in log(price / usual_price). If the price levels were "
                f"assigned at random, pass {format_accept('price_levels', self.accept)}."
            )
        design = self.table.design(coding, table)
        design = replace(design, rows=replace(design.rows, offset=selection.offset(table)))
        if covariate_terms(self.covariates) and not design.factors:
            raise InputError(
                "covariates= explains part-worths that vary by respondent, and here none does. "
                "Write interactions in the formula instead, as in 'price + price:income'."
            )
        if self.weights and not design.factors:
            weights = columns.positive(table, self.weights)
            design = replace(design, weights=weights)
            design = replace(design, weights=weights / design.observation_weights.mean())
        return self._with_population(design, table)

    def outcomes(self, table: pd.DataFrame) -> Floats:
        """Return any table's answers, as `Design.outcome` has them."""
        return self.table.answers.outcomes(table)

    def rows(self, table: pd.DataFrame, coding: Coding) -> Rows:
        """Code any table of tasks for prediction."""
        rows = replace(self.table.rows(coding, table), offset=selection.offset(table))
        return self._with_classes(self._validate_new_groups(table, coding, rows), coding, table)

    @property
    def unit(self) -> tuple[str, ...]:
        """The column that tells the respondents apart."""
        return (self.respondent,)

    @property
    def traits(self) -> Covariates | None:
        """What predicts a respondent's latent class."""
        return segmenting.traits_of(self.population, self.unit, self.weights)

    @property
    def covariate_parts(self) -> list[Part]:
        """The parts that describe a respondent."""
        covariates = self.table.covariates
        return covariates.terms.parts if covariates else super().covariate_parts

    @property
    def factor_columns(self) -> list[str]:
        """The columns in which each different text is a different level."""
        markers = [*(self.none or ()), *(self.holdout if isinstance(self.holdout, dict) else ())]
        return list(dict.fromkeys([*super().factor_columns, *markers]))

    @property
    def groupings(self) -> list[tuple[str, ...]]:
        """The respondent, and the task within it."""
        return [self.unit, (self.respondent, self.task)]

    @property
    def table(self) -> ChoiceTable:
        """The meaning of the long table's columns."""
        none = self.none or ({NONE: 1} if self.dual_response else {})
        names = self.response.label, self.respondent, self.task
        classed = isinstance(self.population, LatentClasses)
        is_literal = self.priors == "bayesm" or (classed and "price_levels" in self.accept)
        return ChoiceTable(
            answers=Answers(*names, next(iter(none.items()), None), self.dual_response),
            # A constant cancels from every choice, so factors are coded as if there were one.
            attributes=Terms(True, self.parsed.common.terms),
            covariates=None if classed else covariates_of(self.covariates, self.unit, self.weights),
            fixed=self.fixed,
            pooled=isinstance(self.population, Pooled),
            optional=self.optional,
            constraints=self.constraints,
            price=None if is_literal else self.price,
        )

    @property
    def _facts(self) -> list[str]:
        """The columns that describe the respondent."""
        own = self.table.covariates or self.traits
        return [*(own.columns if own else ()), *filter(None, [self.weights])]

    @property
    def label_columns(self) -> list[str]:
        """The columns that are read as labels, even where they look like numbers."""
        own = self.table.covariates.label_columns if self.table.covariates else []
        return [*super().label_columns, *own, self.respondent, self.task]

    @property
    def columns(self) -> list[str]:
        """Every column that fitting reads."""
        flags = [*(self.none or ()), *(self.holdout if isinstance(self.holdout, dict) else ())]
        names = [*super().columns, *self._facts, *flags, *filter(None, [self.dual_response])]
        return list(dict.fromkeys(names))

    @field_validator("fixed", "optional", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return (given,) if isinstance(given, str) else given or ()

    @field_validator("holdout", mode="before")
    @classmethod
    def _read_holdout(cls, given: Any) -> Any:
        if isinstance(given, dict) and [np.ndim(own) for own in given.values()] != [0]:
            raise InputError("holdout= takes task ids, or one column and its value.")
        ids = [] if given is None else listed(given)
        return given if isinstance(given, dict) else [np.asarray(own).item() for own in ids]

    @field_validator("constraints", mode="before")
    @classmethod
    def _read_constraints(cls, given: Any) -> Any:
        if not isinstance(given or {}, dict):
            raise InputError("constraints= goes by attribute, as in {'price': 'negative'}.")
        return {name: read_ordering(name, own) for name, own in (given or {}).items()}

    @model_validator(mode="after")
    def _check_attributes(self) -> Self:
        for option in ("optional", "constraints"):
            for name in {*getattr(self, option)} - {*self.parsed.predictors}:
                hint = suggestion(name, self.parsed.predictors)
                raise InputError(f"{option}= names {name!r}, which is not an attribute. {hint}")
        if self.price in self.optional:
            raise InputError("Every product needs a price, so optional= cannot name it.")
        if self.constraints and isinstance(self.population, Mixture | DirichletProcess):
            raise InputError("constraints= works with one normal, Pooled() or LatentClasses(k).")
        if self.constraints and self.priors == "bayesm":
            raise InputError("The 'bayesm' priors do not cover constraints=. Use the defaults.")
        return self

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        formula = self.parsed
        if formula.varying:
            raise InputError(
                "A Choice formula has no '|': every term varies by respondent unless it is "
                "listed in fixed=."
            )
        if not formula.common.terms:
            raise InputError("A Choice formula needs at least one attribute.")
        self._require_plain_response("the 0/1 column that marks choices")
        if covariate_terms(self.covariates) and isinstance(self.population, LatentClasses):
            raise InputError(
                "A class's members share their part-worths, so covariates can only predict the "
                "class. Move them to LatentClasses(k, covariates=)."
            )
        if getattr(self.population, "of", None) not in (None, self.respondent):
            raise InputError(f"In Choice, only {self.respondent!r} varies. Leave of= out.")
        if self.none is not None and len(self.none) != 1:
            raise InputError("none= takes one column and its value, such as {'brand': 'none'}.")
        if self.respondent == self.task:
            raise InputError("respondent= and task= must be different columns.")
        return self


def _unused(labels: pd.Index, taken: pd.Index) -> pd.Index:
    """Label added none rows: by the next numbers, or by their task's first label and a suffix.

    An index of another kind, such as one of several levels, goes on naming the task.
    """
    if pd.api.types.is_integer_dtype(taken):
        return pd.Index(int(taken.max()) + 1 + np.arange(len(labels)), name=taken.name)
    return labels + f" {NONE}" if taken.inferred_type == "string" else labels
