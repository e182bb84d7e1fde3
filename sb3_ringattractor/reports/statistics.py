"""Aggregates for few runs on many tasks (Agarwal et al. 2021), with intervals that hold at small samples.

`Scores` has an array per task, with seeds on the last axis; tasks may have different numbers of seeds. Leading axes,
such as the points of a curve, are kept in the result.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special, stats

ALPHA = 0.05
MIN_SEED_COUNT = 3

_TRIM_FRACTION = 0.25
# Below ALPHA / 2, because winsorizing hides the variance of a task whose few runs are all trimmed on one side.
_IQM_TAIL = 0.015
# For a proportion of 0 or 1, which can err on one side only. With ALPHA, coverage would fall below 93%.
_BOUNDARY_TAIL = 0.04

type Scores = Sequence[np.ndarray]


class Estimate(NamedTuple):
    """A value with its 95% interval. The limits are NaN if a task has fewer than `MIN_SEED_COUNT` seeds."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


def has_enough_seeds(scores: Scores) -> bool:
    """Return whether every task in `scores` has the `MIN_SEED_COUNT` seeds that an interval requires."""
    return all(task.shape[-1] >= MIN_SEED_COUNT for task in scores)


def estimate_mean(scores: Scores) -> Estimate:
    """Estimate the mean over tasks of the mean over seeds, with a skew-corrected Student's t interval.

    :param scores: An array per task, shape (..., n_seeds).
    :return: The value and its limits, shape (...).
    """
    value = np.mean([task.mean(axis=-1) for task in scores], axis=0)
    if not has_enough_seeds(scores):
        return _omit_interval(value)
    lower_margin, upper_margin = _compute_t_margins([task / len(scores) for task in scores])
    return Estimate(value, value - lower_margin, value + upper_margin)


def estimate_median(scores: Scores) -> Estimate:
    """Estimate the median over tasks of the mean over seeds. Its limits are the medians of the tasks' limits.

    :param scores: An array per task, shape (..., n_seeds).
    :return: The value and its limits, shape (...).
    """
    means, lows, highs = np.stack([estimate_mean([task]) for task in scores], axis=1)
    value = np.median(means, axis=0)
    if not has_enough_seeds(scores):
        return _omit_interval(value)
    above_count = (lows > np.median(highs, axis=0)).sum(axis=0)
    below_count = (highs < np.median(lows, axis=0)).sum(axis=0)
    lower_tail = _compute_median_tail(len(scores), above_count, below_count)
    upper_tail = _compute_median_tail(len(scores), below_count, above_count)
    lows = means - np.array([_compute_t_margins([task], tail=lower_tail)[0] for task in scores])
    highs = means + np.array([_compute_t_margins([task], tail=upper_tail)[1] for task in scores])
    return Estimate(value, np.median(lows, axis=0), np.median(highs, axis=0))


def estimate_iqm(scores: Scores) -> Estimate:
    """Estimate the interquartile mean of all runs, with a stratified form of Yuen's interval.

    :param scores: An array per task, shape (..., n_seeds).
    :return: The value and its limits, shape (...).
    """
    runs = np.sort(np.concatenate(scores, axis=-1))
    run_count = runs.shape[-1]
    trim_count = int(_TRIM_FRACTION * run_count)
    kept_count = run_count - 2 * trim_count
    kept_runs = runs[..., trim_count : run_count - trim_count]
    value = kept_runs.mean(axis=-1)
    if not has_enough_seeds(scores):
        return _omit_interval(value)
    scale = np.sqrt((run_count - 1) / (run_count * kept_count * (kept_count - 1)))
    winsorized = [task.clip(kept_runs[..., :1], kept_runs[..., -1:]) * task.shape[-1] * scale for task in scores]
    lower_margin, upper_margin = _compute_t_margins(winsorized, (kept_count - 1) / (run_count - 1), _IQM_TAIL)
    # `value` trims an integer number of runs, as rliable does, which is less than a quarter unless 4 divides
    # `run_count`. The interval also covers the mean that trims exactly a quarter.
    exact_value = stats.trim_mean(runs.repeat(4, axis=-1), _TRIM_FRACTION, axis=-1)
    return Estimate(value, np.minimum(value, exact_value) - lower_margin, np.maximum(value, exact_value) + upper_margin)


