from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from sb3_ringattractor.reports import significance, statistics


def generate_tasks(min_seed_count, max_seed_count):
    sample = st.lists(st.integers(0, 5), min_size=min_seed_count, max_size=max_seed_count).map(np.array)
    return st.lists(st.tuples(sample, sample), min_size=1, max_size=2)


def compute_p_value(a_scores, b_scores):
    return significance.compare_pairs([(a_scores, b_scores)])[0].p_value


@pytest.mark.parametrize("seed_count", [3, 4, 5, 6])
@pytest.mark.parametrize("agent_count", [2, 3, 4, 6])
def test_false_winner_rate_on_one_task_is_at_most_5_percent(agent_count, seed_count):
    # Without ties, a p-value depends only on the number of pairs of runs that A wins, so it can be looked up.
    p_value_by_wins = np.empty(seed_count**2 + 1)
    for wins in range(seed_count**2 + 1):
        a = (wins + np.arange(seed_count)) // seed_count - np.linspace(0.1, 0.9, seed_count)
        p_value_by_wins[wins] = compute_p_value([a], [np.arange(seed_count)])
    scores = np.random.default_rng(0).normal(size=(agent_count, 40_000, seed_count))
    wins = [(a[:, :, None] > b[:, None]).sum(axis=(1, 2)) for a, b in combinations(scores, 2)]
    adjusted = significance.adjust_p_values(p_value_by_wins[np.transpose(wins)])
    assert np.mean((adjusted <= statistics.ALPHA).any(axis=1)) <= 0.05


@pytest.mark.parametrize(
    ("agent_count", "task_count", "seed_count", "tied"),
    [(2, 4, 3, False), (4, 1, 5, False), (3, 2, 5, True), (2, 1, 40, True)],
)
def test_false_winner_rate_with_tasks_and_ties_is_at_most_5_percent(agent_count, task_count, seed_count, tied):
    scores = np.random.default_rng(0).lognormal(size=(2000, agent_count, task_count, seed_count))
    if tied:
        scores = np.floor(scores).clip(max=1)
    reports = (significance.compare_pairs(combinations(report, 2)) for report in scores)
    assert np.mean([any(pair.a_is_better or pair.b_is_better for pair in report) for report in reports]) <= 0.05


@settings(max_examples=25, deadline=None)
@given(generate_tasks(3, 4))
def test_p_value_matches_enumeration_of_permutations(tasks):
    if len({len(a) * len(b) for a, b in tasks}) > 1:
        tasks = tasks[:1]  # unequal tasks are weighted with rounding
    totals = np.zeros(1)
    observed = 0
    for a, b in tasks:
        ranks = stats.rankdata([*a, *b])
        totals = np.add.outer(totals, [sum(subset) for subset in combinations(ranks, len(a))]).ravel()
        observed += ranks[: len(a)].sum()
    expected = min(1, 2 * np.mean(totals <= observed), 2 * np.mean(totals >= observed))
    assert compute_p_value(*zip(*tasks, strict=True)) == pytest.approx(expected)


def test_tasks_have_equal_weight_with_unequal_seed_counts():
    a_scores = [np.arange(3.0), np.arange(20.0) + 100]
    b_scores = [np.arange(3.0) + 100, np.arange(20.0)]
    assert compute_p_value(a_scores, b_scores) == pytest.approx(1)


def test_large_sample_p_value_matches_scipy():
    a, b = np.random.default_rng(0).normal([[0], [0.4]], 1, (2, 80))
    assert compute_p_value([a], [b]) == pytest.approx(stats.mannwhitneyu(a, b, method="asymptotic").pvalue)


def test_holm_adjustment_ignores_nan():
    adjusted = significance.adjust_p_values([0.04, np.nan, 0.01, 0.03, 0.9])
    assert adjusted == pytest.approx([0.09, np.nan, 0.04, 0.09, 0.9], nan_ok=True)


@given(generate_tasks(1, 6))
def test_improvement_probability_matches_mann_whitney(tasks):
    expected = np.mean([stats.mannwhitneyu(a, b).statistic / len(a) / len(b) for a, b in tasks])
    estimate = significance.estimate_improvement_probability(*zip(*tasks, strict=True))
    assert estimate.value == pytest.approx(expected)
    assert np.isnan(estimate.low) == any(len(sample) < 3 for task in tasks for sample in task)


def test_levene_p_value_is_nan_for_constant_samples():
    assert significance.compute_levene_p_value(np.arange(10.0), 20 * np.arange(10.0)) < 0.01
    assert np.isnan(significance.compute_levene_p_value(np.ones(5), np.zeros(5)))
