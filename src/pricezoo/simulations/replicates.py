"""One replicate of simulation-based calibration: fit simulated data, and rank the truth."""

import threading
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel
from threadpoolctl import threadpool_limits

from pricezoo.arrays import Floats, Ints, spaced
from pricezoo.inference.diagnostics import Criteria, bulk_ess
from pricezoo.inference.runs import Monitor, Request
from pricezoo.inference.samplers import make_sampler
from pricezoo.inference.variables import joint, variables_of
from pricezoo.simulations.quantities import quantities_of
from pricezoo.simulations.simulating import Simulation
from pricezoo.simulations.study import Study

DRAWS = 99
"""The truth is ranked among this many draws, thinned from chains whose ESS is at least that."""
CRITERIA = Criteria(r_hat=1.05, ess=150)
_CHAINS, _DRAWS_PER_CHAIN, _EXAMINED = 2, 400, 200
_ATTEMPTS, _UNITS_RANKED = 3, 2


class Replicate(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    """What one replicate found, by quantity; or the error that prevented it."""

    number: int
    digest: str
    rejected: int
    ranks: dict[str, int] = {}
    truths: list[float] = []
    widths: list[float] = []
    """The posterior's interquartile ranges."""
    problem: str | None = None
    """How the fit fell short of converging."""
    error: str | None = None
    has_worker_died: bool = False
    """Whether `error` is the death of the worker process. Resuming runs such a replicate again."""

    @classmethod
    def from_simulation(cls, simulation: Simulation, **fields: object) -> Self:
        """Return the replicate of `simulation`, with the given result `fields`."""
        identity = {name: getattr(simulation, name) for name in ("number", "digest", "rejected")}
        return cls.model_validate(identity | fields)


@dataclass(frozen=True)
class Batch:
    """A job for an executor."""

    study: Study
    simulations: list[Simulation]


class _Bench:
    """A study's sampler and quantities, which are compiled once in each process."""

    def __init__(self, study: Study) -> None:
        design = study.fitted
        self.sampler = make_sampler(study.spec, design, study.priors, study.nuts_reason, Monitor())
        self.variables = variables_of(design, study.priors)
        self.quantities = quantities_of(design, study)

    def replicate(self, simulation: Simulation) -> dict[str, object]:
        """Fit, with longer chains while a quantity outside the population has too small an ESS."""
        for attempt in range(_ATTEMPTS):
            draws, seed = _DRAWS_PER_CHAIN * 4**attempt, simulation.seed + attempt
            request = Request(seed, _CHAINS, draws, criteria=CRITERIA)
            run = self.sampler.sample(simulation.outcome, request, Monitor())
            kept = joint(run.population, run.units)
            places = spaced(kept.sizes["draw"], _EXAMINED)
            arrays = {name: kept[name].values[:, places] for name in self.variables.dims}
            labels, values = self._values(arrays, simulation)
            truth, values = values[0], values[1:]
            others = [label not in run.diagnostics.index for label in labels]
            ess = bulk_ess(values[:, others].reshape(_CHAINS, len(places), -1))
            slow = list(np.array(labels)[others][ess < DRAWS])
            if run.problems or not slow:
                break
        problems = run.problems + [f"the ESS of {label} is below {DRAWS}" for label in slow]
        thinned = values[spaced(len(values), DRAWS)]
        ranks = ranks_of(truth, thinned, np.random.default_rng(simulation.seed))
        return {
            "ranks": dict(zip(labels, ranks.tolist(), strict=True)),
            "truths": truth.tolist(),
            "widths": np.subtract(*np.quantile(values, [0.75, 0.25], axis=0)).tolist(),
            "problem": problems[0] if problems else None,
        }

    def _values(
        self, arrays: dict[str, Floats], simulation: Simulation
    ) -> tuple[list[str], Floats]:
        """Return every quantity by draw. The truth goes first, through the same functions."""
        variables = self.variables
        draws = variables.dataset(
            {
                name: np.concatenate([simulation.truth[name][None], *own], dtype=_wide(own))[None]
                for name, own in arrays.items()
            }
        )
        names = [name for name in variables.dims if name not in variables.labelled]
        few = {dims[0]: slice(_UNITS_RANKED) for n, dims in variables.units.items() if n in names}
        labels, values = variables.scalars(draws.isel(few), names)
        derived = self.quantities(draws, simulation.outcome)
        labels, values = [*labels, *derived], np.column_stack([values[0], *derived.values()])
        for label in np.array(labels)[~np.isfinite(values).all(axis=0)]:
            raise FloatingPointError(f"{label} is not finite")
        return labels, values


def _wide(values: Floats) -> type:
    return float if values.dtype.kind == "f" else int


_benches: dict[str, _Bench] = {}
_compiling = threading.Lock()


def run_batch(batch: Batch) -> list[Replicate]:
    """Fit each simulation. An error in one is recorded, and the others go on."""
    with _compiling:
        if (bench := _benches.get(batch.study.key)) is None:
            _benches.clear()
            bench = _benches[batch.study.key] = _Bench(batch.study)
    results = []
    with threadpool_limits(1):
        for own in batch.simulations:
            try:
                found = bench.replicate(own)
            except Exception as error:  # noqa: BLE001 - counted and shown, and fails the study
                found = {"error": f"{type(error).__name__}: {error}"}
            results.append(Replicate.from_simulation(own, **found))
    return results


def ranks_of(truth: Floats, draws: Floats, rng: np.random.Generator) -> Ints:
    """Count the draws below each true value, breaking ties at random."""
    return (draws < truth).sum(axis=0) + rng.integers((draws == truth).sum(axis=0) + 1)
