"""An unconverged fit warns when it is loaded or used, and its tables are marked."""

import inspect
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import pricezoo as pz
from pricezoo.cli import app
from pricezoo.inference.convergence import mark_unconverged

SPEC = pz.Demand("log(units) ~ log(price) + (log(price) | store)", price="price")


@pytest.fixture(scope="module")
def fit():
    with pytest.warns(pz.ConvergenceWarning):
        return SPEC.fit(pz.examples.six_stores(), seed=1, chains=2, draws=60)


def call_with_one_warning(function, *args, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = function(*args, **options)
    [warning] = [each for each in caught if each.category is pz.ConvergenceWarning]
    assert "NOT converged" in str(warning.message)
    assert warning.filename == __file__
    return result


def iterate_subclasses(cls):
    for subclass in cls.__subclasses__():
        yield subclass
        yield from iterate_subclasses(subclass)


def test_every_public_function_of_a_fit_is_decorated():
    functions = {
        name: value
        for module in (pz, pz.plots)
        for name in dir(module)
        if inspect.isfunction(value := getattr(module, name))
        and (module is pz or value.__module__ == module.__name__)
        and not name.startswith("_")
        and list(inspect.signature(value).parameters)[:1] in (["fit"], ["fits"])
    }
    assert len(functions) > 50
    functions |= {"pruning_sensitivity": pz.pruning_sensitivity, "summary": pz.Fit.summary}
    functions |= {f"{cls.__name__}.predict": cls.predict for cls in iterate_subclasses(pz.Fit)}
    undecorated = [
        name for name, each in functions.items() if not hasattr(each, "marks_unconverged")
    ]
    assert not undecorated


def test_loading_warns_as_fitting_did(stores, tmp_path):
    with warnings.catch_warnings(record=True, action="always") as on_fitting:
        fit = SPEC.fit(stores.assign(pruned_caution="It is biased."), seed=1, chains=2, draws=25)
    fit.save(tmp_path / "fit.nc")
    with warnings.catch_warnings(record=True, action="always") as on_loading:
        pz.load(tmp_path / "fit.nc")
    for caught in (on_fitting, on_loading):
        convergence, caution = (each for each in caught if each.filename == __file__)
        assert convergence.category is pz.ConvergenceWarning
        assert fit.verdict in str(convergence.message)
        assert (caution.category, str(caution.message)) == (
            pz.ApproximationWarning,
            "It is biased.",
        )


def test_a_table_is_marked_only_if_the_fit_has_not_converged(fit, stores_fit, tmp_path):
    for function in (pz.elasticity, pz.r_squared, pz.Fit.summary):
        assert "converged" not in function(stores_fit)
        table = call_with_one_warning(function, fit)
        assert not pd.read_csv(pz.export(table, tmp_path / "a.csv"))["converged"].any()
    assert not call_with_one_warning(pz.elasticity, fit=fit)["converged"].any()
    assert "NOT converged" in fit._repr_html_()


def test_a_result_that_holds_fits_has_its_tables_marked(fit):
    @dataclass(frozen=True)
    class Result:
        table: pd.DataFrame
        fits: dict

    table = fit.data.groupby("store")[["price"]].agg(["min", "max"])
    result = call_with_one_warning(mark_unconverged(lambda: Result(table, {"a": fit})))
    assert not result.table["converged"].any()
    assert "converged" not in table


def test_a_failed_call_does_not_disable_the_mark(fit):
    with pytest.raises(pz.InputError):
        pz.elasticity(fit, by="absent")
    assert "converged" in call_with_one_warning(pz.elasticity, fit)


def test_nested_calls_warn_once_and_mark_every_table(fit):
    tables = call_with_one_warning(pz.report_tables, fit, cost=2)
    assert not any(table["converged"].any() for table in tables.values())


@pytest.mark.filterwarnings("ignore::pricezoo.errors.ApproximationWarning")
def test_a_comparison_marks_each_fit(fit, stores_fit):
    fits = {"short": fit, "long": stores_fit}
    table = call_with_one_warning(pz.compare, fits, baseline=False, refits=0)
    assert table["converged"].to_dict() == {"short": False, "long": True}


def test_stacked_tables_mark_each_category(fit, tmp_path):
    spec = pz.Demand("log(units) ~ log(price)", price="price")
    with ThreadPoolExecutor(1) as pool:
        options = {"folder": tmp_path, "executor": pool, "seed": 1}
        fit.save(pz.fit_many(spec, fit.data, "location", **options).table.loc["urban", "file"])
        fits = call_with_one_warning(pz.fit_many, spec, fit.data, "location", **options)
    for table in (
        call_with_one_warning(fits.apply, pz.elasticity),
        call_with_one_warning(fits.summary),
    ):
        marks = table["converged"].groupby("location").unique().map(list)
        assert marks.to_dict() == {"suburban": [True], "urban": [False]}


def test_commands_mark_every_table_that_they_write(stores, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stores.to_csv("sales.txt", index=False)
    Path("a.toml").write_text(f'model = "demand"\nformula = "{SPEC.formula}"\nprice = "price"\n')
    Path("plan.toml").write_text('[best]\nask = "optimal_price"\ncost = 2\n')
    for command, directory in [
        ("fit a.toml sales.txt --seed 1 --draws 20", "results"),
        ("predict results/fit.nc sales.txt --out predicted/rows.csv", "predicted"),
        ("decide results/fit.nc plan.toml --out decided", "decided"),
        ("report results/fit.nc --cost 2 --tables tables --overwrite", "tables"),
    ]:
        assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 3
        marks = [pd.read_csv(path)["converged"] for path in Path(directory).glob("*.csv")]
        assert not pd.concat(marks).any()
