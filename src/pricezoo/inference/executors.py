"""Run many independent jobs: on local processes, or on the user's executor."""

import os
import tempfile
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ProcessPoolExecutor,
    wait,
)
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain, count, takewhile
from pathlib import Path
from typing import Any
from weakref import WeakSet

from pricezoo.errors import InputError
from pricezoo.inference.worker_log import find_crashed_job_ids, run_logged

_MAX_PENDING_JOBS = 256
_WORKER_DIED = (
    "A worker process died, perhaps for lack of memory. Run this again, with fewer workers (the "
    "variable LOKY_MAX_CPU_COUNT, or executor=) if it recurs."
)
_NOT_RUN = (
    "Not run: executor= is broken, because one of its workers died or failed to start. Run this "
    "again with a new executor, or without executor=, in which case dead workers are replaced. A "
    'script that creates a ProcessPoolExecutor needs an `if __name__ == "__main__":` guard.'
)


class WorkerDiedError(InputError):
    """The worker process died while it ran this job."""


class JobNotRunError(InputError):
    """The user's executor broke before this job finished."""


@dataclass(frozen=True)
class _LostJob[J]:
    """A job that has no outcome, because a worker died while it was running or queued."""

    job: J
    is_executor_broken: bool
    is_known_cause: bool


class _Borrowed(Executor):
    """The user's executor. Leaving it cancels the jobs given to it here, and keeps it running."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._futures: WeakSet[Future[Any]] = WeakSet()

    def submit[R](self, work: Callable[..., R], /, *args: Any, **options: Any) -> Future[R]:
        self._futures.add(future := self._executor.submit(work, *args, **options))
        return future

    def __exit__(self, *_: object) -> None:
        for future in list(self._futures):
            future.cancel()


@contextmanager
def executing(executor: Any) -> Iterator[Executor]:
    """Yield the given executor, a Dask client's, or else one with a process for each core."""
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor(pure=False)
    if executor is not None:
        if not isinstance(executor, Executor):
            raise InputError(
                f"executor= takes a concurrent.futures executor or a Dask client, not {executor!r}."
            )
        with _Borrowed(executor) as borrowed:
            yield borrowed
        return
    # Unlike the standard library's, these processes do not run the user's script again.
    import loky

    pool = loky.get_reusable_executor(timeout=60, initializer=_leave_ctrl_c_to_the_parent)
    try:
        yield pool
    except BaseException:
        # No job is cancelled first: loky would raise on it, before it had killed the workers.
        pool.shutdown(kill_workers=True)
        raise


def as_finished[J, R](executor: Executor, work: Callable[[J], R], jobs: Iterable[J]) -> Iterator[R]:
    """Yield results in the order in which they finish, until a job fails."""
    try:
        for _, future in _iterate_completed(lambda job: executor.submit(work, job), jobs):
            yield future.result()
    except BrokenExecutor as error:
        raise WorkerDiedError(_WORKER_DIED) from error


def each_outcome[J, R](
    executor: Any, work: Callable[[J], R], jobs: Iterable[J]
) -> Generator[tuple[J, R | BaseException]]:
    """Yield every job with its result or its error, in order of completion.

    A job whose worker dies gets a `WorkerDiedError`. Other jobs that are lost with that worker run
    again or, if the user's `executor` is broken, get a `JobNotRunError`.
    """
    remaining_jobs = iter(jobs)
    while lost_jobs := (yield from _run_until_worker_dies(executor, work, remaining_jobs)):
        if executor is not None and any(lost.is_executor_broken for lost in lost_jobs):
            for lost in lost_jobs:
                is_cause = lost.is_known_cause
                error = WorkerDiedError(_WORKER_DIED) if is_cause else JobNotRunError(_NOT_RUN)
                yield lost.job, error
            yield from ((job, JobNotRunError(_NOT_RUN)) for job in remaining_jobs)
            return
        # Jobs start in order, so the cause is among the first. Each of those runs in isolation.
        suspect_count = os.process_cpu_count() or 1
        for lost in lost_jobs[:suspect_count]:
            if (yield from _run_until_worker_dies(executor, work, iter([lost.job]))):
                yield lost.job, WorkerDiedError(_WORKER_DIED)
        remaining_jobs = chain([lost.job for lost in lost_jobs[suspect_count:]], remaining_jobs)


def _run_until_worker_dies[J, R](
    executor: Any, work: Callable[[J], R], jobs: Iterator[J]
) -> Generator[tuple[J, R | BaseException], None, list[_LostJob[J]]]:
    """Yield outcomes, and return the lost jobs in order of submission.

    No further job is taken from `jobs` after the first is lost.
    """
    lost_jobs: dict[int, tuple[J, BaseException]] = {}
    # The prefix keeps Dask from answering a resubmitted job with its earlier error.
    id_prefix = uuid.uuid4().hex
    is_process_pool = isinstance(executor, ProcessPoolExecutor)
    # A process pool raises the last two if its fork server has died, as without a main guard.
    submit_errors = (BrokenExecutor, *((ConnectionError, EOFError) if is_process_pool else ()))
    with (
        tempfile.TemporaryDirectory() if is_process_pool else nullcontext() as directory_name,
        executing(executor) as pool,
    ):
        log_directory = Path(directory_name) if directory_name else None

        def submit_job(indexed_job: tuple[int, J]) -> Future[R]:
            index, job = indexed_job
            try:
                return pool.submit(run_logged, log_directory, f"{id_prefix}-{index}", work, job)
            except submit_errors as error:
                failed_future: Future[R] = Future()
                failed_future.set_exception(BrokenExecutor(error))
                return failed_future

        indices = takewhile(lambda _: not lost_jobs, count())
        for (index, job), future in _iterate_completed(
            submit_job, zip(indices, jobs, strict=False)
        ):
            error = _get_error(future)
            if error is None:
                yield job, future.result()
            elif isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker":
                lost_jobs[index] = job, error
            else:
                yield job, error
        is_broken = any(isinstance(error, BrokenExecutor) for _, error in lost_jobs.values())
        crashed_ids = (
            find_crashed_job_ids(executor, log_directory) if is_broken and log_directory else set()
        )
    return [
        _LostJob(job, is_broken, f"{id_prefix}-{index}" in crashed_ids)
        for index, (job, _) in sorted(lost_jobs.items())
    ]


def _iterate_completed[J, R](
    submit: Callable[[J], Future[R]], jobs: Iterable[J]
) -> Iterator[tuple[J, Future[R]]]:
    """Yield jobs in order of completion. At most `_MAX_PENDING_JOBS` are submitted at a time."""
    pending: dict[Future[R], J] = {}

    def collect_completed(timeout: float | None) -> Iterator[tuple[J, Future[R]]]:
        completed = wait(pending, timeout, FIRST_COMPLETED).done
        # Results precede errors, so that a caller that stops at an error has every result.
        for future in sorted(completed, key=lambda future: _get_error(future) is not None):
            yield pending.pop(future), future

    for job in jobs:
        pending[submit(job)] = job
        yield from collect_completed(0 if len(pending) < _MAX_PENDING_JOBS else None)
    while pending:
        yield from collect_completed(None)


def _get_error(future: Future[Any]) -> BaseException | None:
    return CancelledError("the job was cancelled") if future.cancelled() else future.exception()


def _leave_ctrl_c_to_the_parent() -> None:
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)
