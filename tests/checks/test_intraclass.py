import numpy as np
import pytest

import pricezoo as pz


def test_weighted_unequal_groups_follow_kish(weighted_fit):
    draws = weighted_fit.posterior
    r = draws["store_sd"][:, 0] ** 2 / (draws["store_sd"][:, 0] ** 2 + draws["sigma"] ** 2)
    m = weighted_fit.data.groupby("store")["copies"].sum()
    effective = m.sum() / (1 + r * ((m**2).sum() / m.sum() - 1))
    found = pz.icc(weighted_fit).loc["store"]
    assert found["mean"] == pytest.approx(r.mean())
    assert found["lower"] == pytest.approx(np.quantile(r, 0.05))
    assert found["effective_size"] == pytest.approx(effective.mean())


def test_slopes_nesting_and_time_match_the_full_covariance_matrix(series_fit):
    table, draws = series_fit.data, series_fit.posterior
    store = np.equal.outer(*[table["store"].to_numpy()] * 2)
    customer = store & np.equal.outer(*[table["customer"].to_numpy()] * 2)
    lag = np.abs(np.subtract.outer(*[table["week"].to_numpy()] * 2))
    z = np.c_[np.ones(len(table)), np.log(table["price"])]
    sd, expected = draws["store_sd"], []
    for d in range(draws.size):
        upper = store * (z @ (draws["store_corr"][d] * np.outer(sd[d], sd[d])) @ z.T)
        both = upper + customer * draws["store:customer_sd"][d, 0] ** 2
        full = both + customer * draws["sigma"][d] ** 2 * (draws["rho"][d] ** np.arange(6))[lag]
        whole = full.trace()
        expected.append([upper.trace() / whole, both.trace() / whole, len(z) * whole / full.sum()])
    found = pz.icc(series_fit)
    assert [*found["mean"][:2], found.loc["all", "effective_size"]] == pytest.approx(
        np.mean(expected, axis=0), rel=1e-4
    )


def test_residual_variances(noise_fit, bids_fit, orders_fit):
    draws = noise_fit.posterior
    between = draws["store_sd"][:, 0] ** 2
    within = (draws["sigma"][:, noise_fit.data["store"] - 1] ** 2).mean(axis=1)
    assert pz.icc(noise_fit)["mean"].item() == pytest.approx(np.mean(between / (between + within)))

    draws, x = bids_fit.posterior, np.log(bids_fit.data["price"] / bids_fit.data["cost"])
    a, b = draws["customer_sd"].T
    between = a**2 + 2 * a * b * draws["customer_corr"][:, 0, 1] * x.mean() + b**2 * (x**2).mean()
    assert pz.icc(bids_fit)["mean"].item() == pytest.approx(
        np.mean(between / (between + np.pi**2 / 3))
    )

    draws = orders_fit.posterior
    store, customer = draws["store_sd"][:, 0] ** 2, draws["store:customer_sd"][:, 0] ** 2
    within = np.log(1 + 1 / orders_fit.data["orders"].mean() + 1 / draws["alpha"])
    assert pz.icc(orders_fit).loc["store", "mean"] == pytest.approx(
        np.mean(store / (store + customer + within))
    )


def test_refusals(pooled_fit, coffee_fit):
    for given, message in [
        (pooled_fit, "needs groups"),
        (coffee_fit, "choice"),
        (3, "needs a fit"),
    ]:
        with pytest.raises(pz.InputError, match=message):
            pz.icc(given)