def estimate_performance_profile(scores: Scores, thresholds: np.ndarray) -> Estimate:
    """Estimate the fraction of runs above each threshold, with equal weight per task.

    :param scores: An array per task, shape (n_seeds,).
    :param thresholds: Shape (n_thresholds,).
    :return: The fractions and their pointwise limits, shape (n_thresholds,).
    """
    fractions = (1 - np.searchsorted(np.sort(task), thresholds, side="right") / len(task) for task in scores)
    return estimate_proportion(np.divide(sum(fractions), len(scores)), [len(task) for task in scores])


def estimate_proportion(value: np.ndarray, seed_counts: Sequence[int]) -> Estimate:
    """Add a Clopper-Pearson interval to `value`, a mean over tasks of means over seeds of values in [0, 1].

    The binomial has the largest variance of any such mean, so the interval is conservative.

    :param value: The proportions, of any shape.
    :param seed_counts: The number of seeds of each task.
    :return: `value` and its limits.
    """
    if min(seed_counts) < MIN_SEED_COUNT:
        return _omit_interval(value)
    trial_count = len(seed_counts) * stats.hmean(seed_counts)
    successes = value * trial_count
    failures = (1 - value) * trial_count
    tail = np.where((value == 0) | (value == 1), _BOUNDARY_TAIL, ALPHA / 2)
    low = np.where(value == 0, 0, special.betaincinv(successes, failures + 1, tail))
    high = np.where(value == 1, 1, special.betaincinv(successes + 1, failures, 1 - tail))
    return Estimate(value, low, high)


def _compute_median_tail(task_count: int, above_count: np.ndarray, below_count: np.ndarray) -> np.ndarray:
    """Return the tail probability of each task's lower limit, so that their median has one of at most `ALPHA` / 2.

    The median is too high if a majority of the limits are. The `above_count` tasks clearly above the median are part of
    that majority already, and the `below_count` clearly below it never are. Swap the two counts for the upper limit.
    """
    majority = task_count // 2 + 1
    tail = special.betaincinv(majority - above_count, task_count - majority - below_count + 1, ALPHA / 2)
    return np.fmin(tail, ALPHA / 2)


def _compute_t_margins(
    scores: Scores, degrees_of_freedom_scale: float = 1.0, tail: np.ndarray | float = ALPHA / 2
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances from the sum of the tasks' means to its lower and upper limit.

    Both are the standard error times Student's t, with Welch-Satterthwaite degrees of freedom. On the side of the
    longer tail, t is increased by the Cornish-Fisher term |γ| (2t² + 1) / 6, where γ is the skewness of the sum.
    """
    variance = np.float64(0)
    welch_denominator = np.float64(0)
    third_cumulant = np.float64(0)
    for task in scores:
        n = task.shape[-1]
        shifted = task - task[..., :1]  # equal scores then have deviations of exactly 0
        deviations = shifted - shifted.mean(axis=-1, keepdims=True)
        task_variance = (deviations**2).sum(axis=-1) / (n * (n - 1))
        variance = variance + task_variance
        welch_denominator = welch_denominator + task_variance**2 / (n - 1)
        third_cumulant = third_cumulant + (deviations**3).sum(axis=-1) / (n * (n - 1) * (n - 2))
    # Welch's estimate is too large when the task that dominates the variance happens to have close scores.
    max_degrees_of_freedom = 3 * (max(task.shape[-1] for task in scores) - 1)
    with np.errstate(invalid="ignore", divide="ignore"):
        degrees_of_freedom = degrees_of_freedom_scale * variance**2 / welch_denominator
        t = special.stdtrit(np.minimum(degrees_of_freedom, max_degrees_of_freedom), 1 - tail)
        skew_term = third_cumulant / variance**1.5 * (2 * t**2 + 1) / 6
        margins = np.sqrt(variance) * (t + np.maximum([-skew_term, skew_term], 0))
    lower_margin, upper_margin = np.where(variance > 0, margins, 0)
    return lower_margin, upper_margin


def _omit_interval(value: np.ndarray) -> Estimate:
    missing = np.full(np.shape(value), np.nan)
    return Estimate(value, missing, missing)
