"""Workbooks, Parquet, SPSS and joined tables give what the clean CSV file gives."""

import gzip

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import pricezoo as pz
from pricezoo.tables import formats

SPEC = pz.Demand("log(units) ~ log(price) + region + (1 | store)")
CLEAN = pd.DataFrame(
    {
        "store": ["007", "7", "=1+1", "7"],
        "region": ["NA", "EU", "NA", "EU"],
        "price": [1.299, 2.5, 1299.0, 0.125],
        "units": [3, 5, 8, 1],
    }
)


def assert_clean(table):
    assert table[list(CLEAN)].astype(object).to_numpy().tolist() == CLEAN.to_numpy().tolist()


def workbook(path, sheets, **options):
    as_text = {"options": {"strings_to_formulas": False}}
    with pd.ExcelWriter(path, engine="xlsxwriter", engine_kwargs=as_text) as book:
        for name, table in sheets.items():
            table.to_excel(book, sheet_name=name, index=False, **options)
    return path


def test_a_workbook_with_a_cover_sheet_and_an_offset_table(tmp_path):
    sheets = {
        "Notes": pd.DataFrame({"About": ["Weekly sales"]}),
        "Data": CLEAN.rename(columns=str.upper),
    }
    table = pz.read_table(workbook(tmp_path / "a.xlsx", sheets, startrow=3, startcol=2), SPEC)
    assert_clean(table)
    assert table.index.tolist() == [5, 6, 7, 8]


def test_two_fitting_sheets_and_ambiguous_text_are_asked_about(tmp_path):
    text = CLEAN.assign(price=["1,299", "2,500", "1,000", "9,125"])
    path = workbook(tmp_path / "a.xlsx", {"2025": CLEAN, "2026": text})
    with pytest.raises(pz.InputError, match="sheets '2025', '2026'"):
        pz.read_table(path, SPEC)
    with pytest.raises(pz.InputError, match="decimal comma"):
        pz.read_table(path, SPEC, sheet="2026")
    assert pz.read_table(path, SPEC, sheet="2026", decimal=",")["price"].iloc[0] == 1.299
    assert_clean(pz.read_table(path, SPEC, sheet="2025", decimal=","))


def test_parquet_keeps_its_index_column_and_reads_prices_in_text(tmp_path):
    text = CLEAN.assign(price=["$1.299", "$2.50", "$1,299.00", "$0.125"])
    text.astype({"region": "category"}).set_index("store").to_parquet(tmp_path / "a.parquet")
    assert_clean(pz.read_table(tmp_path / "a.parquet", SPEC))


def test_spss_labels_are_used_except_where_the_spec_wants_numbers(tmp_path):
    codes = pd.DataFrame(
        {"brand": [2, 1, 2.0], "price": [1, 2, 1.0], "won": [1, 0, 1.0], "q": [1, 9, 3.0]}
    )
    labels = {
        "brand": {1: "Zeta", 2: "Alpha"},
        "price": {1: "$4.50", 2: "$6.00"},
        "won": {0: "No", 1: "Yes"},
        "q": {1: "Poor", 2: "Fair", 3: "Good", 9: "Refused"},
    }
    pyreadstat.write_sav(
        codes, path := tmp_path / "a.sav", variable_value_labels=labels, missing_ranges={"q": [9]}
    )
    table = pz.read_table(path, pz.WinLoss("won ~ brand + price"))
    assert table["brand"].cat.categories.tolist() == ["Zeta", "Alpha"]
    assert table[["brand", "price", "won"]].iloc[0].tolist() == ["Alpha", 4.5, 1]
    assert pz.read_table(path, pz.WinLoss("won ~ price", win="Yes"))["won"].iloc[0] == "Yes"
    np.testing.assert_equal(
        pz.read_table(path, pz.ScaleUsage(["q", "price"], points=3))["q"].values, [1, np.nan, 3]
    )


@pytest.mark.parametrize("ending", ["xlsx", "xls", "parquet", "sav", "csv.gz"])
def test_a_damaged_or_absent_file_is_refused(tmp_path, ending):
    with pytest.raises(pz.InputError, match=r"no file|No such file"):
        pz.read_table(path := tmp_path / f"a.{ending}")
    path.write_bytes(gzip.compress(b"a,b\n1,2\n" * 999)[:14] + b"\xff" * 50)
    with pytest.raises(pz.InputError, match=r"[Cc]annot"):
        pz.read_table(path)


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    large = pd.concat([CLEAN] * 2000)
    large.to_csv(tmp_path / "a.csv.gz")
    workbook(tmp_path / "a.xlsx", {"a": large.assign(price=1)})
    monkeypatch.setattr(formats, "MOST_BYTES", 100_000)
    for name in ("a.csv.gz", "a.xlsx"):
        with pytest.raises(pz.InputError, match="holds more than"):
            pz.read_table(tmp_path / name)


