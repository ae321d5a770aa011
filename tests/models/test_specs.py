import json
import math

import pydantic
import pytest

import pricezoo as pz
from pricezoo.models.catalogue import spec_from_dict

WHO = {"respondent": "id", "task": "task"}
FILES = {
    """
    model = "demand"
    formula = "log(units) ~ log(price) + (1 | store)"
    price = "price"
    noise_by = "store"
    time = "week"
    priors."log(price)" = {dist = "TruncatedNormal", mu = -2, sigma = 1, lower = -inf, upper = 0}
    """: pz.Demand(
        "log(units) ~ log(price) + (1 | store)",
        price="price",
        noise_by="store",
        time="week",
        priors={
            "log(price)": pz.Prior("TruncatedNormal", mu=-2, sigma=1, lower=-math.inf, upper=0)
        },
    ),
    """
    model = "win_loss"
    formula = "stage ~ price"
    win = ["Won", 4, true]
    weights = "n"
    """: pz.WinLoss("stage ~ price", win=["Won", 4, True], weights="n"),
    """
    model = "orders"
    formula = "n ~ price + (1 | store)"
    exposure = "days"
    dispersion = "negative_binomial"
    population = "pooled"
    """: pz.Orders(
        "n ~ price + (1 | store)",
        exposure="days",
        dispersion="negative_binomial",
        population=pz.Pooled(),
    ),
    """
    model = "choice"
    formula = "chosen ~ brand + price"
    respondent = "id"
    task = "task"
    covariates = "age"
    fixed = "price"
    none = {alt = 5}
    unanswered = "drop"
    priors = "bayesm"
    """: pz.Choice(
        "chosen ~ brand + price",
        **WHO,
        covariates="age",
        fixed=["price"],
        none={"alt": 5},
        unanswered="drop",
        priors="bayesm",
    ),
}


@pytest.mark.parametrize(("text", "spec"), FILES.items(), ids=[s.model for s in FILES.values()])
def test_a_spec_is_the_same_from_toml_and_from_plain_values(text, spec, tmp_path):
    (tmp_path / "spec.toml").write_text(text)
    assert pz.read_spec(tmp_path / "spec.toml") == spec
    assert spec_from_dict(json.loads(json.dumps(spec.to_dict()))) == spec


def test_a_spec_cannot_be_changed():
    with pytest.raises(pydantic.ValidationError, match="frozen"):
        pz.Demand("y ~ x").price = "x"


@pytest.mark.parametrize(
    ("kind", "formula", "options", "cause"),
    [
        (pz.Demand, "x + w", {}, "needs an outcome"),
        (pz.Demand, "y ~ y + x", {}, "both sides"),
        (pz.Demand, "y ~ 0 + (1 | g)", {}, "no term outside"),
        (pz.Demand, "log(y + 1) ~ x", {}, "Orders"),
        (pz.Demand, "log1p(y) ~ x", {}, "Orders"),
        (pz.Demand, "y ~ log(price)", {"price": "log(price)"}, "Did you mean 'price'"),
        (pz.Demand, "y ~ x", {"noiseby": "g"}, "Did you mean 'noise_by'"),
        (pz.Demand, "y ~ x", {"time": "t", "weights": "n"}, "weights="),
        (pz.Demand, "y ~ x", {"time": 3}, "time=3"),
        (pz.Orders, "log(y) ~ x", {}, "the count itself"),
        (pz.Orders, "y ~ x", {"dispersion": "gamma"}, "negative_binomial"),
        (pz.WinLoss, "I(y > 1) ~ x", {}, "win="),
        (pz.Choice, "y ~ x", {"task": "t"}, "needs respondent="),
        (pz.Choice, "y ~ x", {"task": "t", "respondent": "t"}, "different columns"),
        (pz.Choice, "y ~ (x | id)", WHO, "fixed="),
        (pz.Choice, "y ~ 1", WHO, "at least one attribute"),
        (pz.Choice, "y ~ x", WHO | {"covariates": "x ~ age"}, "right-hand side"),
        (pz.Choice, "y ~ x", WHO | {"none": {"a": 1, "b": 2}}, "one column"),
    ],
)
def test_bad_specs_name_the_cause(kind, formula, options, cause):
    with pytest.raises(pz.InputError, match=cause):
        kind(formula, **options)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('formula = "y ~ x"', "needs a `model` key"),
        ('model = "winloss"', "Did you mean 'win_loss'"),
        ('model = "demand"', "needs formula="),
        ("model = demand", "not valid TOML.* line 1"),
    ],
)
def test_bad_spec_files_name_the_cause(text, cause, tmp_path):
    (tmp_path / "spec.toml").write_text(text)
    with pytest.raises(pz.InputError, match=cause):
        pz.read_spec(tmp_path / "spec.toml")


@pytest.mark.parametrize(
    "option", [{"seed": -1}, {"chains": 0}, {"draws": 2.5}, {"sampler": "gibbs"}]
)
def test_bad_fit_options_are_named(stores, option):
    with pytest.raises(pz.InputError, match=f"{next(iter(option))}( must|= cannot) be"):
        pz.Demand("units ~ price").fit(stores, **option)
