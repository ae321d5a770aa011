"""How the model read the table, in words, so that a reader can catch a wrong setting."""

from functools import singledispatch

import pandas as pd

from pricezoo.decisions.ratings import raw_table
from pricezoo.errors import counted, listing
from pricezoo.inference.cluster_fit import ClusterFit
from pricezoo.inference.diffusion_fit import DiffusionFit
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.survey_fit import SurveyFit
from pricezoo.models.choice import Choice
from pricezoo.models.demand import Demand
from pricezoo.models.formula_spec import FormulaSpec
from pricezoo.models.orders import Orders
from pricezoo.models.regression import Regression
from pricezoo.models.segmenting import ROW_ID
from pricezoo.models.win_loss import WinLoss
from pricezoo.tables import selection
from pricezoo.tables.columns import spelling
from pricezoo.tables.orderings import DIRECTIONS, Ordering

_MOST_VALUES = 20
_DISPERSIONS = {
    "lognormal": "Poisson, with a lognormal effect for each row.",
    "negative_binomial": "Negative binomial.",
    "none": "Plain Poisson. If counts vary more than that, every interval here is too narrow.",
}


def of_formula(fit: FormulaFit) -> dict[str, str]:
    """Say what was fitted, and what each option that is in use means, by heading."""
    notes = {"Data": _size(fit)}
    if note := selection.note(fit.data):
        notes["Pruning"] = note
    notes |= _options(fit.spec, fit)
    if fit.design.classes:
        [factor] = fit.design.factors
        unit = "row, since the formula names no unit," if factor.name == ROW_ID else factor.name
        own = [*factor.terms, *["the residual scale"] * fit.design.scaled_classes]
        notes["Classes"] = (
            f"Each {unit} is in one class. These differ by class: {listing(own, _MOST_VALUES)}. "
            "Classes are numbered from the largest."
        )
    return notes


@singledispatch
def _options(spec: FormulaSpec, fit: FormulaFit) -> dict[str, str]:
    """Explain the options of one model."""
    return {}


@_options.register
def _of_regression(spec: Regression, fit: FormulaFit) -> dict[str, str]:
    if spec.weights in (None, selection.WEIGHT):
        return {}
    return {
        "Weights": f"“{spec.weights}” is a frequency: a row of weight 3 counts as three identical "
        f"rows. The table counts as {fit.design.row_weights.sum():,.10g} rows in all."
    }


@_options.register
def _of_demand(spec: Demand, fit: FormulaFit) -> dict[str, str]:
    notes = _of_regression(spec, fit)
    if spec.truncated_below is not None:
        notes["Truncation"] = (
            f"Rows that sold under {spec.truncated_below:,.10g} are taken to be missing. Results "
            "describe all rows, so fitted lines pass below the lowest points."
        )
    if spec.floor and spec.floor.censored:
        piled = counted(int((fit.design.outcome <= spec.floor.value).sum()), "row")
        notes["Censoring"] = (
            f"Sales of {spec.censored_below:,.10g} or less, in {piled}, say only that demand was "
            "no higher. Coefficients describe that demand, and predictions the recorded sales."
        )
    if spec.time:
        notes["Time"] = (
            f"“{spec.time}” puts each unit's rows in order. Residuals one period apart have the "
            f"correlation rho, estimated at {fit.posterior['rho'].mean():.2f}; k periods apart, "
            "rho to the power k. A period is the largest step that divides every gap."
        )
    if spec.noise_by:
        notes["Noise"] = f"Each level of “{spec.noise_by}” has its own residual scale."
    return notes


@_options.register
def _of_win_loss(spec: WinLoss, fit: FormulaFit) -> dict[str, str]:
    notes, values = {}, fit.data[spec.response.label].map(spelling)
    for heading, outcome in (("Wins", 1), ("Losses", 0)):
        counts = values[fit.design.outcome == outcome].astype(str).value_counts()
        named = (f"“{value}” ({counted(count, 'row')})" for value, count in counts.items())
        notes[heading] = f"{spec.response.label} is {listing(named, _MOST_VALUES)}."
    return notes | _of_regression(spec, fit)


