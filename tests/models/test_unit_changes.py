"""Mixed units are refused in the price and in columns like it, and real price tiers are not."""

import numpy as np
import pandas as pd
import pytest

import pricezoo as pz
from pricezoo.tables.validation.column_cache import ColumnCache
from pricezoo.tables.validation.unit_changes import find_unit_change


def simulate_panel(seed=0, sku_count=30, week_count=20):
    rng = np.random.default_rng(seed)
    sku = np.repeat(np.arange(sku_count), week_count)
    list_price = rng.lognormal(2, 0.8, sku_count)[sku]
    columns = {
        "sku": [f"S{index}" for index in sku],
        "week": np.tile(np.arange(week_count), sku_count),
        "store": rng.choice(list("abcdef"), sku.size),
        "display": rng.integers(0, 2, sku.size),
        "price": list_price * rng.choice([1, 0.9, 0.7], sku.size, p=[0.7, 0.2, 0.1]),
        "cost": 0.6 * list_price * rng.lognormal(0, 0.03, sku.size),
        "list_price": list_price,
        "units": rng.lognormal(3, 0.3, sku.size),
    }
    return pd.DataFrame(columns).round(2)


def multiply_rows(table, mask, factor, name="price"):
    return table.assign(**{name: table[name] * np.where(mask, factor, 1)})


def build_design(terms, table, **options):
    return pz.Demand(f"log(units) ~ {terms}", price="price", **options).build_design(table)


@pytest.mark.parametrize("factor", [0.01, 100])
@pytest.mark.parametrize("name", ["cost", "wholesale"])
@pytest.mark.parametrize("terms", ["log(price / {})", "I(price - {})", "log(price) + log({})"])
def test_outlier_in_a_column_that_is_like_the_price(terms, name, factor):
    sales = simulate_panel().rename(columns={"cost": name})
    terms = terms.format(name) + " + (1 | sku)"
    build_design(terms, sales)
    mistyped = multiply_rows(sales, sales.index == 5, factor, name)
    with pytest.raises(pz.InputError, match=rf"'{name}' has an outlier in 1 row \(index 5\)"):
        build_design(terms, mistyped)
    build_design(terms, mistyped, accept="price_outliers")


def test_cost_of_a_single_product_is_checked():
    sales = simulate_panel(sku_count=1, week_count=100)
    with pytest.raises(pz.InputError, match=r"'cost' .* \(index 5\)"):
        build_design("log(price) + log(cost)", multiply_rows(sales, sales.index == 5, 0.01, "cost"))


@pytest.mark.parametrize("name", ["visitors", "ad_cost"])
def test_control_that_is_unrelated_to_the_price_is_not_checked(name):
    sales = simulate_panel()
    sales[name] = np.where(sales.index == 5, 9000, 50 + sales["week"])
    build_design(f"log(price) + log({name}) + (1 | sku)", sales)


@pytest.mark.parametrize("factor", [10, 100, 1000, 0.1, 0.01])
@pytest.mark.parametrize("week_count", [1, 2, 6, 10])
@pytest.mark.parametrize(
    "terms",
    [
        "log(price) + (1 | sku)",
        "log(price) + C(sku) + week",
        "log(price) + C(week) + display + (1 | sku) + (1 | store)",
        "log(price) + (1 | sku) + (1 | week)",
        "log(price / cost)",
    ],
)
def test_change_of_units_in_the_last_weeks(terms, week_count, factor):
    sales = simulate_panel()
    sales = multiply_rows(sales, sales["week"] >= 20 - week_count, factor)
    # If half of the rows have each unit, either half may be reported.
    rows = rf"\(index {20 - week_count}, " if week_count < 10 else ""
    expected = rf"'price' has a change of units in {30 * week_count} rows {rows}.*price_outliers"
    with pytest.raises(pz.InputError, match=expected):
        build_design(terms, sales)
    build_design(terms, sales, accept="price_outliers")


def test_change_of_units_names_the_cost():
    sales = simulate_panel()
    sales = multiply_rows(sales, sales["week"] >= 18, 100, "cost")
    with pytest.raises(pz.InputError, match="'cost' has a change of units in 60 rows"):
        build_design("log(price / cost) + (1 | sku)", sales)


def test_columns_outside_the_formula_do_not_explain_a_change_of_units():
    sales = simulate_panel().assign(currency=lambda t: np.where(t["week"] >= 18, "cents", "usd"))
    for name in ("price", "cost", "list_price"):
        sales = multiply_rows(sales, sales["currency"] == "cents", 100, name)
    with pytest.raises(pz.InputError, match="change of units in 60 rows"):
        build_design("log(price) + (1 | sku)", sales)


def test_dates_do_not_explain_a_change_of_units():
    sales = simulate_panel()
    sales["ending"] = pd.Timestamp("2026-01-04") + pd.to_timedelta(7 * sales["week"], unit="D")
    with pytest.raises(pz.InputError, match="change of units in 60 rows"):
        build_design(
            "log(price) + C(ending) + (1 | sku)", multiply_rows(sales, sales["week"] >= 18, 100)
        )


def test_change_of_units_in_a_table_that_is_screened_on_a_sample():
    sales = simulate_panel(sku_count=2000)
    sales = multiply_rows(sales, (sales["sku"] == "S7") & (sales["week"] >= 12), 100)
    with pytest.raises(pz.InputError, match=r"change of units in 8 rows \(index 152, "):
        build_design("log(price) + (1 | sku)", sales)


@pytest.mark.parametrize("term", ["is_case", "package", "log(size)", "(1 | sku:package)"])
def test_pack_size_in_the_formula_explains_a_price_tier(term):
    sales = simulate_panel()
    is_case = np.random.default_rng(1).random(len(sales)) < 0.4
    sales = multiply_rows(sales, is_case, 10).assign(
        is_case=is_case * 1,
        package=np.where(is_case, "case", "single"),
        size=np.where(is_case, 12, 1) * (1 + sales.index // 20),
    )
    build_design(f"log(price) + {term} + (1 | sku)", sales)
    with pytest.raises(pz.InputError, match="change of units"):
        build_design("log(price) + (1 | sku)", sales)


def test_products_a_factor_of_100_apart_are_accepted():
    sales = simulate_panel(sku_count=4)
    level = np.where(sales["sku"] == "S0", 300, 3) / sales["list_price"]
    sales["price"] *= level
    build_design("log(price) + (1 | sku) + (1 | store)", sales)


@pytest.mark.parametrize("sd", [0.3, 0.6, 1, 2])
def test_deal_sizes_in_small_groups_are_no_change_of_units(sd):
    rng = np.random.default_rng(0)
    for row_count in [40, 200, 2000] * 4:
        customer = rng.integers(row_count // 4, size=row_count)
        price, units = rng.lognormal(5, sd, (2, row_count))
        table = pd.DataFrame({"customer": customer, "price": price, "units": units})
        cache, log_price = ColumnCache(table), np.log(price)
        options = {"groupings": [("customer",)], "predictors": ["customer"], "other_prices": []}
        assert find_unit_change(cache, log_price, **options) is None


def test_real_cost_is_refused_only_for_its_one_outlier(outside):
    sales = pd.read_csv(outside("data/orange_juice.csv.gz"))
    terms = "log(price / cost) + (1 | product)"
    with pytest.raises(pz.InputError, match=r"'cost' has an outlier in 1 row .* 0\.0161 is"):
        build_design(terms, sales)
    build_design(terms, sales[sales["cost"] > 0.02])
