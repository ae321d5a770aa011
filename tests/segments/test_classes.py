"""Latent classes: against flexmix, a known truth, SciPy and the PyMC model."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax
from shortcuts import assert_summarises, coffee_spec, short_fit
from typer.testing import CliRunner

import pricezoo as pz
from pricezoo.cli import app
from pricezoo.inference.diagnostics import diagnose, separate_modes
from pricezoo.inference.membership import unit_log_likelihood
from pricezoo.inference.prediction import Posterior
from pricezoo.inference.variables import variables_of
from pricezoo.models.forward import forward

TRUTH = pz.examples.CLASSES
FORMULA = "log(units) ~ log(price) + display + (log(price) | customer)"
TWO = pz.LatentClasses(2, covariates="log(income)")


def true_order(fit):
    """Return the fit's class for each true segment, matched by elasticity."""
    found = pz.elasticity(fit, by="class")["mean"]
    return [(found - own).abs().idxmin() for own in TRUTH["elasticity"]]


def joint_by_scipy(fit, table):
    """Return log P(class, outcomes) by draw, class and customer."""
    draws, x = fit.posterior, np.c_[np.ones(len(table)), np.log(table["price"]), table["display"]]
    x = np.c_[x, fit.spec.rows(table, fit.record.coding).x[:, 3:]]  # Any price levels.
    rows = stats.norm.logpdf(
        np.log(table["units"]), draws["class_coef"] @ x.T, draws["class_sigma"][..., None]
    )
    customers = pd.get_dummies(table["customer"]).to_numpy(float)
    return rows @ customers + np.log(draws["class_size"])[..., None]


@pytest.mark.parametrize(
    ("name", "spec"),
    [
        ("gaussian_k2", pz.Demand("yn ~ x + I(x ** 2)")),
        ("poisson_k2", pz.Orders("yp ~ x", dispersion="none")),
    ],
)
def test_npreg_matches_flexmix(name, spec, real, outside):
    reference = json.loads(outside("reference/flexmix_npreg.json").read_text())["fits"][name]
    compared = pz.compare_classes(spec, real("npreg"), [1, 2], seed=1)
    assert compared.table.loc[2, "log_likelihood"] == pytest.approx(reference["loglik"], abs=0.03)
    assert compared.table.loc[2, "bic"] == pytest.approx(reference["bic"], abs=0.06)
    fit, theirs = compared.fits[2], np.array(reference["membership"])
    chances = pz.membership(fit)[[1, 2]].to_numpy()
    order = [0, 1] if np.corrcoef(chances[:, 0], theirs[:, 0])[0, 1] > 0 else [1, 0]
    assert np.corrcoef(chances[:, order[0]], theirs[:, 0])[0, 1] > 0.99
    for own, known, weight in zip(order, reference["classes"], reference["weights"], strict=True):
        coef, se = np.median(fit.posterior["class_coef"][:, own], axis=0), [*known["se"].values()]
        assert (abs(coef - [*known["estimate"].values()][: len(se)]) < 0.5 * np.array(se)).all()
        size = fit.posterior["class_size"][:, own]
        assert abs(size.mean() - weight) < 0.5 * size.std()


def test_three_segments_are_chosen_and_recovered(market):
    compared = pz.compare_classes(pz.Demand(FORMULA, price="price"), market, range(1, 5), seed=1)
    assert compared.k == compared.table["bic"].idxmin() == 3
    fit, order = compared.best, true_order(compared.best)
    found = pz.elasticity(fit, by="class", prob=0.99).loc[order]
    assert (found["lower"].to_numpy() < TRUTH["elasticity"]).all()
    assert (found["upper"].to_numpy() > TRUTH["elasticity"]).all()
    assert (found["upper"] - found["lower"]).max() < 0.4
    truth = market.groupby("customer")["segment"].first().map(dict(enumerate(order, 1)))
    assert (pz.membership(fit)["assigned_class"] == truth).mean() > 0.95
    assert fit.summary("class_size")["mean"].is_monotonic_decreasing


@pytest.mark.parametrize(
    ("spec", "table"),
    [
        (pz.Demand(FORMULA, population=TWO, weights="week"), "market"),
        (pz.Demand(FORMULA, population=TWO, time="week"), "market"),
        (pz.WinLoss("regular ~ log(price)", population=TWO), "market"),
        (
            pz.Orders(
                "orders ~ price + (0 + price | customer)",
                dispersion="negative_binomial",
                population=TWO,
            ),
            "market",
        ),
        (coffee_spec(fixed="organic", population=pz.LatentClasses(3, covariates="age")), "coffee"),
    ],
    ids=["weights", "time", "rows", "counts", "choice"],
)
def test_the_graph_sums_the_classes_out_as_prediction_does(spec, table, request):
    import pymc as pm

    table = spec.usable(request.getfixturevalue(table).head(96))
    design, model = spec.design(table), spec.build(table)
    variables = variables_of(design, spec.priors_for(design))
    free = [own.name for own in model.free_RVs]
    drawn = forward(model, list(dict.fromkeys([*free, *variables.in_graph])))(1)
    density = pm.logp(model["outcome"], spec.observed_from(design)).sum()
    model.add_named_variable(density.copy("density"))
    found = forward(model, ["density"], free)(0, *map(drawn.get, free))["density"]
    draws = variables.dataset({name: drawn[name][None, None] for name in variables.in_graph})
    assert unit_log_likelihood(spec, Posterior(design, draws, 0)).sum() == pytest.approx(found)


