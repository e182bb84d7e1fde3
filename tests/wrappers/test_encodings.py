import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from scipy.special import softmax

from sb3_ringattractor.policies import HexSSPExtractor
from sb3_ringattractor.wrappers import ActionPrimitives, SSPObservation
from sb3_ringattractor.wrappers.primitives import resolve_primitives


@pytest.mark.parametrize("env_id", ["CartPole-v1", "RatBox-v0"])
def test_ssp_observation_matches_extractor_for_any_global_seed(env_id):
    plain_env = gym.make(env_id)
    expected = HexSSPExtractor(plain_env.observation_space, seed=0)(th.tensor(plain_env.reset(seed=1)[0][None]))[0]
    th.manual_seed(5)
    wrapped_env = gym.make(SSPObservation(gym.make(env_id)).spec)
    observation = wrapped_env.reset(seed=1)[0]
    assert observation in wrapped_env.observation_space
    assert np.allclose(observation, expected, atol=1e-6)


def test_ssp_observation_encodes_discrete_states_independently():
    env = SSPObservation(gym.make("FrozenLake-v1"))
    assert np.linalg.matrix_rank([env.observation(state) for state in range(16)]) == 16


def test_ssp_observation_decodes_to_original():
    env = SSPObservation(gym.make("RatBox-v0"), fourier=False)
    env.reset()
    decoded = env.ssp.decode(env.step([0, 1])[0], [-250, -250, -np.pi], [250, 250, np.pi]) + env.centre
    assert np.allclose(decoded, [50, 150, np.pi / 2], atol=0.05)


def test_primitives_are_weighted_by_softmax():
    env = ActionPrimitives(gym.make("RatBox-v0"), gain=2)
    east, south, west, north = softmax([2, 1, 0, -2])
    env.reset()
    assert np.allclose(env.step([1, 0.5, 0, -1])[0][:2], [50 + 100 * (east - west), 50 + 100 * (south - north)])


def test_default_primitives_are_corners_in_ring_order_or_axis_ends():
    assert resolve_primitives(spaces.Box(0, 2, (2,))).tolist() == [[0, 0], [2, 0], [2, 2], [0, 2]]
    assert (resolve_primitives(spaces.Box(-1, 1, (6,))) == np.r_[np.eye(6), -np.eye(6)]).all()


@pytest.mark.parametrize(
    ("make_env", "message_pattern"),
    [
        (lambda: ActionPrimitives(gym.make("CartPole-v1")), "bounded Box"),
        (lambda: ActionPrimitives(gym.make("Pendulum-v1"), [-3, 3]), "must lie in"),
        (lambda: ActionPrimitives(gym.make("Pendulum-v1"), [[0, 1], [1, 0]]), "of shape"),
        (lambda: SSPObservation(gym.make("Blackjack-v1")), "Expected a Box"),
    ],
)
def test_invalid_input_raises_descriptive_error(make_env, message_pattern):
    with pytest.raises((ValueError, TypeError), match=message_pattern):
        make_env()
