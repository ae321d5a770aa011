"""A mistyped price is refused by row, and ordinary price variation is not."""

import numpy as np
import pandas as pd
import pytest
from shortcuts import coffee_spec, short_fit
from typer.testing import CliRunner

import pricezoo as pz
from pricezoo.cli import app

SKU_TERMS = ["(1 | sku)", "C(sku)", "log(cost)", "log(list_price)"]


def simulate_sales(seed, sku_count=20, week_count=12):
    """Return sales at price levels that span two orders of magnitude, with cuts of 50 to 70%."""
    rng = np.random.default_rng(seed)
    sku = np.repeat(np.arange(sku_count), week_count)
    list_price = np.exp(rng.uniform(0, np.log(200), sku_count)).round(2)[sku]
    ratio = np.where(rng.random(sku.size) < 0.15, rng.uniform(0.3, 0.5, sku.size), 1)
    price = (list_price * ratio * rng.lognormal(0, 0.04, sku.size)).round(2)
    columns = {"sku": sku, "price": price, "list_price": list_price, "cost": 0.65 * list_price}
    return pd.DataFrame(columns | {"y": rng.integers(0, 2, sku.size)})


def multiply_rows(table, rows, factor, name="price"):
    return table.assign(**{name: table[name] * np.where(table.index.isin(rows), factor, 1)})


@pytest.mark.parametrize("term", SKU_TERMS)
@pytest.mark.parametrize("cls", [pz.Demand, pz.Orders, pz.WinLoss])
def test_only_mistyped_rows_are_refused(cls, term):
    spec = cls(f"y ~ log(price) + {term}", price="price")
    for seed, factor in enumerate([0.01, 100, 1000, 0.001]):
        sales = simulate_sales(seed)
        spec.build_design(sales)
        with pytest.raises(pz.InputError, match=r"'price' .* 2 rows \(index 7, 100\)"):
            spec.build_design(multiply_rows(sales, [7, 100], factor))


@pytest.mark.parametrize(("factor", "ratio"), [(10, "10 times"), (0.1, "1/10 of")])
def test_tenfold_error_reports_its_ratio(factor, ratio):
    sales = pd.DataFrame({"price": np.tile([4.9, 5, 5.1], 5), "y": np.arange(15) % 4})
    with pytest.raises(pz.InputError, match=rf'\(index 1\).* {ratio} .*accept="price_outliers"'):
        pz.Demand("y ~ price", price="price").fit(multiply_rows(sales, [1], factor))


@pytest.mark.parametrize("term", [*SKU_TERMS, "1"])
def test_one_expensive_sku_is_accepted(term):
    sales = simulate_sales(0, sku_count=40, week_count=6)
    level = np.where(sales["sku"] == 0, 400, 3 + sales["sku"] / 40) / sales["list_price"]
    sales[["price", "list_price", "cost"]] = sales[["price", "list_price", "cost"]].mul(
        level, axis=0
    )
    pz.Demand(f"y ~ log(price) + {term}", price="price").build_design(sales)


def test_predictor_that_explains_the_price_is_accepted():
    sales = simulate_sales(0).assign(bulk=lambda table: (table.index % 60 == 0) * 1)
    sales = multiply_rows(sales, sales.index[sales["bulk"] == 1], 48)
    pz.Demand("y ~ log(price) + bulk + (1 | sku)", price="price").build_design(sales)
    with pytest.raises(pz.InputError, match="4 rows"):
        pz.Demand("y ~ log(price) + (1 | sku)", price="price").build_design(sales)


def test_wide_unexplained_distribution_is_accepted():
    spec, rng = pz.WinLoss("y ~ log(price)", price="price"), np.random.default_rng(0)
    for row_count in [30, 300, 3000] * 5:
        prices = rng.lognormal(9, 1.3, row_count)
        spec.build_design(pd.DataFrame({"price": prices, "y": np.arange(row_count) % 2}))


@pytest.mark.parametrize("price", [0, -999])
def test_missing_value_code_is_refused(stores, price):
    stores.loc[4, "price"] = price
    with pytest.raises(pz.InputError, match=r"1 row \(index 4\)"):
        pz.Demand("units ~ price + (1 | store)", price="price").fit(stores)


def test_choice_allows_free_products_but_not_mistyped_prices(coffee):
    spec = coffee_spec(price="price")
    spec.build_design(multiply_rows(coffee, [0, 5], 0))
    with pytest.raises(pz.InputError, match=r"1 row \(index 5\)"):
        spec.fit(multiply_rows(coffee, [5], 100))


@pytest.mark.parametrize("name", ["price", "RivalPricePerLb", "Unit Price ($)"])
def test_columns_named_as_prices_are_checked_without_the_price_option(stores, name):
    table = multiply_rows(stores, [3], 100).rename(columns={"price": name})
    with pytest.raises(pz.InputError, match=r"1 row \(index 3\)"):
        pz.Demand(f"log(units) ~ log(`{name}`) + (1 | store)").fit(table)


def test_pooled_model_uses_the_groups_as_written():
    spec = pz.Demand("y ~ log(price) + (1 | sku)", price="price", population=pz.Pooled())
    with pytest.raises(pz.InputError, match="median of its 'sku'"):
        spec.fit(multiply_rows(simulate_sales(0), [7], 100))


def test_accepted_outlier_is_fitted_and_saved(stores, tmp_path):
    spec = pz.Demand("log(units) ~ log(price)", price="price", accept="price_outliers")
    short_fit(spec, multiply_rows(stores, [3], 100), draws=1000).save(tmp_path / "fit.nc")
    assert pz.load(tmp_path / "fit.nc").spec.accept == ("price_outliers",)


def test_command_names_the_line_and_its_option_is_valid_toml(stores, tmp_path):
    multiply_rows(stores, [3], 100).to_csv(tmp_path / "sales.csv", index=False)
    text = 'model = "demand"\nformula = "log(units) ~ log(price)"\nprice = "price"\n'
    (path := tmp_path / "spec.toml").write_text(text + 'accept = "similar_labels"')
    arguments = ["fit", str(path), str(tmp_path / "sales.csv"), "--out", str(tmp_path / "out")]
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 2
    assert "(line 5)" in result.stderr
    path.write_text(text + result.stderr.split("add ")[-1].split(" to the spec")[0])
    assert pz.read_spec(path).accept == ("price_outliers", "similar_labels")


def test_unknown_accept_value_is_refused():
    with pytest.raises(pz.InputError, match="Did you mean 'price_outliers'"):
        pz.Demand("y ~ x", accept="price_outlier")


def test_cheese_with_one_price_in_the_wrong_unit(real):
    spec = pz.Demand("log(volume) ~ log(price) + (log(price) | retailer)", price="price")
    spec.build_design(cheese := real("cheese"))
    with pytest.raises(pz.InputError, match=r"1 row \(index 1000\)"):
        spec.fit(multiply_rows(cheese, [1000], 0.01))


@pytest.mark.parametrize("terms", ["1", "(1 | Customer)", "log(CostPerLb) + LagPrice"])
def test_real_quotes_are_accepted(real, terms):
    spec = pz.WinLoss(f"Order ~ log(PricePerLb) + {terms}", price="PricePerLb")
    spec.build_design(real("quotes"))
    spec.build_design(real("quotes")[spec.columns])


@pytest.mark.parametrize("name", ["orange_juice", "detergent"])
def test_real_store_sales_are_accepted(outside, name):
    spec = pz.Demand("log(units) ~ log(price) + (1 | product:store)", price="price")
    spec.build_design(pd.read_csv(outside(f"data/{name}.csv.gz")))