def test_membership_and_left_out_units_match_scipy(class_fit, market):
    joint = joint_by_scipy(class_fit, market)
    expected = softmax(joint, axis=1).mean(axis=0).T
    np.testing.assert_allclose(pz.membership(class_fit)[[1, 2, 3]], expected, atol=0.06)
    renamed = market.head(80).assign(customer=lambda table: table["customer"] + 1000)
    new = pz.membership(class_fit, renamed.sample(frac=1, random_state=0))
    expected_new = softmax(joint_by_scipy(class_fit, renamed), axis=1).mean(axis=0).T
    np.testing.assert_allclose(new[[1, 2, 3]], expected_new, atol=1e-9)
    by_unit = logsumexp(joint, axis=1)
    harmonic = np.log(len(by_unit)) - logsumexp(-by_unit, axis=0)
    elpd = pz.loo(class_fit, "customer", pointwise=True)["elpd"]
    np.testing.assert_allclose(elpd, harmonic, atol=0.05)


def test_prices_by_class_follow_the_closed_form(class_fit):
    elastic = true_order(class_fit)[2]
    slope = class_fit.posterior["class_coef"][:, elastic - 1, 1]
    assert_summarises(pz.elasticity(class_fit, by="class").loc[elastic], slope)
    best = pz.optimal_price(class_fit, 2.5, by="class")
    expected = np.quantile(2.5 * slope / (1 + slope), [0.05, 0.95])
    np.testing.assert_allclose(best.loc[elastic, ["lower", "upper"]].astype(float), expected, 0.01)
    assert best["at_bound"].sum() == 2
    assigned = pz.membership(class_fit)["assigned_class"]
    labelled = class_fit.data.assign(own=class_fit.data["customer"].map(assigned))
    np.testing.assert_allclose(
        pz.elasticity(class_fit, by="assigned_class")["mean"],
        pz.elasticity(class_fit, by="own", data=labelled)["mean"],
    )


def test_one_and_three_steps_agree_on_covariates_where_classes_overlap():
    table = pz.examples.three_segments(1500, 2)
    one = pz.Demand(
        FORMULA, price="price", population=pz.LatentClasses(3, covariates="log(income)")
    )
    joint, alone = (
        one.fit(table, seed=1),
        pz.Demand(FORMULA, price="price", population=pz.LatentClasses(3)),
    )
    alone, truth = alone.fit(table, seed=1), TRUTH["log_odds_per_log_income"].to_numpy()
    effects = joint.posterior["membership_coef"][:, 1, np.array(true_order(joint)) - 1]
    assert (abs(effects.mean(axis=0) - truth) < 3 * effects.std(axis=0)).all()
    for assignment in ("modal", "proportional"):
        found, naive = (
            pz.three_step(alone, "log(income)", assignment=assignment, corrected=corrected)
            .loc["log(income)"]
            .loc[true_order(alone)]
            for corrected in (True, False)
        )
        assert (abs(found["mean"] - truth) < 3 * found["se"]).all()
        assert abs(naive["mean"]).sum() < 0.9 * abs(found["mean"]).sum()
    # A new customer's class, and so their demand, follows their income.
    new = pd.DataFrame({"customer": ["a", "b"], "income": [2e4, 2e5], "price": 5, "display": 0})
    chances = pz.membership(joint, new)
    assert chances["assigned_class"].tolist() == true_order(joint)[:0:-1]
    usual = (TRUTH["usual_units"] * np.exp(TRUTH["sigma"] ** 2 / 2)).to_numpy()
    expected = chances[true_order(joint)] @ usual
    np.testing.assert_allclose(joint.predict(new)["mean"], expected, rtol=0.04)


def test_profiles_average_the_members(class_fit, market):
    people = market.groupby("customer")[["income", "regular"]].mean()
    chances = pz.membership(class_fit)[[1, 2, 3]]
    found = pz.profiles(class_fit, ["income", "regular"])
    expected = (people.T @ chances / chances.sum()).stack()
    np.testing.assert_allclose(found["mean"], expected, rtol=0.01)
    members = people["income"][chances[2] > 0.5]
    width = (found["upper"] - found["lower"]).loc["income", 2]
    assert width == pytest.approx(2 * 1.645 * members.sem(), rel=0.15)


