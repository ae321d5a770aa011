"""The highest likelihood that a model with latent classes reaches, for AIC and BIC."""

from dataclasses import replace

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.membership import unit_log_likelihood

_TRIED_DRAWS, _MOST_STEPS = 60, 60
_REACH, _NUDGE = 8.0, 1e-5
"""In posterior sds. Further out, a class could close in on a few rows, and gain without limit."""
_SCALES = ("class_sigma", "sigma", "dispersion")


def maximum_likelihood(fit: FormulaFit) -> tuple[float, int]:
    """Climb from the best of some draws. Return the log likelihood, and the parameters' number."""
    from scipy.optimize import minimize

    posterior, classes = fit.posterior, fit.design.classes
    assert classes
    odds, vector = posterior["membership_coef"], np.empty((posterior.size, len(classes.terms)))
    vector[:, classes.entries] = posterior["class_coef"]
    free = {"class_coef": vector, "membership_coef": odds[..., 1:] - odds[..., :1]}
    free |= {name: np.log(posterior[name]) for name in _SCALES if name in posterior.draws}
    free |= {"rho": np.arctanh(posterior["rho"])} if "rho" in posterior.draws else {}
    flat = [own.reshape(posterior.size, -1) for own in free.values()]
    draws, ends = np.hstack(flat), np.cumsum([own.shape[1] for own in flat])

    def heights(points: Floats) -> Floats:
        pieces = zip(free, np.hsplit(points, ends[:-1]), strict=True)
        own = {name: piece.reshape(len(points), *free[name].shape[1:]) for name, piece in pieces}
        own["class_coef"] = own["class_coef"][:, classes.entries]
        own["membership_coef"] = np.pad(own["membership_coef"], [(0, 0), (0, 0), (1, 0)])
        own |= {name: np.exp(own[name]) for name in _SCALES if name in own}
        own |= {"rho": np.tanh(own["rho"])} if "rho" in own else {}
        own = fit.variables.split_coefficients(own)
        dataset = fit.variables.dataset({name: values[None] for name, values in own.items()})
        return unit_log_likelihood(fit.spec, replace(posterior, draws=dataset)).sum(axis=0)

    tried = draws[:: -(-len(draws) // _TRIED_DRAWS)]
    start, size = tried[heights(tried).argmax()], draws.shape[1]
    variances, axes = np.linalg.eigh(np.atleast_2d(np.corrcoef(draws.T)))
    root = draws.std(axis=0)[:, None] * axes * np.sqrt(variances.clip(1e-6))

    def loss(place: Floats) -> tuple[float, Floats]:
        values = -heights(start + (place + _NUDGE * np.eye(size + 1, size, -1)) @ root.T)
        return values[0], (values[1:] - values[0]) / _NUDGE

    options = {"maxfun": _MOST_STEPS, "gtol": 0.02, "ftol": 1e-8}
    bounds = [(-_REACH, _REACH)] * size
    found = minimize(loss, np.zeros(size), jac=True, bounds=bounds, options=options)
    return -float(found.fun), size