@_options.register
def _of_orders(spec: Orders, fit: FormulaFit) -> dict[str, str]:
    notes = _of_regression(spec, fit) | {"Counts": _DISPERSIONS[spec.dispersion]}
    if "Weights" in notes and spec.dispersion == "lognormal":
        notes["Weights"] += " Rows were repeated by their weights before they were counted."
    if spec.exposure:
        notes["Exposure"] = (
            f"The expected count is proportional to “{spec.exposure}”, so the coefficients "
            "describe the count per unit of it."
        )
    return notes


@_options.register
def _of_choice(spec: Choice, fit: FormulaFit) -> dict[str, str]:
    notes, task, outcome = {}, fit.design.rows.task, fit.design.outcome
    assert task is not None
    if spec.dual_response:
        asked = int((~spec.priced_rows(fit.data)).sum())
        notes["Dual response"] = (
            f"“{spec.dual_response}” says whether the chosen product would be bought. It "
            f"would not in {(outcome < 0).sum():,} of the {counted(asked, 'task')} that have an "
            "answer there. Each such task has one more row, for buying nothing."
        )
    elif spec.none:
        [(column, value)] = spec.none.items()
        notes["None"] = f"Rows where {column} is “{value}” mean buying nothing."
    if spec.optional:
        notes["Empty cells"] = f"In {listing(spec.optional)}, they count as the average level."
    if spec.constraints:
        rules = (f"{name}: {_ordering(own)}" for name, own in spec.constraints.items())
        notes["Constraints"] = f"For every respondent, {'; '.join(rules)}."
    if spec.weights:
        notes["Weights"] = f"Averages and shares weight the respondents by “{spec.weights}”."
    if len(fit.held_out):
        held = spec.table.answers.number(fit.held_out).max() + 1
        notes["Held out"] = f"{counted(int(held), 'more task')}, only to test the fit on."
    return notes


def _ordering(given: Ordering) -> str:
    if isinstance(given, str):
        return "more is better" if DIRECTIONS[given] > 0 else "less is better"
    return ", and ".join(" < ".join(map(str, chain)) for chain in given)


def _size(fit: FormulaFit) -> str:
    sizes = [counted(len(fit.data), "row")]
    if (task := fit.design.rows.task) is not None:
        sizes.append(counted(int(task.max()) + 1, "task"))
    sizes += [f"{len(factor.levels):,} levels of {factor.name}" for factor in fit.design.factors]
    dropped = fit.record.rows_dropped
    left_out = f"{counted(dropped, 'row')} {fit.spec.left_out_reason}" if dropped else "none"
    return f"{', '.join(sizes)}. Left out: {left_out}."


def of_clusters(fit: ClusterFit) -> dict[str, str]:
    """Say what was clustered."""
    return {"Data": f"{counted(len(fit.data), 'row')}, each a unit. Left out: none."}


def of_launches(fit: DiffusionFit) -> dict[str, str]:
    """Say when each product was launched, and how its sales scatter."""
    design, early = fit.design, fit.record.rows_dropped
    starts = pd.Index(design.calendar.times(design.launched)).astype(str)
    launches = (f"{name} at {start}" for name, start in zip(design.names, starts, strict=True))
    return {
        "Data": f"{counted(len(fit.data), 'row')} of {counted(len(design.names), 'product')}. Left "
        f"out: {counted(early, 'row') + ' before a first sale' if early else 'none'}.",
        "Launch": f"{listing(launches, _MOST_VALUES)}: that is period 1.",
        "Noise": "Negative binomial, since the sales are whole numbers."
        if design.counted
        else "Gamma, in proportion to the curve, since the sales have fractions.",
    }


def of_survey(fit: SurveyFit) -> dict[str, str]:
    """Say how the scale and the empty cells were read."""
    survey = fit.design
    raw, blank = raw_table(survey), int((~survey.answered).sum())
    alike = int(((raw.max(axis=1) == raw.min(axis=1)) & (raw.count(axis=1) > 1)).sum())
    points = zip(survey.points, survey.values, strict=True)
    return {
        "Data": f"{counted(len(raw), 'respondent')} and {counted(len(survey.outcome), 'answer')}. "
        f"Those who gave one answer throughout are kept: {alike:,}.",
        "Scale": ", ".join(f"{p}" if p == value else f"“{p}” = {value:g}" for p, value in points),
        "No answer": f"{counted(blank, 'cell')}, taken to say nothing about the missing rating.",
    }
