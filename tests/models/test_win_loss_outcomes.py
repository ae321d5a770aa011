"""Every value of a win-loss outcome is a win, a loss, or left out."""

import numpy as np
import pandas as pd
import pytest
from shortcuts import short_fit

import pricezoo as pz
from pricezoo.reports.reading import of_formula

FORMULA = "stage ~ log(price / cost) + (1 | customer)"


@pytest.fixture(scope="module")
def bids():
    table = pz.examples.bids(40)
    return table.assign(stage=table["stage"].mask(table.index % 10 == 3, "Open"))


@pytest.fixture(scope="module")
def closed(bids):
    return bids[bids["stage"] != "Open"]


@pytest.fixture(scope="module")
def closed_fit(closed):
    return short_fit(pz.WinLoss(FORMULA, win="Won"), closed)


@pytest.mark.parametrize("loss", [None, "Lost"])
def test_unclassified_value_is_refused(bids, loss):
    with pytest.raises(pz.InputError, match=r"'Open' in \d+ rows \(index 3, 13.* ignore="):
        pz.WinLoss(FORMULA, win="Won", loss=loss).fit(bids)


@pytest.mark.parametrize("loss", [None, "Lost"])
def test_ignored_rows_are_counted_and_do_not_affect_the_draws(bids, closed_fit, loss):
    is_open = bids["stage"] == "Open"
    spec = pz.WinLoss(FORMULA, win="Won", loss=loss, ignore="Open")
    fit = short_fit(spec, bids.assign(price=bids["price"].mask(is_open)))
    np.testing.assert_array_equal(fit.draws["coef"], closed_fit.draws["coef"])
    assert fit.record.rows_dropped == is_open.sum()
    assert f"Left out: {is_open.sum()} rows where stage is 'Open'." in of_formula(fit)["Data"]
    scores = pz.holdout(fit, bids, pooled=False)
    pd.testing.assert_frame_equal(scores, pz.holdout(closed_fit, fit.data, pooled=False))


def test_holdout_refuses_a_value_that_was_not_a_fitted_loss(bids, closed_fit):
    with pytest.raises(pz.InputError, match="does not classify: 'Open'"):
        pz.holdout(closed_fit, bids[bids["stage"] != "Lost"], pooled=False)


@pytest.mark.filterwarnings("ignore::pricezoo.ConvergenceWarning")
def test_fit_saved_without_loss_keeps_its_losses(bids, tmp_path):
    fit = short_fit(pz.WinLoss(FORMULA, win="Won", loss=["Lost", "Open"]), bids)
    fit.record = fit.record.model_copy(update={"spec": pz.WinLoss(FORMULA, win="Won").to_dict()})
    fit.save(tmp_path / "fit.nc")
    loaded = pz.load(tmp_path / "fit.nc")
    assert loaded.spec == fit.spec
    np.testing.assert_array_equal(loaded.design.outcome, bids["stage"] == "Won")
    scores = [pz.holdout(each, bids, pooled=False) for each in (fit, loaded)]
    pd.testing.assert_frame_equal(*scores)


def test_zero_one_outcome_with_a_text_value_from_a_file(tmp_path):
    (tmp_path / "bids.csv").write_text("won,price\n1,3\n0,4\nopen,\n0,5\n1,4\n")
    spec = pz.WinLoss("won ~ price", ignore="open")
    table = pz.read_table(tmp_path / "bids.csv", spec)
    assert spec.build_design(spec.usable(table)).outcome.tolist() == [1, 0, 0, 1]


def test_categories_cannot_each_have_a_different_loss():
    table = pd.DataFrame({"stage": ["Won", "Lost", "Won", "Open"], "line": list("aabb"), "x": 1})
    with pytest.raises(pz.InputError, match="does not classify"):
        pz.WinLoss("stage ~ x", win="Won").validate_categories(table, ["line"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"loss": "Lost"}, "loss= needs win="),
        ({"win": "Won", "ignore": ["Won"]}, "win= and ignore= both name 'Won'"),
        ({"win": "Won", "loss": "Lots"}, "does not classify: 'Lost'"),
        ({"ignore": ["Won", "Lost"]}, "ignore= names every value"),
    ],
)
def test_inconsistent_options_are_refused(closed, options, cause):
    with pytest.raises(pz.InputError, match=cause):
        pz.WinLoss(FORMULA, **options).fit(closed)


def test_partial_win_value_never_suggests_a_loss(outside):
    deals = pz.read_table(outside("data/crm_deals.csv"))
    with pytest.raises(pz.InputError, match="'Closed Won - Paid'") as caught:
        pz.WinLoss("Stage ~ `New Logo`", win="Closed Won").fit(deals)
    assert "Lost" not in str(caught.value)
