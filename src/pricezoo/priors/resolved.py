"""Priors after they have met the data: plain numbers that are shown, saved and held fixed."""

import re
from abc import abstractmethod
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel

from pricezoo.arrays import Floats
from pricezoo.priors.distributions import Prior
from pricezoo.priors.mixtures import ComponentPriors
from pricezoo.priors.vectors import Independent
from pricezoo.tables.design import PRICE_LEVEL_COEF


class Spread(BaseModel, frozen=True):
    """The prior on the covariance of one factor's varying coefficients.

    Either `sd` with `corr`, which hold in the basis of `sd`, or `cov` in the user's units.
    """

    sd: Independent | None = None
    corr: Prior | None = None
    cov: Prior | None = None
    shape: list[list[float]] | None = None
    """What the scale of `cov` multiplies, if not the identity."""

    def scale_matrix(self, size: int) -> Floats:
        """Return the inverse Wishart's scale matrix."""
        assert self.cov
        return self.cov.params["scale"] * np.array(self.shape or np.eye(size))


class Noise(BaseModel, frozen=True):
    """The prior on a normal outcome's residual scale.

    With `prior` alone, each scale has that prior. With `nu`, each variance is `nu * s**2` over a
    chi-squared of `nu` degrees of freedom, where s is the level's entry in `scales` or, without
    those, one `sigma_typical` that has `prior`.
    """

    prior: Prior | None = None
    nu: float | None = None
    scales: list[float] | None = None

    @property
    def is_pooled(self) -> bool:
        """Whether the levels learn from each other, through `sigma_typical`."""
        return self.nu is not None and self.scales is None


class Overdispersion(BaseModel, frozen=True):
    """The prior on a count's `dispersion`, or on a negative binomial's `alpha = dispersion**-2`."""

    prior: Prior
    on: Literal["dispersion", "alpha"] = "dispersion"


class Printable(BaseModel, frozen=True):
    """Priors that show as a table."""

    @abstractmethod
    def described(self) -> list[tuple[str, str, str]]:
        """Give each parameter, its prior, and what that is stated on if not the parameter."""

    def table(self) -> pd.DataFrame:
        """Return one row per parameter: its prior, and the quantity that the prior is stated on."""
        table = pd.DataFrame(self.described(), columns=["parameter", "prior", "stated_on"])
        return table.set_index("parameter").replace("", "the parameter")

    def __str__(self) -> str:
        table = self.table()
        width = max(map(len, table.index))
        return "\n".join(
            f"{name:<{width}} ~ {prior}" + ("" if on == "the parameter" else f"  on {on}")
            for name, prior, on in table.itertuples()
        )

    def __repr__(self) -> str:
        return str(self)


class ResolvedPriors(Printable, frozen=True):
    """Every prior of a model. Print it, or call `table`."""

    coef: Independent
    spreads: dict[str, Spread] = {}
    noise: Noise | None = None
    rho: Prior | None = None
    dispersion: Overdispersion | None = None
    covariate_coef: Independent | None = None
    """Over (covariate, varying term) pairs, with the term changing fastest."""
    tied: list[list[int]] = []
    """Sets of coefficients, one for each varying term, that are jointly normal around 0 with the
    first factor's covariance over `tie`. They take no prior from `coef`."""
    tie: float = 0.0
    components: ComponentPriors | None = None
    """For a mixture, in place of the first factor's spread. `coef` is then on its centre."""
    zeroed: list[int] = []
    """The coefficients whose part in that centre is 0. They take no prior from `coef`."""
    membership_coef: Independent | None = None
    """For latent classes, on each class's log odds. `coef` and `noise` then hold for each class."""
    price_level_count: int = 0
    """How many of the last entries of `coef` belong to `price_level_coef`."""

    def described(self) -> list[tuple[str, str, str]]:
        """Give each prior with what it applies to."""
        rows = self.coef.described("class_coef" if self.membership_coef else "coef")
        for index in range(len(rows) - self.price_level_count, len(rows)):
            rows[index] = (f"{PRICE_LEVEL_COEF}[{self.coef.labels[index]}]", *rows[index][1:])
        if self.components:
            rows = [(re.sub("^coef", "centre", name), prior, on) for name, prior, on in rows]
            for place in self.zeroed:
                rows[place] = (rows[place][0], "fixed at 0", "")
            rows += self.components.described()
        if self.membership_coef:
            rows += self.membership_coef.described("membership_coef")
        for place in (place for block in self.tied for place in block):
            rows[place] = (rows[place][0], f"Normal(mu=0, cov=group cov / {self.tie:g})", "")
        if self.covariate_coef:
            rows += self.covariate_coef.described("covariate_coef")
        for name, spread in self.spreads.items():
            if spread.sd:
                rows += spread.sd.described(f"{name}_sd")
            if spread.sd and len(spread.sd.labels) > 1:
                rows.append((f"{name}_corr", str(spread.corr), "the same quantities as the sds"))
            if spread.cov:
                rows.append((f"{name}_cov", str(spread.cov), ""))
        if self.noise:
            rows += _noise_rows(self.noise)
        if self.rho:
            rows.append(("rho", str(self.rho), ""))
        if self.dispersion:
            rows.append((self.dispersion.on, str(self.dispersion.prior), ""))
        return rows


def _noise_rows(noise: Noise) -> list[tuple[str, str, str]]:
    if noise.nu is None:
        return [("sigma", str(noise.prior), "")]
    if noise.scales is None:
        own = f"ScaledInverseChiSquared(nu={noise.nu:g}, scale=sigma_typical)"
        return [("sigma_typical", str(noise.prior), ""), ("sigma", own, "sigma squared")]
    scales = dict.fromkeys(f"{scale:.4g}" for scale in (min(noise.scales), max(noise.scales)))
    own = f"ScaledInverseChiSquared(nu={noise.nu:g}, scale={' to '.join(scales)})"
    return [("sigma", own, "sigma squared")]
