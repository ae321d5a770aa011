import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from shortcuts import coffee_spec, short_fit

import pricezoo as pz

RELOAD = """
import sys
import pricezoo as pz
for path in sys.argv[1:]:
    fit = pz.load(path)
    new = fit.data.replace({"store": {1: 99}, "respondent": {1: 99}})
    fit.predict(new).to_parquet(path + ".parquet")
"""


@pytest.fixture
def saved(stores_fit, tmp_path):
    stores_fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_every_option_survives_into_a_new_process(coffee, tmp_path):
    panel = pz.examples.weekly_panel(4, 3, 8)
    panel["stage"] = np.resize(["Paid", "Lost", "Signed", "Lost"], len(panel))
    terms = "scale(log(price)) + C(days, 6) + (1 | store/customer)"
    shared = {"price": "price", "priors": {"store_sd": pz.Prior("HalfNormal", sigma=0.4)}}
    coffee.loc[coffee["task"] == 2, "chosen"] = 0
    choice = {"covariates": "scale(age)", "fixed": "price", "unanswered": "drop", "price": "price"}
    specs = [
        pz.Demand(f"log(units) ~ {terms}", noise_by="store", time="week", **shared),
        pz.WinLoss(f"stage ~ {terms}", win=["Paid", "Signed"], weights="week", **shared),
        pz.Orders(f"orders ~ {terms}", exposure="week", dispersion="negative_binomial", **shared),
        pz.Orders(f"orders ~ {terms}", weights="customer", population=pz.Pooled()),
        coffee_spec(priors="bayesm", **choice),
    ]
    fits = {
        str(tmp_path / f"{place}.nc"): short_fit(spec, coffee if spec.model == "choice" else panel)
        for place, spec in enumerate(specs)
    }
    for path, fit in fits.items():
        fit.save(path)
    subprocess.run([sys.executable, "-c", RELOAD, *fits], check=True)
    for path, fit in fits.items():
        new = fit.data.replace({"store": {1: 99}, "respondent": {1: 99}})
        pd.testing.assert_frame_equal(pd.read_parquet(f"{path}.parquet"), fit.predict(new))
        loaded = pz.load(path)
        assert (loaded.spec, loaded.record) == (fit.spec, fit.record)
        xr.testing.assert_equal(loaded.log_likelihood(), fit.log_likelihood())


def test_a_loaded_fit_can_be_saved_over_its_own_file(stores_fit, saved):
    pz.load(saved).save(saved)
    loaded = pz.load(saved)
    xr.testing.assert_identical(loaded.idata, stores_fit.idata)
    pd.testing.assert_frame_equal(loaded.data, stores_fit.data)
    pd.testing.assert_frame_equal(loaded.summary(), stores_fit.summary())


@pytest.mark.parametrize("group", ["chain", "draw", "term", "Store / Région"])
def test_odd_columns_and_group_names_survive(stores, group, tmp_path):
    table = stores.rename(columns={"store": group, "location": 0}).assign(
        band=pd.qcut(stores["income"], 3),
        pair=[(1, row % 2) for row in range(len(stores))],
        mixed=[1, "a"] * 300,
        day=pd.date_range("2026", periods=len(stores), tz="Asia/Tokyo"),
    )
    table = table.set_index([group, "day"], drop=False)
    spec = pz.Demand(f"units ~ price + band + pair + (1 | `{group}`)", noise_by=group)
    fit = short_fit(spec, table)
    fit.save(tmp_path / "fit.nc")
    loaded = pz.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.predict(), fit.predict(table))
    assert loaded.design.terms[2:4] == [
        f"band[{band}]" for band in table["band"].cat.categories[1:]
    ]


def test_a_fit_keeps_its_own_copy_of_the_table(stores):
    fit = short_fit(pz.Demand("units ~ price"), stores)
    stores.loc[0, "price"] = -1
    assert fit.data.loc[0, "price"] > 0


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failed_save_leaves_the_old_file(stores_fit, saved, monkeypatch, failure):
    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise failure

    before = saved.read_bytes()
    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(failure):
        stores_fit.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_damaged_files_are_refused(stores_fit, saved):
    whole = saved.read_bytes()
    a_draw = stores_fit.idata["posterior"]["sigma"].to_numpy()[0, 5].tobytes()
    for content in (b"", b"a,b\n", whole[: len(whole) // 2], whole.replace(a_draw, a_draw[::-1])):
        saved.write_bytes(content)
        with pytest.raises(pz.InputError, match="damaged"):
            pz.load(saved)


def test_other_netcdf_files_and_missing_ones_are_refused(stores_fit, tmp_path):
    with pytest.raises(pz.InputError, match="no file"):
        pz.load(tmp_path / "draws.nc")
    stores_fit.idata.to_netcdf(tmp_path / "draws.nc", engine="h5netcdf")
    with pytest.raises(pz.InputError, match="not a fit saved by pricezoo"):
        pz.load(tmp_path / "draws.nc")


def test_a_newer_format_asks_for_an_upgrade(saved):
    with h5py.File(saved, "r+") as file:
        file.attrs["pricezoo_format"] = 99
    with pytest.raises(pz.InputError, match=r"format 99.* Upgrade"):
        pz.load(saved)
