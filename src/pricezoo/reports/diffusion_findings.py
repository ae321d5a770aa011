"""What a report says about new products."""

import pandas as pd

from pricezoo.decisions import diffusion
from pricezoo.inference.diffusion_fit import DiffusionFit
from pricezoo.reports.diffusion_exhibits import forecast
from pricezoo.reports.exhibits import MEDIANS, Exhibit, Findings, amount, estimate

_MOST_NAMED = 5


def diffusion_findings(fit: DiffusionFit) -> Findings:
    """Work out everything that the report shows of the posterior."""
    found, table = Findings("Bass diffusion", fit.spec.sales), diffusion.outlook(fit)
    table = table.assign(
        **{name: table[name].astype(str) for name in table.select_dtypes("datetime")}
    )
    table.insert(0, "identified", table.pop("identified"))
    if fit.caution:
        remedy = " An outside estimate, as a prior on market_size, helps."
        found.sentences.append(fit.caution + remedy * (not fit.identified.all()))
    largest = table.nlargest(_MOST_NAMED, "sold")
    found.sentences += [_sentence(fit, name, row) for name, row in largest.iterrows()]
    found.sentences.append(
        "The model counts first purchases only. Repeat purchases, seasons, price changes and "
        "successors are not in it, and a running total given as sales would look like growth."
    )
    caption = f"Where “identified” is false, these follow the priors. {MEDIANS}"
    found.exhibits += [forecast(fit), Exhibit("Market size and peak", caption, None, table)]
    return found


def _sentence(fit: DiffusionFit, name: object, row: pd.Series) -> str:
    whose = f"For “{name}”, the" if fit.spec.product else "The"
    when, early, late = row[["peak", "peak_lower", "peak_upper"]]
    verb = "peaked" if row["identified"] else "may peak"
    return (
        f"{whose} market is {'' if row['identified'] else 'perhaps '}"
        f"{estimate(row, '.4g', 'market_size')}, against {amount(row['sold'])} sold so far. "
        f"Sales {verb} at {fit.spec.time} {when} ({early} to {late})."
    )
