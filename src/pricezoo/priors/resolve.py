"""Combine a user's choice of priors with a design."""

from collections.abc import Callable

import numpy as np

from pricezoo.errors import InputError
from pricezoo.priors.bayesm import bayesm_priors
from pricezoo.priors.defaults import build_default_noise, default_priors
from pricezoo.priors.distributions import Prior
from pricezoo.priors.mixtures import ComponentPriors
from pricezoo.priors.overrides import Overrides, PriorChoice
from pricezoo.priors.resolved import Noise, Overdispersion, ResolvedPriors, Spread
from pricezoo.priors.vectors import Independent
from pricezoo.tables.design import PRICE_LEVEL_COEF, Design, Factor

SETS: dict[str, Callable[[Design], ResolvedPriors]] = {
    "default": default_priors,
    "bayesm": bayesm_priors,
}


def resolve(choice: PriorChoice, design: Design) -> ResolvedPriors:
    """Turn a named set, or the defaults with overrides, into plain numbers."""
    if isinstance(choice, str):
        return SETS[choice](design)
    defaults, overrides = default_priors(design), Overrides(choice)
    resolved = ResolvedPriors(
        coef=overridden_coefficients(
            defaults.coef, "coef", design.parents, overrides, defaults.price_level_count
        ),
        price_level_count=defaults.price_level_count,
        spreads={
            factor.name: _spread(defaults.spreads[factor.name], factor, overrides)
            for factor in design.factors
            if factor.name in defaults.spreads
        },
        noise=defaults.noise and _noise(defaults.noise, overrides),
        rho=defaults.rho and (overrides.take("rho", kind="correlation") or defaults.rho),
        dispersion=defaults.dispersion and _dispersion(defaults.dispersion, design, overrides),
        covariate_coef=defaults.covariate_coef
        and overridden_coefficients(defaults.covariate_coef, "covariate_coef", None, overrides),
        components=defaults.components and overridden_components(defaults.components, overrides),
        membership_coef=defaults.membership_coef
        and overridden_coefficients(defaults.membership_coef, "membership_coef", None, overrides),
    )
    overrides.check_all_used()
    return resolved


def resolve_noise_family(choice: PriorChoice, design: Design) -> Noise | None:
    """Return the residual scale's prior but for its width, without the cost of `resolve`."""
    if choice == "bayesm":
        return bayesm_priors(design).noise
    overrides = Overrides({} if isinstance(choice, str) else choice)
    return _noise(build_default_noise(design, 1.0), overrides)


def overridden_coefficients(
    default: Independent,
    variable: str,
    parents: list[str] | None,
    overrides: Overrides,
    price_level_count: int = 0,
) -> Independent:
    """State the overridden coefficients in the user's units, along with the rest of their terms."""
    given = {}
    for place, label in enumerate(default.labels):
        bare = (label, parents[place]) if parents else ()
        keys = f"{variable}[{label}]", *bare, variable
        if place >= len(default.labels) - price_level_count:
            keys = f"{PRICE_LEVEL_COEF}[{label}]", PRICE_LEVEL_COEF
        if prior := overrides.take(*keys, kind="real"):
            given[label] = prior
    if not given:
        return default
    terms = np.array(parents or [variable] * len(default.labels))
    moved = np.isin(terms, terms[np.isin(default.labels, list(given))])
    mean, sd = default.moments()
    marginals = zip(default.matrix @ mean, np.linalg.norm(default.matrix * sd, axis=1), strict=True)
    implied = [Prior("Normal", mu=mu, sigma=sigma) for mu, sigma in marginals]
    functionals = np.where(moved[:, None], np.eye(len(moved)), np.linalg.inv(default.matrix))
    return Independent(
        labels=default.labels,
        priors=[(implied if own else default.priors)[place] for place, own in enumerate(moved)],
        basis=np.linalg.inv(functionals).tolist(),
    ).with_priors(given)


def _spread(default: Spread, factor: Factor, overrides: Overrides) -> Spread:
    """Any override moves the whole factor to the user's units, in which it is reported."""
    assert default.sd is not None
    given = _given_sds(default.sd, factor.variable("sd"), overrides)
    corr = overrides.take(factor.variable("corr"), kind="LKJ")
    rivals = bool(given or corr)
    if cov := overrides.take_covariance(factor.variable("cov"), len(factor.terms), rivals=rivals):
        return Spread(cov=cov)
    if not given and not corr:
        return default
    return Spread(sd=_in_users_units(default.sd).with_priors(given), corr=corr or default.corr)


def overridden_components(default: ComponentPriors, overrides: Overrides) -> ComponentPriors:
    """Take the user's priors for a mixture's components."""
    assert isinstance(default.sd, Independent)
    names = "separation", "concentration"
    given: dict[str, object] = {n: own for n in names if (own := overrides.take(n, kind="scale"))}
    if sds := _given_sds(default.sd, "within_sd", overrides):
        given["sd"] = _in_users_units(default.sd).with_priors(sds)
    return default.model_copy(update=given)


def _given_sds(default: Independent, name: str, overrides: Overrides) -> dict[str, Prior]:
    found = {term: overrides.take(f"{name}[{term}]", name, kind="scale") for term in default.labels}
    return {term: prior for term, prior in found.items() if prior}


def _in_users_units(sd: Independent) -> Independent:
    widths = np.linalg.norm(sd.matrix * [prior.params["sigma"] for prior in sd.priors], axis=1)
    return Independent(
        labels=sd.labels,
        priors=[Prior("HalfNormal", sigma=width) for width in widths],
        basis=np.eye(len(widths)).tolist(),
    )


def _noise(default: Noise, overrides: Overrides) -> Noise:
    typical = overrides.take("sigma_typical", kind="scale") if default.is_pooled else None
    own = overrides.take("sigma", kind="scale")
    if own and typical:
        raise InputError("A prior on 'sigma' leaves no 'sigma_typical'. Give only one of them.")
    return Noise(prior=own) if own else Noise(prior=typical or default.prior, nu=default.nu)


def _dispersion(default: Overdispersion, design: Design, overrides: Overrides) -> Overdispersion:
    own = overrides.take("dispersion", kind="scale")
    alpha = (
        overrides.take("alpha", kind="scale") if design.dispersion == "negative_binomial" else None
    )
    if own and alpha:
        raise InputError("'alpha' is 1 / dispersion². Give a prior on only one of them.")
    return (
        Overdispersion(prior=alpha, on="alpha")
        if alpha
        else Overdispersion(prior=own or default.prior)
    )
