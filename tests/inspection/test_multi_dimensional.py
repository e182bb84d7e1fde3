import gymnasium as gym
import imageio.v3 as imageio
import numpy as np
import pytest
from stable_baselines3 import A2C

from sb3_ringattractor import DecoupledDQN, inspect_agent
from sb3_ringattractor.inspection.plots.agent import _plot_ring
from sb3_ringattractor.inspection.video import record_video
from sb3_ringattractor.policies import RingActorCriticPolicy

OBSERVATIONS = np.float32([[50, 50, 0], [300, 200, 1], [500, 90, 4]])


def test_inspection_has_one_row_for_each_action_dimension():
    options = {"n_bins": 5, "periodic": [True, False], "interpolate": False, "net_arch": [8]}
    model = DecoupledDQN("MlpPolicy", "RatBox-v0", policy_kwargs=options, buffer_size=1)
    batch = inspect_agent(model, OBSERVATIONS)
    assert batch.q.shape == batch.activity.shape == (3, 2, 5)
    np.testing.assert_allclose(model.policy.bins.to_actions(batch.activity.argmax(axis=2)), batch.action)
    np.testing.assert_allclose(batch.value, batch.q.max(axis=2).mean(axis=1))
    single = inspect_agent(model, OBSERVATIONS[0])
    assert single.q.shape == single.activity.shape == (2, 5)
    assert single.value == pytest.approx(batch.value[0], abs=1e-5)


@pytest.mark.parametrize(
    ("algorithm", "policy", "options", "expected_figures", "has_panel"),
    [
        (DecoupledDQN, "MlpPolicy", {"layout": "shuffled", "n_bins": 5}, ["layout", "weights"], True),
        (DecoupledDQN, "MlpPolicy", {"head_class": "linear"}, [], True),
        (A2C, RingActorCriticPolicy, {}, [], False),
    ],
)
def test_figures_and_video_support_box_actions(algorithm, policy, options, expected_figures, has_panel, tmp_path):
    env = gym.make("RatBox-v0", render_mode="rgb_array")
    model = algorithm(policy, env, policy_kwargs=options | {"net_arch": [8]})
    assert list(dict(_plot_ring(model, None))) == expected_figures
    record_video(model, env, tmp_path / "play.gif", steps=1)
    _, height, width, _ = imageio.imread(tmp_path / "play.gif").shape
    assert width == (2 * height if has_panel else height)
