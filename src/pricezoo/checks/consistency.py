"""How consistently each respondent answered, beside people who answer at random."""

from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from pricezoo.arrays import Floats
from pricezoo.checks.shared import covariance
from pricezoo.decisions.audience import require_choice
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import require_probability
from pricezoo.inference.likelihood import pointwise
from pricezoo.inference.membership import completed
from pricezoo.inference.prediction import Posterior
from pricezoo.inference.runs import Monitor, Request
from pricezoo.inference.samplers import make_sampler
from pricezoo.inference.variables import joint
from pricezoo.models import picks
from pricezoo.priors import Prior, ResolvedPriors
from pricezoo.priors.resolved import Spread
from pricezoo.tables.design import Design
from pricezoo.tables.indexes import first_rows
from pricezoo.tables.sums import accumulate

_DRAWS, _SIMULATED_DRAWS = 400, 100
_SIMULATED, _MOST_ROUNDS, _NEIGHBOURS = 600, 10, 300
_KNOWN = 1e6
"""The degrees of freedom, and the narrowing, of a prior that holds the population still."""


@mark_unconverged
def root_likelihood(fit: FormulaFit, *, catch: float = 0.95) -> pd.DataFrame:
    """Return each respondent's root likelihood, and whether random answering could explain it.

    `rlh` is the geometric mean of the chances that the respondent's own part-worths give their
    picks, and `chance` is what guessing gives. A fit follows random answers to some degree too. So
    people who answer the same tasks at random are simulated, and fitted within the population as it
    was estimated. `cutoff` is the value that the share `catch` of them stay under, among those with
    about as many tasks, and `flagged` marks respondents who do not pass it.

    With few tasks, many honest respondents are flagged too: a flag is no proof.
    """
    spec, catch = require_choice(fit, "root_likelihood"), require_probability(catch)
    design, levels = fit.design, fit.record.coding.groups[fit.spec.unit[0]]
    assert design.rows.task is not None
    person = fit.record.coding.members(spec.unit, fit.data).index
    of_task, rng = person[first_rows(design.rows.task)], np.random.default_rng(fit.record.seed)
    tasks = np.bincount(of_task)
    # A dual response counts as one pick, and so do the best and the worst of two items.
    made = np.bincount(of_task, 1 + (design.second < 0) * (np.bincount(design.rows.task) > 2))
    possible = picks.possible_answers(design)[0] >= 0

    def root(posterior: Posterior) -> Floats:
        totals = np.zeros((len(levels), posterior.size))
        for which, values in pointwise(spec, posterior):
            accumulate(totals, of_task[which], np.ones(len(which)), values)
        return np.exp(totals / made[:, None]).mean(axis=1)

    simulated = []
    for _ in range(min(-(-_SIMULATED // len(levels)), _MOST_ROUNDS)):
        outcome = spec.outcome_from(design, (rng.random(possible.shape) * possible).argmax(axis=1))
        simulated.append(root(_given(fit, replace(design, outcome=outcome), rng)))
    random, cutoffs = np.ravel(simulated), {}
    for count in np.unique(tasks):
        apart = np.tile(abs(np.log(tasks / count)), len(simulated))
        near = apart <= np.sort(apart)[min(_NEIGHBOURS, len(apart)) - 1]
        cutoffs[count] = np.quantile(random[near], catch)
    table = pd.DataFrame(
        {
            "rlh": root(fit.posterior.thinned(_DRAWS)),
            "chance": np.exp(np.bincount(of_task, picks.guessing(design)) / made),
            "cutoff": [cutoffs[count] for count in tasks],
            "tasks": tasks,
        },
        pd.Index(levels, name=spec.respondent),
    )
    return table.assign(flagged=table["rlh"] <= table["cutoff"])


def _given(fit: FormulaFit, design: Design, rng: np.random.Generator) -> Posterior:
    """Return the respondents' posterior for other answers, within the fitted population."""
    posterior, seed = fit.posterior.thinned(_SIMULATED_DRAWS), int(rng.integers(2**31))
    if not design.factors:
        return replace(posterior, design=design)
    if design.classes:
        arrays = {name: posterior[name][None] for name in fit.variables.in_graph}
        arrays = completed(fit.spec, design, fit.variables, arrays, seed)
        return Posterior(design, fit.variables.dataset(arrays), seed)
    [factor], latent = design.factors, fit.posterior.latent.thinned(_DRAWS)
    spread = covariance(latent, factor).mean(axis=0)
    spread += np.cov(latent.centres(factor).mean(axis=0).T)
    centre = np.linalg.solve(design.basis, latent["coef"].mean(axis=0))
    pinned = [Prior("Normal", mu=value, sigma=_KNOWN**-0.5) for value in centre]
    cov = Prior("InverseWishart", nu=_KNOWN, scale=_KNOWN)
    priors = ResolvedPriors(
        coef=fit.priors.coef.model_copy(update={"priors": pinned, "basis": design.basis.tolist()}),
        spreads={factor.name: Spread(cov=cov, shape=spread.tolist())},
    )
    design = replace(
        design, covariates=[], mixture=None, rows=replace(design.rows, covariates=None)
    )
    with threadpool_limits(1):
        sampler = make_sampler(fit.spec, design, priors, None, Monitor())
        run = sampler.sample(design.outcome, Request(seed, 1, _SIMULATED_DRAWS, True), Monitor())
    return Posterior(design, joint(run.population, run.units), seed)
