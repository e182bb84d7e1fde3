import gymnasium as gym
import imageio.v3 as iio
import numpy as np
import pytest
from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import A2C, DQN
from stable_baselines3.common.env_util import make_vec_env

from sb3_ringattractor.checks import UserError
from sb3_ringattractor.inspection import record_video
from sb3_ringattractor.policies import RingRecurrentPolicy


def make_env():
    return gym.make("Compass-v0", render_mode="rgb_array")


@pytest.mark.parametrize(
    ("make_model", "has_ring_panel"),
    [
        (lambda env: RecurrentPPO(RingRecurrentPolicy, env), True),
        (lambda env: DQN("MlpPolicy", env), True),
        (lambda env: A2C("MlpPolicy", env), False),
    ],
)
def test_video_of_vec_env_has_frame_per_step(tmp_path, make_model, has_ring_panel):
    env = make_vec_env(make_env, n_envs=2)
    record_video(make_model(env), env, str(tmp_path / "new" / "play.gif"), steps=3, seed=0)
    frame_count, height, width, _ = iio.imread(tmp_path / "new" / "play.gif").shape
    assert frame_count == 3
    assert (width > height) == has_ring_panel


def test_video_applies_action_masks(tmp_path):
    env = ActionMasker(make_env(), lambda _: np.arange(32) == 24)  # allows only south
    start, _ = env.reset(seed=0)
    record_video(MaskablePPO("MlpPolicy", env), env, tmp_path / "play.gif", steps=2, seed=0)
    assert [env.unwrapped.x, env.unwrapped.y] == pytest.approx(start - np.array([0, 0.2]), abs=1e-6)


@pytest.mark.parametrize(
    ("render_mode", "file_name", "steps", "message"),
    [
        (None, "play.gif", 1, "render_mode='rgb_array', got None"),
        ("rgb_array", "play.avi", 1, "must end in .gif or .mp4"),
        ("rgb_array", "play.gif", 10_001, "from 1 to 10000"),
    ],
)
def test_invalid_arguments_raise_before_writing(tmp_path, render_mode, file_name, steps, message):
    env = gym.make("Compass-v0", render_mode=render_mode)
    with pytest.raises(UserError, match=message):
        record_video(A2C("MlpPolicy", env), env, tmp_path / file_name, steps)
    assert not list(tmp_path.iterdir())
