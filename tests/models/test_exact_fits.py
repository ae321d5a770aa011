"""A normal model without residuals is refused, since its posterior is improper."""

import numpy as np
import pandas as pd
import pytest
from shortcuts import short_fit

import pricezoo as pz


def build_table(group_count, group_size, noise_sd=1.0):
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(group_count), group_size)
    x, noise = rng.normal(size=(2, group.size))
    return pd.DataFrame({"g": group, "x": x, "y": 0.3 * group - 2 * x + noise_sd * noise, "w": 3})


@pytest.mark.parametrize("noise_by", [None, "g"])
@pytest.mark.parametrize(
    ("formula", "shape"),
    [("y ~ C(g) * x", (3, 2)), ("y ~ x + (x | g)", (300, 2)), ("y ~ x + (1 | g)", (8, 1))],
)
def test_saturated_design_with_weights_is_refused(formula, shape, noise_by):
    with pytest.raises(pz.InputError, match=r"fits all \d+ rows exactly"):
        pz.Demand(formula, weights="w", noise_by=noise_by).fit(build_table(*shape))


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x + (1 | g)"])
def test_outcome_without_noise_is_refused_unless_one_row_has_some(formula):
    table = build_table(30, 20, noise_sd=0)
    with pytest.raises(pz.InputError, match="fits all 600 rows exactly"):
        pz.Demand(formula).fit(table)
    table.loc[599, "y"] += 0.001
    pz.Demand(formula).build_design(table)


def test_duplicated_rows_count_like_weights():
    with pytest.raises(pz.InputError, match="exactly"):
        pz.Demand("y ~ C(g) * x").fit(pd.concat([build_table(3, 2)] * 2))


def test_constant_noise_level_is_refused_only_if_it_outweighs_the_others():
    spec = pz.Demand("y ~ C(g) * x", noise_by="g")
    few, many = (build_table(count, 30) for count in (3, 20))
    for table in (few, many):
        table.loc[table["g"] == 1, "y"] = 4.0
    with pytest.raises(pz.InputError, match="every row of 'g' 1 exactly"):
        spec.fit(few)
    assert short_fit(spec, many, draws=200).draws["sigma"].min() > 1e-3


def test_heavily_weighted_single_row_levels_are_refused():
    with pytest.raises(pz.InputError, match="Remove noise_by="):
        pz.Demand("y ~ x", weights="w", noise_by="g").fit(build_table(8, 1).assign(w=50))


@pytest.mark.parametrize(
    "options",
    [{}, {"weights": "w", "priors": {"sigma": pz.Prior("InverseGamma", alpha=3, beta=2)}}],
)
def test_saturated_design_with_a_proper_posterior_is_fitted(options):
    fit = short_fit(pz.Demand("y ~ C(g) * x", **options), build_table(3, 2), draws=200)
    assert 0.01 < fit.draws["sigma"].median() < 10


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + (x | g)"])
def test_tied_outcomes_are_refused_under_latent_classes(formula):
    table, spec = build_table(40, 5), pz.Demand(formula, population=pz.LatentClasses(3))
    spec.resolve_priors(table.assign(y=table["y"].round()))
    with pytest.raises(pz.InputError, match="exactly 0 in 60 rows"):
        spec.fit(table.assign(y=table["y"].mask(table["g"] < 12, 0)))
