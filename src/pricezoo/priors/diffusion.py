"""The priors of the Bass model, on quantities that do not depend on the length of a period."""

import math

import numpy as np

from pricezoo.errors import InputError
from pricezoo.priors.distributions import Prior
from pricezoo.priors.overrides import Overrides, PriorChoice
from pricezoo.priors.resolved import Printable
from pricezoo.tables.launches import Launches

_RATIO, _WIDTH = 12.0, 1.5
"""Among durable goods, imitation is typically about this many times innovation."""
_RATES_OBSERVED = 3.0
"""At the typical speed, sales peak near the end of the longest series."""


class DiffusionPriors(Printable, frozen=True):
    """Every prior of `Bass`."""

    common: dict[str, Prior]
    """By parameter. With several products, `speed` and `ratio` are for the typical one."""
    sold: dict[str, Prior]
    market_size: dict[str, Prior]
    """By product. Each has one of the two: on its expected sales to date, or on its market."""

    def described(self) -> list[tuple[str, str, str]]:
        """Give each prior with what it applies to."""
        stated = {"speed": "innovation + imitation", "ratio": "imitation / innovation"}
        rows = [(name, str(own), stated.get(name, "")) for name, own in self.common.items()]
        for priors, on in (self.sold, "its expected sales to date"), (self.market_size, ""):
            rows += [(f"market_size[{name}]", str(own), on) for name, own in priors.items()]
        return rows


def diffusion_priors(choice: PriorChoice, launches: Launches) -> DiffusionPriors:
    """Return the defaults, with any overrides."""
    if choice == "bayesm":
        raise InputError("Bass has no 'bayesm' priors. Use the defaults.")
    common = {
        "speed": _around(_RATES_OBSERVED / launches.ages.max(), 1.0),
        "ratio": _around(_RATIO, _WIDTH if len(launches.names) == 1 else 1.0),
        "dispersion": _around(0.15, 0.8),
    }
    if len(launches.names) > 1:
        common |= {"speed_sd": _around(0.4, 0.5), "ratio_sd": _around(0.8, 0.5)}
    overrides, sold, sizes = Overrides({} if isinstance(choice, str) else choice), {}, {}
    common = {name: overrides.take(name, kind="scale") or own for name, own in common.items()}
    filled = launches.sold * launches.ages / np.bincount(launches.product)
    for name, total in zip(map(str, launches.names), filled, strict=True):
        if given := overrides.take(f"market_size[{name}]", "market_size", kind="scale"):
            sizes[name] = given
        else:
            sold[name] = _around(total, 1.0)
    overrides.check_all_used()
    return DiffusionPriors(common=common, sold=sold, market_size=sizes)


def _around(median: float, width: float) -> Prior:
    return Prior("LogNormal", mu=math.log(median), sigma=width)
