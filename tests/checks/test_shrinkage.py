import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import log_expit, logsumexp
from shortcuts import coffee_spec, short_fit

import pricezoo as pz


def test_least_squares_by_group_with_a_predictor_that_never_varies(panel):
    table = panel.assign(display=np.where(panel["store"] == 3, 0, panel["week"] % 2))
    formula = "log(units) ~ log(price) + display + (log(price) + display | store)"
    fit = pz.Demand(formula).fit(table, seed=1)
    found = pz.pooling(fit)
    for store, own in table.groupby("store"):
        x = np.c_[np.ones(len(own)), np.log(own["price"]), own["display"]][:, : 3 - (store == 3)]
        se = fit.posterior["sigma"].mean() * np.diag(np.linalg.inv(x.T @ x)) ** 0.5
        expected, rows = np.linalg.lstsq(x, np.log(own["units"]))[0], found.loc[store][: len(se)]
        assert rows["unpooled"].to_numpy() == pytest.approx(expected)
        assert rows["unpooled_upper"].to_numpy() == pytest.approx(
            expected + stats.norm.ppf(0.95) * se
        )
    assert found["note"][found["unpooled"].isna()].to_dict() == {(3, "display"): "no variation"}
    assert found["mean"].to_numpy() == pytest.approx(fit.summary("store_coef")["mean"].to_numpy())


def test_a_logit_exists_exactly_where_wins_and_losses_overlap(bids_fit):
    found = pz.pooling(bids_fit)
    for customer, own in bids_fit.data.groupby("customer"):
        x, won = np.log(own["price"] / own["cost"]), own["stage"] == "Won"
        rows = found.loc[customer]
        if x[won].max() > x[~won].min() and x[~won].max() > x[won].min():
            best = optimize.minimize(
                lambda b, x=x, won=won: -log_expit((2 * won - 1) * (b[0] + b[1] * x)).sum(),
                [0, 0],
                tol=1e-9,
            )
            assert rows["unpooled"].to_numpy() == pytest.approx(best.x, rel=1e-3, abs=1e-3)
        else:
            assert rows["unpooled"].isna().all()
    assert {"", "separation", "too few rows"} <= set(found["note"])


def test_counts_with_exposure_and_a_group_of_zeros(panel):
    table = panel.assign(orders=panel["orders"] * (panel["store"] != 2))
    spec = pz.Orders("orders ~ 1 + (1 | store)", exposure="days", dispersion="none")
    found = pz.pooling(spec.fit(table, seed=1))
    sums = table.groupby("store")[["orders", "days"]].sum()
    expected = np.log((sums["orders"] / sums["days"]).replace(0, np.nan)).to_numpy()
    assert found["unpooled"].to_numpy() == pytest.approx(expected, nan_ok=True, abs=1e-4)
    assert found.loc[(2, "Intercept"), "note"] == "all zeros"


def test_a_respondents_own_logit(coffee_fit):
    found = pz.pooling(coffee_fit)["unpooled"].unstack(sort=False).dropna()
    own = (coffee_fit.data["respondent"] == found.index[0]).to_numpy()
    x, chosen = coffee_fit.design.rows.x[own], coffee_fit.design.outcome[own]
    best = optimize.minimize(
        lambda b: logsumexp((x @ b).reshape(-1, 4), axis=1).sum() - chosen @ x @ b,
        np.zeros(5),
        tol=1e-9,
    )
    expected = pd.Series(best.x, coffee_fit.design.terms)[found.columns]
    assert found.iloc[0].to_numpy() == pytest.approx(expected.to_numpy(), abs=5e-3)


def test_by_chooses_the_factor(series_fit, pooled_fit):
    assert len(pz.pooling(series_fit, "store:customer")) == 32
    with pytest.raises(pz.InputError, match="does not group by"):
        pz.pooling(series_fit, "week")
    with pytest.raises(pz.InputError, match="needs groups"):
        pz.pooling(pooled_fit)


def test_a_pooled_choice_is_not_told_to_add_a_bracket(coffee):
    with pytest.raises(pz.InputError, match="drop Pooled"):
        pz.pooling(short_fit(coffee_spec(population=pz.Pooled()), coffee))
