import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.env_checker import check_env as check_sb3_env

from sb3_ringattractor.envs.ratbox import OBSTACLES, RatBoxEnv


@pytest.mark.parametrize("kwargs", [{}, {"n_headings": 8, "speed": 50}])
def test_env_passes_gymnasium_and_sb3_checkers(kwargs):
    with warnings.catch_warnings(action="error"):
        check_env(gym.make("RatBox-v0", **kwargs).unwrapped)
        check_sb3_env(gym.make("RatBox-v0", **kwargs))


@given(st.integers(0, 999), st.sampled_from([20, 100, 400]))
def test_move_ends_at_first_sampled_point_inside_obstacle(seed, speed):
    env = RatBoxEnv(speed)
    for action in np.random.default_rng(seed).uniform(-0.6, 0.7, (60, 2)):
        start = np.array([env.x, env.y])
        target = start + speed * action
        path = np.linspace(start, target.clip(50, 550), 4000)
        is_inside = np.any([obstacle.contains(*path.T) for obstacle in OBSTACLES], axis=0)
        _, reward, terminated, _, _ = env.step(action)
        assert np.allclose([env.x, env.y], path[is_inside.argmax() if is_inside.any() else -1], atol=0.11)
        assert not any(obstacle.contains(env.x, env.y) for obstacle in OBSTACLES)
        collided = is_inside.any() or (target != target.clip(50, 550)).any()
        assert terminated or reward == (-0.5 if collided else 0)


def test_goal_reward_decreases_with_step_count():
    env = gym.make("RatBox-v0", n_headings=4)
    env.reset()
    steps = [env.step(action) for action in [1, 1, 0, 0, 0, 0, 0, 1, 1, 1]]
    observations, rewards, terminations, _, _ = zip(*steps, strict=True)
    assert list(rewards) == [0] * 9 + [100 - 0.9 * 10 / 500]
    assert terminations[-1]
    assert np.allclose(observations[-1], [550, 550, np.pi / 2])


def test_move_length_is_capped_at_speed():
    (x, y, _), *_ = RatBoxEnv(speed=50).step([1, 1])
    assert np.hypot(x - 50, y - 50) == pytest.approx(50)


def test_non_finite_action_raises_value_error():
    with pytest.raises(ValueError, match="finite"):
        RatBoxEnv().step([np.nan, 0])
