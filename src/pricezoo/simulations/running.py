"""Simulation-based calibration: evidence that a sampler gets a model's posterior right."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import closing
from itertools import batched, islice
from pathlib import Path

import numpy as np
import pandas as pd

from pricezoo.errors import InputError
from pricezoo.inference.executors import JobNotRunError, WorkerDiedError, each_outcome
from pricezoo.inference.runs import monitoring
from pricezoo.models.spec import Spec
from pricezoo.options import choose_seed, whole_number
from pricezoo.simulations.calibration import FALSE_ALARM_RATE, Calibration
from pricezoo.simulations.checkpoints import Checkpoint
from pricezoo.simulations.replicates import Batch, Replicate, run_batch
from pricezoo.simulations.simulating import Rule, Simulation, simulations
from pricezoo.simulations.study import Study

FEWEST_REPLICATES = 20
_ROWS_PER_BATCH, _LARGEST_BATCH = 20_000, 5


def sbc(
    spec: Spec,
    data: pd.DataFrame,
    *,
    replicates: int = 200,
    seed: int | None = None,
    executor: Executor | None = None,
    sampler: str = "auto",
    posterior: bool = False,
    reject: Rule | None = None,
    checkpoint: str | Path | None = None,
    false_alarm_rate: float = FALSE_ALARM_RATE,
    progress: bool | None = None,
) -> Calibration:
    """Check the sampler on this spec and this table's predictors and groups.

    Each replicate draws parameters and outcomes from the PyMC model, fits them, and ranks the true
    values among the draws. If the fits are right the ranks are uniform. The priors are resolved
    once from `data`, and then held fixed.

    Parameters
    ----------
    replicates
        More of them detect smaller errors.
    seed
        The same seed gives the same result, on any executor.
    executor
        A `concurrent.futures` executor or a Dask client. By default, a local process per core.
        A replicate whose worker dies counts as one that raised, and runs again on resuming.
    sampler, progress
        As in `spec.fit`.
    posterior
        Draw the truths from the posterior given `data`, and fit the real and the simulated
        outcomes together. This checks the region that matters for these data.
    reject
        A function of a simulated outcome, on the formula's scale, that says to draw again.
    checkpoint
        A file that keeps each finished replicate. The same call then resumes, or adds replicates.
    false_alarm_rate
        How often a correct sampler may fail, over all quantities together.
    """
    count = whole_number("replicates", replicates, FEWEST_REPLICATES)
    if not (isinstance(false_alarm_rate, float) and 1e-6 <= false_alarm_rate <= 0.25):
        raise InputError(f"false_alarm_rate is from 1e-6 to 0.25, not {false_alarm_rate!r}.")
    if reject is not None and not callable(reject):
        raise InputError(f"reject= takes a function of the simulated outcome, not {reject!r}.")
    study, kept = Study.of(spec, data, sampler, posterior=bool(posterior)), Checkpoint(checkpoint)
    seed = choose_seed(kept.seed if seed is None else seed)
    description = (
        f"{spec!r} on {len(study.table):,} rows, with "
        f"{'NUTS' if study.nuts_reason else 'the structured sampler'} and truths from the "
        f"{'posterior' if posterior else 'prior'}"
    )
    kept.begin(study.key, seed, description, count, false_alarm_rate)

    def remaining() -> Iterator[Simulation]:
        for simulation in islice(simulations(study, seed, reject), count):
            saved = kept.done.get(simulation.number)
            if saved and saved.digest != simulation.digest:
                raise kept.mismatch()
            if saved is None or saved.has_worker_died:
                yield simulation
            else:
                monitor.advance(1)

    quick = _ROWS_PER_BATCH // len(study.design.outcome) * (study.nuts_reason is None)
    size = int(np.clip(quick, 1, _LARGEST_BATCH))
    batches = (Batch(study, list(some)) for some in batched(remaining(), size, strict=False))
    with (
        monitoring(progress) as monitor,
        monitor.stage("sample", "Calibrating", count),
        closing(_run_batches(executor, batches)) as completed_batches,
    ):
        try:
            for results in completed_batches:
                kept.add(results)
                monitor.advance(len(results))
        except JobNotRunError as error:
            not_run_count = len(set(range(count)) - kept.done.keys())
            resumption = (
                f"The others are saved in {kept.path}, from which the same call resumes."
                if kept.path
                else "With checkpoint=, the same call would resume."
            )
            raise JobNotRunError(
                f"{not_run_count:,} of {count:,} replicates are missing. {resumption} {error}"
            ) from None
    return kept.result()


def _run_batches(executor: Executor | None, batches: Iterable[Batch]) -> Generator[list[Replicate]]:
    """Yield each batch's replicates. A batch whose worker dies is split into single replicates."""
    split_batches: list[Batch] = []
    for batch, outcome in each_outcome(executor, run_batch, batches):
        match outcome, batch.simulations:
            case WorkerDiedError(), [simulation]:
                message = str(outcome)
                yield [Replicate.from_simulation(simulation, error=message, has_worker_died=True)]
            case WorkerDiedError(), _:
                split_batches += [Batch(batch.study, [single]) for single in batch.simulations]
            case BaseException() as error, _:
                raise error
            case list() as replicates, _:
                yield replicates
    if split_batches:
        yield from _run_batches(executor, split_batches)
