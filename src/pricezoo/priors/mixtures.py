"""The priors of a mixture's components."""

import math
from typing import Annotated, Any

from pydantic import BaseModel, Field
from scipy.special import digamma

from pricezoo.errors import InputError
from pricezoo.priors.distributions import Prior
from pricezoo.priors.vectors import Independent
from pricezoo.tables.design import Components

SEPARATION = Prior("LogNormal", mu=0.5, sigma=0.75)
CONCENTRATION = Prior("Gamma", alpha=2, beta=2)
DEGREES = 6.0
"""A component's variances are as near to the typical ones as this many units would put them."""


class Bounded(BaseModel, frozen=True):
    """A density between two bounds, in proportion to `x**power` or to `(high - x)**taper`."""

    low: float
    high: float
    power: float = 0.0
    taper: float = 0.0

    def __str__(self) -> str:
        shape = f"({self.high:.4g} - x)**{self.taper:g}" if self.taper else f"x**{self.power:g}"
        return f"{shape} from {self.low:.4g} to {self.high:.4g}"


type Scalar = Annotated[float | Bounded | Prior, Field(union_mode="left_to_right")]
"""The prior of a positive number; a float fixes it."""


def scalar_variable(name: str, prior: Scalar) -> Any:
    """Add a number to the PyMC model in context, unless it is fixed."""
    if not isinstance(prior, Bounded):
        return prior.variable(name) if isinstance(prior, Prior) else prior
    import pymc as pm

    place, rise = pm.Beta(f"{name}_place", 1, 1 + prior.taper), prior.power + 1
    if not rise:
        return pm.Deterministic(name, prior.low * (prior.high / prior.low) ** place)
    low, high = prior.low**rise, prior.high**rise
    return pm.Deterministic(name, (low + (high - low) * place) ** (1 / rise))


class ComponentPriors(BaseModel, frozen=True):
    """Over n terms, each covariance is inverse Wishart with `degrees + n - 1` degrees of freedom.

    Its scale matrix is `degrees + lent` times the squares of `sd`. Each mean is normal around the
    population's centre, with its component's covariance times `separation` squared.
    """

    sd: Independent | Bounded | float
    """A typical sd for each term, or one for all of them in the user's units."""
    degrees: Bounded | float = DEGREES
    lent: float = 0.0
    separation: Scalar = SEPARATION
    concentration: Scalar
    """Of the Dirichlet process, or of each weight in a symmetric Dirichlet distribution."""

    @property
    def learned(self) -> list[str]:
        """The numbers, beside `sd`, that are not fixed."""
        names = "separation", "concentration", "degrees"
        return [name for name in names if not isinstance(getattr(self, name), float)]

    @property
    def distributions(self) -> list[Prior]:
        """The priors that a user can choose."""
        sds = self.sd.priors if isinstance(self.sd, Independent) else []
        return sds + [p for p in (self.separation, self.concentration) if isinstance(p, Prior)]

    def described(self) -> list[tuple[str, str, str]]:
        """Give each prior with what it applies to."""

        def spelt(prior: Scalar) -> str:
            return f"fixed at {prior:.4g}" if isinstance(prior, float) else str(prior)

        if isinstance(self.sd, Independent):
            rows = self.sd.described("within_sd")
        else:
            rows = [("within_sd", spelt(self.sd), "one sd for all terms")]
        weight = f"(degrees + {self.lent:g})" if self.lent else "degrees"
        covariance = f"InverseWishart(nu=degrees + terms - 1, scale={weight} × within_sd²)"
        return [
            *rows,
            ("component_sd", covariance, "each component's covariance"),
            ("component_mean", "Normal(mu=centre, cov=separation² × its covariance)", ""),
            *((name, spelt(getattr(self, name)), "") for name in ("degrees", "separation")),
            ("concentration", spelt(self.concentration), ""),
        ]


def default_components(mixture: Components, sd: Independent) -> ComponentPriors:
    """Return the defaults, under which the data set the components' widths and distances."""
    return ComponentPriors(sd=sd, concentration=CONCENTRATION if mixture.process else 1.0)


def bayesm_components(mixture: Components, terms: int, units: int) -> ComponentPriors:
    """Return bayesm's defaults. It draws a process's hyperparameters on grids over these ranges."""
    if not mixture.process:
        return ComponentPriors(
            sd=1.0, degrees=4.0, lent=terms - 1, separation=10.0, concentration=5.0
        )
    if units < 20:
        raise InputError("The 'bayesm' priors of a Dirichlet process need 20 units or more.")
    # The concentrations at which 1 component, and a tenth of the units up to 50, are most likely.
    low, high = (
        math.exp(digamma(count)) / (math.log(units) - digamma(1))
        for count in (1, min(50, units / 10))
    )
    return ComponentPriors(
        sd=Bounded(low=0.1**0.5, high=2, power=1),
        degrees=Bounded(low=math.exp(0.01), high=math.exp(3), power=-1),
        lent=terms - 1,
        separation=Bounded(low=0.5**0.5, high=10, power=-3),
        concentration=Bounded(low=low, high=high, taper=0.8),
    )
