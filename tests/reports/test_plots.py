"""Each picture is a function, and shows the numbers that it claims to."""

import io

import numpy as np
import pytest
from shortcuts import fit_unconverged, short_fit

import pricezoo as pz
from pricezoo.reports import trellis
from pricezoo.reports.prior_exhibit import prior_posterior


def texts(figure):
    figure.savefig(svg := io.StringIO(), format="svg")
    return svg.getvalue()


@pytest.mark.parametrize(
    ("name", "model", "word"),
    [
        ("coefficients", "stores_fit", "Lakeside"),
        ("group_effects", "stores_fit", "suburban"),
        ("shrinkage", "stores_fit", "own rows"),
        ("trellis", "stores_fit", "Lakeside"),
        ("price_curves", "stores_fit", "revenue"),
        ("predictive_check", "stores_fit", "simulated"),
        ("prior_posterior", "coffee_fit", "organic"),
        ("part_worths", "coffee_fit", "brand: Crema"),
        ("importance", "coffee_fit", "organic"),
        ("heterogeneity", "coffee_fit", "brand[Brisk]"),
        ("covariate_effects", "coffee_fit", "age: organic"),
        ("share_curves", "coffee_fit", "product 1"),
    ],
)
def test_a_plot_is_drawn_or_says_why_not(request, name, model, word):
    figure = getattr(pz.plots, name)(request.getfixturevalue(model))
    assert word in texts(figure)
    assert figure._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(pz.InputError, match="not str"):
        getattr(pz.plots, name)("fit.nc")


@pytest.mark.filterwarnings("ignore::pricezoo.errors.ConvergenceWarning")
def test_dollar_signs_stay_text_when_the_user_saves_a_figure(stores):
    table = stores.replace({"store": {"Canal": "$5 & $10"}})
    fit = short_fit(pz.Demand("units ~ price + (price | store)", price="price"), table)
    assert "$5 &amp; $10" in texts(pz.plots.elasticities(fit, "store"))


def test_the_trellis_line_is_the_groups_average_prediction(stores_fit):
    price, row = next(trellis.trellis(stores_fit).table.loc["Canal"].iterrows())
    own = stores_fit.data.query("store == 'Canal'")
    assert price == pytest.approx(own["price"].min())
    expected = stores_fit.predict(own.assign(price=price))["mean"].mean()
    assert row["mean"] == pytest.approx(expected, rel=0.01)


def test_the_priors_interval_is_the_stated_one(stores):
    priors = {"price": pz.Prior("Normal", mu=-2, sigma=0.5)}
    table = prior_posterior(short_fit(pz.Demand("units ~ price", priors=priors), stores)).table
    found = table.loc["coef[price]", ["prior_lower", "prior_upper"]]
    np.testing.assert_allclose(found, [-2.82, -1.18], atol=0.15)


def test_specs_and_fits_show_in_a_notebook_as_text(stores):
    spec = pz.Demand("units ~ `<b>`")
    fit = fit_unconverged(spec, stores.assign(**{"<b>": stores["price"]}))
    for shown in (spec._repr_html_(), fit._repr_html_()):
        assert "&lt;b&gt;" in shown
        assert "<b>" not in shown
    assert "NOT converged" in fit._repr_html_()
