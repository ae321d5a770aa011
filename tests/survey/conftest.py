import numpy as np
import pandas as pd
import pytest

import pricezoo as pz

ITEMS = ["overall", "quality", "range", "value", "support", "delivery", "wait"]


@pytest.fixture(scope="session")
def survey_fit():
    spec = pz.ScaleUsage(ITEMS, points=10, respondent="customer")
    return spec.fit(pz.examples.satisfaction_survey(), seed=1)


@pytest.fixture
def simulate():
    """Return a function that gives a survey on 7 points, and its true corrected scores."""

    def draw(seed, respondents=400, items=8, corr=0.25):
        rng = np.random.default_rng(seed)
        cov = (1 - corr) * np.eye(items) + corr
        own, mean = rng.multivariate_normal([0] * items, cov, respondents), rng.uniform(3, 5, items)
        shift, scale = (
            rng.normal(0, 1, (respondents, 1)),
            rng.lognormal(0.2, 0.2**0.5, (respondents, 1)),
        )
        answers = np.rint(mean + shift + scale * own).clip(1, 7)
        return pd.DataFrame(answers).add_prefix("q"), mean + own

    return draw
