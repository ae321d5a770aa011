"""The positioning map, against cross elasticities and a market with known nests."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from scipy.special import softmax
from shortcuts import coffee_spec, coffee_utilities, short_fit

import pricezoo as pz


def test_three_products_lie_at_their_true_distances(coffee):
    fit = short_fit(coffee_spec(), coffee, draws=50)
    brands = sorted(set(coffee["brand"]) - {"none"})[:3]
    market = pd.DataFrame({"brand": brands, "organic": [0, 1, 0], "price": [5, 6, 7]}, [*"abc"])
    people = coffee["respondent"].unique()
    chances = np.stack([softmax(coffee_utilities(fit, market, own), axis=1) for own in people], 2)
    distances = np.sqrt(np.mean([2 * pdist(draw, "cosine") for draw in chances], axis=0))
    table = pz.positioning(fit, market)
    np.testing.assert_allclose(table.loc["a", ["to b", "to c"]].astype(float), distances[:2], 1e-4)
    np.testing.assert_allclose(pdist(table[["x", "y"]]), distances, 1e-4)
    np.testing.assert_allclose(table["share"], pz.shares(fit, market)["mean"], 1e-6)
    np.testing.assert_allclose(table["shown"], 1, 1e-6)


def test_brands_that_share_their_buyers_are_neighbours(tmp_path):
    rng, brands = np.random.default_rng(0), np.array(["cola", "diet cola", "tea", "green tea"])
    taste = rng.normal(0, 1.5, (150, 1, 1)) * [1, 1, -1, -1]
    utility = rng.gumbel(taste, size=(150, 10, 4))
    who, task, brand = np.indices(utility.shape).reshape(3, -1)
    chosen = (utility == utility.max(axis=2, keepdims=True)).ravel()
    table = pd.DataFrame({"who": who, "task": task, "brand": brands[brand], "chosen": chosen})
    fit = short_fit(pz.Choice("chosen ~ brand", respondent="who", task="task"), table, draws=100)
    assert pz.positioning(fit)["nearest"][brands].tolist() == list(brands[[1, 0, 3, 2]])
    assert "Positioning map" in pz.report(fit, tmp_path / "page.html").read_text("utf-8")


def test_a_pooled_fit_has_no_map(coffee):
    with pytest.raises(pz.InputError, match="in proportion to share"):
        pz.positioning(short_fit(coffee_spec(population=pz.Pooled()), coffee))
