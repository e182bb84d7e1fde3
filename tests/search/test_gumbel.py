from typing import NamedTuple

import numpy as np
import pytest
import torch as th
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from sb3_ringattractor.search import GumbelSearch, Prediction
from sb3_ringattractor.search.gumbel import compute_halving_schedule


def make_bandit(rewards, logits):
    """Return the root and model of a batch of one-step problems. The state is 1 after the step, and 0 before."""
    rewards = th.tensor(rewards).float()
    logits = th.tensor(logits).float()
    zeros = th.zeros(len(rewards))
    rows = th.arange(len(rewards))

    def predict_step(state, action):
        return Prediction(th.ones_like(state), logits, zeros, rewards[rows, action] * (1 - state), 0.0)

    return Prediction(zeros, logits, (logits.softmax(1) * rewards).sum(1)), predict_step


@given(st.integers(0, 999), st.integers(2, 18), st.integers(2, 20))
def test_search_improves_expected_reward_of_prior(seed, n_actions, n_simulations):
    np.random.seed(seed)
    rewards, logits = np.random.default_rng(seed).normal(size=(2, n_actions))
    root, model = make_bandit(np.tile(rewards, (1000, 1)), np.tile(logits, (1000, 1)))
    result = GumbelSearch(n_simulations)(root, model, explore=True)
    prior_reward = softmax(logits) @ rewards
    assert rewards[result.action].mean() > prior_reward - 0.02
    assert (result.policy @ rewards).mean() > prior_reward
    assert np.allclose(result.policy.sum(axis=1), 1, atol=1e-5)


def test_improved_policy_and_value_match_their_equations():
    rewards = np.array([0.0, 1, 3, 2])
    logits = np.array([0.5, 0, -0.5, -9])
    result = GumbelSearch(3, 3)(*make_bandit(rewards[None], logits[None]))
    prior = softmax(logits)
    raw_value = prior @ rewards
    mixed_value = (raw_value + 3 * np.average(rewards[:3], weights=prior[:3])) / 4
    normalized_q = np.r_[rewards[:3], mixed_value] / 3
    assert np.allclose(result.policy[0], softmax(logits + 51 * 0.1 * normalized_q), atol=1e-5)
    assert result.action.tolist() == [2]
    assert result.value[0] == pytest.approx((raw_value + rewards[:3].sum()) / 4)


def test_value_is_mean_of_discounted_returns_along_a_chain():
    def predict_step(depth, action):
        return Prediction(depth + 1, th.zeros(1, 1), value=10 * (depth + 1), reward=1.0, discount=0.5)

    result = GumbelSearch(3)(Prediction(th.zeros(1), th.zeros(1, 1), th.tensor([4.0])), predict_step)
    assert result.value[0] == pytest.approx(np.mean([4, 1 + 10 / 2, 1.5 + 20 / 4, 1.75 + 30 / 8]))


def test_value_is_nearly_unbiased_under_zero_mean_value_noise():
    th.manual_seed(0)
    np.random.seed(0)

    def predict_noise(state, action=None):
        return Prediction(state, th.zeros(len(state), 18), th.randn(len(state)), 0.0, 0.988)

    result = GumbelSearch(8, 4)(predict_noise(th.zeros(4000)), predict_noise, explore=True)
    assert abs(result.value.mean()) < 0.05  # Q weighted by the improved policy gives 0.32


def test_actions_are_sampled_from_prior_when_values_are_equal():
    np.random.seed(0)
    logits = np.tile([0.0, 1, 2, -np.inf], (4000, 1))
    result = GumbelSearch(4, 2)(*make_bandit(np.zeros((4000, 4)), logits), explore=True)
    assert np.allclose(np.bincount(result.action, minlength=4) / 4000, softmax(logits[0]), atol=0.03)


@given(st.integers(0, 999))
def test_exact_model_finds_optimal_action_despite_adverse_prior(seed):
    rng = np.random.default_rng(seed)
    transitions = th.tensor(rng.integers(12, size=(12, 3)))
    rewards = th.tensor(rng.random((12, 3)) * 5).float()
    values = th.zeros(12)
    for _ in range(100):
        q_values = rewards + 0.9 * values[transitions]
        values = q_values.amax(1)
    logits = 30 * (q_values - values[:, None])  # optimal below the root, so that the backed-up values are exact
    batch_sizes = []

    def predict_step(state, action):
        batch_sizes.append(len(state))
        next_state = transitions[state, action]
        return Prediction(next_state, logits[next_state], values[next_state], rewards[state, action], 0.9)

    result = GumbelSearch(16, 3, c_scale=2)(Prediction(th.arange(12), -0.1 * q_values, values), predict_step)
    assert (q_values[range(12), result.action] > values - 0.2).all()
    assert batch_sizes == [12] * 16


def test_more_simulations_find_delayed_reward_without_value_function():
    # At position 0, action 0 gives a reward of 1 and terminates. Taking action 1 three times gives a reward of 10.
    def predict_step(position, action):
        advances = (action == 1) & (position >= 0) & (position < 3)
        next_position = th.where(advances, position + 1, -1)
        reward = th.where((position == 0) & (action == 0), 1.0, 0.0) + th.where(next_position == 3, 10.0, 0.0)
        return Prediction(next_position, th.zeros(1, 2), th.zeros(1), reward, th.where(advances, 0.9, 0.0))

    root = Prediction(th.zeros(1, dtype=th.long), th.tensor([[1.0, 0]]), th.zeros(1))
    assert GumbelSearch(2)(root, predict_step).action[0] == 0
    assert GumbelSearch(32)(root, predict_step).action[0] == 1


class GoalState(NamedTuple):
    position: th.Tensor
    goal: th.Tensor


def test_named_tuple_state_keeps_fields_of_each_tree_together():
    def predict_step(state, action):
        position = state.position + 2 * action - 1
        reward = (position == state.goal[:, 0]).float()
        return Prediction(GoalState(position, state.goal), th.zeros(3, 2), th.zeros(3), reward, 0.9)

    state = GoalState(position=th.tensor([0, 0, 7]), goal=th.tensor([[1.0], [-1.0], [8.0]]))
    result = GumbelSearch(8)(Prediction(state, th.zeros(3, 2), th.zeros(3)), predict_step)
    assert result.action.tolist() == [1, 0, 1]


def test_halving_schedule_gives_required_visit_counts():
    assert compute_halving_schedule(4, 16) == (0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5)
    assert compute_halving_schedule(1, 3) == (0, 1, 2)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ({"value": th.tensor([np.nan])}, "finite"),
        ({"logits": th.tensor([[0, np.nan]])}, "finite"),
        ({"logits": th.tensor([[0, np.inf]])}, "finite"),
        ({"logits": th.full((1, 2), -np.inf)}, "finite"),
        ({"reward": np.inf}, "finite"),
        ({"value": th.zeros(1, 1)}, "Expected value"),
        ({"logits": th.zeros(1, 3)}, "Expected logits"),
    ],
)
def test_invalid_model_output_raises_value_error(outputs, message):
    root = Prediction(th.zeros(1), th.zeros(1, 2), th.zeros(1))
    with pytest.raises(ValueError, match=message):
        GumbelSearch()(root, lambda state, action: root._replace(**outputs))
