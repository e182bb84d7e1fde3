"""The configs take the spaces and the Zoo options that stock entries take, and apply them."""

from argparse import Namespace

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from rl_zoo3.exp_manager import ExperimentManager

from sb3_ringattractor.policies.adam import FastAdam
from sb3_ringattractor.zoo.registry import register_algorithms
from sb3_ringattractor.zoo_configs import CONFIGS

SPACES = {
    "Discrete": spaces.Discrete(5),
    "Vector": spaces.Box(0, 100, (2,)),
    "ChannelLast": spaces.Box(0, 255, (3, 3, 1), np.uint8),
    "Dict": spaces.Dict(image=spaces.Box(0, 255, (3, 3, 1), np.uint8), direction=spaces.Discrete(5)),
}


class CountingEnv(gym.Env):
    """Every value of the observation is the step number. Episodes are truncated after three steps."""

    action_space = spaces.Discrete(3)

    def __init__(self, kind):
        self.observation_space = SPACES[kind]

    def make_observation(self, space):
        if isinstance(space, spaces.Dict):
            return {key: self.make_observation(part) for key, part in space.items()}
        return np.full(space.shape, self.step_count, space.dtype)[()]

    def reset(self, *, seed=None, options=None):
        self.step_count = 1
        return self.make_observation(self.observation_space), {}

    def step(self, action):
        self.step_count += 1
        return self.make_observation(self.observation_space), 100.0, False, self.step_count == 4, {}


for name in SPACES:
    gym.register(f"Counting{name}-v0", CountingEnv, kwargs={"kind": name})


@pytest.fixture
def train(tmp_path):
    def train_config(config, env_id, steps=32, **hyperparams):
        register_algorithms()
        options = {
            "eval_freq": -1,
            "verbose": 0,
            "log_interval": -2,
            "config": f"sb3_ringattractor.zoo_configs.{config}",
        }
        experiment = ExperimentManager(
            Namespace(), CONFIGS[config], env_id, tmp_path, n_timesteps=steps, hyperparams=hyperparams, **options
        )
        model, _ = experiment.setup_experiment()
        experiment.learn(model)
        return model

    return train_config


@pytest.mark.parametrize(
    ("kind", "frame_stack"), [(kind, None) for kind in SPACES] + [("Vector", 2), ("ChannelLast", 2)]
)
@pytest.mark.parametrize("config", ["dqn", "qrdqn", "bdqn"])
def test_replay_holds_the_policys_observations_with_scaled_rewards(train, config, kind, frame_stack):
    model = train(config, f"Counting{kind}-v0", learning_starts=16, batch_size=8, n_steps=1, frame_stack=frame_stack)
    assert model._n_updates > 0
    batch = model.replay_buffer.sample(50, model.get_vec_normalize_env())
    before, after = (
        (each["image"] if kind == "Dict" else each).flatten(1)[:, -1]
        for each in (batch.observations, batch.next_observations)
    )
    assert set(before.tolist()) == {1, 2, 3}
    assert (after == before + 1).all()
    assert batch.rewards.max() < 10


@pytest.mark.parametrize("kind", ["Discrete", "ChannelLast", "Dict"])
@pytest.mark.parametrize("config", ["a2c_mlp", "efficientzero", "efficientzero_linear", "online", "online_paper"])
def test_other_configs_train_on_each_space(train, config, kind):
    options = {"learning_starts": 16, "batch_size": 4} if "efficientzero" in config else {}
    assert train(config, f"Counting{kind}-v0", steps=24 if options else 200, **options)._n_updates > 0


@pytest.mark.parametrize(
    ("hyperparams", "expected"),
    [({}, 3), ({"n_steps": 1}, 1), ({"n_steps": 7}, 7), ({"replay_buffer_kwargs": {"n_steps": 2, "gamma": 0.99}}, 2)],
)
@pytest.mark.parametrize("config", ["dqn", "bdqn"])
def test_n_steps_reaches_the_buffer(train, config, hyperparams, expected, recwarn):
    assert train(config, "CartPole-v1", **hyperparams).replay_buffer.n_steps == expected
    assert not [warning for warning in recwarn if "ignored" in str(warning.message)]


def test_conflicting_n_steps_are_rejected(train):
    with pytest.raises(ValueError, match="n_steps=7, but replay_buffer_kwargs has 2"):
        train("dqn", "CartPole-v1", n_steps=7, replay_buffer_kwargs={"n_steps": 2, "gamma": 0.99})


@pytest.mark.parametrize("config", ["dqn", "qrdqn", "bdqn", "bdqn_ctrnn", "bdqn_shuffled"])
def test_value_configs_share_their_optimizers(train, config):
    def get_optimizer_settings(env_id):
        optimizer = train(config, env_id, steps=1, buffer_size=8, policy_kwargs={}).policy.optimizer
        return type(optimizer), optimizer.defaults["eps"], optimizer.defaults["weight_decay"]

    assert get_optimizer_settings("CartPole-v1") == (FastAdam, 1e-8, 0)
    assert get_optimizer_settings("PongNoFrameskip-v4") == (FastAdam, 1e-5, 0.1)


def test_explicit_optimizer_overrides_default_under_qrdqn(train):
    options = {"optimizer_class": th.optim.Adam, "optimizer_kwargs": {"eps": 1e-5}}
    optimizer = train("qrdqn", "CartPole-v1", steps=1, policy_kwargs=options).policy.optimizer
    assert (type(optimizer), optimizer.defaults["eps"]) == (th.optim.Adam, 1e-5)