def test_a_formula_with_too_many_coefficients_is_refused_before_it_is_built():
    table = pd.DataFrame(np.random.default_rng(0).integers(0, 900, (9000, 3)), columns=list("yab"))
    with pytest.raises(pz.InputError, match="limits are 2,500"):
        pz.Demand("y ~ C(a):C(b)").fit(table)


FACTS = CLEAN[["store", "region"]].drop_duplicates()[::-1]


def test_a_second_file_or_sheet_is_joined_on_the_shared_column(tmp_path):
    CLEAN.drop(columns="region").to_csv(tmp_path / "sales.csv", index=False)
    FACTS.rename(columns=str.title).to_csv(tmp_path / "stores.csv", index=False, sep=";")
    assert_clean(pz.read_table(tmp_path / "sales.csv", SPEC, join=tmp_path / "stores.csv"))
    path = workbook(tmp_path / "a.xlsx", {"stores": FACTS, "sales": CLEAN.drop(columns="region")})
    assert_clean(pz.read_table(path, SPEC, join=path, on="store"))


@pytest.mark.parametrize(
    ("facts", "on", "cause"),
    [
        (pd.concat([FACTS, FACTS.head(1)]), None, "more than one row for store =1"),
        (FACTS.query("store != '007'"), None, "no row for store '007', in 1 row"),
        (FACTS.assign(price=1), None, "share 'store', 'price'"),
        (FACTS.assign(price=1), "store", "Both tables have 'price'"),
        (FACTS, "stor", "Did you mean 'store'"),
    ],
)
def test_bad_keys_are_named(facts, on, cause):
    with pytest.raises(pz.InputError, match=cause):
        pz.join(CLEAN.drop(columns="region"), facts, on)


def test_a_wrapped_header_is_matched_and_counts_as_one_row(tmp_path):
    path = workbook(tmp_path / "a.xlsx", {"a": CLEAN.rename(columns={"price": "Unit\nprice"})})
    table = pz.read_table(path, pz.Demand("units ~ `Unit price`"))
    assert table["Unit price"].to_dict() == dict(enumerate(CLEAN["price"], 2))


def test_a_workbooks_numbers_with_three_decimals_are_the_same_labels_as_in_text(tmp_path):
    table = pz.read_table(
        workbook(tmp_path / "a.xlsx", {"a": CLEAN}), pz.Demand("units ~ C(price)")
    )
    assert table["price"].tolist() == CLEAN["price"].tolist()


def test_spss_codes_for_no_answer_are_missing_though_nobody_declared_them(tmp_path):
    labels = {"age": {99: "Refused"}, "q": {1: "Poor", 3: "No opinion", 5: "Good", 6: "Don't know"}}
    codes = pd.DataFrame({"age": [30, 99, 45.0], "q": [1, 3, 6.0]})
    pyreadstat.write_sav(codes, path := tmp_path / "a.sav", variable_value_labels=labels)
    table = pz.read_table(path, pz.Demand("q ~ age"))
    np.testing.assert_equal(table.to_numpy().T, [[30, np.nan, 45], [1, 3, np.nan]])


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_workbooks_own_three_decimals_are_never_thousands(tmp_path, decimal):
    path = workbook(tmp_path / "a.xlsx", {"a": CLEAN.assign(price=[1.299, 2.499, 3.125, 1.299])})
    assert pz.read_table(path, SPEC, decimal=decimal)["price"].tolist() == [
        1.299,
        2.499,
        3.125,
        1.299,
    ]


def test_one_worded_cell_among_a_few_store_sizes_is_refused():
    sizes = pd.DataFrame(
        {"store": ["007", "7", "=1+1", "x"], "size": ["900", "1500", "about 1200", "700"]}
    )
    table = pz.join(CLEAN.assign(store=sizes["store"]), sizes)
    with pytest.raises(pz.InputError, match=r"looks numeric.*'about 1200'"):
        pz.Demand("units ~ size").build(table)
