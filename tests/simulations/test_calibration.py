"""Calibration passes for each model, and catches planted faults."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pricezoo as pz
from pricezoo.inference.structured import chains, target
from pricezoo.inference.structured.kernels.scales import POWER
from pricezoo.inference.structured.sampler import Structured
from pricezoo.simulations import replicates
from pricezoo.simulations.suite import built_in_folder, read_studies

STUDIES = read_studies(built_in_folder())
POOLED = STUDIES["demand: pooled"]
FEW_ROWS = pz.Demand("log(units) ~ log(price)"), pz.examples.six_stores().iloc[::120]


@pytest.fixture
def here():
    """Run a study in this process, where a planted fault takes effect."""

    def run(study, count, **options):
        with ThreadPoolExecutor(1) as pool:
            return pz.sbc(*study, replicates=count, seed=1, executor=pool, **options)

    yield run
    replicates._benches.clear()


def plant(monkeypatch, fault):
    """Replace the sampler with `fault(honest, sampler, outcome)`."""
    honest = Structured.sample

    def faulty(self, outcome, *rest):
        return fault(lambda sampler, own: honest(sampler, own, *rest), self, outcome)

    monkeypatch.setattr(Structured, "sample", faulty)


@pytest.mark.parametrize(
    ("name", "decision"),
    [
        ("demand: core", "elasticity"),
        ("win_loss: core", "elasticity"),
        ("orders: core", "elasticity"),
        ("orders: bayesm", "elasticity"),
        ("choice: core", "share in a task"),
        ("scale_usage: core", "average correlation"),
    ],
)
def test_a_short_study_passes(here, name, decision):
    result = here(STUDIES[name], 40)
    assert result.passed, result
    assert {decision, "log likelihood"} <= set(result.table.index)


@pytest.mark.parametrize("name", ["demand: nested, AR(1)", "choice: ragged", "scale_usage: core"])
def test_a_posterior_study_passes_and_stays_near_the_data(here, name):
    near, far = (here(STUDIES[name], 30, posterior=own) for own in (True, False))
    assert near.passed, near
    spreads = [np.std([one.truths[0] for one in own.replicates]) for own in (near, far)]
    assert spreads[0] < spreads[1] / 2


def test_nuts_passes_and_compiles_once(here, monkeypatch):
    import nutpie

    compiled, compiling = [], nutpie.compile_pymc_model
    monkeypatch.setattr(
        nutpie, "compile_pymc_model", lambda *a, **k: compiled.append(1) or compiling(*a, **k)
    )
    result = here((FEW_ROWS[0], pz.examples.six_stores().iloc[::20]), 30, sampler="nuts")
    assert result.passed, result
    assert len(compiled) == 1


def test_ignoring_the_data_is_caught_by_the_log_likelihood_alone(here, monkeypatch):
    spec, table = POOLED
    prior = spec.prior_predictive(table, draws=41, seed=5)["prior_predictive"]["outcome"]
    unrelated = iter(prior.values[0])
    plant(monkeypatch, lambda honest, sampler, _: honest(sampler, next(unrelated)))
    result = here(POOLED, 40)
    assert result.table.loc["log likelihood", "fault"] == "biased low"
    assert "follow the data too little" in " ".join(result.problems) or len(result.problems) > 3


def test_dropping_a_tenth_of_the_rows_is_caught(here, monkeypatch):
    spec = pz.Demand("log(units) ~ log(price) + (1 | store:customer)")
    table = pz.examples.weekly_panel(stores=8, customers=5, weeks=10)
    kept = np.arange(len(table)) % 10 > 0
    fewer = spec.design(table[kept])
    plant(monkeypatch, lambda honest, own, y: honest(replace(own, design=fewer), y[kept]))
    failed = here((spec, table), 100).table.query("not passed")
    assert failed["fault"].to_dict() == {"log likelihood": "biased low"}


def test_a_missing_jacobian_is_caught(here, monkeypatch):
    spec = pz.Demand(
        "log(units) ~ log(price) + (1 | store)",
        priors={"store_sd": pz.Prior("Gamma", alpha=2, beta=4)},
    )
    honest = target.scale_weights

    def without_jacobian(prior):  # Sampling log(sd) without it divides the prior by sd.
        return honest(prior) - np.eye(len(honest(prior)))[POWER]

    monkeypatch.setattr(target, "scale_weights", without_jacobian)
    result = here((spec, pz.examples.weekly_panel(stores=3, customers=1, weeks=5)), 150)
    assert result.table.loc["store_sd[Intercept]", "fault"] == "biased low"


def test_a_prior_scale_off_by_half_is_caught(here, monkeypatch):
    honest = chains.target_of

    def halved(design, priors):
        narrow = [
            pz.Prior("Normal", mu=p.params["mu"], sigma=p.params["sigma"] / 2)
            for p in priors.coef.priors
        ]
        coef = priors.coef.model_copy(update={"priors": narrow})
        return honest(design, priors.model_copy(update={"coef": coef}))

    monkeypatch.setattr(chains, "target_of", halved)
    study = pz.WinLoss("regular ~ log(price)"), pz.examples.weekly_panel(2, 2, 3)
    assert here(study, 200).table.loc["coef[log(price)]", "fault"] == "too narrow"


def test_a_posterior_a_fifth_too_narrow_is_caught(here, monkeypatch):
    def narrow(honest, sampler, outcome):
        run = honest(sampler, outcome)
        mean = run.population.mean(["chain", "draw"])
        return replace(run, population=0.8 * (run.population - mean) + mean)

    plant(monkeypatch, narrow)
    result = here(POOLED, 500)
    assert not result.passed
    assert result.table["width"].drop("log likelihood").mean() == pytest.approx(0.82, abs=0.04)
    assert result.table.loc["log likelihood", "fault"] == "biased high"


@pytest.mark.parametrize(
    ("bias", "width", "sentence", "signs"),
    [
        (1, 1, "biased high, by about 1.0", [1, 1]),
        (-50, 1, "biased low, by at least", [-1, -1]),
        (0, 0.5, "too narrow", [1, -1]),
        (0, 2, "too wide", [-1, 1]),
    ],
)
def test_each_fault_has_its_sentence_and_the_shape_in_the_caption(bias, width, sentence, signs):
    truths = stats.norm.ppf((np.arange(200) + 0.5) / 200)
    ranks = (100 * stats.norm.cdf(truths, bias, width)).astype(int).clip(0, 99)
    done = [
        replicates.Replicate(
            number=k, digest="", rejected=0, ranks={"x": rank}, truths=[truths[k]], widths=[1]
        )
        for k, rank in enumerate(ranks.tolist())
    ]
    result = pz.Calibration(done, seed=0)
    assert sentence in str(result)
    line = pz.plots.ranks(result).axes[0].lines[0].get_ydata()
    assert np.sign(line[[19, 79]]).tolist() == signs


def test_a_replicate_that_raises_is_kept_and_fails_the_study(here, monkeypatch, tmp_path):
    calls = []

    def flaky(honest, sampler, outcome):
        calls.append(None)
        if len(calls) in (3, 9):
            raise ArithmeticError(f"call <{len(calls)}>")
        return honest(sampler, outcome)

    plant(monkeypatch, flaky)
    result = here(POOLED, 20)
    assert result.troubles["cause"].to_dict() == {
        k - 1: f"ArithmeticError: call <{k}>" for k in (3, 9)
    }
    assert not result.passed
    assert "2 replicates raised, first ArithmeticError: call <3>" in str(result)
    page = pz.report(result, tmp_path / "page.html").read_text(encoding="utf-8")
    assert "Calibration failed" in page
    assert "call &lt;9&gt;" in page


def test_a_study_in_which_everything_raises_fails(here, monkeypatch, tmp_path):
    plant(monkeypatch, lambda *_: 1 / 0)
    result = here(POOLED, 20)
    assert not result.passed
    assert "ZeroDivisionError" in pz.report(result, tmp_path / "page.html").read_text("utf-8")


def test_unconverged_replicates_keep_their_ranks_and_fail_the_study(here, monkeypatch):
    plant(monkeypatch, lambda honest, own, y: replace(honest(own, y), problems=["it is stuck"]))
    result = here(POOLED, 20)
    assert (result.unconverged, len(result.ranks), result.passed) == (20, 20, False)


def test_a_rule_on_the_outcome_rejects_simulations_and_keeps_calibration(here):
    level = np.log(FEW_ROWS[1]["units"]).mean()
    result = here(FEW_ROWS, 100, reject=lambda outcome: outcome.mean() < level)
    assert 60 < result.rejected < 150
    assert result.passed, result
    with pytest.raises(pz.InputError, match="rejected"):
        here(FEW_ROWS, 20, reject=lambda outcome: True)


def test_contraction_follows_the_amount_of_data(here):
    much, little = (here(study, 60).table["contraction"]["sigma"] for study in (POOLED, FEW_ROWS))
    assert much > 0.99 > little


def test_unusable_requests_name_the_cause(here):
    spec, table = POOLED
    with pytest.raises(pz.InputError, match="weights"):
        pz.sbc(pz.Demand("units ~ price", weights="income"), table)
    with pytest.raises(pz.InputError, match="executor="):
        pz.sbc(spec, table, executor=4)
    for rule in (lambda outcome: outcome > 100, lambda outcome: None):
        with pytest.raises(pz.InputError, match="True or False"):
            here(POOLED, 20, reject=rule)
    with pytest.raises(pz.InputError, match="needs a spec"):
        pz.sbc(pd.DataFrame(), table)
