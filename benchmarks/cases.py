"""The benchmark problems: a spec and a real table each. `docs/benchmarks.md` names the files."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

import pricezoo as pz
from pricezoo.models.spec import Spec

DETAILING_ALPHA = 5.52
"""bayesm's negative binomial sampler runs only with its dispersion fixed."""
SURVEY_CURVATURE = 0.016
"""bayesm's scale-usage sampler is ten times faster with its cutpoints fixed."""
_HARD_CHOICE = {"bayesm": 6000, "nutpie": 300, "nutpie_long": 300, "numpyro": 300}


@dataclass(frozen=True)
class Case:
    """A problem, the peers on it with how many iterations each runs, and the ratio to reach."""

    spec: Spec
    table: pd.DataFrame
    peers: dict[str, int]
    target: float


def cheese(folder: Path) -> Case:
    """Return weekly sales of 88 retailers, each with its own residual scale."""
    formula = "log(volume) ~ log(price) + display + (log(price) + display | retailer)"
    spec = pz.Demand(formula, noise_by="retailer", priors="bayesm")
    return Case(spec, pd.read_csv(folder / "cheese.csv"), {"bayesm": 25_000, "bambi": 1000}, 10)


def camera(folder: Path) -> Case:
    """Return a conjoint study of 332 respondents and 10 part-worths."""
    table = pd.read_csv(folder / "camera.csv")
    formula = "chosen ~ " + " + ".join(table.columns[3:13])
    spec = pz.Choice(formula, respondent="respondent", task="task", priors="bayesm")
    return Case(spec, table, {"bayesm": 55_000, "nutpie": 300, "numpyro": 300}, 50)


def camera_signs(folder: Path) -> Case:
    """Return that study with signs on its five features and its price, under default priors."""
    plain = camera(folder)
    signs = dict.fromkeys(plain.table.columns[7:12], "positive") | {"price": "negative"}
    spec = pz.Choice(plain.spec.formula, respondent="respondent", task="task", constraints=signs)
    return Case(spec, plain.table, {"bayesm": 55_000}, 10)


def bank(folder: Path) -> Case:
    """Return 946 respondents' paired comparisons of credit cards, with 14 part-worths."""
    pairs = pd.read_csv(folder / "bank_choices.csv")
    attributes = list(pairs.columns[2:])
    table = pz.paired_to_long(pairs, choice="choice", differences=attributes)
    formula = "choice ~ " + " + ".join(attributes)
    spec = pz.Choice(formula, respondent="respondent", task="task", priors="bayesm")
    return Case(spec, table, _HARD_CHOICE, 15)


def bank_covariates(folder: Path) -> Case:
    """Return that study with each respondent's age, income and gender."""
    plain = bank(folder)
    table = plain.table.merge(pd.read_csv(folder / "bank_respondents.csv"))
    return Case(plain.spec.changed(covariates="age + income + gender"), table, _HARD_CHOICE, 15)


def margarine(folder: Path) -> Case:
    """Return 516 households' purchases among ten brands."""
    formula = "chosen ~ T(brand, 'Parkay stick') + log(price)"
    spec = pz.Choice(formula, respondent="household", task="trip", priors="bayesm")
    return Case(spec, pd.read_csv(folder / "margarine_choices.csv"), _HARD_CHOICE, 15)


def contraception(folder: Path) -> Case:
    """Return a binary outcome with a varying intercept and slope in 60 districts."""
    spec = pz.WinLoss("use ~ age + urban + (urban | district)")
    return Case(spec, pd.read_csv(folder / "contraception.csv"), {"bambi": 1000}, 10)


def detailing(folder: Path) -> Case:
    """Return monthly prescriptions of 1,000 physicians, with three centred covariates."""
    physicians = pd.read_csv(folder / "detailing_physicians.csv", index_col="physician")
    table = pd.read_csv(folder / "detailing.csv").join(physicians - physicians.mean(), "physician")
    slopes, covariates = "detailing + lagged_scripts", " + ".join(physicians.columns)
    formula = f"scripts ~ ({slopes}) * ({covariates}) + ({slopes} | physician)"
    spec = pz.Orders(formula, dispersion="negative_binomial", priors="bayesm")
    return Case(spec, table, {"bayesm": 20_000, "bambi": 120}, 20)


def customer_sat(folder: Path) -> Case:
    """Return 1,811 respondents' ratings of 10 items on 10 points."""
    table = pd.read_csv(folder / "customer_sat.csv")
    spec = pz.ScaleUsage(table.columns[1:], points=10, priors="bayesm")
    return Case(spec, table, {"bayesm_fixed_cutpoints": 12_000, "bayesm_ratings": 400}, 20)


_TABLE = cheese, camera, bank, bank_covariates, margarine, contraception, detailing, customer_sat
CASES = {case.__name__: case for case in (*_TABLE, camera_signs)}
USUAL = [case.__name__ for case in _TABLE]
