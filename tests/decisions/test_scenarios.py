"""Scenario files on the command line."""

import pandas as pd
import pytest
from typer.testing import CliRunner

import pricezoo as pz
from pricezoo.cli import app


@pytest.fixture
def decide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(fit, text, *words):
        fit.save("fit.nc")
        (tmp_path / "plan.toml").write_text(text, encoding="utf-8")
        return CliRunner().invoke(app, ["decide", "fit.nc", "plan.toml", *words])

    return run


def test_each_question_is_written_as_python_answers_it(decide, stores_fit):
    text = (
        'cost = 2\nby = "store"\n["../Best price"]\nask = "optimal_price"\n[e]\nask = "elasticity"'
    )
    assert decide(stores_fit, text).exit_code == 0
    expected = pz.optimal_price(stores_fit, 2, "store")["price"]
    pd.testing.assert_series_equal(
        pd.read_csv("plan/best-price.csv", index_col=0)["price"], expected
    )
    assert len(pd.read_csv("plan/e.csv")) == 6
    assert "exists" in decide(stores_fit, text).output
    assert decide(stores_fit, text, "--overwrite").exit_code == 0


def test_products_come_from_a_file_or_the_scenario_and_names_stay_text(
    decide, coffee_fit, tmp_path
):
    (tmp_path / "p.csv").write_text(
        "Name;Brand;organic;price\n=1+1;Aroma;1;5,5 €\n007;none;;\n", "utf-8"
    )
    rows = '[{name="=1+1", brand="Aroma", organic=1, price=5.5}, {name="007", brand="none"}]'
    text = f'[a]\nask = "shares"\nproducts = "p.csv"\n[b]\nask = "shares"\nproducts = {rows}'
    assert decide(coffee_fit, text).exit_code == 0
    written = (tmp_path / "plan/a.csv").read_text("utf-8")
    assert written == (tmp_path / "plan/b.csv").read_text("utf-8")
    assert "\n'=1+1," in written


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[a]\nask = "optimal_prices"', "Did you mean 'optimal_price'"),
        ('[a]\nask = "load"\npath = "x"', "asks for 'load'"),
        ('[a]\nask = "optimal_price"\ncosts = 2', "Did you mean 'cost'"),
        ('cots = 2\n[a]\nask = "elasticity"', "nothing uses 'cots'"),
        ('[a]\nask = "elasticity"\n[b]\nask = "shares"', "[b] needs products"),
        ('[a]\nask = "elasticity"\n[b]\nask = "price_change"\nchange = 5', "[b]: change="),
        ("", "no question"),
    ],
)
def test_a_faulty_scenario_names_the_cause_and_writes_nothing(
    decide, stores_fit, tmp_path, text, cause
):
    result = decide(stores_fit, text)
    assert result.exit_code == 2
    assert cause in result.output
    assert not (tmp_path / "plan").exists()
