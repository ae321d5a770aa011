"""Bass diffusion: how the first purchases of a new product rise, peak and fall."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from pricezoo.arrays import Floats, Ints
from pricezoo.models.spec import OUTCOME, Spec
from pricezoo.priors.diffusion import DiffusionPriors, diffusion_priors
from pricezoo.priors.distributions import stacked
from pricezoo.tables.coding import Coding
from pricezoo.tables.launches import Launches, LaunchTable

if TYPE_CHECKING:
    import pymc as pm

LEAST_SALES = 1e-9
"""Added to every period's expected sales, which would otherwise underflow in the far tail."""


def adopted(speed: Any, ratio: Any, start: Any, end: Any, exp: Any = np.exp) -> Any:
    """Return the share of the market that adopts between two ages, for NumPy or PyTensor.

    By an age t it is `(1 - E) / (1 + ratio * E)`, with `E = exp(-speed * t)`. The difference is
    written as a product, which stays accurate after the market is nearly full.
    """
    early, late = exp(-speed * start), exp(-speed * end)
    return (1 + ratio) * (early - late) / ((1 + ratio * early) * (1 + ratio * late))


class Bass(Spec, frozen=True):
    """First purchases of one new product, or of several that share a typical curve.

    Those who have not yet bought do so at the rate `innovation + imitation * share adopted`, until
    `market_size` have. The card in `models/bass.md` gives the priors, columns and limits.

    Parameters
    ----------
    sales
        The column of first purchases in each period; not a running total.
    time
        A column of period numbers or dates. A product's first sale marks its launch.
    product
        A column of products, whose curves then pull towards each other.
    age
        A column that counts periods from 1 at launch, for a table that starts later.
    priors
        Overrides by parameter. One on `market_size` is the remedy for a short series.

    Examples
    --------
    >>> Bass("units", time="quarter", product="product")
    Bass('units', time='quarter', product='product')
    """

    model: ClassVar[str] = "bass"
    has_kernels: ClassVar[bool] = True
    subject: ClassVar[str] = "sales"

    sales: str = Field(kw_only=False)
    time: str
    product: str | None = None
    age: str | None = None

    def __init__(self, sales: str | None = None, **options: Any) -> None:
        super().__init__(**(options if sales is None else options | {"sales": sales}))

    def graph(self, design: Launches, priors: DiffusionPriors) -> "pm.Model":
        """Define the model."""
        import pymc as pm

        with pm.Model(coords=self.coords(design)) as model:
            common = {name: prior.variable(name) for name, prior in priors.common.items()}
            speed, ratio = (_by_product(name, common) for name in ("speed", "ratio"))
            innovation = pm.Deterministic("innovation", speed / (1 + ratio), dims="product")
            pm.Deterministic("imitation", innovation * ratio, dims="product")
            so_far = adopted(speed, ratio, 0, design.ages, pm.math.exp)
            size = pm.Deterministic("market_size", _sizes(design, priors, so_far), dims="product")
            own, age = design.product, design.age
            mean = (
                size[own] * adopted(speed[own], ratio[own], age - 1, age, pm.math.exp) + LEAST_SALES
            )
            observed = pm.Data("observed", self.observed_from(design), dims="row")
            alpha, options = common["dispersion"] ** -2, {"observed": observed, "dims": "row"}
            if design.counted:
                pm.NegativeBinomial(OUTCOME, mu=mean, alpha=alpha, **options)
            else:
                pm.Gamma(OUTCOME, alpha=alpha, beta=alpha / mean, **options)
        return model

    def observed_from(self, design: Launches) -> Floats | Ints:
        """Return the value of the PyMC model's observed variable."""
        return design.outcome.astype(np.int64) if design.counted else design.outcome

    def usable(self, data: pd.DataFrame) -> pd.DataFrame:
        """Return the rows from each product's launch on."""
        table = super().usable(data)
        return table[~self.table.before_launch(table)]

    def left_out(self, data: pd.DataFrame) -> int:
        """Count the rows before a launch."""
        return int(self.table.before_launch(data).sum())

    @property
    def left_out_reason(self) -> str:
        """Which rows `left_out` counts."""
        return "before a launch"

    def design(self, table: pd.DataFrame, coding: Coding | None = None) -> Launches:
        """Check and code the table to be fitted."""
        return self.table.design(table)

    def priors_for(self, design: Launches) -> DiffusionPriors:
        """Return the priors as plain numbers."""
        return diffusion_priors(self.priors, design)

    @property
    def table(self) -> LaunchTable:
        """The meaning of the table's columns."""
        return LaunchTable(self.sales, self.time, self.product, self.age)

    @property
    def columns(self) -> list[str]:
        """Every column that fitting reads."""
        return list(dict.fromkeys([*self.number_columns, self.time, *self.label_columns]))

    @property
    def label_columns(self) -> list[str]:
        """The column of products."""
        return [*filter(None, [self.product])]

    @property
    def number_columns(self) -> list[str]:
        """The sales, and any ages."""
        return [self.sales, *filter(None, [self.age])]


def _by_product(name: str, common: dict[str, Any]) -> Any:
    import pymc as pm

    if f"{name}_sd" not in common:
        return common[name][None]
    typical, sd = pm.math.log(common[name]), common[f"{name}_sd"]
    return pm.LogNormal(f"product_{name}", typical, sd, dims="product")


def _sizes(design: Launches, priors: DiffusionPriors, so_far: Any) -> Any:
    """Return the market sizes. Sales to date are the better coordinate: the data fix them."""
    import pytensor.tensor as pt

    sizes, names = pt.zeros(len(design.names)), [*map(str, design.names)]
    if priors.sold:
        own = [names.index(name) for name in priors.sold]
        sizes = sizes[own].set(stacked("sold", [*priors.sold.values()]) / so_far[own])
    if priors.market_size:
        own = [names.index(name) for name in priors.market_size]
        sizes = sizes[own].set(stacked("market_size_raw", [*priors.market_size.values()]))
    return sizes
