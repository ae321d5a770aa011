"""What a reader finds on the page."""

import base64
import html
import re
from xml.etree import ElementTree

import pandas as pd
import pytest

import pricezoo as pz

AWKWARD = ["<b>A&B</b>", "=1+1", "$5 & $10", "bell\a", "x" * 200 + " one", "x" * 200 + " two"]
SLOPES = "log(units) ~ log(price) + (log(price) | store)"


@pytest.fixture
def page(tmp_path):
    return lambda fit: pz.report(fit, tmp_path / "report.html").read_text(encoding="utf-8")


def words(source):
    return " ".join(
        html.unescape(
            re.sub(
                r"<[^>]*>", " ", re.sub(r"(?s)<script.*?</script>", "", source.split("<body>")[1])
            )
        ).split()
    )


def plotted(source):
    pictures = re.findall(r"svg\+xml;base64,([^\"]+)", source)
    roots = [ElementTree.fromstring(base64.b64decode(picture)) for picture in pictures]
    return {node.text for root in roots for node in root.iterfind(".//{*}text")}


def test_demand_gives_the_elasticity_and_counts_stores(page, stores_fit):
    source = page(stores_fit)
    table = pz.elasticity(stores_fit, by="store")
    text = words(source)
    assert f"is −{-pz.elasticity(stores_fit)['mean'].item():.2f} (90% interval" in text
    assert f"in {(table['upper'] < -1).sum()} of them, a small price cut" in text
    assert f"in {(table['lower'] > -1).sum()} of them, a small price rise" in text
    assert set(table.index) <= plotted(source)
    assert not re.search("NOT|Weights|Exposure|Time", text)
    assert not re.search("https?:", source)


def test_a_saved_fit_gives_the_same_page(page, stores_fit, tmp_path):
    stores_fit.save(tmp_path / "fit.nc")
    assert page(pz.load(tmp_path / "fit.nc")) == page(stores_fit)


def test_win_loss_echoes_wins_and_losses(page):
    bids = pz.examples.bids(60)
    bids["stage"] = bids["stage"].mask(bids.index < 7, "<Paid>").mask(bids.index == 7, "Open")
    spec = pz.WinLoss(
        "stage ~ log(price / cost)", win=["Won", "<Paid>"], loss=["Lost", "Open"], price="price"
    )
    text = words(page(spec.fit(bids, seed=1)))
    assert re.search(r"Wins stage is “Won” \(\d+ rows\), “<Paid>” \(7 rows\)\.", text)
    assert re.search(r"Losses stage is “Lost” \(\d+ rows\), “Open” \(1 row\)\.", text)
    assert "lower chance of winning" in text
    assert "Each quote counts as one unit" in text
    assert not re.search("quantity|sales", text.replace("quantity= (--quantity)", ""))


def test_orders_states_exposure_weights_and_zeros(page):
    panel = pz.examples.weekly_panel(4, 5, 8).assign(n=2)
    spec = pz.Orders("orders ~ log(price)", price="price", exposure="days", weights="n")
    text = words(page(spec.fit(panel, seed=1)))
    assert "lower number of orders" in text
    assert "proportional to “days”" in text
    assert f"counts as {2 * len(panel)} rows" in text
    assert f"zero in {(panel['orders'] == 0).mean():.1%} of rows" in text


def test_time_is_explained(page):
    spec = pz.Demand("log(units) ~ log(price) + (1 | store:customer)", time="week")
    text = words(page(spec.fit(pz.examples.weekly_panel(4, 5), seed=1)))
    assert "“week” puts each unit's rows in order" in text
    assert "log(price): −1." in text


def test_choice_shows_part_worths(page, coffee_fit):
    source = page(coffee_fit)
    assert set(coffee_fit.design.terms) <= plotted(source)
    assert "480 tasks" in words(source)
    assert "brand is “none”" in words(source)


@pytest.mark.parametrize("draws", [2, 20])
@pytest.mark.filterwarnings("ignore::pricezoo.errors.ConvergenceWarning")
def test_an_unconverged_fit_says_so_first(page, stores, draws):
    with pytest.warns(pz.ConvergenceWarning):
        fit = pz.Demand(SLOPES, price="price").fit(stores, seed=1, draws=draws)
    with pytest.warns(pz.ConvergenceWarning):
        source = page(fit)
    assert words(source).startswith(fit.verdict)
    assert "<title>NOT CONVERGED" in source
    assert not re.search(r"\bnan\b", words(source))


def test_labels_stay_text(page, stores):
    stores["store"] = stores["store"].map(dict(zip(stores["store"].unique(), AWKWARD, strict=True)))
    stores["<i>$x$</i>"] = stores["units"]
    spec = pz.Demand(SLOPES.replace("units", "`<i>$x$</i>`"), price="price")
    source = page(spec.fit(stores, seed=1))
    assert not re.search("<b>|<i>", source)
    assert all(name in words(source) for name in AWKWARD)
    labels = plotted(source)
    assert set(AWKWARD[:3]) <= labels
    assert any("<i>$x$</i>" in label for label in labels)
    assert {label[-3:] for label in labels} >= {"one", "two"}
    assert max(map(len, labels)) <= 40


@pytest.mark.filterwarnings("ignore::pricezoo.errors.ConvergenceWarning")
def test_many_groups_make_a_small_page(page):
    panel = pz.examples.weekly_panel(200, 150, 2)
    spec = pz.Demand("log(units) ~ log(price) + (1 | store:customer)")
    with pytest.warns(pz.ConvergenceWarning):
        fit = spec.fit(panel, seed=1, chains=1, draws=20)
    with pytest.warns(pz.ConvergenceWarning):
        source = page(fit)
    assert len(source) < 1_000_000
    assert f"first and last 150 of {len(fit.design.factors[0].levels):,} rows" in words(source)


