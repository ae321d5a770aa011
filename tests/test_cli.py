import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import pricezoo as pz
from pricezoo.cli import app
from pricezoo.models.catalogue import MODELS
from pricezoo.reports.exports import write_csv

SPEC = """
model = "demand"
formula = "log(units) ~ log(price) * location + log(income) + (log(price) | store)"
price = "price"
"""


@pytest.fixture(autouse=True)
def folder(stores, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spec.toml").write_text(SPEC)
    stores.to_csv("sales.csv", index=False, sep=";", decimal=",")


def run(command):
    return CliRunner().invoke(app, command, catch_exceptions=False)


def test_fit_gives_what_python_gives_for_the_clean_table(stores_fit):
    result = run("fit spec.toml sales.csv --out new/folder --seed 1")
    assert result.exit_code == 0
    assert "600 rows" in result.stdout
    expected = stores_fit.summary()
    summary = pd.read_csv("new/folder/summary.csv", index_col=0)
    assert list(summary.index) == list(expected.index)
    np.testing.assert_allclose(summary, expected)
    np.testing.assert_allclose(pz.load("new/folder/fit.nc").summary(), expected)
    assert "Lakeside" in Path("new/folder/report.html").read_text(encoding="utf-8")


def test_an_unconverged_fit_is_written_and_exits_with_3():
    result = run("fit spec.toml sales.csv --draws 10 --seed 1")
    assert result.exit_code == 3
    assert "NOT converged" in result.stderr
    with pytest.warns(pz.ConvergenceWarning):
        assert not pz.load("results/fit.nc").converged


def test_fit_says_which_rows_it_leaves_out(stores):
    stores["stage"] = np.resize(["Won", "Lost", "Open"], len(stores))
    stores.to_csv("sales.csv", index=False)
    options = 'formula = "stage ~ price"\nwin = "Won"\nignore = "Open"\n'
    Path("spec.toml").write_text(f'model = "win_loss"\n{options}')
    output = run("fit spec.toml sales.csv --seed 1").stdout
    assert "Fitted 400 rows, leaving out 200 where stage is 'Open'" in output


def test_old_results_are_replaced_only_on_request(stores_fit):
    stores_fit.save("results/fit.nc")
    page = Path("results/report.html")
    page.write_text("mine")
    for command in ("fit spec.toml sales.csv", "report results/fit.nc"):
        result = run(command)
        assert (result.exit_code, page.read_text()) == (2, "mine")
        assert "--overwrite" in result.stderr
    assert run("report results/fit.nc --overwrite").exit_code == 0
    assert "Lakeside" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit absent.toml sales.csv", "Cannot read absent.toml"),
        ("fit sales.csv spec.toml", "not valid TOML"),
        ("fit spec.toml .", "Cannot read ."),
        ("fit spec.toml sales.csv --chains 0", "chains must be"),
        ("fit spec.toml sales.csv --decimal x", "decimal mark"),
        ("fit spec.toml sales.csv --out sales.csv", "sales.csv is a file, where a folder"),
        ("fit spec.toml sales.csv --cost costs", "no column 'costs'"),
        ("fit spec.toml sales.csv --cost 1,299", "unclear"),
        ("fit spec.toml sales.csv --cost 40%", "unclear"),
        ("fit spec.toml sales.csv --products sales.csv", "fit of Choice"),
        ("report sales.csv", "not a fit"),
    ],
)
def test_bad_input_is_one_line_and_exits_with_2(command, cause):
    result = run(command)
    [line] = result.stderr.splitlines()
    assert result.exit_code == 2
    assert cause in line
    assert not Path("results/fit.nc").exists()


def test_a_bad_cell_is_named_by_its_line(stores):
    stores.loc[10, "units"] = 0
    stores.to_csv("sales.csv", index=False)
    assert "1 row (line 12)" in run("fit spec.toml sales.csv").stderr


def test_demo_advises_and_writes_its_files():
    result = run("demo")
    assert "..." not in result.stdout
    for store, elasticity in pz.examples.CHAIN["elasticity"].items():
        [_, line] = [line for line in result.stdout.splitlines() if line.startswith(store)]
        true_optimum = pz.examples.CHAIN_COST * elasticity / (1 + elasticity)
        assert float(line.split()[2]) == pytest.approx(true_optimum, rel=0.08)
    assert {path.suffix for path in Path("pricezoo-demo").iterdir()} == {".nc", ".csv", ".html"}


