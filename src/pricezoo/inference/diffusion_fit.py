"""A fit of `Bass`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.errors import InputError, listing
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.fit import Fit
from pricezoo.inference.intervals import PROB
from pricezoo.inference.variables import end_to_end
from pricezoo.models.bass import LEAST_SALES, Bass, adopted
from pricezoo.priors.diffusion import DiffusionPriors
from pricezoo.tables.launches import Launches

_SURE = 0.95
_LONG_RISE, _LEVELLED = 8, 0.5


@dataclass(frozen=True)
class Curves:
    """The products' curves. Arrays are by product and draw."""

    design: Launches
    speed: Floats
    ratio: Floats
    size: Floats
    alpha: Floats

    @classmethod
    def of(cls, design: Launches, draws: xr.Dataset) -> Self:
        """Gather the draws."""
        names = "innovation", "imitation", "market_size", "dispersion"
        p, q, size, dispersion = (end_to_end(draws, name).T for name in names)
        return cls(design, p + q, q / p, size, dispersion**-2)

    @property
    def peak(self) -> Floats:
        """The age at which sales are fastest; 0 where they fall from the start."""
        return np.log(self.ratio).clip(0) / self.speed

    def expected(self, product: Ints, age: Ints) -> Floats:
        """Return the expected sales of some products in some periods, by draw."""
        shares = adopted(self.speed[product], self.ratio[product], age[:, None] - 1, age[:, None])
        return np.asarray(self.size[product] * shares + LEAST_SALES)

    def sales(self, product: Ints, age: Ints) -> Any:
        """Return the distribution of those sales, from SciPy."""
        from scipy import stats

        mean = self.expected(product, age)
        if self.design.counted:
            return stats.nbinom(self.alpha, self.alpha / (self.alpha + mean))
        return stats.gamma(self.alpha, scale=mean / self.alpha)

    def log_likelihood(self) -> Floats:
        """Return the fitted rows', by draw."""
        design = self.design
        sales = self.sales(design.product, design.age)
        return np.asarray(
            (sales.logpmf if design.counted else sales.logpdf)(design.outcome[:, None])
        )


def running_totals(design: Launches) -> str:
    """Warn of sales that level off without ever falling, as running totals do; else say nothing."""
    order, names = np.argsort(design.age), []
    for place, name in enumerate(design.names):
        rises = np.diff(design.outcome[order][design.product[order] == place])
        if len(rises) >= _LONG_RISE and 0 <= rises.min() <= rises[-1] < _LEVELLED * rises.max():
            names.append(name)
    if not names:
        return ""
    return (
        f"The figures for {listing(names)} level off without ever falling, as a running total "
        "does. If they are one, the results are wrong: give each period's own sales."
    )


class DiffusionFit(Fit[Bass, Launches, DiffusionPriors]):
    """A fit of `Bass`."""

    @cached_property
    def curves(self) -> Curves:
        """`draws`, ready for prediction."""
        return Curves.of(self.design, self.draws)

    @property
    def chance_peaked(self) -> Floats:
        """The chance that each product's peak lies within its data."""
        return np.asarray((self.curves.peak <= self.design.ages[:, None]).mean(axis=1))

    @property
    def identified(self) -> Flags:
        """Which products have clearly peaked, so that their own data bound their market."""
        return self.chance_peaked >= _SURE

    @property
    def caution(self) -> str:
        """What the reader must know before trusting the figures; empty if there is nothing."""
        return f"{running_totals(self.design)} {self._unidentified}".strip()

    @property
    def _unidentified(self) -> str:
        if not (young := np.array(self.design.names, object)[~self.identified]).size:
            return ""
        whose = f" of {listing(young)}" if self.spec.product else ""
        return (
            f"The sales{whose} have not clearly peaked, so the data barely identify the market's "
            "size or the time of the peak: both follow the priors"
            + (" and the other products." if len(self.design.names) > 1 else ".")
        )

    @mark_unconverged
    def predict(self, new: pd.DataFrame | None = None, *, prob: float = PROB) -> pd.DataFrame:
        """Refuse, since a launch has no predictors."""
        raise InputError(
            "A Bass fit has no predictors. pz.forecast(fit, periods) gives each product's sales in "
            "the periods to come, and with past=True in the fitted ones too."
        )

    def log_likelihood(self) -> xr.DataArray:
        """Return the log likelihood of each row, in each draw."""
        return self._by_draw(self.curves.log_likelihood().T)

    def __repr__(self) -> str:
        return f"{super().__repr__()} {self.caution}".strip()
