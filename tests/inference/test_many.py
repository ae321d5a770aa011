"""Each category gets the fit that it would get alone, whatever happens to the others."""

import os
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import pricezoo as pz
from pricezoo.cli import app
from pricezoo.inference import executors, many

FORMULA = "log(units) ~ log(price)"
SPEC, TABLE = pz.Demand(FORMULA, price="price"), pz.examples.six_stores()
STORES = sorted(TABLE["store"].unique())
BROKEN = TABLE.assign(units=TABLE["units"].mask(TABLE["store"] == STORES[1], 0))


def here(spec=SPEC, table=TABLE, by="store", **options):
    with ThreadPoolExecutor(1) as pool:
        return pz.fit_many(spec, table, by, **{"executor": pool, "seed": 1} | options)


@pytest.fixture(scope="module")
def fits():
    return here()


@pytest.fixture
def fitted(monkeypatch):
    """List the categories that workers are given."""
    labels, run = [], many._run
    monkeypatch.setattr(many, "_run", lambda job: labels.append(job.label) or run(job))
    return labels


def test_each_category_has_its_own_regression_and_its_own_random_numbers(fits):
    found = fits.apply(pz.elasticity)
    assert [*fits] == STORES == [*found.index.get_level_values("store")]
    for store, rows in TABLE.groupby("store"):
        line = stats.linregress(np.log(rows["price"]), np.log(rows["units"]))
        assert found.loc[store, "mean"].item() == pytest.approx(line.slope, abs=0.2 * line.stderr)
    sigmas = [fit.draws["sigma"].to_numpy().ravel() for fit in fits.values()]
    assert abs(np.corrcoef(sigmas) - np.eye(6)).max() < 0.1
    own = fits[STORES[2]]
    alone = SPEC.fit(TABLE[TABLE["store"] == STORES[2]], seed=own.record.seed)
    pd.testing.assert_frame_equal(fits.summary().loc[STORES[2]], alone.summary())
    assert fits.converged
    assert fits.apply(lambda fit: len(fit.data)).equals(TABLE.groupby("store").size())


def test_local_processes_and_dask_give_the_same_draws(fits):
    distributed = pytest.importorskip("distributed")
    some = TABLE[TABLE["store"].isin(STORES[3:])]
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    expected = fits.summary().loc[STORES[3:]]
    pd.testing.assert_frame_equal(here(table=some, executor=None).summary(), expected)
    with distributed.Client(processes=False, n_workers=1, **options) as client:
        pd.testing.assert_frame_equal(here(table=some, executor=client).summary(), expected)


def test_a_failing_category_loses_no_other_and_alone_is_fitted_again(fits, fitted, tmp_path):
    with pytest.warns(pz.FailureWarning, match=f"NO fit for {STORES[1]}.*positive sales"):
        partial = here(table=BROKEN, folder=tmp_path)
    assert partial.table["status"].tolist() == ["converged", "failed", *["converged"] * 4]
    assert (len(partial), STORES[1] in partial, partial.converged) == (5, False, False)
    with pytest.raises(KeyError, match="positive sales"):
        partial[STORES[1]]
    with pytest.warns(pz.FailureWarning):
        assert len(partial.apply(pz.optimal_price, cost=2.2)) == 5
    fitted.clear()
    pd.testing.assert_frame_equal(here(folder=tmp_path).summary(), fits.summary())
    assert fitted == [STORES[1]]


def test_an_interrupted_run_resumes_even_without_a_seed(fitted, monkeypatch, tmp_path):
    def interrupted(*arguments):
        outcomes = executors.each_outcome(*arguments)
        yield from (next(outcomes), next(outcomes))
        outcomes.close()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(many, "each_outcome", interrupted)
        with pytest.raises(KeyboardInterrupt):
            here(folder=tmp_path, seed=None)
    fitted.clear()
    assert here(folder=tmp_path, seed=None).converged
    assert fitted == STORES[2:]


def test_a_changed_call_neither_reuses_nor_replaces_a_fit(fitted, tmp_path):
    one = TABLE[TABLE["store"] == STORES[0]]
    here(table=one, folder=tmp_path)
    here(table=one.assign(price=one["price"] * 1.1), folder=tmp_path)
    here(SPEC.changed(formula="units ~ price"), one, folder=tmp_path)
    last = here(table=one, folder=tmp_path, seed=2)
    assert len(fitted) == len([*tmp_path.iterdir()]) == 4
    (damaged := tmp_path / last.table["file"].item()).write_text("cut short")
    with pytest.warns(pz.FailureWarning, match="damaged. Delete it"):
        here(table=one, folder=tmp_path, seed=2)
    assert damaged.read_text() == "cut short"


