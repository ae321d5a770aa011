"""Fits of real data agree with other packages' fits of them."""

import json

import numpy as np
import pytest

import pricezoo as pz


@pytest.fixture
def reference(outside):
    return lambda name: json.loads(outside(f"reference/{name}.json").read_text())


def plain(label):
    """Spell a term as the reference files do."""
    return label.replace("Intercept", "intercept").replace("log(price)", "log_price")


def bayesm_gaps(fit, stored):
    """Return the gap in each population-level mean, in the reference's posterior sds."""
    gaps = {}
    for label, mean in fit.summary()["mean"].drop(["alpha", "dispersion"], errors="ignore").items():
        variable, terms = plain(label)[:-1].split("[", 1)
        kind, terms = variable.split("_")[-1].replace("coef", "mean"), terms.split(", ")
        parts = terms[0].split(":")
        spellings = [f"{kind}[{','.join(order)}]" for order in (terms, terms[::-1])]
        spellings += [f"delta[{parts[-1]},{parts[0] if len(parts) > 1 else 'intercept'}]"]
        [theirs, *_] = (stored["parameters"][k] for k in spellings if k in stored["parameters"])
        gaps[label] = abs(mean - theirs["mean"]) / theirs["sd"]
    assert len(gaps) == len(stored["parameters"])
    return gaps


def unit_correlations(fit, stored):
    [factor], units = fit.design.factors, stored["units"]
    ours = fit.posterior[factor.variable("coef")].mean(axis=0)
    rows = [list(map(str, factor.levels)).index(str(name)) for name in units["id"]]
    columns = [list(map(plain, factor.terms)).index(name) for name in units["coefficients"]]
    pairs = zip(ours[np.ix_(rows, columns)].T, np.transpose(units["mean"]), strict=True)
    return [np.corrcoef(*pair)[0, 1] for pair in pairs]


def test_cheese_agrees_with_bayesm(real, reference):
    formula = "log(volume) ~ log(price) + display + (log(price) + display | retailer)"
    fit = pz.Demand(formula, noise_by="retailer", priors="bayesm").fit(real("cheese"), seed=1)
    assert max(bayesm_gaps(fit, reference("cheese")).values()) < 0.2
    assert min(unit_correlations(fit, reference("cheese"))) > 0.995


def test_camera_agrees_with_bayesm(real, reference):
    table = real("camera")
    formula = "chosen ~ " + " + ".join(table.columns[3:13])
    fit = pz.Choice(formula, respondent="respondent", task="task", priors="bayesm").fit(
        table, seed=1
    )
    assert max(bayesm_gaps(fit, reference("camera")).values()) < 0.2
    assert min(unit_correlations(fit, reference("camera"))) > 0.995


def test_detailing_agrees_with_bayesm_at_its_fixed_alpha(real, reference):
    physicians, stored = real("detailing_physicians").set_index("physician"), reference("detailing")
    table = real("detailing").join(physicians - physicians.mean(), "physician")
    slopes = "detailing + lagged_scripts"
    formula = f"scripts ~ ({slopes}) * ({' + '.join(physicians)}) + ({slopes} | physician)"
    fit = pz.Orders(formula, dispersion="negative_binomial", priors="bayesm").fit(table, seed=1)
    alpha = fit.summary().loc["alpha"]
    assert abs(alpha["mean"] - stored["alpha_fixed"]) < 0.5 * alpha["sd"]
    assert max(bayesm_gaps(fit, stored).values()) < 0.2


def test_bank_converges_with_its_covariates(real):
    pairs = real("bank_choices")
    attributes = list(pairs.columns[2:])
    table = pz.paired_to_long(pairs, choice="choice", differences=attributes)
    spec = pz.Choice(
        "choice ~ " + " + ".join(attributes),
        respondent="respondent",
        task="task",
        covariates="age + income + gender",
    )
    fit = spec.fit(table.merge(real("bank_respondents")), seed=1)
    assert fit.converged
    assert len(fit.summary()) == 14 + 3 * 14 + 14 + 14 * 13 // 2


POINT_ESTIMATES = {
    "sleepstudy": ("lme4_sleepstudy", "lme4_reml", pz.Demand, {}),
    "cheese": ("lme4_cheese", "lme4_reml", pz.Demand, {}),
    "contraception": ("lme4_contraception", "lme4", pz.WinLoss, {}),
    "grouseticks": ("lme4_grouseticks", "lme4", pz.Orders, {}),
    "detailing": (
        "glmmtmb_detailing",
        "varying_detailing",
        pz.Orders,
        {"dispersion": "negative_binomial"},
    ),
}


@pytest.mark.parametrize("name", POINT_ESTIMATES)
def test_posterior_means_lie_near_maximum_likelihood(real, reference, name):
    file, key, kind, options = POINT_ESTIMATES[name]
    stored = reference(file)["fits"][key]
    # A chick is a row, so its effect is the default row effect.
    fit = kind(stored["formula"].replace(" + (1 | chick)", ""), **options).fit(real(name), seed=1)
    summary = fit.summary()
    for place, theirs in enumerate(stored["fixed"].values()):
        assert abs(summary["mean"].iloc[place] - theirs["estimate"]) < 0.5 * theirs["se"]
    for group, spread in stored["varying"].items():
        for term, sd in spread["sd"].items():
            label = (
                "dispersion"
                if group == "chick"
                else f"{group}_sd[{term.replace('(Intercept)', 'Intercept')}]"
            )
            assert summary.loc[label, "lower"] < sd < summary.loc[label, "upper"]


def test_quotes_lie_near_maximum_likelihood(real, reference):
    stored = reference("lme4_quotes")
    summary = pz.WinLoss(stored["formula"]).fit(real("quotes"), seed=1).summary()
    for place, (term, estimate) in enumerate(stored["coef"].items()):
        assert abs(summary["mean"].iloc[place] - estimate) < 0.5 * stored["se"][term]
