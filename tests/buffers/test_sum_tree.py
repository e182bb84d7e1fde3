import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sb3_ringattractor.buffers.sum_tree import SumTree


@given(st.integers(1, 40), st.integers(0, 999))
def test_sum_tree_matches_cumulative_sum_of_array(capacity, seed):
    rng = np.random.default_rng(seed)
    tree = SumTree(capacity)
    expected = np.zeros(capacity)
    for _ in range(3):
        indices = rng.integers(capacity, size=8)
        priorities = rng.integers(5, size=8)  # integers, so that the sums are exact
        tree.set_priorities(indices, priorities)
        for index, priority in zip(indices, priorities, strict=True):
            expected[index] = priority
        assert tree.total == expected.sum()
        assert np.array_equal(tree.get_priorities(np.arange(capacity)), expected)
        prefix_sums = np.arange(0, expected.sum(), 0.5)
        assert np.array_equal(tree.find_indices(prefix_sums), expected.cumsum().searchsorted(prefix_sums, side="right"))


def test_prefix_sums_at_either_end_never_select_zero_priority():
    tree = SumTree(7)
    tree.set_priorities(np.array([2, 4]), np.array([0.1, 0.2]))
    assert tree.total == pytest.approx(0.3)
    assert tree.find_indices(np.array([0.0, tree.total])).tolist() == [2, 4]
