"""Relabelling, the flag for separate modes, and what the populations refuse. Nothing is fitted."""

import numpy as np
import pytest
from shortcuts import coffee_spec

import pricezoo as pz
from pricezoo.inference.diagnostics import diagnose, separate_modes
from pricezoo.inference.relabelling import relabelled
from pricezoo.models.catalogue import spec_from_dict

TWO_BRACKETS = "units ~ price + (1 | customer) + (1 | week)"


@pytest.mark.parametrize("seed", range(5))
def test_relabelling_undoes_any_shuffle_in_any_units(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(2, 6)
    # Neither coefficient alone tells the classes apart, and two classes are of one size.
    coef = np.arange(count)[:, None] * [1, -1] + rng.normal(size=(2, 200, count, 1))
    coef = (coef + rng.normal(0, 0.05, coef.shape)) * [1e4, 1e-3]
    sizes = rng.dirichlet(200 * np.r_[count, np.arange(count, 1, -1)], (2, 200))
    shuffle = rng.permuted(np.broadcast_to(np.arange(count), sizes.shape), axis=2)
    shuffled = {
        "class_size": np.take_along_axis(sizes, shuffle, 2),
        "class_coef": np.take_along_axis(coef, shuffle[..., None], 2),
        "membership_coef": shuffle[:, :, None] * 1.0,
    }
    labels = relabelled(shuffled)[0]["membership_coef"].reshape(-1, count)
    assert (labels == labels[0]).all(axis=1).mean() > 0.99


def test_modes_are_told_from_slow_mixing():
    rng = np.random.default_rng(0)
    apart = rng.normal(size=(4, 500, 1)) + np.array([0, 0, 5, 5])[:, None, None]
    drifting = rng.normal(size=(4, 500, 1)).cumsum(axis=1)
    assert "different modes" in separate_modes(diagnose(["a"], apart), apart)[0]
    assert separate_modes(diagnose(["a"], drifting), drifting) == []


@pytest.mark.parametrize(
    "population",
    [
        pz.Mixture(2, of="customer"),
        pz.DirichletProcess(most=5),
        pz.LatentClasses(3, covariates="income"),
    ],
    ids=repr,
)
def test_a_spec_survives_its_plain_form(population):
    spec = pz.Demand("units ~ price + (1 | customer)", population=population)
    assert spec_from_dict(spec.to_dict()) == spec
    assert (
        eval(
            repr(spec), {name: getattr(pz, name) for name in ("Demand", type(population).__name__)}
        )
        == spec
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pz.Mixture(0), "k must be a whole number"),
        (lambda: pz.Mixture(2.5), "k must be a whole number"),
        (lambda: pz.LatentClasses(), "needs k="),
        (lambda: pz.LatentClasses(2, covariate="age"), "Did you mean 'covariates'"),
        (lambda: pz.Demand("units ~ price", population="mixtures"), "Did you mean 'mixture'"),
        (lambda: pz.Demand("units ~ price", population=pz.Mixture), "takes Pooled"),
        (lambda: pz.Demand("units ~ price", population=pz.Mixture(2)), "Add one"),
        (lambda: pz.Demand(TWO_BRACKETS, population=pz.Mixture(2)), "with its of="),
        (lambda: pz.Demand(TWO_BRACKETS, population=pz.LatentClasses(2)), "one bracket"),
        (lambda: pz.Demand("y ~ x", weights="w", population=pz.LatentClasses(2)), "a bracket"),
        (lambda: coffee_spec(covariates="age", population=pz.LatentClasses(2)), "Move them"),
        (lambda: pz.Clusters(["a"], population=pz.LatentClasses(2)), "takes Mixture"),
        (lambda: pz.Clusters([]), "at least one column"),
    ],
)
def test_a_bad_spec_names_its_remedy(make, message):
    with pytest.raises(pz.InputError, match=message):
        make()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (pz.Demand("units ~ price + (1 | week)", population=pz.Mixture(9)), "too few"),
        (
            pz.Demand("units ~ (1 | customer)", population=pz.LatentClasses(2, covariates="price")),
            "'price' changes within customer",
        ),
        (pz.Demand("units ~ price", population=pz.LatentClasses(2), priors="bayesm"), "no latent"),
        (pz.Clusters("units + C(week)"), "holds labels"),
        (pz.Clusters("units + I(2 * units)"), "exact combination"),
    ],
)
def test_a_bad_table_names_its_remedy(spec, message, market):
    with pytest.raises(pz.InputError, match=message):
        spec.resolve_priors(market)
