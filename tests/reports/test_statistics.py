import numpy as np
import pytest
from scipy import stats

from sb3_ringattractor.reports import significance, statistics

AGGREGATES = (statistics.estimate_mean, statistics.estimate_median, statistics.estimate_iqm)
# The mean and standard deviation of each task's scores.
BENCHMARKS = {
    "one_task": ([0], [1]),
    "separated_tasks": ([0, 10, 100], [1, 1, 1]),
    "identical_tasks": ([0] * 5, [1] * 5),
    "atari_like": (np.geomspace(0.01, 5, 19), np.geomspace(0.005, 1, 19)),
    "one_noisy_task": (range(19), [20] + [1] * 18),
    "tasks_tied_at_median": ([0] * 10 + [100] * 9, [1] * 19),
}


def compute_coverage(estimate, true_value):
    return np.mean((estimate.low <= true_value) & (true_value <= estimate.high))


def test_aggregate_values():
    scores = [np.array([0.0, 2]), np.array([3.0, 5, 100, 4]), np.array([1.0, 7])]
    assert [aggregate(scores).value for aggregate in AGGREGATES] == [11, 4, 3.5]


@pytest.mark.parametrize("aggregate", AGGREGATES)
def test_task_with_two_seeds_gives_no_interval(aggregate):
    assert np.isnan(aggregate([np.arange(9.0), np.arange(2.0)])[1:]).all()


def test_intervals_of_symmetric_scores_match_scipy():
    a = np.array([-7.0, -4, -2, -1, 1, 2, 4, 7])
    b = np.array([-3.0, -1, 0, 1, 3])
    assert statistics.estimate_mean([a])[1:] == pytest.approx(stats.ttest_1samp(a, 0).confidence_interval())
    welch = stats.ttest_ind(a / 2, -b / 2, equal_var=False).confidence_interval()
    assert statistics.estimate_mean([a, b])[1:] == pytest.approx(welch)
    yuen = stats.ttest_ind(a, 1e-9 * a, equal_var=False, trim=0.25).confidence_interval(0.97)
    assert statistics.estimate_iqm([a])[1:] == pytest.approx(yuen)


def test_skew_widens_only_side_of_longer_tail():
    scores = np.array([100.0, 480, 490, 500, 500])
    expected = stats.ttest_1samp(scores, 0).confidence_interval()
    estimate = statistics.estimate_mean([scores])
    assert estimate.high == pytest.approx(expected.high)
    assert estimate.low < expected.low


@pytest.mark.parametrize("seed_count", [3, 4, 5, 10])
@pytest.mark.parametrize("benchmark", BENCHMARKS.values(), ids=BENCHMARKS)
def test_aggregate_intervals_cover_at_least_93_percent(benchmark, seed_count):
    means, deviations = (np.array(column)[:, None] for column in benchmark)
    population = means + deviations * stats.norm.ppf((np.arange(4000) + 0.5) / 4000)
    true_values = (means.mean(), np.median(means), stats.trim_mean(population.ravel(), 0.25))
    scores = list(np.random.default_rng(0).normal(means[:, None], deviations[:, None], (len(means), 2000, seed_count)))
    for aggregate, true_value in zip(AGGREGATES, true_values, strict=True):
        assert compute_coverage(aggregate(scores), true_value) >= 0.93


@pytest.mark.parametrize("seed_count", [3, 4, 5, 10, 20])
@pytest.mark.parametrize("distribution", [stats.uniform(), stats.lognorm(0.5), stats.t(3)], ids=lambda d: d.dist.name)
def test_mean_interval_covers_non_normal_scores(distribution, seed_count):
    scores = distribution.rvs((20_000, seed_count), random_state=0)
    assert compute_coverage(statistics.estimate_mean([scores]), distribution.mean()) >= 0.93


@pytest.mark.parametrize("seed_count", range(3, 21))
def test_proportion_interval_covers_every_binomial(seed_count):
    successes = np.arange(seed_count + 1)[:, None]
    proportions = np.linspace(0, 1, 501)
    _, low, high = statistics.estimate_proportion(successes / seed_count, [seed_count])
    covered = (low <= proportions) & (proportions <= high)
    assert (stats.binom.pmf(successes, seed_count, proportions) * covered).sum(axis=0).min() >= 0.93


@pytest.mark.parametrize(("seed_count", "task_count"), [(3, 1), (5, 1), (10, 1), (3, 5)])
@pytest.mark.parametrize(("shift", "deviation"), [(0, 1), (2, 1), (1, 5)])
def test_improvement_interval_covers_at_least_93_percent(seed_count, task_count, shift, deviation):
    a_scores, b_scores = np.random.default_rng(0).normal(size=(2, 200, task_count, seed_count))
    estimates = map(significance.estimate_improvement_probability, shift + deviation * a_scores, b_scores, strict=True)
    true_value = stats.norm.cdf(shift / np.hypot(deviation, 1))
    assert compute_coverage(statistics.Estimate(*np.transpose(list(estimates))), true_value) >= 0.93


def test_profile_weights_tasks_equally():
    profile = statistics.estimate_performance_profile([np.array([1.0]), np.array([0.0, 2, 2, 2])], np.arange(-1, 3))
    assert profile.value.tolist() == [1, 0.875, 0.375, 0]
