"""Run a peer on a case, and measure it as pricezoo is measured."""

import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from cases import DETAILING_ALPHA, SURVEY_CURVATURE, Case

from pricezoo.arrays import Floats
from pricezoo.inference.variables import variables_of
from pricezoo.tables.design import Design

SEEDS = (1, 2, 3)
BAMBI_FAMILIES = {"demand": "gaussian", "win_loss": "bernoulli", "orders": "negativebinomial"}
_BURN_IN = {"normal": 0.02, "choice": 0.1, "count": 0.1, "ratings": 0.1}


@dataclass(frozen=True)
class Measure:
    """The least bulk ESS over the population's parameters, and the CPU seconds that it took."""

    ess: float
    seconds: float
    warm_up_seconds: float = 0.0

    @property
    def rate(self) -> float:
        """Effective samples per CPU second, warm-up included."""
        return self.ess / self.seconds

    def seconds_for(self, ess: float) -> float:
        """Project the time to reach an ESS, with the same warm-up."""
        return self.warm_up_seconds + (self.seconds - self.warm_up_seconds) * ess / self.ess


def least_ess(draws: Floats) -> float:
    """Return the least bulk ESS, for draws by chain, draw and parameter."""
    return float(array_stats.ess(draws, chain_axis=0, draw_axis=1, method="bulk").min())


def peer_table(design: Design) -> pd.DataFrame:
    """Lay a design out as the R scripts read it."""
    [z], [members], [factor] = design.rows.z, design.rows.members, design.factors
    facts = factor.predictors[:, 1:] if design.rows.covariates is None else design.rows.covariates
    return pd.concat(
        [
            pd.DataFrame(z).add_prefix("x"),
            pd.DataFrame(facts[members.index]).add_prefix("z"),
        ],
        axis=1,
    ).assign(unit=members.index, y=design.outcome, task=design.rows.task)


def bayesm(case: Case, iterations: int) -> Measure:
    """Run one chain of bayesm. Only its sampling function is timed."""
    design = case.spec.design(case.table)
    table, [z] = peer_table(design), design.rows.z
    keep = 1 if design.family == "normal" else 10
    options = [iterations, keep, DETAILING_ALPHA]
    if design.constraints:
        options += [*np.sign(np.diag(design.basis)) * design.constraints.bent]
    return _measured(design.family, table, options, [z.shape[1]])


def bayesm_ratings(case: Case, iterations: int, curvature: float = np.nan) -> Measure:
    """Run one chain of bayesm's scale-usage sampler, perhaps with its cutpoints fixed."""
    table = case.table[list(case.spec.items)]
    return _measured("ratings", table, [iterations, 5, curvature], [table.shape[1], 2])


def run_bayesm(family: str, table: pd.DataFrame, options: list[float]) -> tuple[Floats, float]:
    """Return what `bayesm.R` writes, and its CPU seconds."""
    with tempfile.TemporaryDirectory() as folder:
        given, written = Path(folder, "table.csv"), Path(folder, "draws.csv")
        table.to_csv(given, index=False)
        arguments = [Path(__file__).with_name("bayesm.R"), family, given, written, *options]
        printed = subprocess.run(
            ["Rscript", *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True
        )
        return np.loadtxt(written, delimiter=","), float(printed.stdout.split()[-1])


def _measured(family: str, table: pd.DataFrame, options: list[float], sizes: list[int]) -> Measure:
    """Measure draws that end in covariance matrices of those sizes."""
    draws, seconds = run_bayesm(family, table, options)
    draws, spreads = draws[int(_BURN_IN[family] * len(draws)) :], []
    for size in reversed(sizes):
        draws, flat = np.hsplit(draws, [-size * size])
        covariance = flat.reshape(-1, size, size)
        sd = np.sqrt(np.einsum("dii->di", covariance))
        spreads += [sd, (covariance / sd[:, None] / sd[..., None])[:, *np.triu_indices(size, 1)]]
    ess = least_ess(np.hstack([draws, *spreads])[None])
    return Measure(ess, seconds, _BURN_IN[family] * seconds)


def bambi(case: Case, draws: int) -> Measure:
    """Run nutpie on bambi's nearest model: four chains if that is quick, and else one."""
    import bambi

    family = BAMBI_FAMILIES[case.spec.model]
    (model := bambi.Model(case.spec.formula, case.table, family=family)).build()
    free = [variable.name for variable in model.backend.model.free_RVs]
    names = [name for name in free if not name.endswith("_offset")]
    drawn, seconds = _nutpie(model.backend.model, names, draws, chains=4 if draws >= 1000 else 1)
    flat = [drawn[name].values.reshape(*drawn[name].shape[:2], -1) for name in names]
    return Measure(least_ess(np.concatenate(flat, axis=2)), seconds)


def nuts(run: Callable[..., tuple[Any, float]], case: Case, draws: int) -> Measure:
    """Run one chain of NUTS on the case's own PyMC model, with as many draws of warm-up."""
    design = case.spec.design(case.table)
    variables = variables_of(design, case.spec.priors_for(design))
    names = list(variables.population)
    drawn, seconds = run(case.spec.build(case.table), names, draws)
    return Measure(least_ess(variables.scalars(drawn, names)[1]), seconds, seconds / 2)


def _nutpie(
    model: Any, names: list[str], draws: int, chains: int = 1, **options: Any
) -> tuple[Any, float]:
    import nutpie

    compiled, started = nutpie.compile_pymc_model(model, var_names=names), time.process_time()
    options |= {"chains": chains, "cores": 1, "seed": SEEDS[0], "progress_bar": False}
    trace = nutpie.sample(compiled, draws=draws, tune=min(draws, 400), **options)
    return trace["posterior"].to_dataset(), time.process_time() - started


def _numpyro(model: Any, names: list[str], draws: int) -> tuple[Any, float]:
    """Take the time of a second tiny run off, as that of compilation."""
    import pymc as pm

    options = {"var_names": names, "chains": 1, "random_seed": SEEDS[0], "progressbar": False}
    options |= {"model": model, "nuts_sampler": "numpyro", "compute_convergence_checks": False}
    seconds = []
    for count in (2, 2, draws):
        started = time.process_time()
        trace = pm.sample(count, tune=count, **options)
        seconds.append(time.process_time() - started)
    return trace["posterior"].to_dataset(), seconds[2] - seconds[1]


PEERS: dict[str, Callable[[Case, int], Measure]] = {
    "bayesm": bayesm,
    "bayesm_ratings": bayesm_ratings,
    "bayesm_fixed_cutpoints": partial(bayesm_ratings, curvature=SURVEY_CURVATURE),
    "bambi": bambi,
    "nutpie": partial(nuts, _nutpie),
    "nutpie_long": partial(nuts, partial(_nutpie, mindepth=7)),
    "numpyro": partial(nuts, _numpyro),
}
"""By name. Each takes a case, and its iterations or draws."""