def test_labels_stay_text_in_a_spreadsheet():
    labels = pd.Index(["<b>A&B</b>", "=1+1", "$5 & $10"], name="store")
    write_csv(pd.DataFrame({"mean": -1.5}, labels), "table.csv")
    lines = Path("table.csv").read_text(encoding="utf-8-sig").splitlines()
    assert lines[1:] == ["<b>A&B</b>,-1.5", "'=1+1,-1.5", "$5 & $10,-1.5"]


def test_the_command_starts_without_the_scientific_stack():
    code = "import sys, pricezoo.cli; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("model", MODELS)
def test_each_listed_model_goes_from_its_starter_to_a_report(model):
    assert model in run("models").stdout
    command = run(f"starter {model}").stdout.split("Next: pricezoo ")[1]
    assert run(f"{command} --seed 1").exit_code == 0
    assert "The fit has converged" in Path("results/report.html").read_text(encoding="utf-8")
    assert "--overwrite" in run(f"starter {model}").stderr


def test_predict_writes_the_rows_with_their_expectations(stores_fit):
    stores_fit.save("results/fit.nc")
    Path("new.csv").write_text('store,location,Price,income\nPier,urban,$6.00,"60,000"\n')
    assert "1 of the 1 rows" in run("predict results/fit.nc new.csv").stdout
    written = pd.read_csv("results/predictions.csv")
    assert written["expected"].item() == pytest.approx(stores_fit.predict(written)["mean"].item())
    again = run("predict results/fit.nc results/predictions.csv --out again.csv")
    assert "column 'expected' already" in again.stderr


def test_a_joined_workbook_with_a_cost_column_gives_the_clean_answer(stores, stores_fit):
    stores.drop(columns="location").assign(Cost=2.0).to_excel("sales.xlsx", index=False)
    stores[["store", "location"]].drop_duplicates().to_parquet("stores.parquet", index=False)
    assert run("fit spec.toml sales.xlsx --join stores.parquet --cost cost --seed 1").exit_code == 0
    assert run("report results/fit.nc --out b.html --cost 2,00€ --tables t.xlsx").exit_code == 0
    assert "ends in .html" in run("report results/fit.nc --out b.pdf").stderr
    price = pz.optimal_price(stores_fit, 2)["price"].item()
    for page in ("results/report.html", "b.html"):
        assert f"earns most at {price:.2f}" in Path(page).read_text(encoding="utf-8")
    assert "Parameters" in pd.read_excel("t.xlsx", None, engine="calamine")


def test_a_failed_report_keeps_the_fit_and_says_so():
    result = run("fit spec.toml sales.csv --cost nan --seed 1")
    assert result.exit_code == 2
    assert "not nan" in result.stderr
    assert "The fit is saved" in result.stderr
    assert pz.load("results/fit.nc").converged


def test_a_report_shows_a_calibration_of_its_own_spec_only(stores, stores_fit):
    stores_fit.save("fit.nc")
    with ThreadPoolExecutor(1) as pool:
        for name, spec in {"own": stores_fit.spec, "other": pz.Demand("units ~ price")}.items():
            pz.sbc(
                spec,
                stores,
                replicates=20,
                seed=1,
                executor=pool,
                checkpoint=f"{name}/replicates/a.jsonl",
            )
    assert "same spec" in run("report fit.nc --sbc other").stderr
    assert run("report fit.nc --sbc own").exit_code == 0
    assert "SBC passed. 20 replicates" in Path("report.html").read_text(encoding="utf-8")


def test_crm_deals_as_exported(outside):
    start, path = 'model = "win_loss"\n', outside("data/crm_deals.csv")
    formula = 'formula = "Stage ~ `New Logo` + {} (1 | Type)"\n'
    wins = 'win = ["Closed Won - Paid", "Closed Won - Not Paid"]'
    outcomes = wins + '\nloss = ["Closed Lost", "Closed Lost - Not Renewing", "Closed - Lost"]'
    for terms, win, cause in [
        ("", "", "with win="),
        ("", wins, "loss="),
        ("`Net Amount` +", outcomes, "depends on the outcome"),
    ]:
        Path("spec.toml").write_text(start + formula.format(terms) + win)
        assert cause in run(f"fit spec.toml {path}").stderr
    Path("spec.toml").write_text(start + formula.format("") + outcomes)
    result = run(f"fit spec.toml {path} --seed 1")
    assert result.exit_code == 0, result.stderr
    assert "1,505 rows" in result.stdout
