"""The price level that each respondent was shown, as a covariate of the part-worths.

Against a none option, the level of a task's prices affects the choice. If respondents are shown
prices near what they usually pay, that level is correlated with their none constant and masks
their response to price. A covariate for the level leaves only price differences within a
respondent's own tasks to identify the price coefficient.
"""

import numpy as np
from scipy.special import fdtrc

from pricezoo.arrays import Floats, Ints
from pricezoo.tables.basis import project
from pricezoo.tables.price_level_encoding import PriceLevelEncoding
from pricezoo.tables.sums import compute_group_means

_SIGNIFICANCE_LEVEL = 1e-6
"""A randomized design, whose respondents' mean prices differ only by chance, gets no covariate."""


def learn_respondent_price_level(
    x: Floats, respondent_index: Ints, column: int, label: str, covariates: Floats
) -> PriceLevelEncoding | None:
    """Define the covariate, if the respondents' price levels differ and are not `covariates`.

    Parameters
    ----------
    x, respondent_index
        The products' rows of the design matrix, with 1 in the none option's column, and their
        respondents.
    column, label
        The index and the name of the price column.
    covariates
        The other covariates, shape (respondent, covariate).
    """
    counts = np.bincount(respondent_index, minlength=len(covariates))
    means = compute_group_means(x[:, [column]], respondent_index, group_count=len(counts))[:, 0]
    between_df, within_df = len(counts) - 1, len(x) - len(counts)
    levels = means - means.mean()
    within_variance = ((x[:, column] - means[respondent_index]) ** 2).sum() / max(within_df, 1)
    mean_square = counts @ levels**2 / max(between_df, 1)
    if not (within_variance > 0 and counts.all()):
        return None
    is_random = (
        not fdtrc(between_df, within_df, mean_square / within_variance) < _SIGNIFICANCE_LEVEL
    )
    if is_random or project(np.c_[np.ones(len(levels)), covariates], levels[:, None])[1][0]:
        return None
    weights = np.eye(x.shape[1])[column] - means.mean() * np.eye(x.shape[1])[-1]
    return PriceLevelEncoding(
        labels=[f"price_level({label})"],
        values=[levels.tolist()],
        weights=[weights.tolist()],
        noise_ratios=[float(counts.mean() * within_variance / (mean_square - within_variance))],
    )
