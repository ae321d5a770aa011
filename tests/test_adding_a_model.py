"""The page on adding a model works as it says, and a subclass is never taken for its parent."""

import contextlib
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from pages import ADDING_A_MODEL, ROOT, run_blocks
from scipy import optimize, stats
from shortcuts import short_fit

import pricezoo as pz
from pricezoo.inference.runs import Monitor
from pricezoo.inference.samplers import make_sampler
from pricezoo.simulations.study import Study

FORMULA = "log(units) ~ log(price)"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("page")


@pytest.fixture(scope="module")
def page(folder):
    """Return what the page's code defines."""
    with contextlib.chdir(folder):
        return run_blocks(ADDING_A_MODEL)


def test_it_runs_under_nuts_and_says_why(page):
    for fit in page["fit"], page["again"]:
        assert type(fit.spec) is page["RobustDemand"]
        assert fit.sampler == "nuts"
        assert "RobustDemand" in fit.record.nuts_reason
        assert "sample_stats" in fit.idata
    assert page["again"].predict().equals(page["fit"].predict())


def test_the_elasticities_are_those_of_maximum_likelihood(page):
    sales, robust = page["sales"], page["robust"]
    member = (sales["store"].to_numpy()[:, None] == robust.index.to_numpy()).astype(float)
    y, price, income = np.log(sales[["units", "price", "income"]].to_numpy().T)
    x = np.c_[member * (price - price.mean())[:, None], member, income - income.mean()]

    def loss(values):
        return -stats.t.logpdf(y, 4, x @ values[:-1], np.exp(values[-1])).sum()

    best = optimize.minimize(loss, np.r_[np.linalg.lstsq(x, y)[0], 0]).x
    np.testing.assert_allclose(robust["mean"], best[:3], atol=0.05)
    assert page["fit"].summary().loc["sigma", "mean"] == pytest.approx(np.exp(best[-1]), rel=0.05)
    widths = [own["upper"] - own["lower"] for own in (robust, page["normal"])]
    assert (widths[0] < widths[1] / 2).all()
    np.testing.assert_allclose(page["fit"].predict()["mean"], np.exp(x @ best[:-1]), rtol=0.02)


def test_the_numpy_likelihood_is_the_graphs(page):
    fit = page["fit"]
    draw, model = fit.draws.isel(chain=0, draw=0), fit.spec.build(page["sales"])
    given = pm.do(model, {name: draw[name].to_numpy() for name in ("coef", "sigma")})
    density = given.compile_logp(given["outcome"], mode="FAST_COMPILE")(given.initial_point())
    assert fit.log_likelihood()[0, 0].sum().item() == pytest.approx(density)


def test_it_is_calibrated_and_has_a_report(page):
    assert page["result"].passed
    assert "with NUTS" in page["result"].description
    assert "Recommended prices" in pz.report_tables(page["fit"], cost=2.2)


def test_a_saved_fit_is_refused_where_its_class_is_unknown(page, folder):
    script = f"import pricezoo; pricezoo.load({str(folder / 'robust.nc')!r})"
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "no model 'robust_demand'" in said
    assert "import its class" in said


def test_what_assumes_the_parents_likelihood_is_refused(page):
    with pytest.raises(pz.InputError, match="bambi cannot express RobustDemand"):
        page["spec"].to_bambi(page["sales"])
    for function in (pz.r_squared, pz.icc):
        with pytest.raises(pz.InputError, match="residual variance of RobustDemand"):
            function(page["fit"])
    with pytest.raises(pz.InputError, match="takes no time="):
        page["spec"].changed(censored_below=1)


def test_no_caller_can_ask_for_the_structured_sampler(page, monkeypatch):
    class Grandchild(page["RobustDemand"]):
        pass

    monkeypatch.setattr("pricezoo.inference.samplers.Nuts", lambda *_: "nuts")
    spec, fit = Grandchild(page["formula"]), page["fit"]
    assert make_sampler(spec, fit.design, fit.priors, None, Monitor()) == "nuts"


def test_a_subclass_that_keeps_the_graph_keeps_the_structured_sampler(stores):
    class DemandInDozens(pz.Demand):
        def expected(self, predictor):
            return super().expected(predictor) / 12

    plain, dozens = (short_fit(kind(FORMULA), stores) for kind in (pz.Demand, DemandInDozens))
    assert dozens.sampler == "structured"
    assert dozens.record.spec["model"] == "demand_in_dozens"
    np.testing.assert_allclose(12 * dozens.predict()["mean"], plain.predict()["mean"])


def test_a_class_that_would_pass_for_another_model_is_refused(stores):
    class Orders(pz.Demand):
        pass

    class HalfChanged(pz.Demand):
        def log_likelihood(self, predictor, outcome):
            return super().log_likelihood(replace(predictor, sigma=1.0), outcome)

    for kind, message in (Orders, "'orders', which is taken"), (HalfChanged, "but not graph"):
        with pytest.raises(pz.InputError, match=message):
            kind(FORMULA).fit(stores)
        with pytest.raises(pz.InputError, match=message):
            pz.sbc(kind(FORMULA), stores)
    assert type(pz.read_spec(ROOT / "models/orders.toml")) is pz.Orders


def test_editing_a_class_starts_a_new_study(stores):
    def key(divisor):
        source = f"class Edited(Demand):\n def expected(self, p): return p.eta / {divisor}"
        exec(source, namespace := {"Demand": pz.Demand, "__name__": "notebook"})
        return Study.of(namespace["Edited"](FORMULA), stores, "auto", posterior=False).key

    assert key(2) == key(2) != key(3)