def test_price_levels_have_no_elasticity(page, stores):
    stores["price"] = stores["price"].round().clip(4, 6)
    text = words(page(pz.Demand("log(units) ~ C(price)", price="price").fit(stores, seed=1)))
    assert "There is no elasticity to report" in text
    assert "Levels are compared with C(price) = 4. C(price)[5]: " in text


def test_a_null_model_gives_its_average(page, stores):
    text = words(page(pz.Demand("log(units) ~ 1 + (1 | store)").fit(stores, seed=1)))
    assert "The average of log(units) is" in text


def test_only_a_fit_has_a_report(tmp_path):
    with pytest.raises(pz.InputError, match="not DataFrame"):
        pz.report(pd.DataFrame(), tmp_path / "report.html")


def test_with_a_cost_the_page_opens_with_the_price_and_never_calls_a_bound_a_peak(stores, tmp_path):
    fit = pz.Demand(SLOPES, price="price").fit(stores.query("location == 'suburban'"), seed=1)
    text = words(pz.report(fit, tmp_path / "a.html", cost=2).read_text(encoding="utf-8"))
    opening = text[: text.index("Can the fit be trusted?")]
    highest_common_price = fit.data.groupby("store")["price"].max().min()
    assert f"earns most at {highest_common_price:.2f}, which is the end of the prices" in opening
    assert "associations" in opening


def test_a_report_refuses_what_its_model_cannot_use(stores_fit, coffee_fit, tmp_path):
    with pytest.raises(pz.InputError, match="needs products="):
        pz.report(coffee_fit, tmp_path / "a.html", cost=2)
    with pytest.raises(pz.InputError, match="fit of Choice"):
        pz.report(stores_fit, tmp_path / "a.html", products=stores_fit.data)


def test_the_comparison_with_one_price_adds_up(stores_fit):
    tables = pz.report_tables(stores_fit, cost=2.2)
    text = " ".join(tables["Answer"]["sentence"])
    grouped_gain, single_gain, difference = (
        int(amount.replace(",", "")) for amount in re.findall(r"would (?:add|earn) ([\d,]+)", text)
    )
    assert grouped_gain == pytest.approx(single_gain + difference, abs=1.5)
    assert grouped_gain == round(tables["Recommended prices"]["gain"].sum())
    assert single_gain == round(pz.optimal_price(stores_fit, 2.2)["gain"].item())


def test_an_omitted_section_is_named_with_its_reason(page, stores):
    fit = pz.Demand("log(units) ~ location + (1 | store)").fit(stores, seed=1)
    with pytest.raises(pz.InputError) as error:
        pz.plots.trellis(fit)
    assert re.search(f"Omitted sections .*Trellis {error.value}", words(page(fit)))
    assert pz.report_tables(fit)["Omitted sections"].loc["Trellis", "reason"] == str(error.value)


def test_a_choice_report_names_its_omitted_sections(coffee):
    spec = pz.Choice("chosen ~ brand", respondent="respondent", task="task", population="pooled")
    omissions = pz.report_tables(spec.fit(coffee, seed=1))["Omitted sections"]["reason"]
    assert "Pooled()" in omissions["Positioning"]


def test_a_market_of_only_the_none_option_is_refused(coffee_fit):
    with pytest.raises(pz.InputError, match="only the none option"):
        pz.report_tables(
            coffee_fit,
            cost=1,
            products=pd.DataFrame({"brand": ["none"], "organic": None, "price": None}),
        )


def test_dummy_columns_and_an_undeclared_none_option_are_pointed_out(coffee, coffee_fit):
    brands = pd.get_dummies(coffee["brand"], dtype=int).drop(columns="none")
    table = coffee.join(brands)
    table.loc[table["brand"] == "none", ["organic", "price"]] = 0
    formula, keys = (
        f"chosen ~ {' + '.join(brands)} + organic + price",
        ("respondent", "task", "price"),
    )
    fit = pz.Choice(formula, population="pooled", **{key: key for key in keys}).fit(table, seed=1)
    text, tidy = (
        " ".join(pz.report_tables(own)["Answer"]["sentence"]) for own in (fit, coffee_fit)
    )
    assert f"Some of {', '.join(brands)} never appear together" in text
    assert "A price of 0, in 480 rows, counts as a free product" in text
    assert re.search("whose price is 4; .*with organic", tidy)
    assert not re.search("together|free", tidy)


@pytest.mark.parametrize(
    ("term", "against"),
    [("C(location, 'urban')", "= urban"), ("S(location)", "the average level of S")],
)
def test_the_baseline_follows_the_contrast(stores, term, against):
    fit = pz.Demand(f"log(units) ~ {term}").fit(stores, seed=1)
    assert against in " ".join(pz.report_tables(fit)["Answer"]["sentence"])


def test_bids_that_mostly_end_at_a_bound_get_no_headline_figure():
    # At this lower cost, the true margin peaks well inside the markups that were quoted.
    bids = pz.examples.bids(40).eval("spent = 0.7 * cost")
    spec = pz.WinLoss("stage ~ log(price / cost)", win="Won", price="price")
    unmoved = bids.assign(stage=bids["stage"].sample(frac=1, random_state=0).to_numpy())
    usual, flat = (
        pz.report_tables(spec.fit(own, seed=1), cost="spent")["Answer"]["sentence"][2]
        for own in (bids, unmoved)
    )
    assert "the best bid is typically" in usual
    assert "no bid can be recommended" in flat
