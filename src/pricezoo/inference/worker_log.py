"""Identify the job whose worker died in the standard library's process pool.

That pool raises the same `BrokenProcessPool` for every unfinished job, so each worker records the
id of its current job in a file named after its process id.
"""

import os
import signal
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def run_logged[J, R](log_directory: Path | None, job_id: str, work: Callable[[J], R], job: J) -> R:
    """Record `job_id` in `log_directory`, unless that is None, and return `work(job)`."""
    if log_directory:
        (log_directory / str(os.getpid())).write_text(job_id, encoding="ascii")
    return work(job)


def find_crashed_job_ids(broken_pool: ProcessPoolExecutor, log_directory: Path) -> set[str]:
    """Return the id of the last job of each worker that died before the pool terminated it."""
    workers = dict(broken_pool._processes or {})
    broken_pool.shutdown()  # Exit codes are final once the pool has joined its workers.
    return {
        path.read_text(encoding="ascii")
        for path in log_directory.iterdir()
        if (worker := workers.get(int(path.name))) and worker.exitcode != -signal.SIGTERM
    }
