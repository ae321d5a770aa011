"""A regression spec as a bambi model.

bambi never sees the user's formula, whose calls it would look up and run. It gets a table of the
columns as pricezoo codes them, and a formula made only of their plain names.
"""

import keyword
import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.errors import ApproximationWarning, InputError
from pricezoo.models.formula_spec import FormulaSpec
from pricezoo.models.spec import Tensor
from pricezoo.priors import Prior, ResolvedPriors
from pricezoo.priors.defaults import default_priors
from pricezoo.priors.resolved import Spread
from pricezoo.priors.vectors import Independent
from pricezoo.tables.design import Design
from pricezoo.tables.matrix import INTERCEPT

_FAMILIES = {"normal": "gaussian", "binary": "bernoulli", "count": "poisson"}
_TAKEN = (INTERCEPT, "mu", "p", "sigma", "alpha", "chain", "draw", "offset", "weighted", "prop")


def to_bambi(spec: FormulaSpec, data: pd.DataFrame, *, approximate: bool) -> Any:
    """Do what `Regression.to_bambi` describes."""
    if not spec.is_structured:
        raise InputError(f"bambi cannot express {type(spec).__name__}, which has its own graph.")
    try:
        import bambi
    except ImportError as error:
        raise ImportError(
            "to_bambi() needs bambi, which is optional. Install it with `pip install bambi`."
        ) from error
    table = spec.usable(data)
    spec = spec.adapted(table)
    design = spec.build_design(table)
    if design.mixture or design.classes:
        raise InputError(f"bambi cannot express {spec.population!r}. Leave population= out.")
    priors = spec.priors_for(design)
    if losses := "".join(f"\n- {loss}" for loss in _inexpressible(design, priors)):
        if not approximate:
            raise InputError(
                f"bambi cannot express this model:{losses}\nSimplify the spec, or pass "
                "approximate=True to accept those differences."
            )
        warnings.warn(f"The bambi model differs:{losses}", ApproximationWarning, stacklevel=3)
    columns = _Columns()
    left, family = _response(spec.response.label, design, columns)
    names = [columns.term(*pair) for pair in zip(design.terms, design.rows.x.T, strict=True)]
    right = ["1" if INTERCEPT in names else "0", *(name for name in names if name != INTERCEPT)]
    if design.rows.offset is not None:
        right.append(f"offset({columns.add('log_exposure', design.rows.offset)})")
    common, centred, joint = _coefficients(priors.coef, design, names)
    brackets, varying = _groups(design, priors, columns)
    return bambi.Model(
        f"{left} ~ {' + '.join(right + brackets)}",
        pd.DataFrame(columns.values),
        family=family,
        priors=common | varying | _auxiliary(design, priors),
        potentials=joint and [(tuple(names), joint)],
        center_predictors=centred,
        auto_scale=False,
    )


def _inexpressible(design: Design, priors: ResolvedPriors) -> list[str]:
    losses = [
        f"the effects that vary by {factor.name!r} are correlated; bambi's are independent"
        for factor in design.factors
        if len(factor.terms) > 1
    ]
    if design.noise_by:
        losses.append(
            f"noise_by={design.noise_by!r} gives each level a residual scale, with a prior that "
            "bambi lacks; its model has one scale"
        )
    if design.floor:
        losses.append("the outcome has a floor; the bambi model has none")
    if design.series:
        losses.append("time= makes the residuals autocorrelated; bambi's are independent")
    if design.family == "binary" and (design.row_weights % 1).any():
        losses.append("weights= holds fractions; bambi takes whole numbers of bids, rounded up")
    if priors.tied:
        losses.append(
            "the 'bayesm' priors tie the coefficients' to the groups' covariance; bambi's are fixed"
        )
    return losses


