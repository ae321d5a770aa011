"""Facts that describe a whole respondent or other unit, as centred columns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from pricezoo.arrays import Floats, Ints
from pricezoo.errors import InputError, listing
from pricezoo.tables import columns
from pricezoo.tables.basis import project, require_full_rank, standard_basis
from pricezoo.tables.coding import Coding, learn_parts
from pricezoo.tables.expressions import label_columns
from pricezoo.tables.formula import Terms, parse
from pricezoo.tables.indexes import first_rows
from pricezoo.tables.matrix import expand


def covariate_terms(text: str | None) -> Terms | None:
    """Read the option `covariates=`."""
    formula = parse(text) if text else None
    if formula and (formula.response or formula.varying):
        raise InputError("covariates= takes a plain right-hand side, such as 'age + income'.")
    return Terms(True, formula.common.terms) if formula and formula.common.terms else None


@dataclass(frozen=True)
class Covariates:
    """Some terms, and the columns that tell the units apart.

    With survey `weights`, the average unit is the weighted one, and the weight is one more
    covariate unless the terms determine it. The population's mean is then the weighted one, while
    what is known of each unit stays as its own rows say.
    """

    terms: Terms
    unit: tuple[str, ...]
    weights: str | None = None

    @property
    def columns(self) -> list[str]:
        """The columns that the terms read."""
        return list(dict.fromkeys(name for part in self.terms.parts for name in part.columns))

    @property
    def label_columns(self) -> list[str]:
        """Those that are read as labels, even where they look like numbers."""
        return [name for part in self.terms.parts for name in label_columns(part)]

    def learn(self, coding: Coding, table: pd.DataFrame) -> Coding:
        """Add the covariates' levels, and the average unit, to a coding that knows the units."""
        people = self._people(table, coding.members(self.unit, table).index)
        extra = learn_parts(self.terms.parts, people)
        merged = {"levels": extra.levels | coding.levels, "moments": extra.moments | coding.moments}
        coding = coding.model_copy(update=merged)
        values, shares = expand(self.terms, coding, people).values, self._shares(people)
        if self.weights and not project(values, shares[:, None])[1][0]:
            values = np.c_[values, columns.numbers(people, self.weights)]
        means = shares @ values if self.weights else values.mean(axis=0)
        return coding.model_copy(update={"covariate_means": means[1:].tolist()})

    def values(self, coding: Coding, table: pd.DataFrame, index: Ints) -> Floats:
        """Return the centred values of each unit, which `index` numbers from 0 without gaps."""
        people, means = self._people(table, index), coding.covariate_means
        values = expand(self.terms, coding, people).values[:, 1:]
        if self.weights and len(means) > values.shape[1]:  # A unit without a weight is average.
            own = columns.positive(people, self.weights) if self.weights in people else means[-1]
            values = np.c_[values, np.broadcast_to(own, len(people))]
        return values - means

    def shares(self, table: pd.DataFrame, index: Ints) -> Floats:
        """Return each unit's share of the population."""
        return self._shares(self._people(table, index))

    def _shares(self, people: pd.DataFrame) -> Floats:
        own = columns.positive(people, self.weights) if self.weights else np.ones(len(people))
        return own / own.sum()

    def of_new(self, coding: Coding, table: pd.DataFrame, index: Ints) -> Floats | None:
        """Return `values` for the units that the coding has not seen, if there are any."""
        new = index - len(coding.groups[":".join(self.unit)])
        return self.values(coding, table[new >= 0], new[new >= 0]) if new.max() >= 0 else None

    def described(
        self, coding: Coding, table: pd.DataFrame, index: Ints
    ) -> tuple[list[str], Floats]:
        """Check the table to be fitted, and return the labels and standard basis of `values`."""
        people = self._people(table, index)
        matrix = expand(self.terms, coding, people)
        require_full_rank(matrix.values, matrix.labels)
        labels, basis = matrix.labels[1:], standard_basis(self.terms, coding, people)[1:, 1:]
        if self.weights and len(coding.covariate_means) > len(labels):
            sd = columns.numbers(people, self.weights).std()
            return [*labels, self.weights], block_diag(basis, 1 / sd)
        return labels, basis

    def _people(self, table: pd.DataFrame, index: Ints) -> pd.DataFrame:
        """Return one row per unit, checking that its covariates never change."""
        first = first_rows(index)
        for name in [*self.columns, *table.columns.intersection([self.weights])]:
            codes = columns.membership(table, name, ()).index
            if (changes := codes != codes[first][index]).any():
                units = table.loc[changes, list(self.unit)].astype(str).agg(":".join, axis=1)
                raise InputError(
                    f"The {'weight' if name == self.weights else 'covariate'} {name!r} changes "
                    f"within {':'.join(self.unit)} "
                    f"{listing(units.unique())}. It describes the whole unit; what varies "
                    "belongs in the formula."
                )
        return table.iloc[first]


def covariates_of(
    text: str | None, unit: tuple[str, ...], weights: str | None
) -> Covariates | None:
    """Read `covariates=` and survey `weights=`, if either is given."""
    terms = covariate_terms(text)
    return Covariates(terms or Terms(True, ()), unit, weights) if terms or weights else None
