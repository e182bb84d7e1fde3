import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from sb3_contrib import QRDQN
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv

from sb3_ringattractor import EfficientZero
from sb3_ringattractor.policies import PersistentExploration, RingDQNPolicy, RingQRDQNPolicy

ACTION_COUNT = 200


class ConstantEnv(gym.Env):
    """Has one observation, so the greedy action of an untrained policy never changes."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(ACTION_COUNT)

    def __init__(self, episode_length):
        self.episode_length = episode_length
        self.actions = []

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.actions.append(action)
        return np.zeros(1, np.float32), 0.0, len(self.actions) % self.episode_length == 0, False, {}


class CorridorEnv(gym.Env):
    """Gives a reward at position 10. One action moves forwards and three move back, so random steps rarely reach it."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        self.position = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.position = self.position + 1 if action == 2 else max(self.position - 1, 0)
        is_at_goal = self.position == 10
        return np.float32([self.position / 10]), float(is_at_goal), is_at_goal, False, {}


def make_greedy_model(n_envs=1, episode_length=10**6, algorithm=DQN, policy=RingDQNPolicy):
    model = algorithm(
        policy,
        DummyVecEnv([lambda: ConstantEnv(episode_length)] * n_envs),
        learning_starts=0,
        gradient_steps=0,
        buffer_size=50_000,
        exploration_initial_eps=0,
        exploration_final_eps=0,
        policy_kwargs={"head_class": "linear", "features_extractor_class": FlattenExtractor, "net_arch": []},
        seed=0,
    )
    return model, model.predict(np.zeros(1, np.float32), deterministic=True)[0]


def get_actions(model):
    return np.array(model.env.get_attr("actions"))


def get_run_lengths(actions):
    return np.diff(np.flatnonzero(np.diff(actions)))


def test_durations_follow_the_zeta_distribution_up_to_the_maximum():
    model, _ = make_greedy_model(n_envs=16)
    model.learn(16_000, PersistentExploration(1, 1, max_duration=5))
    durations = np.concatenate([get_run_lengths(actions) for actions in get_actions(model)])
    expected = 6 / np.pi**2 / np.arange(1, 5) ** 2
    frequencies = np.bincount(durations)[1:6] / len(durations)
    np.testing.assert_allclose(frequencies, [*expected, 1 - expected.sum()], atol=0.02)


def test_the_start_probability_decays_linearly_and_independently_in_each_environment():
    model, greedy_action = make_greedy_model(n_envs=32)
    model.learn(32 * 400, PersistentExploration(0.8, 0.1, fraction=0.5, max_duration=1))
    is_exploratory = get_actions(model) != greedy_action
    np.testing.assert_allclose(is_exploratory.reshape(32, 4, -1).mean(axis=(0, 2)), [0.625, 0.275, 0.1, 0.1], atol=0.03)
    assert not is_exploratory.all(axis=0).any()


def test_a_repetition_ends_with_its_episode():
    model, _ = make_greedy_model(episode_length=1)
    model.learn(500, PersistentExploration(1, 1))
    assert get_run_lengths(get_actions(model)[0]).mean() < 1.03


@pytest.mark.parametrize(("algorithm", "policy"), [(DQN, RingDQNPolicy), (QRDQN, RingQRDQNPolicy)])
def test_the_buffer_stores_the_repeated_actions_and_evaluation_stays_greedy(algorithm, policy):
    model, greedy_action = make_greedy_model(algorithm=algorithm, policy=policy)
    evaluation_actions = []

    def evaluate(training_locals, _):
        evaluation_actions.append(model.predict(training_locals["new_obs"].copy())[0])
        evaluation_actions.append(model.predict(training_locals["new_obs"], deterministic=True)[0])
        return True

    model.learn(100, [PersistentExploration(1, 1), ConvertCallback(evaluate)])
    evaluation_actions.append(model.predict(model._last_obs)[0])
    actions = get_actions(model)[0]
    assert np.mean(actions != greedy_action) > 0.9
    np.testing.assert_array_equal(model.replay_buffer.actions[:100].ravel(), actions)
    assert np.unique(evaluation_actions) == [greedy_action]


@pytest.mark.parametrize("learning_starts", [0, 1000])
def test_efficientzero_repeats_and_stores_the_actions_during_and_after_its_warm_up(learning_starts):
    env = DummyVecEnv([lambda: ConstantEnv(10**6)] * 8)
    model = EfficientZero("MlpPolicy", env, learning_starts=learning_starts, gradient_steps=0, n_simulations=2, seed=0)
    model.learn(800, PersistentExploration(1, 1))
    actions = get_actions(model)
    assert np.mean(np.diff(actions) == 0) > 0.4  # independent samples repeat with probability 1/200
    np.testing.assert_array_equal(model.replay_buffer.actions[:100, :, 0].T, actions)


def test_efficientzero_learns_a_reward_that_independent_random_actions_do_not_reach():
    env = make_vec_env(lambda: gym.wrappers.TimeLimit(CorridorEnv(), 30), 16)
    model = EfficientZero("MlpPolicy", env, train_freq=1, learning_starts=3200, seed=0).learn(3200)
    assert not model.replay_buffer.rewards.any()
    assert evaluate_policy(model, env, 4)[0] == 0
    model.learn(3200 + 16 * 200, PersistentExploration(1, 1))
    assert evaluate_policy(model, env, 4)[0] == 1


def test_a_stock_policy_is_rejected():
    with pytest.raises(TypeError, match=r"needs a RingDQNPolicy, .* got DQNPolicy"):
        DQN("MlpPolicy", "CartPole-v1").learn(1, PersistentExploration())


@pytest.mark.parametrize(
    "arguments", [{"initial_probability": 2}, {"final_probability": -1}, {"fraction": 0}, {"max_duration": 0}]
)
def test_an_invalid_argument_is_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        PersistentExploration(**arguments)
