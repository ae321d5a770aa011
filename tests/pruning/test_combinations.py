"""Pruning and Bass on tables that were pruned before, stacked, rounded or unevenly dated."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from typer.testing import CliRunner

import pricezoo as pz
from pricezoo.cli import app
from pricezoo.inference.diffusion_fit import running_totals

DEMAND = pz.Demand("sales ~ price", price="price")
BRANDS = pz.examples.brand_sales(200)
CHOICE = pz.Choice("chosen ~ price", respondent="who", task="trip", population=pz.Pooled())
BASS = pz.Bass("units", time="date")


def purchases():
    trip, sku = np.indices((40, 5)).reshape(2, -1)
    picks = np.repeat(range(5), [14, 9, 7, 6, 4])[trip]
    table = {"who": trip // 4, "trip": trip, "sku": sku, "price": 1.0 + (trip + sku) % 3}
    return pd.DataFrame(table | {"chosen": (sku == picks).astype(int)})


def test_a_weighted_sample_is_ranked_by_its_own_sales():
    sample = pz.prune(DEMAND, BRANDS, proportional=80, seed=1)
    top, ranked = pz.prune(DEMAND, sample, top=20), sample["sales"].nlargest(21)
    assert set(top.index) == set(ranked.index[:20])
    assert DEMAND.adapted(top).truncated_below == pytest.approx(ranked.iloc[20])


def test_the_weights_of_two_samples_multiply():
    first = pz.prune(DEMAND, BRANDS, proportional=80, seed=1)
    second = pz.prune(DEMAND, first, proportional=20, seed=2)
    product = second["pruned_weight"] * second["sales"] ** 2
    np.testing.assert_allclose(product, product.mean())


def test_a_proportional_sample_warns_of_items_that_it_cannot_draw():
    kept = pz.prune(
        DEMAND, BRANDS.assign(sales=(BRANDS["sales"] - 350).clip(0)), proportional=50, seed=1
    )
    assert "sold nothing" in kept["pruned_caution"].iloc[0]
    assert "pruned_caution" not in pz.prune(DEMAND, BRANDS, proportional=50, seed=1)


@pytest.mark.parametrize("step", [1, 1.5])
def test_truncation_of_rounded_sales_recovers_the_slope(step):
    rng = np.random.default_rng(0)
    price = rng.uniform(0, 4, 20_000)
    table = pd.DataFrame(
        {"price": price, "sales": (rng.normal(12 - price, 2) / step).round() * step}
    )
    top = pz.prune(DEMAND, table, top=10_000)
    floor, (x, y) = DEMAND.adapted(top).truncated_below, top[["price", "sales"]].to_numpy().T

    def loss(v):
        normal = stats.norm(v[0] + v[1] * x, v[2])
        return (normal.logsf(floor) - normal.logpdf(y)).sum()

    slope = optimize.minimize(loss, [12, -1, 2], method="Nelder-Mead").x[1]
    assert slope == pytest.approx(-1, abs=0.15)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("left", ["sales", "log(sales)", "log(sales / 2)"])
def test_a_saved_floor_stays_below_tiny_sales(tmp_path, suffix, left):
    spec = pz.Demand(f"{left} ~ price")
    table = pd.DataFrame({"sales": np.array([3, 7, 8, 9, 9.5]) * 2e-11, "price": range(5)})
    read = pz.read_table(pz.export(pz.prune(spec, table, top=3), tmp_path / f"top.{suffix}"))
    expected = 7e-11 if "/" in left else 14e-11
    assert spec.adapted(read).truncated_below == pytest.approx(expected, abs=0)


def test_a_floor_serves_its_own_quantity_only():
    top = pz.prune(DEMAND, BRANDS.assign(revenue=BRANDS["sales"] * BRANDS["price"]), top=50)
    floor = top["pruned_below"].iloc[0]
    for spec in pz.Demand("log(sales) ~ price"), DEMAND.changed(truncated_below=0):
        assert spec.adapted(top).truncated_below == floor
    with pytest.raises(pz.InputError, match="pruned by 'sales'"):
        pz.Demand("revenue ~ price").resolve_priors(top)
    with pytest.raises(pz.InputError, match="censored_below"):
        DEMAND.changed(censored_below=0).resolve_priors(top)


@pytest.mark.parametrize("top", [30, 100])
def test_tables_stacked_after_pruning_are_refused(top):
    parts = pz.prune(DEMAND, BRANDS[:100], top=50), pz.prune(DEMAND, BRANDS[100:], top=top)
    with pytest.raises(pz.InputError, match="Stack the whole tables first"):
        DEMAND.resolve_priors(pd.concat(parts))


def test_merging_twice_leaves_one_other_in_each_task():
    once = pz.prune(CHOICE, purchases(), "sku", top=3, rest="other")
    twice = pz.prune(CHOICE, once, "sku", top=2, rest="other")
    other = twice[twice["sku"] == "other"]
    assert (len(other), other["chosen"].sum()) == (40, 26)


def test_sampled_alternatives_are_not_merged(tmp_path):
    sample = pz.sample_alternatives(CHOICE, purchases(), 3, "sku", seed=1)
    with pytest.raises(pz.InputError, match="Merge, and then sample"):
        pz.prune(CHOICE, sample, "sku", top=2, rest="other")
    spec, data = tmp_path / "spec.toml", pz.export(purchases(), tmp_path / "all.csv")
    spec.write_text('model="choice"\nformula="chosen ~ price"\nrespondent="who"\ntask="trip"\n')
    options = ["--alternatives", "3", "--rest", "other", "--out", str(tmp_path / "out.csv")]
    assert (
        "go with a rule"
        in CliRunner().invoke(app, ["prune", str(spec), str(data), *options]).output
    )


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("scale(price) + size", ["size"]),
        ("center(price) * size", ["center(price)", "center(price):size"]),
        ("center(price) + I(center(price)**2) + size", ["size"]),
    ],
)
def test_sensitivity_leaves_out_terms_whose_units_move(right, terms):
    table, spec = BRANDS.assign(size=BRANDS["brand"] % 3), pz.Demand(f"sales ~ {right}")
    found = pz.pruning_sensitivity(spec, table, rules={"top": {"top": 100}}, seed=1)
    assert list(found.coefficients.loc["top"].index) == terms


@pytest.mark.parametrize("frequency", ["BME", "WOM-1MON"])
def test_uneven_months_are_not_taken_for_days_or_weeks(frequency):
    dates = pd.date_range("2024-01-01", periods=12, freq=frequency)
    with pytest.raises(pz.InputError, match="not evenly spaced"):
        BASS.design(pd.DataFrame({"date": dates, "units": range(1, 13)}))


def test_products_need_periods_of_one_length():
    table = pd.DataFrame({"date": [1, 2, 4, 5, 1, 4, 7, 10], "units": 5, "kind": [*"aaaabbbb"]})
    spec = BASS.changed(product="kind")
    assert spec.design(table[5::-1]).age.tolist() == [4, 1, 5, 4, 2, 1]
    with pytest.raises(pz.InputError, match="no two rows of b"):
        spec.design(table[::-1])


def test_a_running_total_is_pointed_out():
    table, spec = pz.examples.launches(), pz.Bass("units", time="quarter", product="product")
    totals = table.assign(units=table.groupby("product")["units"].cumsum())
    assert running_totals(spec.design(table)) == ""
    assert table["product"].iloc[0] in running_totals(spec.design(totals[::-1]))
