"""Calibration replicates per CPU second beside simuk, and whether the two agree."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import simuk
import typer

import pricezoo as pz
from pricezoo.arrays import Floats
from pricezoo.inference.runs import Monitor, Request
from pricezoo.inference.samplers import make_sampler
from pricezoo.simulations.replicates import DRAWS
from pricezoo.simulations.uniformity import uniformity_p_value

SPEC = pz.Demand("log(units) ~ log(price) + (1 | store)")
TABLE = pz.examples.weekly_panel(stores=12, customers=1, weeks=6)
_TARGET, _LEAST_AGREEMENT = 20, 0.98
_COMPARED = ("coef", "store_sd", "sigma")


class _Recording(simuk.SBC):
    """Keeps each simulated outcome, so that pricezoo can fit the same ones."""

    outcomes: list[Floats]

    def _get_posterior_samples(self, replicated_data: dict[str, Floats]) -> object:
        self.outcomes.append(replicated_data["outcome"])
        return super()._get_posterior_samples(replicated_data)


def _paired_quantiles(peer: _Recording) -> Floats:
    """Return the truth's posterior quantile by replicate, sampler and parameter."""
    design = SPEC.design(TABLE)
    sampler = make_sampler(SPEC, design, SPEC.priors_for(design), None, Monitor())
    found = []
    for place, (outcome, theirs) in enumerate(zip(peer.outcomes, peer.posteriors, strict=True)):
        truth = peer.ref_params.isel(sample=place, drop=True)
        ours = sampler.sample(outcome, Request(place), Monitor()).population
        found.append(
            [
                np.hstack([(own[name] < truth[name]).mean(dims) for name in _COMPARED])
                for own, dims in ((theirs, "sample"), (ours, ["chain", "draw"]))
            ]
        )
    return np.array(found)


def main(replicates: int = 40) -> None:
    """Print both rates, and exit with 1 if the ratio or the agreement falls short."""
    # simuk gets its fastest sampler, and chains as short as pricezoo's first attempt.
    options = {"chains": 2, "draws": 400, "tune": 400, "cores": 1, "nuts_sampler": "nutpie"}
    options |= {"progressbar": False, "compute_convergence_checks": False}
    peer = _Recording(
        SPEC.build(TABLE),
        num_simulations=replicates,
        sample_kwargs=options,
        seed=1,
        progress_bar=False,
    )
    peer.outcomes = []
    SPEC.fit(TABLE, seed=1, progress=False)  # Fills the cache of compiled kernels.
    started = time.process_time()
    peer.run_simulations()
    between = time.process_time()
    with ThreadPoolExecutor(1) as pool:  # In this process, whose CPU time is what is counted.
        result = pz.sbc(SPEC, TABLE, replicates=replicates, seed=1, executor=pool, progress=False)
    passed = result.passed
    rates = replicates / (between - started), replicates / (time.process_time() - between)
    quantiles = _paired_quantiles(peer)
    agreement = np.corrcoef(quantiles[:, 0].ravel(), quantiles[:, 1].ravel())[0, 1]
    ranks = np.minimum(quantiles[:, 0] * (DRAWS + 1), DRAWS).astype(int)
    p_value = min(uniformity_p_value(own, DRAWS + 1) for own in ranks.T) * ranks.shape[1]
    figures = {
        "simuk, replicates per CPU s": round(rates[0], 3),
        "pricezoo, replicates per CPU s": round(rates[1], 1),
        "ratio": round(rates[1] / rates[0]),
        "simuk's ranks pass": p_value > result.false_alarm_rate,
        "pricezoo's ranks pass": passed,
        "correlation of ranks on the same outcomes": round(agreement, 4),
    }
    typer.echo(pd.Series(figures).to_string())
    raise typer.Exit(int(figures["ratio"] < _TARGET or agreement < _LEAST_AGREEMENT or not passed))


if __name__ == "__main__":
    typer.run(main)
