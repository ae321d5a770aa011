"""Fits saved in every released format still open, whole. Never regenerate the files in `saved`."""

from pathlib import Path

import pandas as pd
import pytest

import pricezoo as pz

pytestmark = pytest.mark.filterwarnings(
    "ignore::pricezoo.errors.ConvergenceWarning", "ignore::pricezoo.errors.ApproximationWarning"
)

SAVED_DIRECTORY = Path(__file__).with_name("saved")
SAVED = sorted(SAVED_DIRECTORY.glob("*.nc"))
MARGIN = "I((price - cost) / price)"
ANSWERS = {
    "scale_usage": lambda fit: pz.corrected_scores(fit, "overall"),
    "bass": lambda fit: pz.outlook(fit).filter(like="market_size"),
}


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_it_predicts_as_it_did_when_saved(path):
    fit, then = pz.load(path), pd.read_csv(path.with_suffix(".csv"), index_col=0)
    model = path.stem.split("_", 1)[1].split("-")[0]
    now = ANSWERS[model](fit) if model in ANSWERS else fit.predict()
    now = now.drop(columns="converged", errors="ignore")
    pd.testing.assert_frame_equal(now.head(4), then, check_index_type=False, check_dtype=False)
    assert fit.spec.to_dict()["model"] == model
    assert fit.summary()["mean"].notna().all()
    assert "Normal(" in str(fit.priors)


def load_format1(name):
    return pz.load(SAVED_DIRECTORY / f"format1_{name}.nc")


@pytest.mark.parametrize(
    ("name", "expected_keys"),
    [
        ("demand-parentheses", [MARGIN, f"coef[{MARGIN}:kind[v]]", f"store_sd[{MARGIN}]"]),
        ("demand-misread", ["I((0 < discount) < 0.2)"]),
        ("demand-components", [f"within_sd[{MARGIN}]"]),
        ("demand-traits", ["membership_coef[I(1 / (age + 1))]"]),
        ("choice-parentheses", ["covariate_coef[center((age + 1) / 10), I(price / (size + 1))]"]),
        ("clusters-parentheses", [f"centre[{MARGIN}]"]),
    ],
)
def test_labels_are_those_of_a_new_fit(name, expected_keys):
    fit = load_format1(name)
    assert list(fit.spec.priors) == expected_keys
    for dim, labels in fit.design.coords.items():
        if dim in fit.draws.coords:
            assert fit.draws[dim].to_numpy().tolist() == labels
    new_priors = fit.spec.priors_for(fit.design)
    assert list(fit.priors.table().index) == list(new_priors.table().index)


def test_renaming_alone_keeps_the_formula_and_adds_no_caution():
    fit = load_format1("demand-parentheses")
    assert fit.spec.formula.startswith(f"log(units) ~ {MARGIN} * kind + scale((price + 1) * `ad")
    assert list(fit.record.coding.moments) == ["scale((price + 1) * ad spend)"]
    assert f"store_sd[{MARGIN}]" in fit.verdict
    assert fit.record.cautions == []


def test_fixed_and_optional_terms_are_renamed():
    fit = load_format1("choice-parentheses")
    assert fit.spec.fixed == ("log(2 * (pack + 1))",)
    assert list(fit.record.coding.blanks) == ["log(2 * (pack + 1))"]


def test_a_misread_formula_is_rewritten_as_it_was_fitted():
    fit = load_format1("demand-misread")
    assert fit.spec.formula == (
        "log(units) ~ I((0 < discount) < 0.2) + price + `ad spend` "
        "+ (price + cost + price:cost | store)"
    )
    [caution] = fit.record.cautions
    assert "refit" in caution
    assert "(cost | 1)" in caution


def test_misread_covariates_are_rewritten_as_they_were_fitted():
    choice, classes = load_format1("choice-parentheses"), load_format1("demand-traits")
    assert choice.spec.covariates == "center((age + 1) / 10) + I((40 > age) > 0)"
    assert classes.spec.population.covariates == "I(1 / (age + 1)) + I((3 > age) > 0.5)"
    assert all("refit" in fit.record.cautions[0] for fit in (choice, classes))


def test_expressions_that_shared_a_label_get_their_own_and_a_caution():
    fit = load_format1("demand-collision")
    assert fit.draws["term"][1] == "I((price + cost) * discount)"
    assert fit.draws["store_term"][1] == "I(price + cost * discount)"
    [caution] = fit.record.cautions
    assert "'I(price + cost * discount)'" in caution
    assert "refit" in caution


@pytest.mark.parametrize("name", ["demand-misread", "demand-collision", "choice-parentheses"])
def test_a_migrated_fit_is_not_migrated_again(name, tmp_path):
    fit = load_format1(name)
    fit.save(tmp_path / "fit.nc")
    reloaded = pz.load(tmp_path / "fit.nc")
    assert reloaded.record == fit.record
    pd.testing.assert_frame_equal(reloaded.predict(), fit.predict())
