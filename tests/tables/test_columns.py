from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import pricezoo as pz

SPEC = pz.Demand("log(units) ~ price + location + (price | store)")


@pytest.mark.parametrize(
    "recast",
    [
        lambda t: t.convert_dtypes(),
        lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
        lambda t: t.astype(object),
        lambda t: t.astype({"store": "category", "location": "category"}),
        lambda t: t.assign(price=[Decimal(str(price)) for price in t["price"]]),
        lambda t: t.set_axis([0] * len(t)),
        lambda t: t.set_index(["store", "location"], drop=False),
    ],
    ids=["nullable", "arrow", "object", "category", "decimal", "one label", "multi-index"],
)
def test_storage_types_and_indexes_do_not_matter(stores, recast):
    design = SPEC.design(recast(stores))
    assert design.terms == ["Intercept", "price", "location[urban]"]
    np.testing.assert_allclose(design.rows.x[:, 1], stores["price"])
    named = np.array(design.factors[0].levels)[design.rows.members[0].index]
    assert list(named) == list(stores["store"])


def test_a_categorical_sets_the_order_and_unused_levels_go(stores):
    location = pd.Categorical(stores["location"], ["rural", "urban", "suburban"])
    assert SPEC.design(stores.assign(location=location)).terms[2:] == ["location[suburban]"]


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("price", None, r"'price' is missing in 1 row \(index 3\)"),
        ("price", np.inf, r"finite numbers, but has 'inf' in 1 row \(index 3\)"),
        ("price", "about 5", r"looks numeric .* 'about 5' in 1 row \(index 3\)"),
        ("store", " ", r"'store' is missing in 1 row \(index 3\)"),
        ("location", "Urban", "both 'urban' and 'Urban'"),
    ],
)
def test_one_bad_cell_is_named(stores, column, cell, cause):
    table = stores.assign(price=stores["price"].round()).astype(object)
    table.loc[3, column] = cell
    with pytest.raises(pz.InputError, match=cause):
        SPEC.build_design(table)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda t: t.to_numpy(), "DataFrame, not ndarray"),
        (lambda t: t.iloc[:0], "no rows"),
        (lambda t: t.rename(columns={"price": "Price"}), "Did you mean 'Price'"),
        (lambda t: t.set_index("store"), "reset_index"),
        (lambda t: t.rename(columns={"income": "price"}), "more than one column 'price'"),
        (lambda t: t.assign(price=pd.date_range("2026", periods=len(t))), "elapsed days"),
    ],
)
def test_unusable_tables_name_the_cause(stores, spoil, cause):
    with pytest.raises(pz.InputError, match=cause):
        SPEC.fit(spoil(stores))


def test_a_day_is_one_group_whether_parsed_or_text(stores):
    days = pd.Timestamp("2026-01-05") + pd.to_timedelta(stores.index % 3, "D")
    coding = SPEC.design(stores.assign(store=days)).coding
    [members] = SPEC.rows(stores.iloc[:1].assign(store="2026-01-06"), coding).members
    assert (list(members.index), members.new) == ([1], ())
