import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import sb3_ringattractor  # noqa: F401


def test_env_passes_gymnasium_checker():
    check_env(gym.make("CueRecall-v0").unwrapped)


@pytest.mark.parametrize(("action_offset", "expected_reward"), [(0, 1), (1, 0)])
def test_only_cued_action_at_signal_is_rewarded(action_offset, expected_reward):
    env = gym.make("CueRecall-v0", delay=2)
    (cos, sin, _), _ = env.reset(seed=0)
    cue = round(np.arctan2(sin, cos) / (2 * np.pi) * 8) % 8
    observations, rewards, terminations, _, _ = zip(
        *(env.step((cue + action_offset) % 8) for _ in range(4)), strict=True
    )
    np.testing.assert_array_equal(observations, [[0, 0, 0], [0, 0, 0], [0, 0, 1], [0, 0, 0]])
    assert rewards == (0, 0, 0, expected_reward)
    assert terminations == (False, False, False, True)
