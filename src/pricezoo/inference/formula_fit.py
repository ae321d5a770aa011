"""A fit of a spec with a formula, which can predict."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pricezoo.errors import InputError
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.fit import Fit, kind_of
from pricezoo.inference.intervals import PROB, estimates
from pricezoo.inference.likelihood import pointwise
from pricezoo.inference.prediction import Posterior
from pricezoo.models.formula_spec import FormulaSpec
from pricezoo.models.price_dependence import find_price_dependence
from pricezoo.priors import ResolvedPriors
from pricezoo.tables.columns import require_table
from pricezoo.tables.design import Design

_PRICE_DEPENDENCE_KEY = "pricezoo_price_dependence"


class FormulaFit(Fit[FormulaSpec, Design, ResolvedPriors]):
    """A fit of `Demand`, `WinLoss`, `Orders` or `Choice`."""

    def __init__(self, spec: FormulaSpec, data: pd.DataFrame, *args: Any, **kwargs: Any) -> None:
        super().__init__(spec.migrate(data), data, *args, **kwargs)
        # The result is saved with the draws, since it can depend on columns that are not saved.
        attrs = self.idata.attrs
        if _PRICE_DEPENDENCE_KEY not in attrs and (cause := find_price_dependence(spec, self.data)):
            attrs[_PRICE_DEPENDENCE_KEY] = cause

    def validate_price_dependence(self) -> None:
        """Raise `InputError` if changing the price column alone would give a wrong decision.

        That is so if another column of the model was computed from the price, or if the outcome is
        revenue. Predictions are valid either way.
        """
        if cause := self.idata.attrs.get(_PRICE_DEPENDENCE_KEY):
            raise InputError(cause)

    @property
    def is_normal(self) -> bool:
        """Whether the likelihood is a plain normal one, which has closed forms."""
        return self.design.family == "normal" and not self.design.floor and self.spec.is_structured

    @cached_property
    def posterior(self) -> Posterior:
        """`draws`, ready for prediction."""
        return Posterior(self.design, self.draws, self.record.seed)

    @mark_unconverged
    def predict(self, new: pd.DataFrame | None = None, *, prob: float = PROB) -> pd.DataFrame:
        """Return the expected outcome in natural units, for `new` or else the fitted rows.

        `lower` and `upper` bound the expectation, not a single outcome. `new_group` marks rows of
        a group that the fit has not seen: in each draw, such a group gets one set of coefficients
        from the population, which all its rows share.
        """
        table = self.data if new is None else require_table(new)
        rows, posterior = self.spec.rows(table, self.record.coding), self.posterior
        pieces = [
            estimates(self.spec.expected(posterior.predictor(rows, batch)), batch, prob)
            for batch in posterior.batches(rows)
        ]
        result = pd.concat(pieces).sort_index().set_axis(table.index)
        return result.assign(new_group=posterior.is_new(rows))

    def log_likelihood(self) -> xr.DataArray:
        """Return the log likelihood of each row, or each choice task, in each draw.

        It is computed when asked for and never saved, since it has rows × draws numbers. Each
        value includes its row's weight and, under `time=`, is conditional on the row before.
        """
        weights, posterior = self.design.observation_weights, self.posterior
        values = np.empty((posterior.size, len(weights)))
        for which, own in pointwise(self.spec, posterior):
            values[:, which] = own.T * weights[which]
        return self._by_draw(values)


def require_fit(fit: object, function: str) -> FormulaFit:
    """Refuse anything but a fit of a spec with a formula."""
    if not isinstance(fit, FormulaFit):
        raise InputError(f"{function}() needs a fit with a formula, not {kind_of(fit)}.")
    return fit
