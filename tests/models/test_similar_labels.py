"""Two spellings of a label are refused, in the fitted table and in new ones."""

import numpy as np
import pandas as pd
import pytest
from shortcuts import coffee_spec, short_fit

import pricezoo as pz

SIMILAR_PAIRS = [
    ("North", "NORTH"),
    ("North", "North "),
    ("New York", "New  York"),
    ("Store 1", "Store1"),
    ("New York", "New\u00a0York"),
    ("Caf\u00e9", "Cafe\u0301"),
    ("North", "North\u200b"),
    ("Stra\u00dfe", "STRASSE"),
]


def build_table(first, second):
    rng = np.random.default_rng(0)
    labels = np.resize(["other", first], 24).astype(object)
    labels[[5, 7]] = second
    return pd.DataFrame({"g": labels, "x": rng.normal(size=24), "y": np.arange(24) // 2 % 2})


@pytest.mark.parametrize(("first", "second"), SIMILAR_PAIRS)
def test_similar_group_labels_are_refused_unless_accepted(first, second):
    table, spec = build_table(first, second), pz.Demand("y ~ x + (1 | g)")
    with pytest.raises(pz.InputError, match=r'2 rows \(index 5, 7\).*accept="similar_labels"'):
        spec.fit(table)
    design = spec.changed(accept="similar_labels").build_design(table)
    assert set(design.factors[0].levels) == {"other", first, second}


@pytest.mark.parametrize("pair", [("007", "7"), ("1 23", "12 3"), ("Cafe", "Caf\u00e9")])
def test_different_labels_are_different_groups(pair):
    design = pz.Demand("y ~ x + (1 | g)").build_design(build_table(*pair))
    assert set(design.factors[0].levels) == {"other", *pair}


@pytest.mark.parametrize(
    "spec",
    [
        pz.Demand("y ~ x", noise_by="g"),
        pz.Demand("y ~ x + g"),
        pz.Orders("y ~ x + C(g)"),
        pz.Orders("y ~ x + I(g == 'North')"),
        pz.WinLoss("y ~ x + (1 | g)"),
    ],
    ids=repr,
)
def test_every_role_in_a_regression_is_checked(spec):
    table = build_table("North", "NORTH")
    for variant in (table, table.astype({"g": "category"})):
        with pytest.raises(pz.InputError, match="both 'North' and 'NORTH'"):
            spec.fit(variant)
    spec.changed(accept="similar_labels").build_design(table)


def test_respondents_and_products_are_checked(coffee):
    people = coffee["respondent"].map(lambda number: "R1" if number == 2 else f"r{number}")
    ratings = pd.DataFrame({"id": ["r1", "R1", "r3"], "a": [1, 2, 3], "b": [2, 3, 1]})
    launches = pd.DataFrame({"name": ["r1", "r1", "R1"] * 2, "t": range(6), "units": 5})
    items = pd.DataFrame({"id": 1, "task": 1, "item": ["r1", "R1", "r3"], "answer": [1, -1, 0]})
    for spec, table in [
        (coffee_spec(), coffee.assign(respondent=people)),
        (coffee_spec(covariates="region"), coffee.assign(region=people)),
        (pz.MaxDiff("answer ~ item", respondent="id", task="task"), items),
        (pz.ScaleUsage(["a", "b"], points=3, respondent="id"), ratings),
        (pz.Bass("units", time="t", product="name"), launches),
    ]:
        with pytest.raises(pz.InputError, match=r"(?i)both 'r1' and 'r1'"):
            spec.fit(table)


@pytest.mark.parametrize("labels", [["Hills", "HILLS"], ["Harbour", "harbour"]])
def test_new_table_cannot_respell_a_group(stores_fit, labels):
    new = pd.DataFrame({"store": labels, "location": "urban", "price": 5.0, "income": 6e4})
    for function in (stores_fit.predict, lambda table: pz.elasticity(stores_fit, data=table)):
        with pytest.raises(pz.InputError, match=rf"'{labels[1]}' in 1 row \(index 1\)"):
            function(new)


def test_new_table_cannot_respell_a_noise_level_or_a_respondent(coffee):
    table = build_table("North", "South")
    people = coffee.assign(respondent="r" + coffee["respondent"].astype(str))
    for spec, fitted, new in [
        (pz.Demand("y ~ x", noise_by="g"), table, table.assign(g="NORTH")),
        (pz.Orders("y ~ x + (1 | g)"), table, table.assign(g="NORTH")),
        (pz.WinLoss("y ~ x + (1 | g)"), table, table.assign(g="NORTH")),
        (coffee_spec(), people, people.replace({"respondent": {"r1": "R1"}})),
    ]:
        with pytest.raises(pz.InputError, match="differs from"):
            spec.rows(new, spec.build_design(fitted).coding)


def test_accepted_case_sensitive_id_is_a_new_group(stores):
    fit = short_fit(pz.Demand("log(units) ~ price + (1 | store)", accept="similar_labels"), stores)
    predicted = fit.predict(pd.DataFrame({"store": ["Hills", "HILLS"], "price": 5.0}))
    assert predicted["new_group"].tolist() == [False, True]


def test_saved_fit_with_similar_labels_still_has_a_design():
    table, spec = build_table("North", "NORTH"), pz.Demand("y ~ x + g + (0 + x | g)")
    fitted = spec.changed(accept="similar_labels").build_design(table)
    np.testing.assert_array_equal(spec.design(table, fitted.coding).rows.x, fitted.rows.x)


def test_categories_of_a_split_table_are_checked():
    with pytest.raises(pz.InputError, match="both 'North' and 'NORTH'"):
        pz.Demand("y ~ x").validate_categories(build_table("North", "NORTH"), ["g"])