def test_a_job_that_kills_its_process_is_the_only_one_lost():
    def work(job):
        return os._exit(1) if job == "b" else job.upper()

    outcomes = dict(executors.each_outcome(None, work, [*"abcd"]))
    assert "process died" in str(outcomes.pop("b"))
    assert outcomes == {"a": "A", "c": "C", "d": "D"}


def test_each_category_may_have_its_own_spec_and_any_name(tmp_path):
    names = {"urban": "../Tea / herbal", "suburban": "=Tea, herbal"}
    table = TABLE.assign(kind=TABLE["location"].map(names), store=TABLE["store"].astype("category"))
    specs = dict(zip(names.values(), (SPEC, pz.Demand(f"{FORMULA} + (1 | store)")), strict=True))
    fits = here(specs, table, "kind", folder=tmp_path / "fits")
    assert {label: fit.spec for label, fit in fits.items()} == specs
    assert len(fits["=Tea, herbal"].draws["store"]) == 3
    assert len([*tmp_path.glob("fits/*.nc")]) == 2


def test_unconverged_fits_are_named_and_several_columns_combine():
    rows = TABLE[TABLE["store"] == STORES[0]]
    label = f"{rows['location'].iloc[0]}:{STORES[0]}"
    with pytest.warns(pz.ConvergenceWarning, match=f"{label}: NOT converged"):
        assert [*here(table=rows, by=["location", "store"], draws=10)] == [label]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "stores"}, "Did you mean 'store'"),
        ({"by": 3}, "name of a column"),
        ({"table": TABLE.assign(store=TABLE["store"].mask(TABLE.index == 4))}, "'store'"),
        ({"spec": FORMULA}, "needs a spec"),
        ({"spec": {STORES[0]: SPEC}}, "no spec for"),
        ({"spec": dict.fromkeys([*STORES, "Other"], SPEC)}, "no rows for 'Other'"),
        ({"table": TABLE.assign(store=TABLE["store"].replace("Canal", "STATION"))}, "'STATION'"),
        ({"columns": ["incomes"]}, "Did you mean 'income'"),
        ({"chains": 0}, "chains"),
        ({"executor": 2}, "executor="),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(pz.InputError, match=message):
        here(**options)


def test_the_command_keeps_what_it_can_and_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "spec.toml").write_text(f'model = "demand"\nformula = "{FORMULA}"\n')
    command, statuses = ["fit-many", "spec.toml", "sales.csv", "--by", "store"], []
    for table, code in (BROKEN, 2), (TABLE, 0):
        table.to_csv("sales.csv", index=False)
        with warnings.catch_warnings(action="error"):
            assert CliRunner().invoke(app, command).exit_code == code
        statuses.append(pd.read_csv("results/fits.csv", index_col="store")["file"])
    assert statuses[0].dropna().equals(statuses[1].drop(STORES[1]))
    assert len(pd.read_csv("results/summaries.csv")) == 6 * 3
    assert "--overwrite" in CliRunner().invoke(app, [*command, "--seed", "5"]).output
    assert statuses[1].equals(pd.read_csv("results/fits.csv", index_col="store")["file"])


def test_a_stray_cell_in_one_category_does_not_make_labels_of_the_others_numbers():
    table = TABLE[TABLE["store"].isin(STORES[:2])]
    table = table.assign(discount=np.resize(["0", "10", "20"], len(table)))
    table.loc[(table["store"] == STORES[0]).idxmax(), "discount"] = "?"
    with pytest.warns(pz.FailureWarning, match="looks numeric"):
        fits = here(pz.Demand(f"{FORMULA} + discount"), table)
    assert fits[STORES[1]].design.terms[-1] == "discount"


def test_a_caution_is_repeated_on_resuming(fitted, tmp_path):
    table = TABLE[TABLE["store"] == STORES[0]].assign(pruned_caution="It is biased.")
    for _ in range(2):
        with pytest.warns(pz.ApproximationWarning, match=f"{STORES[0]}. It is biased"):
            assert here(table=table, folder=tmp_path).table["caution"].item() == "It is biased."
    assert len(fitted) == 1
