"""Fit a model again without some of its rows, under the same priors and the same coding."""

from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from pricezoo.arrays import Flags, Ints
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.prediction import Posterior
from pricezoo.inference.runs import Monitor, Request
from pricezoo.inference.samplers import make_sampler
from pricezoo.inference.variables import joint
from pricezoo.tables.columns import Membership
from pricezoo.tables.design import Rows
from pricezoo.tables.indexes import combine
from pricezoo.tables.series import Series


@dataclass(frozen=True)
class Refit:
    """A posterior of some rows."""

    posterior: Posterior
    rows: Rows
    """Every row of the original table, with the levels that have gone marked as new."""
    converged: bool


def refit(fit: FormulaFit, kept: Flags, seed: int) -> Refit:
    """Sample the posterior of the kept rows, which must be whole tasks and whole series.

    The design is cut as arrays and not coded afresh, so a coefficient that only the other rows
    inform stays in the model, with its prior.
    """
    design, priors, rows = fit.design, fit.priors, fit.design.rows
    groups, factors, members = dict(design.coding.groups), [], []
    covariates = unseen_covariates = unseen_traits = None
    classes, fitted_centers, all_centers = design.classes, {}, {}
    for factor, own in zip(design.factors, rows.members, strict=True):
        stay, renumbered = _renumbered(own.index, kept)
        groups[factor.name] = [factor.levels[level] for level in stay]
        factors.append(
            replace(factor, levels=groups[factor.name], predictors=factor.predictors[stay])
        )
        members.append(renumbered)
        if (centers := rows.z_centers.get(factor.name)) is not None:
            fitted_centers[factor.name] = centers[stay]
            all_centers[factor.name] = np.r_[centers[stay], np.delete(centers, stay, axis=0)]
        if rows.covariates is not None:
            covariates = rows.covariates[stay]
            unseen_covariates = np.delete(rows.covariates, stay, axis=0)
        if classes:
            unseen_traits = np.delete(classes.values, stay, axis=0)
            shares = classes.shares[stay] / classes.shares[stay].sum()
            classes = replace(classes, values=classes.values[stay], shares=shares)
    noise = None
    if design.noise_by and rows.noise and priors.noise:
        stay, noise = _renumbered(rows.noise.index, kept)
        groups[design.noise_by] = [design.coding.groups[design.noise_by][level] for level in stay]
        scales = priors.noise.scales and [priors.noise.scales[level] for level in stay]
        priors = priors.model_copy(
            update={"noise": priors.noise.model_copy(update={"scales": scales})}
        )
    smaller = replace(
        design,
        coding=design.coding.model_copy(update={"groups": groups}),
        factors=tuple(factors),
        outcome=design.outcome[kept],
        weights=None if design.weights is None else design.weights[kept],
        classes=classes,
        series=design.series and _cut(design.series, kept),
        rows=Rows(
            x=np.asfortranarray(rows.x[kept]),
            z=tuple(np.asfortranarray(z[kept]) for z in rows.z),
            members=tuple(Membership(own.index[kept]) for own in members),
            noise=noise and Membership(noise.index[kept]),
            offset=None if rows.offset is None else rows.offset[kept],
            task=None if rows.task is None else combine([rows.task[kept]]),
            covariates=covariates,
            z_centers=fitted_centers,
        ),
    )
    with threadpool_limits(1):
        sampler = make_sampler(fit.spec, smaller, priors, fit.record.nuts_reason, Monitor())
        run = sampler.sample(smaller.outcome, Request(seed), Monitor())
    draws = joint(run.population, run.units)
    whole = replace(
        rows,
        members=tuple(members),
        noise=noise,
        covariates=unseen_covariates,
        traits=unseen_traits,
        z_centers=all_centers,
    )
    return Refit(Posterior(smaller, draws, seed), whole, not run.problems)


def _renumbered(index: Ints, kept: Flags) -> tuple[Ints, Membership]:
    """Return the levels that stay, and every row's level with those numbered first."""
    stay = np.unique(index[kept])
    gone = np.setdiff1d(index, stay)
    return stay, Membership(np.argsort(np.r_[stay, gone])[index], tuple(map(str, gone)))


def _cut(series: Series, kept: Flags) -> Series:
    place = np.cumsum(kept) - 1
    order = series.order[kept[series.order]]
    return Series(place[series.previous[kept]], series.gap[kept], place[order])
