"""Tables that have tripped up users of other choice and multilevel packages."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from shortcuts import coffee_spec, coffee_utilities, draws_of, short_fit

import pricezoo as pz


@pytest.fixture
def study():
    return pz.examples.coffee_conjoint(respondents=8, tasks=12)


def log_density(spec, table):
    model = spec.build(table)
    rng = np.random.default_rng(0)
    point = {k: v + rng.normal(0, 0.3, v.shape) for k, v in model.initial_point().items()}
    return model.compile_logp(mode="FAST_COMPILE")(point)


def test_task_ids_and_row_order_do_not_change_the_density(study):
    spec = coffee_spec("chosen ~ brand + price", fixed=["brand", "none"])
    ids = study["task"].replace({2: 5000})
    untidy = study.assign(task="t" + ids.astype(str) + "/" + study["respondent"].astype(str))
    tidy = log_density(spec, study)
    assert np.isfinite(tidy)
    for table in (study.assign(task=ids), untidy.sample(frac=1, random_state=0)):
        assert log_density(spec, table) == pytest.approx(tidy, rel=1e-10)


def test_uneven_tasks_equal_a_softmax_by_hand(study):
    first = study["alternative"] == 1
    extra = study[first & (study["task"] % 3 == 0)].assign(price=9.0, chosen=0)
    fewer = study[~(first & (study["task"] % 3 == 1) & (study["chosen"] == 0))]
    table = pd.concat([fewer, extra]).query("respondent > 1 or task == 1")
    table = table.sample(frac=1, random_state=0, ignore_index=True)
    tasks = table.groupby(["respondent", "task"])
    assert set(tasks.size()) == {3, 4, 5}
    fit = short_fit(coffee_spec(), table)
    predicted, chosen = fit.predict()["mean"], []
    for (respondent, _), task in tasks:
        chances = softmax(coffee_utilities(fit, task, respondent), axis=1)
        np.testing.assert_allclose(predicted[task.index], chances.mean(axis=0), rtol=1e-4)
        chosen.append(chances[:, task["chosen"].argmax()])
    found = fit.log_likelihood().to_numpy().reshape(-1, len(tasks))
    np.testing.assert_allclose(found, np.log(chosen).T, atol=1e-4)


@pytest.mark.parametrize(("mark", "cause"), [(1, "More than one row"), (0, "No row")])
def test_tasks_without_exactly_one_choice_are_named(study, mark, cause):
    study.loc[(study["respondent"] == 2) & (study["task"] == 3), "chosen"] = mark
    with pytest.raises(pz.InputError, match=rf"{cause} .* 1 task \(respondent 2 task 3\)"):
        coffee_spec().fit(study)


@pytest.mark.parametrize("mark", [0, np.nan])
def test_unanswered_tasks_are_dropped_on_request_and_counted(study, mark):
    table = study.assign(chosen=study["chosen"].mask(study["task"] == 3, mark))
    fit = short_fit(coffee_spec(unanswered="drop"), table)
    assert 3 not in set(fit.data["task"])
    assert "352 rows (32 left out)" in repr(fit)


@pytest.mark.parametrize("price", [np.nan, 0, 99, "-"])
def test_a_none_row_has_a_constant_and_no_attributes(study, price):
    none = study["alternative"] == 4
    table = study.assign(
        brand=study["brand"].mask(none), price=study["price"].astype(object).mask(none, price)
    )
    design = coffee_spec("chosen ~ brand + log(price)", none={"alternative": 4}).design(table)
    assert design.terms == ["brand[Brisk]", "brand[Crema]", "log(price)", "none"]
    np.testing.assert_array_equal(design.rows.x[none], [[0, 0, 0, 1]] * none.sum())
    np.testing.assert_allclose(design.rows.x[~none, 2], np.log(study["price"][~none]))


def test_a_respondent_fact_as_an_attribute_points_to_covariates(study):
    answered = study.groupby(["respondent", "task"])["chosen"].transform("last") == 0
    table = study[answered & (study["brand"] != "none")]
    with pytest.raises(pz.InputError, match=r"'age' never varies .* covariates="):
        coffee_spec("chosen ~ price + age", none=None).fit(table)


def test_a_respondent_fact_is_refused_beside_a_none_option_too(study):
    with pytest.raises(pz.InputError, match=r"'age' never varies .* covariates="):
        coffee_spec("chosen ~ price + age").design(study)


def test_a_covariate_that_changes_is_refused(study):
    study.loc[50, "age"] += 1
    with pytest.raises(pz.InputError, match="'age' changes within respondent 2"):
        coffee_spec(covariates="age").fit(study)


def test_a_brand_that_nobody_chose_and_uncentred_covariates_fit(coffee):
    shunned = (coffee["alternative"] == 1) & (coffee["chosen"] == 0)
    table = coffee.assign(brand=coffee["brand"].mask(shunned, "Dregs"), born=2026 - coffee["age"])
    fit = coffee_spec(covariates="born").fit(table, seed=1)
    assert fit.converged
    assert fit.summary().loc["coef[brand[Dregs]]", "upper"] < -2


def test_a_scenario_keeps_the_stored_coding_and_raw_prices(coffee_fit, tmp_path):
    coffee_fit.save(tmp_path / "fit.nc")
    fit = pz.load(tmp_path / "fit.nc")
    brand = pd.Categorical(["Crema", "none", "Brisk", "Crema"], ["none", "Crema", "Brisk"])
    products = pd.DataFrame(
        {"brand": brand, "organic": [1, None, 0, 0], "price": [1, None, 2, 3]}, index=list("zyxw")
    )
    chances = [softmax(coffee_utilities(fit, products, who), axis=1) for who in range(1, 61)]
    shares = pz.shares(fit, products, extrapolate=True)["mean"]
    assert list(shares.index) == list("zyxw")
    np.testing.assert_allclose(shares, np.mean(chances, axis=(0, 1)), rtol=1e-4)
    predicted = fit.predict(products.assign(respondent=7, task=1))["mean"]
    np.testing.assert_allclose(predicted, chances[6].mean(axis=0), rtol=1e-4)
    with pytest.raises(pz.InputError, match=r"'Mocha' .* has not seen"):
        pz.shares(fit, products.assign(brand="Mocha"), extrapolate=True)


def test_willingness_to_pay_is_a_median_with_the_chance_of_the_wrong_sign(coffee):
    indifferent = coffee["respondent"] <= 30
    shuffled = np.random.default_rng(0).choice([4.0, 5.0, 6.0, 7.0], len(coffee))
    table = coffee.assign(price=coffee["price"].mask(indifferent, shuffled))
    fit = short_fit(coffee_spec(price="price"), table, draws=100)
    products = pd.DataFrame({"brand": "Aroma", "organic": [0, 1], "price": 5})
    found = pz.willingness_to_pay(fit, products, products.iloc[0]).iloc[1]
    gain, slope = (
        draws_of(fit, "respondent_coef", respondent_term=t) for t in products.columns[1:]
    )
    assert (slope > 0).mean() > 0.05
    assert found["wrong_sign"] == pytest.approx((slope > 0).mean())
    expected = np.quantile(np.median(gain / -slope, axis=1), [0.5, 0.05, 0.95])
    np.testing.assert_allclose(found[["median", "lower", "upper"]], expected, rtol=1e-4)
    assert "mean" not in found


def test_a_new_store_is_marked_wider_and_shared_by_its_rows(stores_fit):
    rows = pd.DataFrame({"store": ["Hills", "New", "New", "Other"]})
    found = stores_fit.predict(rows.assign(location="suburban", price=4.5, income=60_000))
    width = found["upper"] - found["lower"]
    assert list(found["new_group"]) == [False, True, True, True]
    assert width[1] > 3 * width[0]
    assert found.loc[1, "mean"] == pytest.approx(found.loc[2, "mean"], rel=1e-12)
    assert found.loc[1, "mean"] != pytest.approx(found.loc[3, "mean"], rel=1e-6)


@pytest.mark.parametrize("win", ["Won", "Lost"])
def test_the_named_value_wins_whatever_its_order(win):
    bids = pz.examples.bids(20)
    outcome = pz.WinLoss("stage ~ price", win=win).design(bids).outcome
    np.testing.assert_array_equal(outcome, bids["stage"] == win)


@pytest.mark.parametrize(
    ("stages", "win", "cause"),
    [
        (["Won", "Lost"], None, "'Lost', 'Won'. Say which"),
        ([1, 2], None, "Say which"),
        (["Won", "Lost"], "won", "Did you mean 'Won'"),
        (["Won", "WON", "Lost"], "Won", "'WON', which would count as a loss"),
        (["Won"], "Won", "Without the lost bids"),
        ([0], None, "No row"),
    ],
)
def test_unclear_or_one_sided_outcomes_are_refused(stages, win, cause):
    table = pd.DataFrame({"stage": np.resize(stages, 12), "price": range(12)})
    with pytest.raises(pz.InputError, match=cause):
        pz.WinLoss("stage ~ price", win=win).fit(table)


def test_a_crm_export_as_it_was_saved(outside):
    path, wins = outside("data/crm_deals.csv"), ["Closed Won - Paid", "Closed Won - Not Paid"]
    losses = ["Closed Lost", "Closed - Lost", "Closed Lost - Not Renewing"]
    spec = pz.WinLoss("Stage ~ `New Logo` + (1 | Type)", win=wins, loss=losses)
    deals = pz.read_table(path, spec)
    outcome = spec.build_design(spec.usable(deals)).outcome
    with pytest.raises(pz.InputError, match=r"'Closed - Lost' in 1 row \(line \d+\)"):
        spec.changed(loss=()).fit(deals)
    assert (len(outcome), outcome.sum()) == (1505, 534)
    with pytest.raises(pz.InputError, match=r"Closed Lost - Not Renewing.* Say which"):
        pz.WinLoss("Stage ~ Amount").fit(deals)
    with pytest.raises(pz.InputError, match="missingness depends on the outcome"):
        spec.changed(formula="Stage ~ I(`Discount Amount` / Amount)").fit(deals)


def test_cells_missing_mostly_on_losses_are_refused_with_that_reason():
    bids = pz.examples.bids(30)
    table = bids.assign(cost=bids["cost"].where((bids["stage"] == "Won") | (bids.index % 4 == 0)))
    with pytest.raises(pz.InputError, match=r"0% of wins\. Its missingness depends on the outcome"):
        pz.WinLoss("stage ~ cost", win="Won").fit(table)


def test_zero_sales_under_log_point_to_orders():
    table = pd.DataFrame({"units": [0, 3, 7, 0], "price": [4, 3, 2, 5]})
    with pytest.raises(pz.InputError, match=r"2 rows \(index 0, 3\).* Orders"):
        pz.Demand("log(units) ~ price").fit(table)


@pytest.mark.parametrize("kind", [pz.Demand, pz.WinLoss, pz.Orders])
def test_terms_that_the_data_cannot_separate_are_named(stores, kind):
    table = stores.assign(y=stores.index % 2, flat=4.99, cents=100 * stores["price"])
    with pytest.raises(pz.InputError, match=r"'log\(flat\)' never varies"):
        kind("y ~ log(flat)").fit(table)
    with pytest.raises(pz.InputError, match="'cents' is an exact combination of 'price'"):
        kind("y ~ price + cents").fit(table)


def test_exposure_scales_the_mean_and_cannot_be_zero():
    panel = pz.examples.weekly_panel(4, 3, 6)
    spec = pz.Orders("orders ~ log(price) + (1 | store)", exposure="days")
    fit = short_fit(spec, panel)
    doubled = fit.predict(panel.assign(days=2 * panel["days"]))
    np.testing.assert_allclose(doubled["mean"], 2 * fit.predict()["mean"])
    panel.loc[5, "days"] = 0
    for use in (spec.fit, fit.predict):
        with pytest.raises(pz.InputError, match=r"'days' must be above 0.* \(index 5\)"):
            use(panel)


def test_odd_labels_and_column_names_reach_the_results(stores, tmp_path):
    table = stores.replace({"Canal": "007", "Market": "7", "urban": "NA"})
    table.rename(columns={"price": "Unit Price ($)"}).to_csv(tmp_path / "sales.csv", index=False)
    spec = pz.Demand(
        "log(units) ~ log(`Unit Price ($)`) + location + (1 | store)", price="Unit Price ($)"
    )
    fit = short_fit(spec, pz.read_table(tmp_path / "sales.csv", spec))
    assert list(pz.elasticity(fit, by="store").index[:2]) == ["007", "7"]
    assert list(pz.elasticity(fit, by="location").index) == ["NA", "suburban"]
