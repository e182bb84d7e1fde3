import math
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import DQN

from sb3_ringattractor import CTRNNSelector
from sb3_ringattractor.envs.extras import import_env_package
from sb3_ringattractor.policies import RingDQNPolicy
from sb3_ringattractor.wrappers import HighwayWrapper, MarioWrapper, RingActions


def make_box_action_env(low, high):
    env = gym.make("Pendulum-v1")
    env.action_space = spaces.Box(np.float32(low), np.float32(high))
    return env


def list_continuous_actions(env):
    return np.array([env.action(action) for action in range(env.action_space.n)])


def test_two_dimensional_actions_lie_on_ellipse_around_centre():
    env = RingActions(make_box_action_env([-2, 0], [2, 1]), 4, centre=True)
    assert np.allclose(list_continuous_actions(env), [[2, 0.5], [0, 1], [-2, 0.5], [0, 0], [0, 0.5]], atol=1e-6)
    assert DQN(RingDQNPolicy, env).q_net.head.cell.layout.angles == (0, math.pi / 2, math.pi, 1.5 * math.pi, None)


def test_heading_is_periodic_and_torque_is_not():
    assert np.allclose(
        list_continuous_actions(RingActions(make_box_action_env([-180], [180]), 4)).ravel(), [-180, -90, 0, 90]
    )
    assert np.allclose(list_continuous_actions(RingActions(gym.make("Pendulum-v1"), 5)).ravel(), [-2, -1, 0, 1, 2])


def test_decoded_angle_maps_to_continuous_action():
    env = RingActions(gym.make("RatBox-v0"))
    action = env.at_angle(CTRNNSelector(DQN(RingDQNPolicy, env, seed=0)).predict_angle(env.reset()[0]))
    assert action in env.unwrapped.action_space
    assert np.hypot(*action) == pytest.approx(1)


@pytest.mark.parametrize(("action_type", "n_actions"), [("DiscreteMetaAction", 5), ("ContinuousAction", 8)])
def test_highway_declares_layout_and_trains(action_type, n_actions):
    import_env_package("highway-fast-v0")
    env = HighwayWrapper(gym.make("highway-fast-v0", config={"action": {"type": action_type}}))
    layout = DQN(RingDQNPolicy, env, learning_starts=4, buffer_size=50).learn(12).q_net.head.cell.layout
    assert layout.n_actions == n_actions
    assert layout.is_centre.tolist() == [n_actions == 5 and action == 1 for action in range(n_actions)]


def test_mario_action_0_moves_right_and_start_states_vary():
    import_env_package("SuperMarioBros-1-1-v0")
    env = MarioWrapper(gym.make("SuperMarioBros-1-1-v0"))
    assert env.action_space.action_names[:3] == ("right", "right A", "A")
    assert len({env.reset(seed=seed)[1]["time"] for seed in range(8)}) > 1
    observations, rewards, *_ = zip(*(env.step(0) for _ in range(10)), strict=True)
    assert observations[-1] in env.observation_space
    assert sum(rewards) > 10


def test_missing_extra_error_gives_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "gym_super_mario_bros", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[mario\]"'):
        import_env_package("SuperMarioBros-1-1-v0")
