"""Tables for spreadsheets."""

import ntpath
import re
import zipfile

import numpy as np
import pandas as pd
import pytest

import pricezoo as pz
from pricezoo.reports.exports import write_csv


def test_labels_stay_text_and_numbers_stay_exact(tmp_path):
    table = pd.DataFrame(
        {"mean": [-0.123456789, 2.0]}, pd.Index(["=1+1", "$5 & $10"], name="store")
    )
    write_csv(table, tmp_path / "out.csv")
    back = pd.read_csv(tmp_path / "out.csv")
    assert back["store"].tolist() == ["'=1+1", "$5 & $10"]
    assert back["mean"].tolist() == [-0.123456789, 2.0]


def test_a_workbook_holds_every_table_unrounded_and_text_stays_text(stores_fit, tmp_path):
    labels = ["=1+1", "{=SUM(1)}", "https://example.org", "007"]
    tables = pz.report_tables(stores_fit, cost=2)
    tables |= {name: pd.DataFrame({"=A1": 1.0}, labels) for name in ("x/" * 20, "x/" * 21)}
    path = pz.export(tables, tmp_path / "tables.xlsx")
    sheets = pd.read_excel(path, None, index_col=0, engine="calamine", dtype=object)
    assert len(sheets) == len(tables)
    found = sheets["Recommended prices"]["price"].astype(float)
    pd.testing.assert_series_equal(found, pz.optimal_price(stores_fit, 2, "store")["price"])
    assert [*sheets.values()][-1].index.tolist() == labels
    with zipfile.ZipFile(path) as archive:
        assert not any(re.search(b"<f[ >]|<hyperlink", archive.read(n)) for n in archive.namelist())
    assert len(list(pz.export(tables, tmp_path / "folder").glob("*.csv"))) == len(tables)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_labels_and_headers_read_back_unchanged(tmp_path, suffix):
    rng = np.random.default_rng(0)
    labels = ["-10%", "=1+1", "'-10%", "''=A1", "'s-Hertogenbosch", "@home", "+5", "-", "'", "-5"]
    labels += ["".join(rng.choice([*"'=+-@a1%,\""], rng.integers(1, 5))) for _ in range(300)]
    table = pd.DataFrame({"=deal": pd.Categorical(labels), "'-units": -1.5, "price": -2})
    spec = pz.Demand("`'-units` ~ price + (1 | `=deal`)")
    result = pz.read_table(pz.export(table, tmp_path / f"a.{suffix}"), spec)
    assert result[list(table)].to_dict("list") == table.to_dict("list")


def test_no_csv_cell_starts_a_formula_and_escaped_percentages_stay_labels(tmp_path):
    table = pd.DataFrame({"deal": ["-10%", "+5%", "0%"], "change": [-0.1, 0.05, 0.0]})
    path = pz.export(table, tmp_path / "a.csv")
    assert path.read_text("utf-8-sig").splitlines()[1:3] == ["0,'-10%,-0.1", "1,'+5%,0.05"]
    assert pz.read_table(path)[list(table)].to_dict("list") == table.to_dict("list")


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("dtype", ["Int64", "category", object])
def test_long_ids_and_time_zones_are_written_exactly(tmp_path, suffix, dtype):
    ids = [12345678901234567, 12345678901234568, None]
    times = pd.date_range("2026-03-29", periods=3, freq="h", tz="Europe/Berlin")
    table = pd.DataFrame({"id": pd.Series(ids, dtype="Int64").astype(dtype), "time": times})
    table.index = pd.Index([10**17 + 1, 10**17 + 2, 10**17 + 3], name="key")
    path = pz.export(table, tmp_path / f"a.{suffix}")
    result = pz.read_table(path)
    assert result["key"].tolist() == table.index.tolist()
    assert result["id"].dropna().tolist() == ["12345678901234567", "12345678901234568"]
    assert result["time"].tolist() == [
        "2026-03-29 00:00:00+01:00",
        "2026-03-29 01:00:00+01:00",
        "2026-03-29 03:00:00+02:00",
    ]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_levels_of_column_names_are_joined(stores, tmp_path, suffix):
    table = stores.groupby("store")[["price"]].agg(["min", "max"])
    table["converged", ""] = False
    result = pz.read_table(pz.export(table, tmp_path / f"a.{suffix}"))
    assert list(result) == ["store", "price_min", "price_max", "converged"]
    assert result["price_max"].tolist() == table["price", "max"].tolist()


def test_every_table_gets_its_own_valid_sheet_and_file_name(tmp_path):
    names = ["x", "X", "x 2", "x 4", "X ", "History", "con", "COM1", "nul", "", "y" * 40, "y" * 41]
    tables = {name: pd.DataFrame({"value": [index]}) for index, name in enumerate(names)}
    sheets = pd.read_excel(pz.export(tables, tmp_path / "a.xlsx"), None, engine="calamine")
    assert [sheet["value"].item() for sheet in sheets.values()] == list(range(len(names)))
    paths = list(pz.export(tables, tmp_path / "tables").iterdir())
    assert len({path.name.casefold() for path in paths}) == len(names)
    assert not any(ntpath.isreserved(path.name) for path in paths)


def test_text_that_a_cell_would_truncate_is_refused(tmp_path):
    with pytest.raises(pz.InputError, match=r"Column 'note' .* 32,767 characters"):
        pz.export(pd.DataFrame({"note": ["x" * 40_000]}), tmp_path / "a.xlsx")
