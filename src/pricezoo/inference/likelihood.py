"""The fitted rows' log likelihood, where rows may depend on each other."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats, Ints
from pricezoo.inference.prediction import Posterior
from pricezoo.models.formula_spec import FormulaSpec, Predictor
from pricezoo.tables.design import Design
from pricezoo.tables.series import Series


def pointwise(
    spec: FormulaSpec, posterior: Posterior, *, given_later: bool = False
) -> Iterator[tuple[Ints, Floats]]:
    """Yield the numbers of some observations, and their unweighted log likelihood by draw.

    With autocorrelated residuals a row's is conditional on the row before, so that the sum is the
    joint log likelihood. Leaving one row out needs it `given_later` rows too.
    """
    design = posterior.design
    sides = [design.series] if design.series else []
    sides += [side.backwards() for side in sides if given_later]
    for batch in posterior.batches(design.rows):
        predictor = posterior.predictor(design.rows, batch)
        if sides:
            predictor = _given_neighbours(posterior, predictor, batch, sides)
        which = batch if design.rows.task is None else pd.unique(design.rows.task[batch])
        yield which, spec.log_likelihood(predictor, design.outcome[batch])


def iterate_forecast_log_likelihood(
    spec: FormulaSpec, posterior: Posterior, new_design: Design, origin: Ints, gap: Floats
) -> Iterator[tuple[Ints, Floats]]:
    """Yield indices of new rows and their log likelihood by draw, under AR(1) residuals.

    Each row is conditional on the fitted row `origin`, `gap` periods earlier, and on no other new
    row. A row whose `gap` is 0 gets the stationary distribution.
    """
    fitted_design = posterior.design
    for batch in posterior.batches(new_design.rows):
        predictor = posterior.predictor(new_design.rows, batch)
        fitted_mean = posterior.predictor(fitted_design.rows, origin[batch]).eta
        residual = fitted_design.outcome[origin[batch], None] - fitted_mean
        gaps, gap_index = np.unique(gap[batch], return_inverse=True)
        # The real part extends a negative rho to a fraction of a period.
        powers = (posterior["rho"].astype(complex) ** gaps[:, None]).real
        autocorrelation = (powers * (gaps[:, None] > 0))[gap_index]
        forecast = replace(
            predictor,
            eta=predictor.eta + autocorrelation * residual,
            sigma=predictor.sigma * np.sqrt(1 - autocorrelation**2),
        )
        yield batch, spec.log_likelihood(forecast, new_design.outcome[batch])


def _given_neighbours(
    posterior: Posterior, predictor: Predictor, batch: Ints, sides: list[Series]
) -> Predictor:
    design = posterior.design
    pull, precision = np.zeros_like(predictor.eta), np.ones_like(predictor.eta)
    for side in sides:
        neighbour, gap = side.previous[batch], side.gap[batch]
        gaps, which = np.unique(gap, return_inverse=True)
        carried = ((gaps[:, None] > 0) * posterior["rho"] ** gaps[:, None])[which]
        residual = design.outcome[neighbour, None] - posterior.predictor(design.rows, neighbour).eta
        pull += carried * residual / (1 - carried**2)
        precision += carried**2 / (1 - carried**2)
    shifted = predictor.eta + pull / precision
    return replace(predictor, eta=shifted, sigma=predictor.sigma / np.sqrt(precision))
