"""Runs jobs concurrently, in local processes or on a Dask cluster."""

from collections.abc import Generator, Sequence
from concurrent.futures import as_completed
from contextlib import suppress
from typing import NamedTuple

from sb3_ringattractor.studies.errors import StudyError
from sb3_ringattractor.studies.job import Job, RunResult
from sb3_ringattractor.studies.worker import open_local_executor, run_isolated

_CONNECT_TIMEOUT_SECONDS = 10


class CompletedJob(NamedTuple):
    """A job that has ended, its result, and the number of runs that can now proceed concurrently."""

    job: Job
    result: RunResult
    n_workers: int


def run_locally(jobs: Sequence[Job], n_workers: int) -> Generator[CompletedJob]:
    """Run `jobs` in `n_workers` processes, and yield each as it ends. Closing the generator kills the processes."""
    with open_local_executor(n_workers) as executor:
        jobs_by_future = {executor.submit(run_isolated, job): job for job in jobs}
        for future in as_completed(jobs_by_future):
            yield CompletedJob(jobs_by_future.pop(future), future.result(), n_workers)


def run_on_dask(jobs: Sequence[Job], address: str) -> Generator[CompletedJob]:
    """Run `jobs` on the workers of the Dask scheduler at `address`, and yield each as it ends.

    :raises StudyError: If Dask is not installed, or the scheduler is unreachable.
    """
    try:
        import distributed
    except ImportError as error:
        raise StudyError('A cluster needs Dask: pip install "dask[distributed]"') from error
    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StudyError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        # The scheduler reassigns the jobs of a lost worker.
        jobs_by_future = {
            client.submit(run_isolated, job, pure=False, priority=-index): job for index, job in enumerate(jobs)
        }
        n_workers = 0
        for future in distributed.as_completed(jobs_by_future, loop=client.loop):
            try:
                result = future.result()
                with suppress(Exception):  # the count only affects the ETA, so a failure must not discard the result
                    n_workers = sum(client.nthreads().values())
            except Exception as error:
                result = RunResult(error=f"{type(error).__name__}: {error}")
            future.release()
            yield CompletedJob(jobs_by_future.pop(future), result, n_workers)
