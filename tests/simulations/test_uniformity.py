"""The test of uniformity has the error rates that it states."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from pricezoo.simulations.calibration import Calibration
from pricezoo.simulations.replicates import DRAWS, Replicate, ranks_of
from pricezoo.simulations.uniformity import band, counts_below, detectable, uniformity_p_value


def conjugate_ranks(rng, shape, bias=0.0, width=1.0):
    """Rank the mean of one normal observation, under a standard normal prior, in its posterior."""
    truth = rng.standard_normal(shape)
    observed = rng.normal(truth)
    draws = observed / 2 + 0.5**0.5 * rng.normal(bias, width, (DRAWS, *shape))
    return ranks_of(truth, draws, rng)


def study_of(ranks, rate):
    zeros = [0.0] * ranks.shape[1]
    known = {"digest": "", "rejected": 0, "truths": zeros, "widths": zeros}
    rows = ({f"q{k}": rank for k, rank in enumerate(row)} for row in ranks.tolist())
    return Calibration([Replicate(number=n, ranks=r, **known) for n, r in enumerate(rows)], 0, rate)


def leaves(ranks, inside):
    return not inside[np.arange(DRAWS), counts_below(ranks, DRAWS + 1)].all()


def test_the_p_value_equals_an_enumeration_of_all_ranks():
    every = np.array(list(product(range(4), repeat=6)))
    below = (every[..., None] <= np.arange(3)).sum(axis=1)
    binomial = stats.binom(6, [0.25, 0.5, 0.75])
    extreme = np.minimum(binomial.cdf(below), binomial.sf(below - 1)).min(axis=1)
    for place in (0, 27, 1000, 2345):
        expected = np.mean(extreme <= extreme[place] * (1 + 1e-9))
        assert uniformity_p_value(every[place], 4) == pytest.approx(expected)


def test_an_exact_sampler_raises_false_alarms_at_the_stated_rate():
    rng, inside, alarms = np.random.default_rng(1), band(50, DRAWS + 1, 0.01 / 3), 0
    for _ in range(20_000):
        ranks = conjugate_ranks(rng, (50, 3))
        if any(leaves(own, inside) for own in ranks.T):
            alarms += 1
            assert not study_of(ranks, 0.01).passed
    assert alarms == pytest.approx(200, abs=3.3 * 200**0.5)


def test_the_verdict_is_the_bands():
    rng, inside, verdicts = np.random.default_rng(2), band(50, DRAWS + 1, 0.01), []
    for _ in range(100):
        ranks = conjugate_ranks(rng, (50, 1), bias=0.45)
        verdicts.append(study_of(ranks, 0.01).passed)
        assert verdicts[-1] != leaves(ranks[:, 0], inside)
    assert 10 < sum(verdicts) < 90


def test_the_detectable_errors_are_found_four_times_in_five():
    rng, inside = np.random.default_rng(3), band(200, DRAWS + 1, 0.001)
    bias, narrowing = detectable(200, DRAWS + 1, 0.001)
    for fault in ({"bias": bias}, {"width": 1 - narrowing}):
        found = [leaves(conjugate_ranks(rng, (200,), **fault), inside) for _ in range(1000)]
        assert np.mean(found) == pytest.approx(0.8, abs=0.045)


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ({"bias": 0.5}, "biased high"),
        ({"bias": -0.5}, "biased low"),
        ({"width": 0.6}, "too narrow"),
        ({"width": 1.7}, "too wide"),
    ],
)
def test_a_failure_is_named(fault, kind):
    result = study_of(conjugate_ranks(np.random.default_rng(4), (400, 1), **fault), 0.01)
    assert f"The posterior of q0 is {kind}" in str(result)
    for column, size in fault.items():
        assert result.table[column].item() == pytest.approx(size, rel=0.25)


def test_ties_are_broken_evenly():
    ranks = ranks_of(np.zeros(5000), np.zeros((DRAWS, 5000)), np.random.default_rng(5))
    assert stats.chisquare(np.bincount(ranks, minlength=DRAWS + 1)).pvalue > 0.001
