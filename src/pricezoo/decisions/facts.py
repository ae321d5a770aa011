"""Facts about the respondent that a choice formula reads, as `price:income` does."""

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.models.choice import Choice
from pricezoo.tables.formula import term_columns, term_name
from pricezoo.tables.indexes import first_rows


class Facts:
    """Lets each respondent keep their own facts, in a market that does not state them.

    A column of terms that reads a fact is the product's factor times the respondent's. Each such
    column gets a twin, which holds the first in the products and the second in the part-worths.
    """

    def __init__(self, fit: FormulaFit, spec: Choice) -> None:
        self.fit, self.spec, self.names = fit, spec, _names(fit, spec)
        terms = spec.parsed.common.terms
        reading = {term_name(term) for term in terms if term_columns(term).intersection(self.names)}
        self.twinned = [k for k, parent in enumerate(fit.design.parents) if parent in reading]
        # A fitted row in which neither factor is 0 sets the scale of both.
        self._pivots = abs(fit.design.rows.x[:, self.twinned]).argmax(axis=0)

    def terms(self, table: pd.DataFrame) -> Floats:
        """Code some products. Facts that they state hold for everyone."""
        if not self.names or any(name in table for name in self.names):
            return np.pad(self._coded(table), [(0, 0), (0, len(self.twinned))])
        twins = []
        for column, row in zip(self.twinned, self._pivots, strict=True):
            x = self._coded(table.assign(**self.fit.data[self.names].iloc[row]))
            twins.append(x[:, column].copy())
        x[:, self.twinned] = 0
        return np.column_stack([x, *twins])

    def factors(self) -> Floats:
        """Return each respondent's factor, by respondent and twin."""
        data, priced = self.fit.data, self.spec.priced_rows(self.fit.data)
        person = self.fit.record.coding.members([self.spec.respondent], data).index
        people = data.loc[priced, self.names].iloc[first_rows(person[priced])]
        factors = []
        for column, row in zip(self.twinned, self._pivots, strict=True):
            table = data.iloc[[row] * len(people)].assign(**people.to_dict("list"))
            factors.append(self._coded(table)[:, column] / self.fit.design.rows.x[row, column])
        return np.column_stack(factors)

    def _coded(self, table: pd.DataFrame) -> Floats:
        return self.spec.table.alternatives(self.fit.record.coding, table).x


def _names(fit: FormulaFit, spec: Choice) -> list[str]:
    """Return the predictors that never change within a respondent, and only multiply the others."""
    priced, predictors = spec.priced_rows(fit.data), spec.parsed.predictors
    person = pd.factorize(fit.data[spec.respondent][priced])[0]
    first = first_rows(person)[person]
    values = {name: pd.factorize(fit.data[name][priced])[0] for name in predictors}
    names = {name for name, own in values.items() if (own == own[first]).all()}
    if len(names) == len(predictors):  # Each person saw one product, so these are its attributes.
        return []
    names -= {spec.price}
    for part in spec.parsed.parts * len(names):
        if not names.issuperset(part.columns):
            names -= {*part.columns}
    return [name for name in predictors if name in names]
