"""A worker that dies fails only its own job, on every executor."""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pytest

import pricezoo as pz
from pricezoo.inference import executors, many
from pricezoo.inference.executors import JobNotRunError, WorkerDiedError, each_outcome

# A source string, because pytest's importlib mode leaves test modules unimportable in workers.
JOB_SOURCE = "__import__('time').sleep({delay}) or {expression}"


def build_jobs(count, fatal_indices, delay=0.0):
    """Return expressions for `eval` that give their own index, or kill the process."""
    return [
        JOB_SOURCE.format(
            delay=0 if index in fatal_indices else delay,
            expression=f"__import__('os')._exit({index})" if index in fatal_indices else index,
        )
        for index in range(count)
    ]


def collect_outcomes(executor, jobs):
    """Return each job's result or class of error, in the order of `jobs`."""
    pairs = list(each_outcome(executor, eval, iter(jobs)))
    assert sorted(job for job, _ in pairs) == sorted(jobs)
    outcomes = map(dict(pairs).get, jobs)
    return [type(outcome) if isinstance(outcome, Exception) else outcome for outcome in outcomes]


@pytest.mark.parametrize("fatal_indices", [{0}, {3, 4, 19}])
def test_the_default_executor_fails_only_the_fatal_jobs(fatal_indices, monkeypatch):
    monkeypatch.setattr(executors, "_MAX_PENDING_JOBS", 8)
    expected = [WorkerDiedError if index in fatal_indices else index for index in range(20)]
    assert collect_outcomes(None, build_jobs(20, fatal_indices, delay=0.02)) == expected


def test_a_job_whose_worker_dies_once_runs_again(tmp_path):
    def exit_on_first_call(job):
        if job == 2 and not (marker := tmp_path / "marker").exists():
            marker.touch()
            os._exit(1)
        return -job

    assert dict(each_outcome(None, exit_on_first_call, range(6))) == {k: -k for k in range(6)}


def test_dask_with_two_threads_fails_only_the_fatal_job():
    distributed = pytest.importorskip("distributed")
    from dask import config

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with (
        config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(n_workers=1, **options) as cluster,
        cluster.get_client() as client,
    ):
        for executor in (client, client.get_executor()):
            outcomes = collect_outcomes(executor, build_jobs(4, {1}, delay=0.3))
            assert outcomes == [0, WorkerDiedError, 2, 3]


def test_a_process_pool_fails_the_fatal_job_and_does_not_run_the_rest(monkeypatch):
    monkeypatch.setattr(executors, "_MAX_PENDING_JOBS", 4)
    # The first job is still running when the third kills the other worker.
    jobs = [JOB_SOURCE.format(delay=600, expression=0), *build_jobs(8, {2})[1:]]
    with ProcessPoolExecutor(2) as pool:
        assert collect_outcomes(pool, jobs) == [
            JobNotRunError,
            1,
            WorkerDiedError,
            *[JobNotRunError] * 5,
        ]
        assert collect_outcomes(pool, jobs) == [JobNotRunError] * 8


def test_an_executor_whose_workers_cannot_start_runs_nothing():
    with ThreadPoolExecutor(1, initializer=partial(time.sleep, -1)) as pool:
        assert collect_outcomes(pool, ["1", "2"]) == [JobNotRunError] * 2


def test_an_error_in_a_job_is_its_outcome():
    with ProcessPoolExecutor(1) as pool:
        assert collect_outcomes(pool, ["1 / 0", "2"]) == [ZeroDivisionError, 2]


def test_a_process_pool_in_a_script_without_a_main_guard_names_the_remedy(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "from concurrent.futures import ProcessPoolExecutor\n"
        "from pricezoo.inference.executors import each_outcome\n"
        "with ProcessPoolExecutor(1) as pool:\n"
        "    print(*(outcome for _, outcome in each_outcome(pool, abs, [1])))\n"
    )
    process = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    (line,) = process.stdout.splitlines()
    assert line.startswith("Not run")
    assert 'if __name__ == "__main__"' in line


class ExitOnUnpickling:
    """Kills the worker that receives it."""

    def __reduce__(self):
        return os._exit, (1,)


def test_fit_many_resumes_after_its_process_pool_breaks(monkeypatch, stores, tmp_path):
    def corrupt_second_job(executor, work, jobs):
        jobs[1] = replace(jobs[1], options=ExitOnUnpickling())
        return each_outcome(executor, work, jobs)

    labels = sorted(stores["store"].unique())[:3]
    table, spec = stores[stores["store"].isin(labels)], pz.Demand("log(units) ~ log(price)")
    fit_stores = partial(pz.fit_many, spec, table, "store", folder=tmp_path, seed=1)
    with monkeypatch.context() as patch, ProcessPoolExecutor(1) as pool:
        patch.setattr(many, "each_outcome", corrupt_second_job)
        with pytest.warns(pz.FailureWarning):
            fits = fit_stores(executor=pool)
    assert list(fits) == labels[:1]
    assert fits.table["status"].iloc[2] == "not run"
    with ThreadPoolExecutor(1) as pool:
        assert list(fit_stores(executor=pool)) == labels
