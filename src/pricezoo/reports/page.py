"""The report of a fit, or of a calibration study."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from pricezoo.decisions.sales import validate_quantity
from pricezoo.decisions.unit_costs import ProductCost
from pricezoo.errors import InputError
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.diagnostics import Criteria, least_ess
from pricezoo.inference.fit import AnyFit, Fit, kind_of
from pricezoo.inference.intervals import PROB
from pricezoo.models.bass import Bass
from pricezoo.models.choice import Choice
from pricezoo.models.clusters import Clusters
from pricezoo.models.formula_spec import FormulaSpec
from pricezoo.models.maxdiff import MaxDiff
from pricezoo.models.regression import Regression
from pricezoo.models.scale_usage import ScaleUsage
from pricezoo.models.spec import Spec, entry_for
from pricezoo.reports import reading
from pricezoo.reports.calibration_page import calibration_report, rank_exhibit
from pricezoo.reports.choice_findings import choice_findings, maxdiff_findings
from pricezoo.reports.diffusion_exhibits import diffusion_check
from pricezoo.reports.diffusion_findings import diffusion_findings
from pricezoo.reports.exhibits import Exhibit, Findings
from pricezoo.reports.predictive import predictive_check
from pricezoo.reports.prior_exhibit import prior_posterior
from pricezoo.reports.regression_findings import regression_findings
from pricezoo.reports.rendering import write_page
from pricezoo.reports.segment_exhibits import cluster_check
from pricezoo.reports.segment_findings import cluster_findings
from pricezoo.reports.survey_exhibits import answer_check
from pricezoo.reports.survey_findings import survey_findings
from pricezoo.simulations.calibration import Calibration
from pricezoo.tables import selection

_RANK_PANELS = 4


class _Parts(NamedTuple):
    """What differs between the reports of different models."""

    findings: Callable[..., Findings]
    """Takes the fit, and whichever of `cost=`, `products=` and `quantity=` were given."""
    check: Callable[[Any], Exhibit]
    reading: Callable[[Any], dict[str, str]]


_PARTS: dict[type, _Parts] = {
    Regression: _Parts(regression_findings, predictive_check, reading.of_formula),
    Choice: _Parts(choice_findings, predictive_check, reading.of_formula),
    MaxDiff: _Parts(maxdiff_findings, predictive_check, reading.of_formula),
    ScaleUsage: _Parts(survey_findings, answer_check, reading.of_survey),
    Clusters: _Parts(cluster_findings, cluster_check, reading.of_clusters),
    Bass: _Parts(diffusion_findings, diffusion_check, reading.of_launches),
}


@mark_unconverged
def report(
    fit: AnyFit | Calibration,
    path: str | Path,
    *,
    cost: ProductCost | None = None,
    products: pd.DataFrame | None = None,
    quantity: str | None = None,
    sbc: Calibration | None = None,
) -> Path:
    """Write a self-contained HTML report, and return its path.

    Parameters
    ----------
    fit
        A fit, or a result of `sbc`.
    path
        The page to write.
    cost
        The cost per unit, as a number or a column. The report then recommends prices.
    products
        For `Choice`, the market to simulate. With a cost, the first product is the one to price.
    quantity
        For `WinLoss` or `Orders`, the column of units per quote or order, if prices and costs are
        per unit. It multiplies every total.
    sbc
        A calibration of the same spec, to show with the evidence.
    """
    if isinstance(fit, Calibration):
        return calibration_report({"Study": fit}, path)
    return Report(fit, cost, products, quantity).write(path, sbc)


@mark_unconverged
def report_tables(
    fit: AnyFit,
    *,
    cost: ProductCost | None = None,
    products: pd.DataFrame | None = None,
    quantity: str | None = None,
) -> dict[str, pd.DataFrame]:
    """Return every table of a fit's report by its title, whole and unrounded."""
    return Report(fit, cost, products, quantity).tables()


def predictive_exhibit(fit: AnyFit) -> Exhibit:
    """Plot the data against simulations from the fit, in the way that suits its family."""
    if not isinstance(fit, Fit):
        raise InputError(f"predictive_check() needs a fit, not {kind_of(fit)}.")
    return entry_for(fit.spec, _PARTS).check(fit)


class Report:
    """All that a fit's report holds, worked out once."""

    def __init__(
        self,
        fit: AnyFit,
        cost: ProductCost | None,
        products: pd.DataFrame | None,
        quantity: str | None = None,
    ) -> None:
        if not isinstance(fit, Fit):
            raise InputError(f"A report needs a fit, not {kind_of(fit)}.")
        require_options(fit.spec, cost, products is not None, quantity)
        options = {"cost": cost, "products": products, "quantity": quantity}
        given = {name: value for name, value in options.items() if value is not None}
        self.fit, self.summary, self._parts = fit, fit.summary(), entry_for(fit.spec, _PARTS)
        self.found = self._parts.findings(fit, **given)
        if note := selection.note(fit.data):
            self.found.sentences.insert(
                0, f"The table was pruned. {note} {selection.caution(fit.data)}".strip()
            )
        self.evidence = [predictive_exhibit(fit), prior_posterior(fit)]

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables by title. The first holds the sentences."""
        sentences = [self.fit.verdict, *self.found.sentences]
        omissions = pd.Series(self.found.omissions, name="reason").rename_axis("section")
        return {
            "Answer": pd.DataFrame({"sentence": sentences}, range(1, len(sentences) + 1)),
            **{own.title: own.table for own in (*self.found.exhibits, *self.evidence)},
            **({"Omitted sections": omissions.to_frame()} if len(omissions) else {}),
            "Parameters": self.summary,
            "Priors": self.fit.priors.table(),
        }

    def write(self, path: str | Path, sbc: Calibration | None = None) -> Path:
        """Write the page."""
        fit, summary = self.fit, self.summary
        if sbc is not None and not getattr(sbc, "description", "").startswith(repr(fit.spec)):
            raise InputError("sbc= takes a result of pz.sbc for the same spec as the fit's.")
        return write_page(
            "fit.html",
            path,
            fit=fit,
            found=self.found,
            evidence=self.evidence,
            sbc=sbc,
            ranks=sbc and rank_exhibit(sbc, _RANK_PANELS),
            reading=self._parts.reading(fit),
            summary=summary,
            r_hat=summary["r_hat"].max(),
            ess=least_ess(summary).min(),
            judged=summary.notna().all(axis=None),
            criteria=Criteria(),
            priors=fit.priors.table(),
            prob=f"{PROB:.0%}",
        )


def require_options(
    spec: Spec, cost: ProductCost | None, has_products: bool, quantity: str | None = None
) -> None:
    """Refuse what a report of this model cannot use. That needs no fit."""
    if has_products and (not isinstance(spec, Choice) or isinstance(spec, MaxDiff)):
        raise InputError("products= (--products) is for a fit of Choice.")
    validate_quantity(spec, quantity)
    if quantity is not None and getattr(spec, "price", None) is None:
        raise InputError("quantity= needs the price column. Name it with price= in the spec.")
    if cost is None:
        return
    if not isinstance(spec, FormulaSpec):
        raise InputError(f"A {type(spec).__name__} fit has no prices, so its report takes no cost.")
    if spec.price is None:
        raise InputError("A cost needs the price column. Name it with price= in the spec.")
    if isinstance(spec, Choice) and not has_products:
        raise InputError(
            "With a cost, a Choice report needs products= (--products): yours, then its rivals."
        )
