"""Generated observation spaces under every algorithm, through learn, predict, zip and checkpoint."""

from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sb3_contrib import QRDQN, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.env_util import make_vec_env

from sb3_ringattractor import BayesianDQN, EfficientZero, OnlineActorCritic, load_checkpoint, save_checkpoint
from sb3_ringattractor.buffers import FrameReplayBuffer
from sb3_ringattractor.policies import (
    RingActorCriticPolicy,
    RingDQNPolicy,
    RingMaskablePolicy,
    RingQRDQNPolicy,
    RingRecurrentPolicy,
)
from sb3_ringattractor.policies.bayesian import BayesianMlpPolicy
from sb3_ringattractor.policies.efficientzero import EfficientZeroMlpPolicy

REPLAY = {"learning_starts": 8, "buffer_size": 64, "batch_size": 4, "policy_kwargs": {"net_arch": [8]}}
ROLLOUT = {"n_steps": 8, "batch_size": 8, "n_epochs": 1, "policy_kwargs": {"net_arch": [8]}}
AGENTS = {
    "dqn": (DQN, RingDQNPolicy, REPLAY | {"replay_buffer_class": FrameReplayBuffer}),
    "qrdqn": (QRDQN, RingQRDQNPolicy, REPLAY),
    "a2c": (A2C, RingActorCriticPolicy, {}),
    "ppo": (PPO, RingActorCriticPolicy, ROLLOUT),
    "maskable": (MaskablePPO, RingMaskablePolicy, ROLLOUT),
    "recurrent": (RecurrentPPO, RingRecurrentPolicy, ROLLOUT),
    "bayesian": (BayesianDQN, "HexSSPPolicy", REPLAY),
    "bayesian mlp": (BayesianDQN, BayesianMlpPolicy, REPLAY),
    "efficientzero": (EfficientZero, "HexSSPPolicy", REPLAY | {"n_simulations": 2}),
    "efficientzero mlp": (EfficientZero, EfficientZeroMlpPolicy, REPLAY | {"n_simulations": 2}),
    "online": (OnlineActorCritic, "HexSSPPolicy", {}),
    "online grid cells": (OnlineActorCritic, "GridCellPolicy", {}),
}

shapes = st.sampled_from([(1,), (3,), (2, 2), (2, 1, 2)])
float_boxes = st.builds(
    lambda bounds, shape, dtype: spaces.Box(*bounds, shape, dtype),
    st.sampled_from([(-1, 1), (-np.inf, np.inf), (0, np.inf), (1e6, 1e6 + 10), (3, 3), (-1e-6, 1e-6)]),
    shapes,
    st.sampled_from([np.float32, np.float64]),
)
integer_boxes = st.builds(
    lambda shape, dtype: spaces.Box(0, min(np.iinfo(dtype).max, 2**31 - 1), shape, dtype),
    st.sampled_from([(1,), (3,), (2, 2)]),
    st.sampled_from([np.uint8, np.int16, np.int32, np.int64]),
)
images = st.sampled_from([(3, 4, 1), (20, 20, 3)]).map(lambda shape: spaces.Box(0, 255, shape, np.uint8))
discrete_spaces = st.one_of(
    st.integers(1, 5).map(spaces.Discrete),
    st.lists(st.integers(1, 3), min_size=1, max_size=3).map(spaces.MultiDiscrete),
    st.sampled_from([1, 3, (2, 2)]).map(spaces.MultiBinary),
)
leaves = float_boxes | integer_boxes | images | discrete_spaces
dicts = st.dictionaries(st.sampled_from(["position", "mode", "screen"]), leaves, min_size=1).map(spaces.Dict)


class RandomEnv(gym.Env):
    def __init__(self, observation_space, n_actions):
        self.observation_space = observation_space
        self.action_space = spaces.Discrete(n_actions)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        terminated, truncated = self.np_random.random(2) < 0.15
        return self.observation_space.sample(), float(action), bool(terminated), bool(truncated), {}

    def action_masks(self):
        return np.ones(self.action_space.n, bool)


@pytest.mark.parametrize("name", AGENTS)
@settings(max_examples=12, phases=[Phase.generate])
@given(space=st.booleans().flatmap(lambda is_dict: dicts if is_dict else leaves), n_actions=st.integers(1, 4))
def test_model_learns_predicts_and_reloads(name, space, n_actions, tmp_path_factory):
    algorithm, policy, kwargs = AGENTS[name]
    space.seed(0)
    env = make_vec_env(lambda: RandomEnv(space, n_actions), n_envs=2)
    model = algorithm(policy, env, seed=0, **deepcopy(kwargs))
    model.learn(120 if algorithm is OnlineActorCritic else 16)
    assert model._n_updates > 0

    batch = env.reset()  # as the environment gives it: images are not transposed
    expected = model.predict(batch, deterministic=True)[0]
    assert expected.shape == (2,)
    assert model.predict(space.sample())[0].item() in model.action_space

    directory = tmp_path_factory.mktemp("model")
    model.save(directory / "model.zip")
    save_checkpoint(model, directory / "model.safetensors")
    for loaded in (algorithm.load(directory / "model.zip"), load_checkpoint(directory / "model.safetensors")):
        th.testing.assert_close(loaded.policy.state_dict(), model.policy.state_dict(), atol=0, rtol=0)
        np.testing.assert_array_equal(loaded.predict(batch, deterministic=True)[0], expected)
