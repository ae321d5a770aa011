"""Dates in a formula give one result, whatever their dtype or spelling."""

import numpy as np
import pandas as pd
import pytest
from shortcuts import coffee_spec

import pricezoo as pz

DATES = pd.Series(pd.date_range("2025-01-06", periods=40, freq="7D"))
FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%m/%d/%Y", "%d/%m/%y", "%d.%m.%Y", "%d-%b-%y", "%d%b%Y", "%Y%m%d"),
    *("%B %d, %Y", "%a, %d %b %Y", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p", "%Y-%m", "%b %Y"),
]
VARIANTS = {format: DATES.dt.strftime(format) for format in FORMATS} | {
    "date objects": DATES.dt.date,
    "timestamp objects": DATES.astype(object),
    "arrow": DATES.astype("date32[pyarrow]"),
    "periods": DATES.dt.to_period("W"),
    "integers": DATES.dt.strftime("%Y%m%d").astype(int),
    "one placeholder": DATES.dt.strftime("%Y-%m-%d").mask(DATES.index == 3, "TBD"),
}


def build_table(dates):
    rng = np.random.default_rng(0)
    values = {"date": np.tile(dates, 2), "x": rng.normal(size=2 * len(dates))}
    table = pd.DataFrame(values | {"y": rng.integers(0, 2, 2 * len(dates))})
    return table.astype({"date": dates.dtype})


def get_error(spec, table):
    with pytest.raises(pz.InputError, match=r"holds dates.* C\(date\)") as caught:
        spec.fit(table)
    return str(caught.value)


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_spelling_is_refused_like_datetimes(variant):
    table = build_table(VARIANTS[variant])
    for spec in (pz.Demand("y ~ x + date"), pz.WinLoss("y ~ x:date"), pz.Clusters("x + date")):
        assert get_error(spec, table) == get_error(spec, build_table(DATES))
    design = pz.Orders("y ~ x + C(date)").build_design(table)
    assert len(design.terms) == 1 + table["date"].nunique()


@pytest.mark.parametrize("name", ["sales.csv", "sales.xlsx", "sales.parquet"])
def test_dates_from_a_file_are_refused(tmp_path, name):
    table, path, spec = build_table(DATES), tmp_path / name, pz.Demand("y ~ x + date")
    writers = {".csv": table.to_csv, ".xlsx": table.to_excel, ".parquet": table.to_parquet}
    writers[path.suffix](path, index=False)
    assert get_error(spec, pz.read_table(path, spec)) == get_error(spec, table)


def test_dates_in_a_call_or_a_covariate_are_refused(coffee):
    get_error(pz.Demand("y ~ scale(date)"), build_table(VARIANTS["%Y-%m-%d"]))
    dates = "2025-01-0" + (coffee["respondent"] % 3 + 1).astype(str)
    get_error(coffee_spec(covariates="date"), coffee.assign(date=dates))


@pytest.mark.parametrize(
    "labels", [["18-24", "25-34"], ["Jan", "May"], ["Q1", "Q2"], ["2010-11", "2012-13"]]
)
def test_labels_that_are_not_dates_are_a_factor(labels):
    design = pz.Demand("y ~ date").build_design(build_table(pd.Series(labels * 5)))
    assert design.terms == ["Intercept", f"date[{labels[1]}]"]
