"""An overrelaxed covariance keeps its inverse Wishart distribution."""

import numpy as np
import pytest
from scipy import stats

from pricezoo.inference.structured.kernels.compiling import entry
from pricezoo.inference.structured.kernels.conjugate import overrelaxed_root

SCATTER = np.array([[4.0, 1.0, -1.0], [1.0, 2.0, 0.5], [-1.0, 0.5, 9.0]])


@entry
def change(degrees, scatter, rng):
    return overrelaxed_root(degrees, scatter, rng)


@pytest.mark.parametrize("degrees", [33.0, 900.0])
def test_exact_draws_stay_exact_and_cross_to_the_other_side(degrees):
    rng, exact = np.random.default_rng(0), stats.invwishart(degrees, SCATTER)
    before = exact.rvs(20_000, rng)
    roots = np.linalg.cholesky(before)
    for _ in range(3):
        whitening = np.linalg.inv(roots)
        roots = roots @ [change(degrees, own, rng) for own in whitening @ SCATTER @ whitening.mT]
    after = roots @ roots.mT
    for along in ([1, 0, 0], [0, 0, 1], [1, -2, 1]):
        law = stats.invgamma((degrees - 2) / 2, scale=along @ SCATTER @ along / 2)
        old, new = (law.cdf(along @ own @ along) for own in (before, after))
        assert stats.kstest(new, "uniform").pvalue > 0.001
        assert np.corrcoef(old, new)[0, 1] < -0.4
