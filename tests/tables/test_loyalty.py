"""Loyalty is the smoothed share of earlier purchases, and of nothing else."""

import numpy as np
import pandas as pd
import pytest

import pricezoo as pz


def panel(bought, **more):
    """One household's trips, each with the brands A and B on offer."""
    rows = [
        (1, trip, brand, int(brand == own)) for trip, own in enumerate(bought, 1) for brand in "AB"
    ]
    table = pd.DataFrame(rows, columns=["respondent", "task", "brand", "chosen"])
    return table.assign(**{name: np.repeat(values, 2) for name, values in more.items()})


def of_a(table, **options):
    return (
        pz.with_loyalty(table, "brand", **options).query("brand == 'A'")["brand_loyalty"].tolist()
    )


def test_shares_start_equal_and_follow_earlier_purchases():
    assert of_a(panel("AABA")) == pytest.approx([0.5, 0.6, 0.68, 0.544])
    assert of_a(panel("AABA"), carryover=0) == [0.5, 1, 1, 0]
    assert of_a(panel("A-B")) == pytest.approx([0.5, 0.6, 0.6])


def test_purchases_at_one_time_do_not_see_each_other():
    table = panel("AABA", week=[1, 2, 2, 3])
    assert of_a(table, order="week") == pytest.approx([0.5, 0.6, 0.6, 0.64 * 0.6 + 0.18])


@pytest.mark.parametrize(
    "when",
    [
        ["9", "10", "11"],
        ["2024-01-31", "2024-02-01", "2025-01-01"],
        pd.date_range("2024", periods=3),
    ],
)
def test_time_may_be_digits_or_dates(when):
    assert of_a(panel("ABA", when=when), order="when") == pytest.approx([0.5, 0.6, 0.48])


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (panel("AB", when=["T9", "T10"]), {"order": "when"}, "'T9'.*came first"),
        (panel("AB", when=["01/02/2024", "02/01/2024"]), {"order": "when"}, "came first"),
        (panel("AB", when=[1, np.nan]), {"order": "when"}, "missing"),
        (panel("AB").assign(when=range(4)), {"order": "when"}, "'when' changes within 2 tasks"),
        (panel("AB").assign(chosen=1), {}, "More than one row is chosen"),
        (panel("AB", brand_loyalty=[0, 0]), {}, "Rename or remove"),
        (panel("AB"), {"carryover": 1}, "below 1"),
    ],
)
def test_refusals(table, options, message):
    with pytest.raises(pz.InputError, match=message):
        pz.with_loyalty(table, "brand", **options)


@pytest.mark.parametrize("seed", range(5))
def test_any_panel_in_any_order_matches_a_plain_loop(seed):
    rng, rows, expected = np.random.default_rng(seed), [], []
    for home in ("007", "7", "x"):
        shares, trip = np.full(3, 1 / 3), 0
        for week in range(rng.integers(2, 12)):
            sold = []
            for _ in range(rng.integers(1, 3)):
                brands, trip = rng.permutation([0, 1, 2, rng.integers(3)]), trip + 1
                sold.append(brands[pick := rng.integers(4)])
                rows += [(home, -trip, week, own, int(k == pick)) for k, own in enumerate(brands)]
                expected += [*shares[brands]]
            kept = 0.7 ** len(sold)
            shares = kept * shares + (1 - kept) * np.bincount(sold, minlength=3) / len(sold)
    table = pd.DataFrame(rows, columns=["home", "trip", "week", "brand", "bought"])
    table = table.assign(expected=expected).sample(frac=1, random_state=seed)
    roles = {"respondent": "home", "task": "trip", "chosen": "bought", "order": "week"}
    result = pz.with_loyalty(table, ["brand"], carryover=0.7, **roles)
    pd.testing.assert_frame_equal(result.drop(columns="brand_loyalty"), table)
    np.testing.assert_allclose(result["brand_loyalty"], table["expected"])


def test_a_real_panel(outside):
    table = pd.read_csv(outside("data/softener.csv.gz"))
    result = pz.with_loyalty(
        table, ["brand", "size"], respondent="household", task="trip", order="week"
    )
    first = result[result["week"] == result.groupby("household")["week"].transform("min")]
    assert {*first["brand_loyalty"]} == {0.1}
    assert {*first["size_loyalty"]} == {0.25}
