"""Draw a study's truths and outcomes from its PyMC model."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from threadpoolctl import threadpool_limits

from pricezoo.arrays import Floats
from pricezoo.errors import InputError
from pricezoo.inference.diagnostics import least_ess
from pricezoo.inference.membership import completed
from pricezoo.inference.runs import Monitor, Request
from pricezoo.inference.samplers import make_sampler
from pricezoo.inference.variables import end_to_end, joint, variables_of
from pricezoo.models.forward import forward
from pricezoo.models.spec import OUTCOME, AnyDesign
from pricezoo.simulations.study import Study
from pricezoo.tables.survey import Survey

type Rule = Callable[[Floats], bool]

_LARGEST_COUNT = 1e7
_MOST_ATTEMPTS = 1000
_SIMULATING, _FITTING, _TRUTHS = range(3)


@dataclass(frozen=True)
class Simulation:
    """One draw of parameters and outcome, and the seed to fit it with."""

    number: int
    truth: dict[str, Floats]
    outcome: Floats
    seed: int
    rejected: int
    """How many draws were rejected before this one."""

    @property
    def digest(self) -> str:
        """Identifies the outcome, to within the rounding by which processors may differ."""
        return hashlib.sha256(self.outcome.astype(np.float32).tobytes()).hexdigest()[:16]


def simulations(study: Study, seed: int, reject: Rule | None) -> Iterator[Simulation]:
    """Yield simulations without end. Each depends only on the seed and its number."""
    variables = variables_of(study.design, study.priors)
    # In a posterior study, a survey's respondents are new, and every other model's groups stay.
    fresh = list(variables.units) if isinstance(study.design, Survey) else []
    given = [name for name in variables.dims if name not in fresh] if study.posterior else []
    names = [*(name for name in variables.in_graph if name not in given), OUTCOME]
    draw = forward(study.spec.graph(study.design, study.priors), names, given)
    truths = _posterior_draws(study, seed) if study.posterior else None
    for number in count():
        for attempt in range(_MOST_ATTEMPTS):
            known = next(truths) if truths else {}
            try:
                drawn = draw(_seed(seed, _SIMULATING, number, attempt), *map(known.get, given))
            except ValueError:
                if getattr(study.design, "family", None) == "count":
                    continue  # NumPy refuses a mean whose count `_usable` would refuse.
                raise
            outcome = study.spec.outcome_from(study.design, drawn.pop(OUTCOME)).astype(float)
            # Rules see only the outcome: conditioning on data leaves the posterior as it is.
            if _usable(study.design, outcome) and not (reject and _rejects(reject, outcome)):
                break
        else:
            raise InputError(
                f"{_MOST_ATTEMPTS:,} simulations in a row were rejected. Use tighter priors, a "
                "milder reject= or posterior=True."
            )
        truth = known | drawn
        if variables.summed_out:  # Drawn given the outcome, they complete a draw from the joint.
            arrays = {name: own[None, None] for name, own in truth.items()}
            design = replace(study.design, outcome=outcome)
            arrays = completed(study.spec, design, variables, arrays, _seed(seed, _TRUTHS, number))
            truth = {name: own[0, 0] for name, own in arrays.items()}
        if study.posterior:
            truth |= {name: np.concatenate([known[name], drawn[name]]) for name in fresh}
            outcome = np.r_[study.design.outcome, outcome]
        yield Simulation(number, truth, outcome, _seed(seed, _FITTING, number), attempt)


def _seed(seed: int, *key: int) -> int:
    return int(np.random.SeedSequence(seed, spawn_key=key).generate_state(1, np.uint64)[0] >> 1)


def _rejects(rule: Rule, outcome: Floats) -> bool:
    # A rule that returns None, having forgotten its `return`, would quietly reject nothing.
    if not isinstance(answer := rule(outcome.copy()), bool | np.bool_):
        raise InputError(
            f"reject= must return True or False, not {type(answer).__name__}, as "
            "`lambda outcome: outcome.max() > 100` does."
        )
    return bool(answer)


def _usable(design: AnyDesign, outcome: Floats) -> bool:
    """Refuse what a fit would: outcomes that never vary. Refuse absurd counts too."""
    absurd = getattr(design, "family", None) == "count" and outcome.max() > _LARGEST_COUNT
    return bool(np.isfinite(outcome).all() and np.ptp(outcome) > 0 and not absurd)


def _posterior_draws(study: Study, seed: int) -> Iterator[dict[str, Floats]]:
    """Fit the real outcome again and again, and yield as many draws as each fit's ESS allows."""
    sampler = make_sampler(study.spec, study.design, study.priors, study.nuts_reason, Monitor())
    for number in count():
        with threadpool_limits(1):
            request = Request(_seed(seed, _TRUTHS, number))
            run = sampler.sample(study.design.outcome, request, Monitor())
        if run.problems:
            raise InputError(f"Posterior SBC needs a fit that converges, but {run.problems[0]}.")
        draws = joint(run.population, run.units)
        arrays = {str(name): end_to_end(draws, str(name)) for name in draws}
        size = draws.sizes["chain"] * draws.sizes["draw"]
        for place in range(0, size, -(-2 * size // int(least_ess(run.diagnostics).min()))):
            yield {name: own[place].astype(float) for name, own in arrays.items()}
