"""The standard basis: coordinates for coefficients that do not depend on units or level order.

Default priors are stated for a design whose numbers are centred and scaled and whose factors have
orthonormal contrasts. That design is `x @ basis`, so the user's coefficients are `basis @ theirs`.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from pricezoo.arrays import Floats
from pricezoo.errors import InputError, listing
from pricezoo.tables.coding import Coding
from pricezoo.tables.expressions import Part
from pricezoo.tables.formula import Terms
from pricezoo.tables.matrix import Encoder, expand

_EXACT = 1e-7
"""A column counts as a combination of others when they reproduce it to this relative error."""


def project(x: Floats, targets: Floats) -> tuple[Floats, list[bool]]:
    """Regress each target column on `x`, and say which of them `x` reproduces exactly."""
    norms = np.linalg.norm(x, axis=0)
    weights = np.linalg.lstsq(x / norms, targets)[0]
    sizes = np.linalg.norm(targets, axis=0)
    weights[np.abs(weights) < 1e-3 * _EXACT * sizes] = 0
    weights /= norms[:, None]
    return weights, list(np.linalg.norm(x @ weights - targets, axis=0) <= _EXACT * sizes)


def require_full_rank(x: Floats, labels: list[str]) -> None:
    """Refuse a design in which the data cannot tell some coefficients apart."""
    if repeated := {label for label in labels if labels.count(label) > 1}:
        raise InputError(f"Two terms are both called {repeated.pop()!r}. Rename a column.")
    norms = np.linalg.norm(x, axis=0)
    triangle = np.linalg.qr(x / np.where(norms > 0, norms, 1), mode="r")
    for place, label in enumerate(labels):
        if place == len(x):
            raise InputError(f"{len(x)} rows cannot determine {len(labels)} coefficients.")
        if abs(triangle[place, place]) > _EXACT:
            continue
        if np.ptp(x[:, place]) <= _EXACT * np.abs(x[:, place]).max():
            raise InputError(
                f"{label!r} never varies, so the data say nothing about its effect. Remove the "
                "term, or add rows in which it differs."
            )
        weights = np.linalg.solve(triangle[:place, :place], triangle[:place, place])
        twins = [repr(labels[other]) for other in np.flatnonzero(np.abs(weights) > 1e-5)]
        raise InputError(
            f"{label!r} is an exact combination of {listing(twins)}, so their effects cannot be "
            "told apart. Remove one of these terms."
        )


def standard_basis(
    terms: Terms,
    coding: Coding,
    table: pd.DataFrame,
    identified: Callable[[Floats], Floats] = lambda x: x,
    deviation: Callable[[Floats], float] = lambda values: float(values.std()),
) -> Floats:
    """Return the basis of a design of full rank.

    `identified` maps an expanded matrix to what the likelihood sees of it, and `deviation`
    measures the variation in a predictor that the likelihood sees.
    """

    def design(encoder: Encoder | None) -> Floats:
        return identified(expand(terms, coding, table, encoder).values)

    x = design(None)
    basis, exact = project(x, design(_standard_encoder(coding, table, deviation, centred=True)))
    if not all(exact):  # Centring would add a term that the formula leaves out.
        scaled, _ = project(x, design(_standard_encoder(coding, table, deviation, centred=False)))
        basis = np.where(exact, basis, scaled)
    return basis


def _standard_encoder(
    coding: Coding, table: pd.DataFrame, deviation: Callable[[Floats], float], *, centred: bool
) -> Encoder:
    def encode(part: Part, every_level: bool) -> dict[str, Floats]:
        if part.label in coding.levels:
            by_name = np.argsort(np.argsort([str(level) for level in coding.levels[part.label]]))
            # Two levels come out as -1 and 1, just as a 0/1 column does.
            contrasts = np.eye(len(by_name)) if every_level else -helmert(len(by_name)).T * 2**0.5
            values = coding.contrasted(part, table, contrasts[by_name])
        else:
            numbers = coding.values(part, table)
            # Half the smallest step stops a rare indicator from getting a huge prior.
            steps = np.diff(np.unique(numbers))
            scale = np.maximum(deviation(numbers), steps.min() / 2) if len(steps) else numbers[0]
            values = numbers[:, None] / scale
        if centred and not (every_level and part.label in coding.levels) and np.ptp(values):
            values = values - values.mean(axis=0)
        return {f"{part.label}[{place}]": column for place, column in enumerate(values.T)}

    return encode
