import io

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from stable_baselines3 import A2C, DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from sb3_ringattractor import load_pretrained, make_pretrained_env
from sb3_ringattractor.checks import UserError
from sb3_ringattractor.inspection import inspect_agent, plot_agent, plot_value_map
from sb3_ringattractor.policies import RingDQNPolicy
from sb3_ringattractor.wrappers import NamedActions

INVALID_MATHTEXT = "$\\bad{$"


def get_value_grid(figure):
    return np.asarray(figure.axes[0].collections[0].get_array())


def test_weight_plot_is_labelled_in_ring_order():
    env = NamedActions(gym.make("Compass-v0", n_headings=4), ["LEFT", "UP", "NOOP", "RIGHT"])
    model = DQN(RingDQNPolicy, env, policy_kwargs={"head_kwargs": {"inputs_per_unit": 3}})
    cell = model.q_net.head.cell
    cell.recurrent_weight.data[0, 3] = 1  # from LEFT to RIGHT
    panels = {axes.get_title(): axes for axes in plot_agent(model)["weights"].axes}

    axes = panels["Recurrent weights: change"]
    labels = [label.get_text() for label in axes.get_xticklabels()]
    assert labels == ["NOOP", "UP", "RIGHT", "LEFT"]
    assert np.argwhere(axes.images[0].get_array()).tolist() == [[labels.index("LEFT"), labels.index("RIGHT")]]
    assert panels["Input weights / τ: untrained"].get_yticks().tolist() == [1, 4, 7, 10]


def test_untrained_rnn_head_shows_no_change_and_keeps_random_state():
    model = DQN(RingDQNPolicy, "CartPole-v1", policy_kwargs={"head_class": "rnn"})
    random_state = th.get_rng_state()
    change_panels = [axes for axes in plot_agent(model)["weights"].axes if axes.get_title().endswith("change")]
    assert [axes.images[0].get_array().any() for axes in change_panels] == [False, False]
    assert th.equal(th.get_rng_state(), random_state)


def test_names_are_not_parsed_as_mathtext():
    env = NamedActions(gym.make("Compass-v0", n_headings=3, max_episode_steps=3), [INVALID_MATHTEXT, "b", "c"])
    figures = plot_agent(DQN(RingDQNPolicy, env), env, dimension_names=[INVALID_MATHTEXT, "y"])
    for name in ("layout", "weights", "similarity", "values"):
        svg = io.StringIO()
        figures[name].set_layout_engine("none")  # for speed
        figures[name].savefig(svg, format="svg", dpi=10)
        assert INVALID_MATHTEXT in svg.getvalue()


def test_ratbox_value_map_has_y_pointing_down():
    figures = plot_agent(load_pretrained("online/RatBox-v0"), make_pretrained_env("online/RatBox-v0"))
    assert set(figures) == {"layout", "similarity", "construction", "firing_fields", "values"}
    assert figures["values"].axes[0].get_ylim() == (550, 50)


@pytest.mark.parametrize("passes_training_env", [False, True])
def test_value_map_uses_raw_units_and_keeps_normalization_statistics(passes_training_env):
    training_env = VecNormalize(make_vec_env("MountainCar-v0", 2, env_kwargs={"max_episode_steps": 10}))
    model = A2C("MlpPolicy", training_env).learn(30)
    observation_count = training_env.obs_rms.count
    env = training_env if passes_training_env else gym.make("MountainCar-v0", max_episode_steps=10)
    figure = plot_value_map(model, env, dimensions=(1, 0), limits=[(-0.002, 0.003), (-0.6, -0.4)])

    corners = np.float32([[-0.6, -0.002], [-0.6, 0.003], [-0.4, -0.002], [-0.4, 0.003]])
    expected = inspect_agent(model, training_env.normalize_obs(corners)).value
    assert get_value_grid(figure)[np.ix_([0, -1], [0, -1])].ravel() == pytest.approx(expected, abs=1e-5)
    axes = figure.axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("Velocity", "Position")
    assert -0.6 <= axes.lines[-1].get_ydata()[0] <= -0.4  # MountainCar's start position
    assert training_env.training
    assert training_env.obs_rms.count == observation_count


def test_value_map_limits_are_bounds_or_visited_range():
    env = gym.make("CartPole-v1")
    axes = plot_value_map(A2C("MlpPolicy", env), env, dimensions=(0, 3), seed=0).axes[0]
    assert axes.get_xlim() == pytest.approx((-4.8, 4.8))
    velocities = np.concatenate([line.get_ydata() for line in axes.lines])
    assert np.ptp(axes.get_ylim()) == pytest.approx(1.5 * np.ptp(velocities))


@pytest.mark.parametrize(
    ("model_env_id", "env_id", "kwargs", "message"),
    [
        ("CartPole-v1", "CartPole-v1", {"dimensions": (1, 1)}, "two different indices from 0 to 3"),
        ("CartPole-v1", "CartPole-v1", {"dimensions": (0, 4)}, "two different indices from 0 to 3"),
        ("CartPole-v1", "CartPole-v1", {"dimension_names": ["x"]}, "must have 4 names"),
        ("CartPole-v1", "CartPole-v1", {"limits": [(0, 1), (2, 2)]}, "low < high"),
        ("CartPole-v1", "Acrobot-v1", {}, "observation space is"),
        ("MountainCar-v0", "Compass-v0", {}, r"action space is Discrete\(32\)"),
        ("FrozenLake-v1", "FrozenLake-v1", {}, "needs a policy with state values"),
    ],
)
def test_invalid_value_map_arguments_raise(model_env_id, env_id, kwargs, message):
    with pytest.raises(UserError, match=message):
        plot_value_map(A2C("MlpPolicy", gym.make(model_env_id)), gym.make(env_id), **kwargs)
