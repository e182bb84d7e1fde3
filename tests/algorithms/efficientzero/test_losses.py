import math

import numpy as np
import pytest
import torch as th
from hypothesis import given
from hypothesis import strategies as st

from sb3_ringattractor.algorithms.efficientzero.losses import compute_importance_weights, compute_losses
from sb3_ringattractor.algorithms.efficientzero.targets import Targets, compute_n_step_returns, compute_td_steps
from sb3_ringattractor.policies.efficientzero.outputs import UnrollOutputs
from sb3_ringattractor.policies.efficientzero.support import Support


@given(st.integers(0, 999))
def test_n_step_returns_match_reference_loop(seed):
    rng = np.random.default_rng(seed)
    rewards, next_values = rng.normal(size=(2, 8, 6))
    lengths = rng.integers(1, 9, size=6)
    td_steps = rng.integers(1, 5, size=6)
    step_mask = np.arange(8)[:, None] < lengths
    expected = np.zeros((5, 6))
    for state, sequence in np.ndindex(expected.shape):
        steps = range(state, min(state + td_steps[sequence], lengths[sequence]))
        if steps:
            reward_sum = sum(0.9**offset * rewards[step, sequence] for offset, step in enumerate(steps))
            expected[state, sequence] = reward_sum + 0.9 ** len(steps) * next_values[steps[-1], sequence]
    assert np.allclose(compute_n_step_returns(rewards, next_values, step_mask, 0.9, td_steps, 5), expected)


def test_td_steps_decrease_with_sample_age():
    assert compute_td_steps(np.array([0, 299, 301, 601, 999]), 3, total_timesteps=1000).tolist() == [3, 3, 2, 1, 1]


def test_importance_weights_reach_inverse_probabilities_at_end_of_training():
    probabilities = np.array([0.1, 0.4])
    assert np.allclose(compute_importance_weights(probabilities, progress_remaining=0), [0.8, 0.2])
    first_weight, second_weight = compute_importance_weights(probabilities, progress_remaining=1)
    assert first_weight / second_weight == pytest.approx(4**0.4)


def test_losses_of_uniform_predictions_count_only_unmasked_steps():
    # Two unroll steps. The sequences are complete, terminated after one step, and truncated after one step.
    step_mask = th.tensor([[1.0, 1, 1], [1, 0, 0], [1, 0, 0]])
    target_mask = th.tensor([[1.0, 1, 1], [1, 1, 0], [1, 1, 0]])
    policies = th.rand(3, 3, 4).softmax(dim=-1)
    targets = Targets(th.zeros(2, 3), th.rand(3, 3), th.rand(2, 3), policies, step_mask, target_mask)
    outputs = UnrollOutputs(th.zeros(3, 3, 11), th.zeros(3, 3, 4), th.zeros(2, 3, 11), th.randn(2, 3, 5))
    losses = compute_losses(outputs, targets, -3 * outputs.projections, Support(10, 11))
    assert np.allclose(losses.value_loss / math.log(11), [1, 1, 1 / 3])
    assert np.allclose(losses.prefix_loss / math.log(11), [1, 1, 1 / 2])
    assert np.allclose(losses.policy_loss / math.log(4), [1, 1 / 3, 1 / 3])
    assert np.allclose(losses.entropy / math.log(4), [1, 1 / 3, 1 / 3])
    assert np.allclose(losses.consistency_loss, [2, 1, 1])