def test_choice_shares_by_class_and_over_the_population(coffee):
    spec = coffee_spec(price="price", population=pz.LatentClasses(2, covariates="age"))
    fit = spec.fit(coffee, seed=1)
    market = pd.DataFrame({"brand": ["Aroma", "Crema"], "organic": [0, 1], "price": [5, 6]})
    x = np.array([[0, 0, 0, 5, 0], [0, 1, 1, 6, 0]])
    own = softmax(fit.posterior["class_coef"] @ x.T, axis=2)
    found = pz.shares(fit, market, by="class")
    for k in range(2):
        assert_summarises(found.loc[k + 1, 0], own[:, k, 0])
    overall = (fit.posterior["class_size"] * own[..., 0]).sum(axis=1).mean()
    assert pz.shares(fit, market, over="population")["mean"][0] == pytest.approx(overall, abs=0.003)
    assert pz.best_price(fit, market, 0, 3.0, by="class").index.tolist() == [(1, 0), (2, 0)]
    assert {"How the classes differ", "Elasticity by class"} <= pz.report_tables(fit).keys()


def test_units_and_row_order_change_nothing(class_fit, market):
    shuffled = market.sample(frac=1, random_state=0).assign(
        price=lambda table: 100 * table["price"]
    )
    again = class_fit.spec.fit(shuffled, seed=2)
    for fit in (class_fit, again):
        found = pz.elasticity(fit, by="class")["mean"].sort_values()
        np.testing.assert_allclose(found, [-2.10, -1.04, -0.46], atol=0.05)


@pytest.mark.parametrize("options", [{"noise_by": "display"}, {"time": "week"}])
def test_other_residuals_keep_the_classes(market, options):
    spec = pz.Demand(FORMULA, price="price", population=pz.LatentClasses(3), **options)
    fit = spec.fit(market, seed=1)
    found = pz.elasticity(fit, by="class")["mean"].sort_values()
    np.testing.assert_allclose(found, sorted(TRUTH["elasticity"]), atol=0.15)
    assert ("class_sigma" in fit.draws) == ("time" in options)


def test_chains_in_different_modes_are_flagged():
    # Three groups stand at the corners of a triangle, so two classes can join any pair of them.
    rng, angles = np.random.default_rng(0), np.arange(3) * 2 * np.pi / 3
    x, noise = np.tile([1.0, -1.0], 4), rng.normal(0, 0.3, (20, 8))
    noise -= noise.mean(axis=1, keepdims=True) + np.outer(noise @ x / 8, x)
    y = np.cos(angles)[:, None, None] + np.sin(angles)[:, None, None] * x + noise
    table = pd.DataFrame({"unit": np.arange(60).repeat(8), "x": np.tile(x, 60), "y": y.ravel()})
    spec = pz.Demand("y ~ x + (x | unit)", population=pz.LatentClasses(2, starts=1))
    with pytest.warns(pz.ConvergenceWarning, match="different modes"):
        assert not spec.fit(table, seed=1, chains=8).converged


def test_calibration_passes(market):
    spec = pz.Demand(FORMULA, price="price", population=TWO)
    result = pz.sbc(spec, market.query("customer <= 20 and week <= 3"), replicates=60, seed=1)
    assert result.passed, result
    assert not result.table.index.str.startswith("class_").any()


def test_a_saved_fit_decides_alike(class_fit, tmp_path):
    class_fit.save(tmp_path / "fit.nc")
    again = pz.load(tmp_path / "fit.nc")
    assert again.spec == class_fit.spec
    assert pz.optimal_price(again, 2, by="class").equals(pz.optimal_price(class_fit, 2, by="class"))


def test_rows_are_units_without_a_bracket(market):
    table = market.head(200).set_axis(range(500, 700))
    fit = short_fit(pz.Demand("log(units) ~ log(price)", population=pz.LatentClasses(2)), table)
    assert pz.membership(fit).index.equals(table.index)
    assert not fit.predict()["new_group"].any()
    assert fit.predict(table)["new_group"].all()


def test_the_command_compares_and_reports(market, tmp_path):
    market.to_csv(tmp_path / "sales.csv", index=False)
    (tmp_path / "spec.toml").write_text(f'model = "demand"\nprice = "price"\nformula = "{FORMULA}"')
    paths = [str(tmp_path / name) for name in ("spec.toml", "sales.csv", "out")]
    done = CliRunner().invoke(app, ["classes", *paths[:2], "--out", paths[2], "--most", "3"])
    assert done.exit_code == 0, done.output
    assert "more may do better" in done.output
    assert len(pd.read_csv(tmp_path / "out" / "membership.csv")) == 300
    assert "The 3 classes hold" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("shift", "scale", "apart"), [(3, 1, True), (0, 6, False)])
def test_chains_around_one_place_are_not_called_modes(shift, scale, apart):
    draws = np.random.default_rng(0).standard_normal((2, 2000, 1))
    draws[1] = shift + scale * draws[1]
    table = diagnose(["x"], draws)
    assert table["r_hat"].item() > 1.1
    assert bool(separate_modes(table, draws)) == apart


def test_dropping_a_column_named_class_lets_the_classes_be_priced(market):
    table = market.head(160)
    spec = pz.Demand(FORMULA, price="price", population=pz.LatentClasses(2))
    fit = short_fit(spec, table.assign(**{"class": "economy"}))
    with pytest.raises(pz.InputError, match="drop the column"):
        pz.optimal_price(fit, 2.5, by="class")
    expected = pz.optimal_price(short_fit(spec, table), 2.5, by="class")
    pd.testing.assert_frame_equal(pz.optimal_price(fit, 2.5, by="class", data=table), expected)
