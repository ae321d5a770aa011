import numpy as np
import pytest

import pricezoo as pz

pytestmark = pytest.mark.filterwarnings("ignore::pricezoo.errors.ApproximationWarning")


def test_both_forms_match_least_squares(pooled_fit):
    y = np.log(pooled_fit.data["units"].to_numpy())
    x = np.c_[np.ones(len(y)), np.log(pooled_fit.data["price"])]
    hat, draws = x @ np.linalg.pinv(x), pooled_fit.posterior
    explained = (x @ draws["coef"].T).var(axis=0)
    found = pz.r_squared(pooled_fit)["mean"]
    assert found["bayesian"] == pytest.approx(
        np.mean(explained / (explained + draws["sigma"] ** 2))
    )
    left_out = (y - hat @ y) / (1 - np.diag(hat))
    assert found["loo"] == pytest.approx(1 - left_out.var() / y.var(), abs=0.006)


def test_weights_repeat_rows(weighted_fit):
    table = weighted_fit.data
    repeated = pz.Demand(weighted_fit.spec.formula).fit(
        table.loc[table.index.repeat(table["copies"])], seed=2
    )
    assert pz.r_squared(weighted_fit).to_numpy() == pytest.approx(
        pz.r_squared(repeated).to_numpy(), abs=0.008
    )


@pytest.mark.parametrize("name", ["bids_fit", "orders_fit", "lognormal"])
def test_the_bayesian_form_is_the_explained_share_of_simulated_outcomes(name, request, panel):
    if name == "lognormal":
        fit = pz.Orders("orders ~ log(price) + (1 | store)", exposure="days").fit(panel, seed=1)
    else:
        fit = request.getfixturevalue(name)
    predictor = fit.posterior.predictor(fit.design.rows, np.arange(len(fit.data)))
    mean, rng = fit.spec.expected(predictor), np.random.default_rng(0)
    noise = np.mean([(fit.spec.replicate(predictor, rng) - mean) ** 2 for _ in range(8)], (0, 1))
    expected = np.mean(mean.var(axis=0) / (mean.var(axis=0) + noise))
    assert pz.r_squared(fit).loc["bayesian", "mean"] == pytest.approx(expected, abs=0.004)


def test_choices_are_refused(coffee_fit):
    with pytest.raises(pz.InputError, match="no variance"):
        pz.r_squared(coffee_fit)
