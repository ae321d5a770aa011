"""The priors of a mixture over observed columns."""

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.errors import InputError
from pricezoo.priors.defaults import LEVEL_WIDTH, alike
from pricezoo.priors.distributions import Prior
from pricezoo.priors.mixtures import ComponentPriors, default_components
from pricezoo.priors.overrides import Overrides, PriorChoice
from pricezoo.priors.resolve import overridden_coefficients, overridden_components
from pricezoo.priors.resolved import Printable
from pricezoo.priors.vectors import Independent
from pricezoo.tables.points import Points

_ROUNDING_PER_STEP = 0.4
"""A normal with this sd peaks at 1 per step, so a cluster gains nothing by sitting on one value."""
_FINEST = 1e-3


class ClusterPriors(Printable, frozen=True):
    """Every prior of `Clusters`."""

    centre: Independent
    components: ComponentPriors
    rounding: list[float]
    """An sd for each column, which adds to every component's own."""

    def described(self) -> list[tuple[str, str, str]]:
        """Give each prior with what it applies to."""
        pairs = zip(self.centre.labels, self.rounding, strict=True)
        rounding = [(f"rounding[{name}]", f"fixed at {sd:.4g}", "") for name, sd in pairs]
        return [*self.centre.described("centre"), *self.components.described(), *rounding]


def cluster_priors(choice: PriorChoice, points: Points) -> ClusterPriors:
    """Return the defaults, in units of each column's deviation, with any overrides."""
    if choice == "bayesm":
        raise InputError("Clusters has no 'bayesm' priors. Use the defaults.")
    means, sds = points.outcome.mean(axis=0), points.outcome.std(axis=0)
    pairs = zip(means, sds, strict=True)
    centre = Independent(
        labels=points.names,
        priors=[Prior("Normal", mu=mean, sigma=LEVEL_WIDTH * sd) for mean, sd in pairs],
        basis=np.eye(len(sds)).tolist(),
    )
    within = alike(points.names, Prior("HalfNormal", sigma=1), np.diag(sds))
    overrides = Overrides({} if isinstance(choice, str) else choice)
    priors = ClusterPriors(
        centre=overridden_coefficients(centre, "centre", None, overrides),
        components=overridden_components(default_components(points.mixture, within), overrides),
        rounding=[
            max(_ROUNDING_PER_STEP * _step(own), _FINEST * own.std()) for own in points.outcome.T
        ],
    )
    overrides.check_all_used()
    return priors


def _step(values: Floats) -> float:
    """Return how far the typical value lies from the nearest different one."""
    distinct, which = np.unique(values, return_inverse=True)
    gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    return float(np.median(np.minimum(gaps[1:], gaps[:-1])[which]))
