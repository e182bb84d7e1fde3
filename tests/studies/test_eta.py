import heapq
from types import SimpleNamespace

import pytest

from sb3_ringattractor.studies.eta import EtaEstimator
from sb3_ringattractor.studies.job import Job, RunResult


def make_job(n_timesteps):
    return Job(SimpleNamespace(n_timesteps=n_timesteps), seed=0)


@pytest.mark.parametrize("n_workers", [1, 2, 16, 100])
@pytest.mark.parametrize("durations", [[600] * 88, [600, 200, 400] * 20])
def test_estimate_is_within_one_run_of_actual_remaining_time(n_workers, durations):
    worker_idle_times = [0] * n_workers
    end_times = []
    for duration in durations:
        end_times.append(worker_idle_times[0] + duration)
        heapq.heapreplace(worker_idle_times, end_times[-1])
    estimator = EtaEstimator([make_job(10 * duration) for duration in durations])
    for end_time, duration in sorted(zip(end_times, durations, strict=True))[:-1]:
        estimator.record_result(make_job(10 * duration), RunResult(wall_seconds=duration))
        estimate = estimator.estimate_remaining_time(n_workers)
        assert estimate.total_seconds() == pytest.approx(max(end_times) - end_time, abs=max(durations))


def test_failed_run_reduces_remaining_work_without_changing_speed():
    job = make_job(100)
    failure = RunResult(error="injected fault")
    estimator = EtaEstimator([job] * 4)
    estimator.record_result(job, failure)
    assert estimator.estimate_remaining_time(1) is None
    estimator.record_result(job, RunResult(wall_seconds=60))
    assert estimator.estimate_remaining_time(1).total_seconds() == 120
    assert estimator.estimate_remaining_time(0) is None
    estimator.record_result(job, failure)
    assert estimator.estimate_remaining_time(1).total_seconds() == 60
    estimator.record_result(job, RunResult(wall_seconds=60))
    assert estimator.estimate_remaining_time(1) is None
