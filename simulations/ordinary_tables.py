"""Seeded pricing tables with a known price effect, as analysts ordinarily have them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

import pricezoo as pz
from pricezoo.arrays import Floats
from pricezoo.models.formula_spec import FormulaSpec

MODELS = ("Demand", "Orders", "WinLoss", "Choice")
FIXED_LAYOUTS = ("product dummies", "few rows per product", "rival's price", "cost", "list price")
VARYING_LAYOUTS = ("independent levels", "correlated levels", "varying slopes", "cost and stores")

_EFFECT_RANGES = {"Demand": (-3.5, -1.2), "Orders": (-3.5, -1.2), "WinLoss": (-9, -4)}
_EFFECT_RANGES["Choice"] = (-7, -3)
_CONTROLS = {"rival's price": "log(rival)", "cost": "log(cost)", "list price": "log(list_price)"}
_ALTERNATIVE_COUNT = 3


@dataclass(frozen=True)
class Case:
    """A table, the spec to fit to it, and the true coefficient of `log(price)`."""

    spec: FormulaSpec
    table: pd.DataFrame
    truth: float


def simulate_fixed_case(model: str, layout: str, rng: np.random.Generator) -> Case:
    """Return a case without varying effects, for comparison with maximum likelihood."""
    product_count, rows_per_product = rng.choice([10, 20, 40]), rng.choice([26, 40, 60])
    if layout == "few rows per product":
        product_count, rows_per_product = rng.choice([60, 100]), rng.choice([6, 10, 15])
    truth = rng.uniform(*_EFFECT_RANGES[model])
    table, log_ratio = _simulate_prices(model, product_count, rows_per_product, rng)
    if layout in _CONTROLS:
        terms, intercepts = _CONTROLS[layout], 0.0
    else:
        terms, intercepts = "C(sku)", rng.normal(0, 0.6, product_count)[table["sku"]]
    if layout == "rival's price":  # Both prices follow a common cost.
        common = rng.normal(0, 0.3, len(table))
        table["price"], table["rival"] = 5 * np.exp(common + log_ratio), 5 * np.exp(common)
        intercepts = 0.2 * truth * common
    if layout == "cost":  # The price is a markup on a cost that changes from row to row.
        cost_change = rng.lognormal(0, 0.1, len(table))
        table[["price", "cost"]] = table[["price", "cost"]].mul(cost_change, axis=0)
    predictor = intercepts + truth * log_ratio
    if model == "Choice":
        table = table.iloc[rng.permutation(len(table))[len(table) % _ALTERNATIVE_COUNT :]]
        table = table.assign(respondent=1, task=np.arange(len(table)) // _ALTERNATIVE_COUNT)
        table = _simulate_choices(table, predictor[table.index], rng)
        spec = _build_choice_spec(f"log(price) + {terms}", population=pz.Pooled())
        return Case(spec, table, truth)
    return _build_regression_case(model, terms, table, predictor, truth, rng)


def simulate_varying_case(model: str, layout: str, rng: np.random.Generator) -> Case:
    """Return a case with varying effects. Its truth is the mean effect within a group."""
    group_count, rows_per_group = rng.choice([20, 50, 120]), rng.choice([6, 12, 26])
    if model == "Choice":
        group_count, rows_per_group = rng.choice([60, 120]), rng.choice([8, 12]) * 2
    truth = rng.uniform(*_EFFECT_RANGES[model])
    table, log_ratio = _simulate_prices(model, group_count, rows_per_group, rng)
    group = table["sku"].to_numpy()
    level = np.log(table["list_price"].to_numpy()[::rows_per_group])
    level = (level - level.mean()) / level.std()
    correlation = 0 if layout == "independent levels" else rng.choice([-0.7, 0.7])
    noise = rng.normal(size=(2, group_count))
    # A level explains no part of the slopes' sample mean, since the levels are centered.
    intercepts, slopes = correlation * level + np.sqrt(1 - correlation**2) * noise
    has_slopes = layout == "varying slopes" or model == "Choice"
    predictor = 0.6 * intercepts[group] + truth * (1 + 0.2 * has_slopes * slopes[group]) * log_ratio
    terms = "(log(price) | sku)" if has_slopes else "(1 | sku)"
    if model == "Choice":
        return _build_respondent_case(table, predictor, truth, layout, rng)
    if layout == "cost and stores":
        store = rng.integers(8, size=len(table))
        store_level, cost_change = rng.normal(0, 0.1, 8), rng.normal(0, 0.08, len(table))
        table["store"], table["cost"] = store, table["cost"] * np.exp(cost_change)
        table["price"] *= np.exp(store_level[store] + cost_change)
        predictor += (3 * store_level + rng.normal(0, 0.2, 8))[store] + truth * cost_change / 2
        terms = "log(cost) + (1 | sku) + (1 | store)"
    return _build_regression_case(model, terms, table, predictor, truth, rng)


def _simulate_prices(
    model: str, product_count: int, rows_per_product: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, Floats]:
    """Return products whose list prices span a factor of 100, and each log(price / list price)."""
    sku = np.arange(product_count).repeat(rows_per_product)
    list_price = np.exp(rng.uniform(0, np.log(100), product_count))[sku]
    sd = rng.uniform(0.05, 0.12) if model in ("Demand", "Orders") else rng.uniform(0.1, 0.22)
    if rng.random() < 0.5:
        log_ratio = rng.normal(0, sd, len(sku))
    else:  # Occasional promotions, scaled to the same sd.
        log_ratio = sd * (0.5 - rng.choice(3, len(sku), p=[0.65, 0.2, 0.15])) / 0.74
    prices = {"price": list_price * np.exp(log_ratio), "list_price": list_price}
    return pd.DataFrame({"sku": sku, **prices, "cost": 0.65 * list_price}), log_ratio


def _build_regression_case(
    model: str,
    terms: str,
    table: pd.DataFrame,
    predictor: Floats,
    truth: float,
    rng: np.random.Generator,
) -> Case:
    if model == "Demand":
        outcome, response = np.exp(rng.normal(3 + predictor, rng.uniform(0.15, 0.4))), "log(y)"
    elif model == "Orders":
        log_mean = rng.normal(rng.uniform(1, 2.5) + predictor, rng.choice([0, 0.3]))
        outcome, response = rng.poisson(np.exp(log_mean)), "y"
    else:
        chance = expit(rng.uniform(-1, 0.5) + predictor)
        outcome, response = rng.binomial(1, chance), "y"
    spec = getattr(pz, model)(f"{response} ~ log(price) + {terms}", price="price")
    return Case(spec, table.assign(y=outcome), truth)


def _build_respondent_case(
    table: pd.DataFrame, utility: Floats, truth: float, layout: str, rng: np.random.Generator
) -> Case:
    """Offer each respondent two products near a personal price level, and a none option."""
    products = table.assign(respondent=table["sku"], task=np.arange(len(table)) // 2, is_none=0)
    if layout == "cost and stores":  # Here, a randomized design with one level for everyone.
        products["price"] *= 10 / products["list_price"]
    products["feature"] = rng.integers(2, size=len(table))
    feature_worths = rng.normal(0.5, 0.5, products["respondent"].max() + 1)
    utility = utility + products["feature"] * feature_worths[products["respondent"]]
    nones = products[::2].assign(is_none=1, price=np.nan, feature=np.nan)
    table = pd.concat([products, nones], ignore_index=True)
    table = _simulate_choices(table, np.r_[utility, np.zeros(len(nones))], rng)
    return Case(_build_choice_spec("log(price) + feature", none={"is_none": 1}), table, truth)


def _simulate_choices(
    table: pd.DataFrame, utility: Floats, rng: np.random.Generator
) -> pd.DataFrame:
    noisy = pd.Series(np.asarray(utility) + rng.gumbel(size=len(table)), table.index)
    return table.assign(y=(noisy == noisy.groupby(table["task"]).transform("max")).astype(int))


def _build_choice_spec(terms: str, **options: object) -> pz.Choice:
    return pz.Choice(f"y ~ {terms}", respondent="respondent", task="task", price="price", **options)
