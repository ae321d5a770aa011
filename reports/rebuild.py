"""Rebuild the sample reports beside this file, from the specs in `models/`."""

import shutil
from pathlib import Path

import pandas as pd
from playwright.sync_api import sync_playwright

import pricezoo as pz

HERE = Path(__file__).parent
MARKET = pd.DataFrame(
    {
        "brand": ["Aroma", "Brisk", "Crema", "none"],
        "organic": [1, 0, 1, None],
        "price": [6, 5, 6.5, None],
    },
    index=["Aroma organic", "Brisk", "Crema organic", "nothing"],
)
TUTORIAL_FORMULA = "log(units) ~ log(price) + display + (log(price) | store)"
SAMPLES = {
    "demand": (pz.examples.chain_sales(), {"cost": "cost"}),
    "win_loss": (pz.examples.bids(60), {"cost": "cost"}),
    "orders": (pz.examples.weekly_panel(), {"cost": 1.0}),
    "choice": (pz.examples.coffee_conjoint(), {"cost": 3.5, "products": MARKET}),
    "scale_usage": (pz.examples.satisfaction_survey(), {}),
    "demand_classes": (pz.examples.three_segments(), {"cost": 2.5}),
    "maxdiff": (pz.examples.feature_maxdiff(), {}),
    "clusters": (pz.examples.shoppers(300), {}),
    "bass": (pz.examples.launches(), {}),
}


def photograph(page: Path) -> None:
    """Save a picture of part of a report, for the README. This needs Chromium on the PATH."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 900, "height": 840})
        tab.goto(page.resolve().as_uri())
        tab.get_by_role("heading", name="Try a price").evaluate(
            "own => scrollBy(0, own.getBoundingClientRect().top - 30)"
        )
        tab.screenshot(path=page.with_suffix(".png"))


def main() -> None:
    """Fit each model to its example table, and write its report."""
    for name, (table, options) in SAMPLES.items():
        spec = pz.read_spec(HERE.parent / "models" / f"{name}.toml")
        fit = (spec.changed(formula=TUTORIAL_FORMULA) if name == "demand" else spec).fit(
            table, seed=1
        )
        print(f"Wrote {pz.report(fit, HERE / f'{name}.html', **options)}")
    photograph(HERE / "demand.html")


if __name__ == "__main__":
    main()
