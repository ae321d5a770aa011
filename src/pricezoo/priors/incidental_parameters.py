"""A prior for the slopes of a logit that has many dummies and few rows for each.

Integrating k dummies out of a logit multiplies the profile likelihood of a slope by the product of
their standard errors, which grow with that slope. Under a wide prior, the posterior mean therefore
lies beyond maximum likelihood, which itself exaggerates: by up to a standard error at ten rows per
product. The factor is close to `(1 + curvature * theta**2) ** (k / 4)`, where `theta` is the slope
on a standardized column. Its reciprocal is a Student t density, which serves as the prior.
"""

import math

import numpy as np

from pricezoo.arrays import Flags, Floats
from pricezoo.priors.decorrelation import compute_identified_columns, find_indicator_columns
from pricezoo.priors.distributions import Prior
from pricezoo.tables.design import Design

_MIN_DUMMY_COUNT, _MIN_NU = 8, 3.0
_HALF_INFORMATION = 1.3
"""A dummy with this Fisher information counts as half of one: its prior, and separation, take the
place of its likelihood. The value was estimated from simulated tables."""
_MIN_DUMMIES_PER_ROOT_ROW = 0.25
"""Below this ratio of k to the square root of the row count, the shift is under 0.1 standard
errors."""
_MIN_ROWS_PER_DUMMY = 20
"""With fewer, maximum likelihood exaggerates a logit's slopes by over 5%."""


def describe_exaggeration(design: Design) -> str:
    """Return a caution if the design has so many dummies that a logit exaggerates its slopes."""
    if not _is_logit_with_common_dummies(design):
        return ""
    is_indicator, row_count = find_indicator_columns(design), float(design.row_weights.sum())
    dummy_count = int(is_indicator.sum())
    if is_indicator.all() or dummy_count < max(_MIN_DUMMY_COUNT, row_count / _MIN_ROWS_PER_DUMMY):
        return ""
    remedy = "Write (1 | column)" if design.family == "binary" else "Use the products' attributes"
    return (
        f"With {dummy_count:,} dummies for {row_count:,.0f} rows, a logit exaggerates its slopes, "
        f"the price effect included. {remedy} in place of the widest factor."
    )


def _is_logit_with_common_dummies(design: Design) -> bool:
    if design.family == "choice":
        return not (design.factors or design.constraints)
    return design.family == "binary" and not (design.mixture or design.classes)


def offset_incidental_parameters(
    priors: list[Prior], design: Design, basis: Floats, is_indicator: Flags
) -> list[Prior]:
    """Replace the normal priors of the slopes on `basis`, if the design's dummies call for it."""
    dummy_count, weights = int(is_indicator.sum()), design.row_weights
    min_count = max(_MIN_DUMMY_COUNT, _MIN_DUMMIES_PER_ROOT_ROW * math.sqrt(weights.sum()))
    if not _is_logit_with_common_dummies(design) or dummy_count < min_count:
        return priors
    rate = float(np.average(design.outcome == 1, weights=weights))
    information = float(weights.sum()) / dummy_count * rate * (1 - rate)
    exponent = dummy_count / 4 * information / (information + _HALF_INFORMATION)
    curvature = 2 * rate * (1 - rate) if design.family == "binary" else 2 * rate / (1 - rate)
    nu = max(2 * exponent - 1, _MIN_NU)
    column_rms = np.linalg.norm(compute_identified_columns(design, basis), axis=0)
    scales = math.sqrt((nu + 1) / (2 * exponent * curvature * nu)) / column_rms
    return [
        prior
        if is_dummy or scale >= prior.params["sigma"]
        else Prior("StudentT", nu=nu, mu=0, sigma=scale)
        for prior, scale, is_dummy in zip(priors, scales, is_indicator, strict=True)
    ]
