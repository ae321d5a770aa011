import sys

import numpy as np
import pytest
from arviz_stats.base import array_stats

import pricezoo as pz

pytest.importorskip("bambi")


@pytest.fixture
def panel():
    table = pz.examples.weekly_panel(stores=12, customers=2, weeks=4)
    return table.assign(won=table["orders"] > 2, copies=1 + table["week"] % 3)


def test_the_posteriors_agree(panel):
    spec = pz.Demand("log(units) ~ log(price) * C(customer) + (1 | store)")
    ours = spec.fit(panel, seed=1).idata["posterior"]
    theirs = spec.to_bambi(panel).fit(
        draws=2000, chains=2, cores=1, random_seed=1, progressbar=False, inference_method="nutpie"
    )["posterior"]
    names = ["Intercept", "log_price", "C_customer_2", "log_price_C_customer_2"]
    pairs = [(ours["coef"][..., place], theirs[name]) for place, name in enumerate(names)]
    pairs += [(ours["sigma"], theirs["sigma"]), (ours["store_sd"][..., 0], theirs["1|store_sigma"])]
    for pair in pairs:
        for method, statistic in [("mean", np.mean), ("sd", np.std)]:
            error = np.hypot(*(array_stats.mcse(own.values, method=method) for own in pair))
            assert statistic(pair[0].values) == pytest.approx(
                statistic(pair[1].values), abs=4 * error
            )


@pytest.mark.parametrize(
    "spec",
    [
        pz.Demand("log(units) ~ log(price) * C(customer) + (1 | store)", weights="copies"),
        pz.Demand("units ~ 0 + C(week) + price + (0 + price | store)"),
        pz.Demand("log(units) ~ log(price)", priors="bayesm"),
        pz.WinLoss("won ~ price + (1 | store/customer)", weights="copies"),
        pz.Orders("orders ~ log(price) + (1 | store)", exposure="days"),
        pz.Orders(
            "orders ~ price * week",
            dispersion="negative_binomial",
            weights="copies",
            priors={"price": pz.Prior("Laplace", mu=-1, b=0.2)},
        ),
        pz.Orders(
            "orders ~ price", dispersion="none", priors={"Intercept": pz.Prior("Normal", mu=1)}
        ),
    ],
    ids=["interaction", "no intercept", "bayesm", "wins", "row effect", "overrides", "intercept"],
)
def test_the_joint_densities_differ_by_a_constant(spec, panel):
    bridge = spec.to_bambi(panel)
    bridge.build()
    models = spec.build(panel), bridge.backend.model
    ours, theirs = (m.compile_logp(jacobian=False, mode="FAST_COMPILE") for m in models)
    design, priors, rng = spec.design(panel), spec.resolve_priors(panel), np.random.default_rng(0)
    component = bridge.parameters[bridge.family.likelihood.parent]
    common = [name for name in component.common_terms if not name.startswith("offset")]
    names = ["Intercept"] * ("Intercept" in design.terms) + common
    gaps = []
    for _ in range(4):
        raw = rng.normal(0, 0.2, len(names))
        coef = priors.coef.matrix @ raw
        if bridge.center_predictors:
            coef[0] = design.rows.x.mean(axis=0) @ coef
        dists = np.array([prior.dist for prior in priors.coef.priors])
        a = {f"coef_raw_{index}": raw[dists == dist] for index, dist in enumerate(dists)}
        a["coef_raw"] = raw
        b, scale = dict(zip(names, coef, strict=True)), rng.normal(0, 0.3)
        a |= dict.fromkeys(["sigma_log__", "variance_raw_log__", "dispersion_log__"], scale)
        b |= dict.fromkeys(
            ["sigma_log__", "sigma_raw_log__", "alpha_raw_log__", "1|row_sigma_log__"], scale
        )
        a["row_raw"] = b["1|row_offset"] = rng.normal(size=len(panel))
        for factor in design.factors:
            term = f"{factor.terms[0].replace('Intercept', '1')}|{factor.name.replace(':', '_')}"
            effects, log_sd = rng.normal(size=len(factor.levels)), rng.normal(-1, 0.3)
            a |= {
                f"{factor.name}_effect_raw": effects[:, None],
                f"{factor.name}_sd_raw_log__": [log_sd],
            }
            b |= {
                f"{term}_offset": effects,
                f"{term}_sigma_log__": log_sd + np.log(factor.basis.item()),
            }
        points = [
            {v.name: np.array(p[v.name]) for v in m.value_vars}
            for p, m in zip((a, b), models, strict=True)
        ]
        gaps.append(ours(points[0]) - theirs(points[1]))
    assert np.ptp(gaps) < 1e-6


@pytest.mark.parametrize(
    ("spec", "loss"),
    [
        (pz.Demand("log(units) ~ log(price) + (log(price) | store)"), "correlated"),
        (pz.WinLoss("won ~ days", weights="price"), "fractions"),
        (pz.Demand("log(units) ~ log(price)", noise_by="store"), "noise_by"),
        (pz.Demand("log(units) ~ 1 + (1 | store:customer)", time="week"), "time="),
        (pz.Demand("log(units) ~ 1 + (1 | store)", priors="bayesm"), "'bayesm' priors"),
    ],
)
def test_another_model_is_never_returned_silently(spec, loss, panel):
    with pytest.raises(pz.InputError, match=loss):
        spec.to_bambi(panel)
    with pytest.warns(pz.ApproximationWarning, match=loss):
        spec.to_bambi(panel, approximate=True).build()


def test_names_and_levels_reach_bambi_only_as_columns(panel):
    table = panel.assign(**{"exit(3)": panel["price"], "mu": panel["days"]})
    table["kind"] = np.where(panel["week"] > 2, "a", "b`) + exit(")
    model = pz.Demand("units ~ `exit(3)` + mu + kind").to_bambi(table)
    assert model.formula.main == "units ~ 1 + exit_3 + mu_ + kind_b_exit"
    assert (model.data["exit_3"] == panel["price"]).all()


def test_the_callers_variables_are_not_read(panel):
    cost = panel["price"]  # noqa: F841
    with pytest.raises(pz.InputError, match="no column 'cost'"):
        pz.Demand("units ~ log(cost)").to_bambi(panel)


def test_without_bambi_the_message_says_how_to_get_it(panel, monkeypatch):
    monkeypatch.setitem(sys.modules, "bambi", None)
    with pytest.raises(ImportError, match="pip install bambi"):
        pz.Demand("units ~ price").to_bambi(panel)
