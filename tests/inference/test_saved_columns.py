"""A saved fit holds only the columns that its spec reads and those that the user names."""

import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from shortcuts import coffee_spec, short_fit
from typer.testing import CliRunner

import pricezoo as pz
from pricezoo.cli import app
from pricezoo.models.catalogue import shipped

pytestmark = pytest.mark.filterwarnings("ignore::pricezoo.errors.ConvergenceWarning")

SPEC = pz.Demand("log(units) ~ log(price) + (log(price) | store)", price="price")
SPEC_COLUMNS = ["store", "price", "units"]


def add_private_columns(table):
    return table.assign(email=[f"person{row}@example.org" for row in range(len(table))], cost=2.0)


def read_saved_table(path):
    """Return the table in a file, read without pricezoo."""
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        content = tree["fitted_table"]["arrow"].to_numpy().tobytes()
    return pa.ipc.open_file(io.BytesIO(content)).read_pandas()


@pytest.fixture(scope="module")
def fit():
    return short_fit(SPEC, add_private_columns(pz.examples.six_stores()))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


def test_unused_columns_are_saved_only_when_named(fit, path):
    fit.save(path)
    assert list(read_saved_table(path)) == SPEC_COLUMNS
    assert b"email" not in path.read_bytes()
    assert "email" in fit.data
    fit.save(path, columns="cost")
    assert list(read_saved_table(path)) == [*SPEC_COLUMNS, "cost"]
    expected = pz.price_change(fit, 0.1, cost="cost")
    pd.testing.assert_frame_equal(pz.price_change(pz.load(path), 0.1, cost="cost"), expected)
    with pytest.raises(pz.InputError, match="Did you mean 'cost'"):
        fit.save(path, columns=["costs"])


def test_saving_a_loaded_fit_keeps_its_columns_unless_others_are_named(fit, path):
    fit.save(path, columns=["cost", "location"])
    pz.load(path).save(path)
    assert set(read_saved_table(path)) == {*SPEC_COLUMNS, "cost", "location"}
    pz.load(path).save(path, columns=[])
    assert list(read_saved_table(path)) == SPEC_COLUMNS
    for name in ("cost", "email"):
        with pytest.raises(pz.InputError, match=f"'{name}' was not saved"):
            pz.load(path).save(path, columns=name)


@pytest.mark.parametrize(
    "query",
    [
        lambda fit: pz.optimal_price(fit, cost="cost"),
        lambda fit: pz.elasticity(fit, by="location"),
        lambda fit: pz.loo(fit, leave_out="location"),
        lambda fit: pz.report_tables(fit, cost="cost"),
        # Each location's observed price range is unknown, so the bounds would differ.
        lambda fit: pz.optimal_price(fit, 2, "location", data=pz.examples.six_stores()),
    ],
)
def test_asking_for_an_omitted_column_says_how_to_keep_it(fit, path, query):
    fit.save(path)
    with pytest.raises(pz.InputError, match=r"was not saved .* columns=\['(cost|location)'\]"):
        query(pz.load(path))


def test_a_text_index_and_unused_categories_are_not_saved(stores, path):
    table = add_private_columns(stores).astype({"store": "category"}).set_index("email")
    fit = short_fit(SPEC, table[table["store"] != "Station"])
    fit.save(path)
    saved = read_saved_table(path)
    assert saved.index.equals(pd.RangeIndex(len(fit.data)))
    assert "Station" not in saved["store"].cat.categories
    np.testing.assert_array_equal(pz.load(path).predict(), fit.predict())
    fit.save(path, keep_index=True)
    pz.load(path).save(path)
    pd.testing.assert_frame_equal(pz.load(path).predict(), fit.predict())


def build_starter_case(model):
    spec_path = shipped("models") / f"{model}.toml"
    example = spec_path.read_text(encoding="utf-8").split("pz.examples.")[1].split("(")[0]
    return pz.read_spec(spec_path), getattr(pz.examples, example)()


def build_dual_response_case():
    table = pz.examples.coffee_conjoint(respondents=20, tasks=6).query("brand != 'none'")
    table = table.assign(buys=table["task"] % 2, is_test=table["task"] == 3)
    options = {"dual_response": "buys", "unanswered": "drop", "holdout": {"is_test": True}}
    return coffee_spec(none=None, covariates="age", **options), table


