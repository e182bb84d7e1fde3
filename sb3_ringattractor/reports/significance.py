"""Hypothesis tests between agents, corrected for the number of comparisons."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from sb3_ringattractor.reports.statistics import ALPHA, Estimate, Scores, estimate_proportion, has_enough_seeds

# Beyond either limit, the permutation distribution is approximated by a normal one.
_MAX_EXACT_RUN_COUNT = 60  # of both agents on one task
_MAX_EXACT_SUPPORT = 20_000  # values of the test statistic


class Comparison(NamedTuple):
    """The comparison of two agents, A and B."""

    p_value: float  # adjusted by Holm's method; NaN if a task has too few seeds for a test
    a_is_better: bool
    b_is_better: bool
    underpowered: bool  # not even a complete separation of the scores would be significant


class _TestResult(NamedTuple):
    p_value: float  # not adjusted
    effect: float  # positive if A's scores tend to be higher
    min_p_value: float  # the smallest that these seed counts allow


class _RankedTask(NamedTuple):
    """Ranks are midranks among both agents' runs, doubled and centred, so they are integers that sum to 0."""

    ranks: np.ndarray  # sorted
    rank_sum: int  # of A's runs: the pairs of runs that A wins minus those that it loses
    a_count: int
    pair_count: int


def estimate_improvement_probability(a_scores: Scores, b_scores: Scores) -> Estimate:
    """Estimate the probability that a run of A outscores a run of B on a random task. A tie counts half.

    :param a_scores: A's scores on each task, shape (n_seeds,).
    :param b_scores: B's scores on the same tasks.
    :return: The probability and its limits, as scalars.
    """
    tasks = _rank_tasks(a_scores, b_scores)
    value = np.mean([(1 + task.rank_sum / task.pair_count) / 2 for task in tasks])
    # The variance of the Mann-Whitney statistic is at most that of a proportion of min(n, m) trials.
    trial_counts = [min(len(a), len(b)) for a, b in zip(a_scores, b_scores, strict=True)]
    return estimate_proportion(np.asarray(value), trial_counts)


def compare_pairs(pairs: Iterable[tuple[Scores, Scores]]) -> list[Comparison]:
    """Test each pair (A, B). The probability of any winner between identical agents is at most `ALPHA`.

    :param pairs: For each pair, the scores of A and of B on each task that both have, shape (n_seeds,).
    :return: A comparison per pair.
    """
    tests = [_test_pair(a_scores, b_scores) for a_scores, b_scores in pairs]
    p_values = adjust_p_values([test.p_value for test in tests])
    test_count = np.isfinite(p_values).sum()
    comparisons = []
    for p_value, test in zip(p_values.tolist(), tests, strict=True):
        significant = p_value <= ALPHA
        can_be_significant = test.min_p_value * test_count <= ALPHA  # False if `min_p_value` is NaN
        comparison = Comparison(
            p_value,
            a_is_better=significant and test.effect > 0,
            b_is_better=significant and test.effect < 0,
            underpowered=not significant and not can_be_significant,
        )
        comparisons.append(comparison)
    return comparisons


def adjust_p_values(p_values: ArrayLike) -> np.ndarray:
    """Apply Holm's step-down correction to `p_values` along the last axis. NaN stays NaN and is not a test."""
    p_values = np.asarray(p_values, dtype=float)
    order = np.argsort(p_values)  # NaN last
    factors = np.isfinite(p_values).sum(axis=-1, keepdims=True) - np.arange(p_values.shape[-1])
    adjusted = np.maximum.accumulate(np.take_along_axis(p_values, order, -1) * factors, axis=-1).clip(max=1)
    return np.take_along_axis(adjusted, np.argsort(order), -1)


def compute_levene_p_value(first: np.ndarray, second: np.ndarray) -> float:
    """Test whether the samples `first` and `second` have equal variances. Return NaN if neither varies."""
    if np.ptp(first) == np.ptp(second) == 0:
        return np.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(stats.levene(first, second, center="median").pvalue)


