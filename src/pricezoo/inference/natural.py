"""Put a constrained model's draws, which the engine has on the latent scale, on the natural one."""

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.distributions import sd_and_corr
from pricezoo.tables.design import Design


def natural_population(design: Design, arrays: dict[str, Floats]) -> dict[str, Floats]:
    """Replace the population's moments, and keep the latent ones beside them."""
    if not (constraints := design.constraints):
        return arrays
    coef = arrays["coef"]
    if not design.factors:
        return arrays | {"latent_coef": coef, "coef": constraints.natural(coef)}
    [factor] = design.factors
    names = factor.variable("sd"), factor.variable("corr")
    sd, corr = arrays[names[0]], arrays[names[1]]
    by_chain = zip(coef, corr * sd[..., None] * sd[..., None, :], strict=True)
    mean, spread = map(
        np.array, zip(*(constraints.moments(*own, factor.loading) for own in by_chain), strict=True)
    )
    latent = {"latent_coef": coef, "latent_sd": sd, "latent_corr": corr}
    return arrays | latent | {"coef": mean} | dict(zip(names, sd_and_corr(spread), strict=True))