def build_pruned_case(**options):
    spec = pz.Demand("log(units) ~ log(price)")
    return spec, pz.prune(spec, pz.examples.six_stores(), seed=1, **options)


def build_sampled_case():
    spec, table = coffee_spec(), pz.examples.coffee_conjoint(respondents=20, tasks=6)
    return spec, pz.sample_alternatives(spec, table, 2, seed=1)


def build_latent_class_case():
    population = pz.LatentClasses(2, covariates="income")
    table = pz.examples.six_stores().rename(index="customer {}".format)
    return pz.Demand("log(units) ~ log(price)", population=population), table


CASES = {
    "dual_response": build_dual_response_case,
    "truncated": lambda: build_pruned_case(top=400),
    "weighted": lambda: build_pruned_case(proportional=300),
    "sampled_alternatives": build_sampled_case,
    "latent_classes": build_latent_class_case,
} | {
    model: lambda model=model: build_starter_case(model)
    for model in ("win_loss", "orders", "maxdiff", "scale_usage", "clusters", "bass")
}


@pytest.mark.filterwarnings("ignore::pricezoo.errors.ApproximationWarning")
@pytest.mark.parametrize("case", CASES)
def test_every_model_works_from_its_saved_columns(case, path):
    spec, table = CASES[case]()
    fit = short_fit(spec, add_private_columns(table))
    fit.save(path)
    loaded = pz.load(path)
    assert "email" not in loaded.data
    assert set(fit.data.filter(like="pruned_")) <= set(loaded.data)
    assert loaded.data.index.equals(fit.data.index)
    assert loaded.held_out.index.equals(fit.held_out.index)
    xr.testing.assert_equal(loaded.log_likelihood(), fit.log_likelihood())


class UndeclaredColumnDemand(pz.Demand, frozen=True):
    def design(self, table, coding=None):
        return super().design(table.assign(price=table["price"] - table["cost"]), coding)


def test_a_custom_spec_is_not_saved_without_a_column_that_it_reads(fit, path):
    custom_fit = short_fit(UndeclaredColumnDemand("units ~ price"), fit.data)
    with pytest.raises(pz.InputError, match="'cost'"):
        custom_fit.save(path)
    custom_fit.save(path, columns="cost")
    xr.testing.assert_equal(pz.load(path).log_likelihood(), custom_fit.log_likelihood())


def test_fit_many_keeps_all_columns_in_memory_and_saves_those_named(fit, tmp_path):
    spec = pz.Demand("log(units) ~ log(price)", price="price")
    for columns in ([], ["cost"]):
        with ThreadPoolExecutor(1) as pool:
            options = {"folder": tmp_path, "executor": pool, "seed": 1, "draws": 20}
            fits = pz.fit_many(spec, fit.data, "location", columns=columns, **options)
        expected = fits.apply(pz.price_change, 0.1, cost=2.0)
        pd.testing.assert_frame_equal(fits.apply(pz.price_change, 0.1, cost="cost"), expected)
        fits["urban"].save(tmp_path / "urban.nc")
        for path in [*fits.table["file"], tmp_path / "urban.nc"]:
            assert list(read_saved_table(path)) == ["price", "units", *columns]


def test_commands_save_the_cost_the_quantity_and_the_named_columns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = add_private_columns(pz.examples.six_stores())
    table.assign(won=table["units"] > 20, pounds=3, zip="007").to_csv("a.csv", index=False)
    Path("a.toml").write_text('model = "win_loss"\nformula = "won ~ price"\nprice = "price"\n')
    command = "fit a.toml a.csv --seed 1 --draws 20 --cost cost --quantity pounds --columns "
    assert "Did you mean 'zip'" in CliRunner().invoke(app, command + "zips").stderr
    assert CliRunner().invoke(app, command + "zip,store").exit_code == 3
    saved = read_saved_table("results/fit.nc")
    assert set(saved) == {"won", "price", "cost", "pounds", "zip", "store"}
    assert set(saved["zip"]) == {"007"}
    page = Path("results/report.html").read_text(encoding="utf-8")
    assert "example.org" not in page
    for options, is_same in [("--quantity pounds", True), ("", False)]:
        CliRunner().invoke(app, f"report results/fit.nc --cost cost --overwrite {options}")
        text = Path("results/report.html").read_text(encoding="utf-8")
        assert (text.split("<img")[0] == page.split("<img")[0]) == is_same
