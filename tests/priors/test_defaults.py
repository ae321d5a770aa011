import numpy as np
import pandas as pd
import pytest
from shortcuts import coffee_spec

import pricezoo as pz


def implied(spec, table):
    """Return the prior mean and covariance of the rows' linear predictors, and each factor's."""
    design, priors = spec.design(table), spec.resolve_priors(table)
    order = np.argsort(table.index)[::7]

    def seen(x):  # A choice sees only differences within its task.
        if design.rows.task is not None:
            x = x - pd.DataFrame(x).groupby(design.rows.task).transform("mean").to_numpy()
        return x[order]

    mean, sd = priors.coef.moments()
    x = seen(design.rows.x) @ priors.coef.matrix
    roots = [x * sd]
    for index, (name, spread) in enumerate(priors.spreads.items()):
        z = design.rows.center_z(index, name)
        roots.append(seen(z) @ spread.sd.matrix * [p.params["sigma"] for p in spread.sd.priors])
    return x @ mean, np.array([root @ root.T for root in roots])


def relabelled(values, rng):
    return pd.Categorical(values, rng.permutation(values.unique()))


@pytest.mark.parametrize(
    "spec",
    [
        pz.Demand("log(units) ~ log(price) * kind + (log(price) | store)"),
        pz.Demand("units ~ 0 + kind + price + I(price ** 2) + (kind | store)"),
        pz.Demand("units ~ price + price:kind + (0 + price | store)"),
        pz.WinLoss("won ~ price * kind + (price | store)"),
        pz.Orders("orders ~ log(price) + kind + (1 | store/customer)", exposure="days"),
        pz.Demand("log(units) ~ log(price) * kind + (log(price) | store)", price="price"),
        pz.Orders("orders ~ price + I(price ** 2) + (price | store) + (1 | week)", price="price"),
        coffee_spec(),
        coffee_spec("chosen ~ brand * log(price)"),
    ],
    ids=lambda spec: spec.formula,
)
def test_cents_row_order_and_level_order_leave_the_prior_alone(spec, coffee):
    rng = np.random.default_rng(0)
    panel = pz.examples.weekly_panel(4, 3, 8)
    panel = panel.assign(kind=rng.choice(list("abc"), len(panel)), won=panel["orders"] > 2)
    table, factor = (coffee, "brand") if spec.model == "choice" else (panel, "kind")
    expected = implied(spec, table)
    for _ in range(3):
        other = table.assign(price=100 * table["price"], **{factor: relabelled(table[factor], rng)})
        found = implied(spec, other.sample(frac=1, random_state=rng))
        for mine, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(mine, theirs, rtol=1e-6, atol=1e-6)


def test_priors_scale_with_the_outcome(stores):
    spec = pz.Demand("units ~ price + (price | store)")
    mean, cov = implied(spec, stores)
    in_grams = implied(spec, stores.assign(units=1000 * stores["units"]))
    np.testing.assert_allclose(in_grams[0], 1e3 * mean)
    np.testing.assert_allclose(in_grams[1], 1e6 * cov)


def test_a_plain_regression_gets_the_textbook_widths(stores):
    priors = pz.Demand("units ~ price").resolve_priors(stores)
    units, price = stores["units"].to_numpy(), stores["price"].to_numpy()
    mean, sd = priors.coef.moments()
    level_and_slope = np.array([[1, price.mean()], [0, 1]]) @ priors.coef.matrix
    np.testing.assert_allclose(level_and_slope @ mean, [units.mean(), 0], atol=1e-9)
    widths = np.linalg.norm(level_and_slope * sd, axis=1)
    np.testing.assert_allclose(widths, 2.5 * units.std() / np.array([1, price.std()]))
    assert priors.noise.prior.params["sigma"] == pytest.approx(units.std())


def test_a_count_is_centred_on_its_overall_rate():
    panel = pz.examples.weekly_panel(4, 3, 8)
    mean, _ = implied(pz.Orders("orders ~ price", exposure="days"), panel)
    np.testing.assert_allclose(np.exp(mean), panel["orders"].sum() / panel["days"].sum())


def test_the_bayesm_set_follows_the_number_of_terms(coffee):
    table = coffee_spec(priors="bayesm").resolve_priors(coffee).table()["prior"]
    assert table["respondent_cov"] == "InverseWishart(nu=8, scale=8)"
    assert table["coef[price]"] == "Normal(mu=0, cov=group cov / 0.01)"
