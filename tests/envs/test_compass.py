import math

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env

import sb3_ringattractor  # noqa: F401


def test_env_passes_gymnasium_checker():
    check_env(gym.make("Compass-v0").unwrapped)


@pytest.mark.parametrize("n_headings", [16, 32, 360])
@pytest.mark.parametrize("seed", range(5))
def test_heading_towards_origin_reaches_goal(n_headings, seed):
    env = gym.make("Compass-v0", n_headings=n_headings, goal_radius=0.06)
    position, _ = env.reset(seed=seed)
    start_distance = math.hypot(*position)
    total_reward = 0
    for _ in range(11):
        action = round(math.atan2(-position[1], -position[0]) / math.tau * n_headings) % n_headings
        position, reward, terminated, _, info = env.step(action)
        total_reward += reward
        if terminated:
            break
    assert info["is_success"]
    assert total_reward == pytest.approx(1 + start_distance - math.hypot(*position), abs=1e-6)


def test_constant_heading_is_truncated_at_wall():
    env = gym.make("Compass-v0")
    env.reset(seed=0)
    position, _, terminated, truncated, _ = [env.step(0) for _ in range(50)][-1]
    assert position[0] == 1
    assert truncated
    assert not terminated
