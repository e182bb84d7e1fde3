"""Estimates the remaining time of a study."""

from collections.abc import Sequence
from datetime import timedelta

from sb3_ringattractor.studies.job import Job, RunResult


class EtaEstimator:
    """Extrapolates from the duration of each finished run, because the elapsed time includes unfinished runs too.

    Unfinished runs count in full, so the estimate is too long by up to one run.

    :param jobs: The runs that have yet to start.
    """

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._remaining_run_count = len(jobs)
        self._remaining_steps = sum(job.spec.n_timesteps for job in jobs)
        self._finished_steps = 0
        self._finished_seconds = 0.0

    def record_result(self, job: Job, result: RunResult) -> None:
        """Remove `job` from the remaining work. A failed run does not affect the estimated speed."""
        self._remaining_run_count -= 1
        self._remaining_steps -= job.spec.n_timesteps
        if result.error is None:
            self._finished_steps += job.spec.n_timesteps
            self._finished_seconds += result.wall_seconds

    def estimate_remaining_time(self, n_workers: int) -> timedelta | None:
        """Return the estimate for `n_workers` concurrent runs, or None if no run has succeeded or none is running."""
        concurrent_run_count = min(n_workers, self._remaining_run_count)
        if self._finished_steps == 0 or concurrent_run_count == 0:
            return None
        seconds_per_step = self._finished_seconds / self._finished_steps
        return timedelta(seconds=round(seconds_per_step * self._remaining_steps / concurrent_run_count))