class _Columns:
    """A table under names that a formula can only read as columns."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self._terms: dict[str, str] = {}

    def add(self, label: str, values: Any) -> str:
        name = re.sub(r"[^A-Za-z0-9]+", "_", label).strip("_")
        name = name if name[:1].isalpha() else f"x_{name}"
        while name in self.values or name in _TAKEN or keyword.iskeyword(name):
            name += "_"
        self.values[name] = values
        return name

    def term(self, label: str, values: Floats) -> str:
        """Add a column once, though it may be both common and varying."""
        if label == INTERCEPT and (values == 1).all():
            return label
        if label not in self._terms or (self.values[self._terms[label]] != values).any():
            self._terms[label] = self.add(label, values)
        return self._terms[label]


def _response(label: str, design: Design, columns: _Columns) -> tuple[str, str]:
    """Return the formula's left side, and bambi's family."""
    negative_binomial = design.dispersion == "negative_binomial"
    family = "negativebinomial" if negative_binomial else _FAMILIES[design.family]
    outcome = design.outcome if design.family == "normal" else design.outcome.astype(np.int64)
    if (design.row_weights == 1).all():
        return columns.add(label, outcome), family
    if design.family == "binary":  # bambi cannot weight a Bernoulli; this has the same likelihood.
        bids = np.ceil(design.row_weights).astype(np.int64)
        return (
            f"prop({columns.add(label, outcome * bids)}, {columns.add('bids', bids)})",
            "binomial",
        )
    return (
        f"weighted({columns.add(label, outcome)}, {columns.add('weight', design.weights)})",
        family,
    )


def _plain(prior: Prior) -> Any:
    import bambi

    return bambi.Prior(prior.dist, **prior.params)


def _power(prior: Prior, exponent: float) -> Any:
    """Return the prior of a power of a variable."""
    import bambi
    import pymc as pm

    def variable(name: str, dims: Any = None, **_shown: Any) -> Tensor:
        return pm.Deterministic(name, prior.variable(f"{name}_raw") ** exponent, dims=dims or None)

    return bambi.Prior(f"Power{prior.dist}", dist=variable, **prior.params, power=exponent)


def _coefficients(
    prior: Independent, design: Design, names: list[str]
) -> tuple[dict[str, Any], bool, Callable[..., Tensor] | None]:
    """Return bambi's priors, whether it is to centre, and a potential if they are correlated.

    Interactions and factors make the priors correlated in the user's units. Each coefficient then
    gets its marginal prior, and the potential turns their product into the joint density.
    """
    basis = prior.matrix.copy()
    centred = names[0] == INTERCEPT and np.count_nonzero(basis[0].round(12)) > 1
    if centred:  # bambi states the intercept's prior at the columns' means.
        basis[0] = design.rows.x.mean(axis=0) @ basis
    normal = [own.dist == "Normal" and own.is_builtin for own in prior.priors]
    moments = [
        (own.params["mu"], own.params["sigma"]) if usual else (0.0, 1.0)
        for own, usual in zip(prior.priors, normal, strict=True)
    ]
    mean, sd = np.transpose(moments)
    widths = np.linalg.norm(basis * sd, axis=1)
    marginals = [
        Prior("Normal", mu=mu, sigma=width) if usual else own
        for mu, width, usual, own in zip(basis @ mean, widths, normal, prior.priors, strict=True)
    ]
    independent = np.allclose(np.abs(np.diag(basis)) * sd, widths, rtol=1e-12, atol=0)
    functionals = np.linalg.inv(basis)

    def joint(*coefficients: Tensor) -> Tensor:
        import pymc as pm
        import pytensor.tensor as pt

        values = pt.stack([coefficient.sum() for coefficient in coefficients])
        stated = pt.dot(functionals, values)
        return sum(
            pm.logp(own.unnamed(), stated[place]) - pm.logp(marginal.unnamed(), values[place])
            for place, (own, marginal) in enumerate(zip(prior.priors, marginals, strict=True))
        )

    given = dict(zip(names, map(_plain, marginals), strict=True))
    return given, bool(centred), None if independent else joint


def _groups(
    design: Design, priors: ResolvedPriors, columns: _Columns
) -> tuple[list[str], dict[str, Any]]:
    """Return the formula's brackets and their priors. A row effect is a group for each row."""
    import bambi

    scales = {}
    for index, factor in enumerate(design.factors):
        z, members = design.rows.center_z(index, factor.name), design.rows.members[index]
        levels = np.array([str(level) for level in factor.levels])
        group = columns.add(
            factor.name, pd.Categorical.from_codes(members.index, levels, ordered=True)
        )
        for place, label in enumerate(factor.terms):
            term = columns.term(label, z[:, place])
            key = "1" if term == INTERCEPT else term
            scales[f"{key}|{group}"] = _scale(priors.spreads[factor.name], place, len(factor.terms))
    if design.dispersion == "lognormal" and priors.dispersion:
        row = columns.add("row", pd.Categorical(np.arange(len(design.outcome)), ordered=True))
        scales[f"1|{row}"] = _plain(priors.dispersion.prior)
    brackets = [f"({key})" if key.startswith("1|") else f"(0 + {key})" for key in scales]
    return brackets, {key: bambi.Prior("Normal", mu=0, sigma=sd) for key, sd in scales.items()}


def _scale(spread: Spread, place: int, size: int) -> Any:
    """Return the prior on one varying term's sd, in the user's units."""
    if spread.cov:
        nu, scale = spread.cov.params["nu"], spread.cov.params["scale"]
        return _power(Prior("InverseGamma", alpha=(nu - size + 1) / 2, beta=scale / 2), 0.5)
    assert spread.sd
    if np.array_equal(spread.sd.matrix, np.eye(size)):
        return _plain(spread.sd.priors[place])
    widths = [own.params["sigma"] for own in spread.sd.priors]  # Only the defaults have a basis.
    return _plain(
        Prior("HalfNormal", sigma=float(np.linalg.norm(spread.sd.matrix[place] * widths)))
    )


def _auxiliary(design: Design, priors: ResolvedPriors) -> dict[str, Any]:
    if design.dispersion == "negative_binomial" and (given := priors.dispersion):
        return {"alpha": _plain(given.prior) if given.on == "alpha" else _power(given.prior, -2)}
    noise = priors.noise
    if noise is None:
        return {}
    if noise.nu and noise.scales and not design.noise_by:
        shape = noise.nu / 2
        variance = Prior("InverseGamma", alpha=shape, beta=shape * noise.scales[0] ** 2)
        return {"sigma": _power(variance, 0.5)}
    fallback = default_priors(design).noise
    prior = noise.prior or (fallback and fallback.prior)
    assert prior
    return {"sigma": _plain(prior)}