def _rank_tasks(a_scores: Scores, b_scores: Scores) -> list[_RankedTask]:
    tasks = []
    for a, b in zip(a_scores, b_scores, strict=True):
        runs = np.concatenate([a, b])
        sorted_runs = np.sort(runs)
        ranks = sorted_runs.searchsorted(runs, "left") + sorted_runs.searchsorted(runs, "right") - len(runs)
        tasks.append(_RankedTask(np.sort(ranks), int(ranks[: len(a)].sum()), len(a), len(a) * len(b)))
    return tasks


def _test_pair(a_scores: Scores, b_scores: Scores) -> _TestResult:
    """Run the two-sided Mann-Whitney test, with runs permuted within each task and equal weight per task."""
    if not has_enough_seeds([*a_scores, *b_scores]):
        return _TestResult(p_value=np.nan, effect=0.0, min_p_value=np.nan)
    tasks = _rank_tasks(a_scores, b_scores)
    effect = sum(task.rank_sum / task.pair_count for task in tasks)
    scale = max(task.pair_count for task in tasks)
    max_run_count = max(len(task.ranks) for task in tasks)
    if max_run_count > _MAX_EXACT_RUN_COUNT or 2 * scale * len(tasks) > _MAX_EXACT_SUPPORT:
        return _TestResult(_approximate_p_value(tasks, effect), effect, min_p_value=0.0)
    min_p_value = 2 * math.prod(1 / math.comb(len(task.ranks), task.a_count) for task in tasks)
    return _TestResult(_compute_exact_p_value(tasks, scale), effect, min_p_value)


def _compute_exact_p_value(tasks: Sequence[_RankedTask], scale: int) -> float:
    """Convolve the tasks' permutation distributions, each mapped to the integers from 0 to 2 * `scale`."""
    distribution = np.ones(1)
    observed = 0
    for task in tasks:
        rank_sums = np.arange(-task.pair_count, task.pair_count + 1)
        indices = scale + np.rint(rank_sums * scale / task.pair_count).astype(int)
        probabilities = _compute_rank_sum_distribution(tuple(task.ranks.tolist()), task.a_count)
        distribution = np.convolve(distribution, np.bincount(indices, probabilities))
        observed += indices[task.pair_count + task.rank_sum]
    return min(1.0, 2 * distribution[: observed + 1].sum(), 2 * distribution[observed:].sum())


@lru_cache(maxsize=1024)
def _compute_rank_sum_distribution(ranks: tuple[int, ...], a_count: int) -> np.ndarray:
    """Return the probability of each sum, from -pair_count to pair_count, of a random `a_count` of the `ranks`."""
    offset = len(ranks) ** 2 // 4  # no subset has a larger absolute sum
    subset_counts = np.zeros((a_count + 1, 2 * offset + 1))  # by subset size and sum
    subset_counts[0, offset] = 1
    for rank in ranks:
        subset_counts[1:] += np.roll(subset_counts[:-1], rank, axis=1)
    pair_count = a_count * (len(ranks) - a_count)
    return subset_counts[a_count, offset - pair_count : offset + pair_count + 1] / subset_counts[a_count].sum()


def _approximate_p_value(tasks: Sequence[_RankedTask], effect: float) -> float:
    """Return the two-sided p-value of `effect` under the normal approximation of its permutation distribution."""
    variance = sum(task.ranks.var(ddof=1) / (len(task.ranks) * task.pair_count) for task in tasks)
    # Half the statistic's largest step, which is large if many scores are tied.
    continuity_correction = max(np.diff(task.ranks).max() / task.pair_count for task in tasks) / 2
    if abs(effect) <= continuity_correction:
        return 1.0
    return float(2 * special.ndtr((continuity_correction - abs(effect)) / np.sqrt(variance)))
