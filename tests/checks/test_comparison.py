import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import pricezoo as pz
from pricezoo.checks.comparison import _stacking

pytestmark = pytest.mark.filterwarnings("ignore::pricezoo.errors.ApproximationWarning")


def test_the_baseline_keeps_exposure_and_dispersion(orders_fit):
    found = pz.compare({"nested": orders_fit})
    spec = pz.Orders("orders ~ 1", exposure="days", dispersion="negative_binomial")
    null, own = (
        pz.loo(f, pointwise=True)["elpd"] for f in (spec.fit(orders_fit.data, seed=1), orders_fit)
    )
    assert found.index.tolist() == ["nested", "baseline"]
    assert found.loc["baseline", "difference"] == pytest.approx((null - own).sum())
    assert found.loc["baseline", "difference_se"] == pytest.approx(
        np.std(null - own) * len(own) ** 0.5
    )


def test_the_baseline_of_a_choice_is_chance(coffee_fit):
    assert pz.compare([coffee_fit]).loc["baseline", "mean"] == pytest.approx(480 * np.log(1 / 4))


@pytest.mark.parametrize("leave_out", [None, "store:customer"])
def test_logs_and_levels_meet_on_the_scale_of_the_quantity(pooled_fit, panel, leave_out):
    level = pz.Demand("units ~ price").fit(panel[["units", "price"]], seed=1)
    found = pz.compare({"level": level, "log": pooled_fit}, leave_out, baseline=False, refits=0)
    alone = pz.loo(pooled_fit, leave_out, refits=0)["mean"].item()
    assert found.loc["log", "mean"] == pytest.approx(alone - np.log(panel["units"]).sum())
    assert 0 < -found.loc["level", "difference"] < 100


@pytest.mark.parametrize(("size", "scale"), [(200, 1), (200, 0.37), (180_000, 1)])
def test_stacking_maximises_the_weighted_score_without_underflow(size, scale):
    rng = np.random.default_rng(0)
    elpd = rng.normal([[0], [0.2]], 1, (2, size))
    weights = np.where(elpd[0] > 1, 3.0, 1.0) * scale
    best = minimize_scalar(lambda w: -weights @ np.log([w, 1 - w] @ np.exp(elpd)), bounds=(0, 1)).x
    assert _stacking(elpd - 5000, weights) == pytest.approx([best, 1 - best], abs=0.005)


@pytest.mark.filterwarnings("ignore::pricezoo.errors.ConvergenceWarning")
def test_refusals(pooled_fit, weighted_fit, orders_fit, panel):
    def quick(table, spec=pooled_fit.spec):
        return spec.fit(table, seed=1, draws=10)

    wins = panel.assign(won=panel.index < 80)
    shuffled = wins.sample(frac=1, random_state=0).sort_values("won", ascending=False)
    for fits, message in [
        ({"a": pooled_fit, "b": quick(panel[1:])}, "and .* rows"),
        ({"a": pooled_fit, "b": quick(panel[::-1])}, "outcomes differ"),
        ({"a": pooled_fit, "b": weighted_fit}, "different weights"),
        ({"a": pooled_fit, "b": orders_fit}, "different kinds"),
        (
            {k: quick(t, pz.WinLoss("won ~ price")) for k, t in enumerate([wins, shuffled])},
            "rows differ",
        ),
        ({"baseline": pooled_fit}, "Rename"),
        ([pooled_fit, pooled_fit], "same spec"),
        ([pooled_fit.spec], "needs a fit"),
        ([quick(panel)], "at least 100 draws"),
        ([], "one or more"),
    ]:
        with pytest.raises(pz.InputError, match=message):
            pz.compare(fits)
