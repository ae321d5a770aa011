"""The pictures of how a choice study went: counts, held-out tasks and respondents' consistency."""

import numpy as np
import pandas as pd

from pricezoo.checks import consistency, counting
from pricezoo.checks.holdout import holdout
from pricezoo.decisions import best_worst
from pricezoo.decisions.audience import require_choice
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.reports import charts
from pricezoo.reports.exhibits import MEANS, Exhibit

_MOST_ROWS = 120


def held_out(fit: FormulaFit) -> Exhibit:
    """Tabulate the scores on the held-out tasks."""
    caption = (
        "These tasks were not fitted. “log_score” is the average log chance given to the answers, "
        "and “hit_rate” the share of tasks in which the likeliest alternative was chosen; higher "
        "is better. The errors are mean absolute gaps between predicted and actual shares. "
        "“chance” scores guessing, and “pooled” one set of part-worths for everyone."
    )
    return Exhibit("Held-out tasks", caption, None, holdout(fit))


def root_likelihood(fit: FormulaFit) -> Exhibit:
    """Plot the respondents' root likelihoods, against the cut-off for random answering."""
    table = consistency.root_likelihood(fit)
    caption = (
        "Root likelihood is the typical chance that a respondent's own part-worths give to their "
        "picks. 95% of simulated people who answer at random stay left of the dashed line, and so "
        f"do {table['flagged'].sum():,} of these {len(table):,} respondents. They are kept in the "
        "fit. With few tasks many careful people are among them, so a flag is no proof."
    )
    if np.ptp(table["cutoff"]):
        caption += " The line is for the usual number of tasks; the table has each one's own."
    figure = charts.histogram(table["rlh"], "root likelihood", table["cutoff"].median())
    return Exhibit("Who may have answered at random", caption, figure, table.sort_values("rlh"))


def counts(fit: FormulaFit) -> Exhibit:
    """Tabulate how often each level was chosen."""
    table = counting.counts(require_choice(fit, "counts"), pd.concat([fit.data, fit.held_out]))
    caption = "How often each level was shown and picked. No model enters these."
    return Exhibit("Counts by level", caption, None, table)


def item_scores(fit: FormulaFit) -> Exhibit:
    """Plot the items' scores, sorted."""
    table = best_worst.item_scores(fit).sort_values("mean", ascending=False)
    caption = (
        "The scores sum to 100. An item with twice the score is picked as best twice as often, "
        f"among average items. The dashed line is the average. {MEANS}"
    )
    figure = charts.intervals(table.head(_MOST_ROWS), "score", reference=100 / len(table))
    return Exhibit("Item scores", caption, figure, table)
