"""From a long table of alternatives to the design of a choice model."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.errors import InputError, suggestion
from pricezoo.tables import columns, tasks
from pricezoo.tables.answers import Answers
from pricezoo.tables.basis import require_full_rank, standard_basis
from pricezoo.tables.coding import Coding, learn_group, learn_parts
from pricezoo.tables.columns import Level
from pricezoo.tables.constraints import constrain
from pricezoo.tables.covariates import Covariates
from pricezoo.tables.design import Design, Factor, Rows
from pricezoo.tables.expressions import label_columns
from pricezoo.tables.formula import Terms
from pricezoo.tables.matrix import expand
from pricezoo.tables.orderings import Ordering, rules_of
from pricezoo.tables.price_level_encoding import PriceLevelEncoding
from pricezoo.tables.respondent_price_levels import learn_respondent_price_level
from pricezoo.tables.sums import compute_group_means

NONE = "none"


@dataclass(frozen=True)
class ChoiceTable:
    """Says what the columns of a long table mean, and reads such tables."""

    answers: Answers
    attributes: Terms
    covariates: Covariates | None
    fixed: tuple[str, ...]
    pooled: bool
    optional: tuple[str, ...]
    constraints: dict[str, Ordering]
    labels: tuple[str, ...] = ()
    """Columns whose values are levels, even if they are numbers."""
    price: str | None = None
    """The price column, if the respondents' price levels are to be a covariate."""

    @property
    def respondent(self) -> str:
        """The column that says who chose."""
        return self.answers.respondent

    @property
    def none(self) -> tuple[str, Level] | None:
        """The column, and its value, that mark the none option."""
        return self.answers.none

    def learn_coding(self, table: pd.DataFrame) -> Coding:
        """Learn the levels, and the average respondent, from the table to be fitted."""
        self.answers.outcomes(table)
        if self.answers.would_buy and not self.answers.is_none(table).any():
            raise InputError(
                f"{self.answers.would_buy!r} is empty in every task to be fitted. Fill it, or "
                "leave dual_response= out."
            )
        if self.none and not 0 < self.answers.is_none(table).sum() < len(table):
            name, value = self.none
            hint = suggestion(value, columns.column(table, name).dropna().unique().tolist())
            raise InputError(f"none= must match some rows of {name!r}, but not all. {hint}")
        products = self._products(table).astype(dict.fromkeys(self.labels, "category"))
        coding = learn_parts(self.attributes.parts, products, self.optional)
        groups = {self.respondent: learn_group([self.respondent], table)}
        coding = coding.model_copy(update={"groups": groups})
        coding = self.covariates.learn(coding, table) if self.covariates else coding
        return coding.model_copy(
            update={"respondent_price_level": self._learn_price_level(coding, table)}
        )

    def alternatives(self, coding: Coding, table: pd.DataFrame) -> Rows:
        """Code the attributes alone, for alternatives that belong to no respondent or task."""
        none = self.answers.is_none(table)
        x = self._with_none(expand(self.attributes, coding, table[~none]).values, none)
        varies = self._varying(*self._labels(coding, table))
        return Rows(x, z=(x[:, varies],) if varies.any() else ())

    def rows(self, coding: Coding, table: pd.DataFrame) -> Rows:
        """Code any table of tasks as the fitted one was coded."""
        task = self.answers.number(table)
        rows = replace(self.alternatives(coding, table), task=task)
        if not rows.z:
            return rows
        members = coding.members([self.respondent], table)
        new = (
            self.covariates.of_new(coding, table, members.index)
            if self.covariates and coding.covariate_means
            else None
        )
        fitted_count = len(coding.groups[self.respondent])
        if coding.respondent_price_level and members.new:
            x, index = _select_products(rows.x, members.index)
            counts = np.bincount(index, minlength=fitted_count + len(members.new))
            means = compute_group_means(x, index, group_count=len(counts))
            levels = coding.respondent_price_level.compute_levels(means, counts, fitted_count)
            new = levels[fitted_count:] if new is None else np.c_[new, levels[fitted_count:]]
        return replace(rows, members=(members,), covariates=new)

    def design(self, coding: Coding, table: pd.DataFrame) -> Design:
        """Code and check the table to be fitted."""
        rows = self.rows(coding, table)
        task, none = rows.task, self.answers.is_none(table)
        assert task is not None
        labels, parents = self._labels(coding, table)
        self._check_attributes(tasks.within_tasks(rows.x, task), labels, parents)

        def deviation(values: Floats) -> float:
            return float(tasks.within_tasks(values[:, None], task[~none]).std() or values.std())

        def identified(x: Floats) -> Floats:
            return tasks.within_tasks(self._with_none(x, none), task)

        basis = standard_basis(self.attributes, coding, table[~none], identified, deviation)
        if self.none:
            basis[:, -1] *= 2  # The scale of any other 0/1 column.
        outcome, second = self.answers.outcomes(table), self.answers.second
        design = Design("choice", coding, rows, outcome, labels, parents, basis, second=second)
        design = self._constrained(design, table[~none]) if self.constraints else design
        if not rows.z:
            return design
        factor = self._factor(design)
        if self.none:
            _refuse_respondent_facts(factor, rows.z[0][~none], rows.members[0].index[~none])
        return self._add_covariates(replace(design, factors=(factor,)), table)

    def _add_covariates(self, design: Design, table: pd.DataFrame) -> Design:
        coding, index = design.coding, design.rows.members[0].index
        labels, basis = design.covariates, design.covariate_basis
        values: Floats = np.zeros((len(design.factors[0].levels), 0))
        if self.covariates and coding.covariate_means:
            labels, basis = self.covariates.described(coding, table, index)
            values = self.covariates.values(coding, table, index)
        if encoding := coding.respondent_price_level:
            # The level's effect is on the scale of the price coefficient, which it can cancel.
            column = np.flatnonzero(encoding.weights[0])[0]
            scale = abs(design.basis[column]).max()
            labels, basis = labels + encoding.labels, block_diag(basis, scale)
            values = np.c_[values, np.transpose(encoding.values)]
        if not labels:
            return design
        rows = replace(design.rows, covariates=values)
        return replace(design, rows=rows, covariates=labels, covariate_basis=basis)

    def _learn_price_level(self, coding: Coding, table: pd.DataFrame) -> PriceLevelEncoding | None:
        if not (self.price and self.none):
            return None
        labels, parents = self._labels(coding, table)
        price_labels = [
            part.label
            for part in self.attributes.parts
            if part.columns == (self.price,) and part.label in labels
        ]
        if not (price_labels and self._varying(labels, parents)[-1]):
            return None
        index = coding.members([self.respondent], table).index
        covariates: Floats = np.zeros((len(coding.groups[self.respondent]), 0))
        if self.covariates and coding.covariate_means:
            covariates = self.covariates.values(coding, table, index)
        products = _select_products(self.alternatives(coding, table).x, index)
        label = price_labels[0]
        return learn_respondent_price_level(*products, labels.index(label), label, covariates)

    def _constrained(self, design: Design, products: pd.DataFrame) -> Design:
        def code(table: pd.DataFrame) -> Floats:
            x = expand(self.attributes, design.coding, table).values
            return self._with_none(x, np.zeros(len(table), bool))

        rules = {
            name: rules_of(name, own, self.attributes, design.coding, products, code)
            for name, own in self.constraints.items()
        }
        constraints = constrain(design.basis, rules, self._varying(design.terms, design.parents))
        return replace(design, basis=constraints.basis, constraints=constraints)

    def _products(self, table: pd.DataFrame) -> pd.DataFrame:
        """Leave out the none rows. A column that was text only because of them becomes numbers."""
        none = self.answers.is_none(table)
        products = table[~none]
        for name in {name for part in self.attributes.parts for name in part.columns}:
            if none.any() and pd.api.types.is_string_dtype(table[name].dtype):
                numbers = pd.to_numeric(table[name], errors="coerce")
                words = (numbers.isna() & table[name].notna()).to_numpy()
                if words.any() and none[words].all() and name not in self._declared_labels():
                    products = products.assign(**{name: numbers.to_numpy()[~none]})
        return products

    def _declared_labels(self) -> set[str]:
        return {name for part in self.attributes.parts for name in label_columns(part)}

    def _with_none(self, x: Floats, none: Flags) -> Floats:
        """Drop the intercept, which no choice can show, and put the none rows back."""
        if self.none is None:
            return x[:, 1:]
        whole = np.zeros((len(none), x.shape[1]), order="F")
        whole[~none, :-1], whole[:, -1] = x[:, 1:], none
        return whole

    def _labels(self, coding: Coding, table: pd.DataFrame) -> tuple[list[str], list[str]]:
        empty = expand(self.attributes, coding, table.iloc[:0])
        extra = [NONE] if self.none else []
        return empty.labels[1:] + extra, empty.terms[1:] + extra

    def _varying(self, labels: list[str], parents: list[str]) -> Flags:
        for name in self.fixed:
            if name not in labels + parents:
                hint = suggestion(name, parents + labels)
                raise InputError(f"fixed= names {name!r}, which is not in the formula. {hint}")
        return ~(np.isin(labels, self.fixed) | np.isin(parents, self.fixed) | self.pooled)

    def _factor(self, design: Design) -> Factor:
        levels = design.coding.groups[self.respondent]
        if len(levels) == 1:
            raise InputError(
                f"{self.respondent!r} has only one respondent, so tastes cannot vary. Use "
                "population=Pooled()."
            )
        varies = self._varying(design.terms, design.parents)
        for parent in set(design.parents):
            if len(set(varies[np.equal(design.parents, parent)])) > 1:
                raise InputError(f"fixed= must name all of {parent!r}, not some of its levels.")
        return Factor(
            name=self.respondent,
            levels=levels,
            terms=[label for label, own in zip(design.terms, varies, strict=True) if own],
            basis=design.basis[np.ix_(varies, varies)],
            loading=np.eye(len(varies))[:, varies],
            predictors=np.ones((len(levels), 1)),
            predictor_of=np.zeros(len(varies), np.int64),
        )

    def _check_attributes(self, differences: Floats, labels: list[str], parents: list[str]) -> None:
        for parent in dict.fromkeys(parents):
            if not differences[:, np.equal(parents, parent)].any():
                raise InputError(
                    f"{parent!r} never varies between the alternatives of a task, so no choice "
                    "says anything about it. If it describes the respondent, move it to "
                    "covariates=; otherwise remove it."
                )
        require_full_rank(differences, labels)


def _select_products(x: Floats, respondent_index: Ints) -> tuple[Floats, Ints]:
    """Leave out the none rows, and put 1 in the none option's column, which is the last."""
    is_product = x[:, -1] == 0
    return np.c_[x[is_product, :-1], np.ones(is_product.sum())], respondent_index[is_product]


def _refuse_respondent_facts(factor: Factor, z: Floats, respondent: Ints) -> None:
    """Refuse a term that differs only from the none row, and so repeats a respondent's constant."""
    for label, differences in zip(factor.terms, tasks.within_tasks(z, respondent).T, strict=True):
        if label != NONE and not differences.any():
            raise InputError(
                f"{label!r} never varies between the products that one respondent sees. If it "
                "describes the respondent, move it to covariates=; otherwise list it in fixed=."
            )
