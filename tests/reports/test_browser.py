"""The report in a real browser."""

import shutil

import pytest

import pricezoo as pz


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("this test needs Chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def opened(browser, tmp_path):
    """Open a report, and fail on any console message, script error or request for more."""
    troubles = []

    def open_report(fit, width=1200, **options):
        address = pz.report(fit, tmp_path / "report.html", **options).as_uri()
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", troubles.append)
        page.on("request", lambda asked: asked.url == address or troubles.append(asked.url))
        page.goto(address)
        return page

    yield open_report
    assert troubles == []


def figures(page):
    return [float(text.replace(",", "")) for text in page.locator(".card strong").all_inner_texts()]


def test_the_slider_moves_through_the_price_changes(opened, stores_fit):
    page = opened(stores_fit, cost=2)
    assert "as today" in page.inner_text("#price")
    page.select_option("#subject", "store Station")
    page.locator("#slider").press("End")
    change = float(page.inner_text("#price").split("(")[1].rstrip("%)")) / 100
    expected = pz.price_change(stores_fit, change, cost=2, by="store").loc["Station", "new"]
    assert change > 0
    assert figures(page) == pytest.approx(expected.tolist(), rel=0.005)
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")


def test_a_phone_needs_no_sideways_scrolling_and_labels_stay_text(opened, coffee_fit):
    name = "</script><img src=x onerror=alert(1)> " + "long " * 40
    market = coffee_fit.data.head(2).set_axis([name, "rival"])
    page = opened(coffee_fit, 360, products=market)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("subjects[0].name") == name
    share = 100 * pz.shares(coffee_fit, market)["mean"].iloc[0]
    assert figures(page)[0] == pytest.approx(share, abs=0.3)


def test_the_recommended_prices_fit_a_printed_page(opened, stores_fit):
    page = opened(stores_fit, 718, cost=2)
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") == 718  # A4, within margins.
