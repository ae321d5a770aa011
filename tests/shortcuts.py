"""Small helpers for tests that need draws or a density, but not a converged posterior."""

import warnings

import numpy as np
from arviz_stats.base import array_stats

import pricezoo as pz


def short_fit(spec, table, draws=25, **options):
    """Return a fit with few draws that is recorded as converged, so its tables are not marked."""
    fit = fit_unconverged(spec, table, draws, **options)
    fit.record = fit.record.model_copy(update={"problems": []})
    return fit


def fit_unconverged(spec, table, draws=25, **options):
    with warnings.catch_warnings(action="ignore", category=pz.ConvergenceWarning):
        return spec.fit(table, seed=1, chains=2, draws=draws, **options)


def draws_of(fit, name, **labels):
    """Return a variable's draws with the chains end to end, straight from the DataTree."""
    values = fit.idata["posterior"][name].sel(labels).to_numpy().astype(float)
    return values.reshape(-1, *values.shape[2:])


def coffee_spec(formula="chosen ~ brand + organic + price", **options):
    usual = {"respondent": "respondent", "task": "task", "none": {"brand": "none"}}
    return pz.Choice(formula, **usual | options)


def coffee_utilities(fit, products, respondent):
    """Return one respondent's utilities by draw and product, from part-worths taken by name."""

    def worth(term):
        if term in fit.spec.fixed:
            return draws_of(fit, "coef", term=term)
        return draws_of(fit, "respondent_coef", respondent=respondent, respondent_term=term)

    def utility(row):
        if row.brand == "none":
            return worth("none")
        brand = 0 if row.brand == "Aroma" else worth(f"brand[{row.brand}]")
        return brand + row.organic * worth("organic") + row.price * worth("price")

    return np.column_stack([utility(row) for row in products.itertuples()])


def assert_summarises(row, draws, name="", rtol=1e-4):
    """Compare a row's estimate and 90% interval with some draws."""
    labels = [name, f"{name}_lower", f"{name}_upper"] if name else ["mean", "lower", "upper"]
    expected = [draws.mean(), *np.quantile(draws, [0.05, 0.95])]
    np.testing.assert_allclose(row[labels].astype(float), expected, rtol=rtol)


def compute_z_scores(first_draws, second_draws):
    """Return the differences between two independent runs, in Monte Carlo standard errors.

    The draws have shape (chain, draw, parameter). The result's rows compare each parameter's mean,
    and its probabilities of lying below the pooled 5% and 95% quantiles. Unlike that of a quantile,
    the error of a probability does not depend on the shape of the tail.
    """
    runs = [np.moveaxis(draws, 2, 0).astype(float) for draws in (first_draws, second_draws)]
    pooled = np.hstack([run.reshape(len(run), -1) for run in runs])
    comparisons = [(runs, pooled.var(axis=1))]
    for probability in (0.05, 0.95):
        quantiles = np.quantile(pooled, probability, axis=1)[:, None, None]
        indicators = [(run < quantiles).astype(float) for run in runs]
        comparisons.append((indicators, probability * (1 - probability)))
    z_scores = []
    for (first, second), variance in comparisons:
        inverse_ess = sum(1 / array_stats.ess(run, method="mean") for run in (first, second))
        difference = first.mean(axis=(1, 2)) - second.mean(axis=(1, 2))
        z_scores.append(difference / np.sqrt(variance * inverse_ess))
    return np.array(z_scores)
