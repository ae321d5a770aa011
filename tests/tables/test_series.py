import numpy as np
import pandas as pd
import pytest

import pricezoo as pz

STEPS = np.array([0, 1, 2, 5, 6, 16, 17])
GAPS = [0, 1, 1, 3, 1, 10, 1]
WEEKS = pd.date_range("2025-12-22", periods=18, freq="7D")[STEPS]
LOCAL = WEEKS.tz_localize("Europe/Paris")
MONTHS = pd.period_range("2025-11", periods=18, freq="M")[STEPS]


def gaps(times):
    table = pd.DataFrame({"y": np.arange(len(times)), "when": times})
    return list(pz.Demand("y ~ 1", time="when").design(table).series.gap)


TIMES = {
    "numbers": STEPS + 100,
    "years": STEPS + 1995.0,
    "dates": WEEKS,
    "date objects": WEEKS.date,
    "across daylight saving": LOCAL,
    "offsets as text": LOCAL.map(pd.Timestamp.isoformat),
    "digits": WEEKS.strftime("%Y%m%d").astype(int),
    "months": MONTHS,
    "months as text": MONTHS.astype(str),
    "month starts": MONTHS.to_timestamp(),
    "month ends": MONTHS.to_timestamp(how="end").normalize(),
} | {
    style: WEEKS.strftime(style)
    for style in ("%Y-%m-%d", "%m/%d/%Y", "%d/%m/%y", "%d.%m.%Y", "%d %b %Y", "%d-%b-%y")
}


@pytest.mark.parametrize("kind", TIMES)
def test_gaps_are_counted_in_periods(kind):
    assert gaps(TIMES[kind]) == GAPS


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (["01/02/2026", "01/03/2026", "01/04/2026"], "day or the month first"),
        ([202551, 202552, 202601], "jumps at each new year"),
        (["2026-01-05", "soon", "2026-01-19"], r"'soon' in 1 row \(index 1\)"),
        ([1, 2, 2], r"repeats .* 1 row \(index 2\)"),
        ([1, 2.5, 3], "whole periods"),
        ([None, 2, 3], "missing in 1 row"),
    ],
)
def test_unusable_times_name_the_cause(times, cause):
    with pytest.raises(pz.InputError, match=cause):
        gaps(times)


@pytest.mark.parametrize("extra", ["", "+ (1 | week)"])
def test_shuffled_rows_follow_their_own_customer(extra):
    panel = pz.examples.weekly_panel(3, 4, 10).sample(frac=1, random_state=0, ignore_index=True)
    spec = pz.Demand(f"log(units) ~ price + (1 | store/customer) {extra}", time="week")
    series = spec.design(panel).series
    by_customer = panel.reset_index().sort_values("week").groupby(["store", "customer"])
    np.testing.assert_array_equal(series.gap, by_customer["week"].diff().fillna(0).sort_index())
    previous = by_customer["index"].shift().sort_index().fillna(panel.index.to_series())
    np.testing.assert_array_equal(series.previous, previous)
