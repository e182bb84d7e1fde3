"""Write a zip, a checkpoint, a replay buffer and the expected outputs of each policy family.

Run it with a release's package on the path, and never overwrite the files of an earlier release:

    PYTHONPATH=<checkout of the release> python tests/stored/write_fixtures.py tests/stored/fixtures/<commit>
"""

import sys
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import torch as th
from gymnasium import spaces
from sb3_contrib import QRDQN, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC

from sb3_ringattractor import (
    BayesianDQN,
    EfficientZero,
    OnlineActorCritic,
    inspect_agent,
    load_pretrained,
    make_pretrained_env,
    save_checkpoint,
)
from sb3_ringattractor.buffers import FrameReplayBuffer
from sb3_ringattractor.policies import (
    HexSSPExtractor,
    RingActorCriticPolicy,
    RingDQNPolicy,
    RingQRDQNPolicy,
    RingRecurrentPolicy,
)
from sb3_ringattractor.ring import RingHead
from sb3_ringattractor.ssp import GridCells
from sb3_ringattractor.zoo_configs import dqn, dqn_rnn, dqn_shuffled, qrdqn

VECTOR = spaces.Box(-3, 5, (3,))
IMAGE = spaces.Box(0, 255, (2, 6, 6), np.uint8)
STACK = spaces.Box(-1, 1, (3, 2))
MIXED = spaces.Dict(position=VECTOR, mode=spaces.Discrete(3))
JOYSTICK = ("NOOP", "FIRE", "UP", "RIGHT", "LEFT", "UPFIRE")

NARROW = {"net_arch": [6]}
SMALL_CNN = {"features_extractor_kwargs": {"features_dim": 8, "channels": (2, 2, 2)}}
HEXSSP = NARROW | {"features_extractor_class": HexSSPExtractor}
PAPER_HEAD = {"decay": 0.9, "coupling": 0.1, "leak": 0, "normalize": False, "steps": 3}
LEARNED_SCALE = {"length_scale": 0.7, "learn_length_scale": True}
SMALL_MODEL = NARROW | {"reader_width": 4, "lstm_width": 4, "projection_width": 4, "n_bins": 11}
CELLS = {"features_extractor_kwargs": {"n_cells": 8}}

REPLAY = {"buffer_size": 80, "learning_starts": 16, "batch_size": 8}
FRAMES = REPLAY | {"replay_buffer_class": FrameReplayBuffer, "replay_buffer_kwargs": {"n_steps": 2, "gamma": 0.99}}
ROLLOUT = {"n_steps": 16, "batch_size": 16, "n_epochs": 2}


class Family(NamedTuple):
    algorithm_class: type
    policy: type | str
    observation_space: spaces.Space
    policy_kwargs: dict
    algorithm_kwargs: dict


FAMILIES = {
    "dqn": Family(DQN, RingDQNPolicy, VECTOR, NARROW, FRAMES),
    "dqn_paper_head": Family(
        DQN,
        RingDQNPolicy,
        VECTOR,
        NARROW | {"head_class": RingHead, "head_kwargs": PAPER_HEAD},
        REPLAY,
    ),
    "dqn_shuffled": Family(DQN, dqn_shuffled.Policy, VECTOR, NARROW, REPLAY),
    "dqn_rnn": Family(DQN, dqn_rnn.Policy, VECTOR, NARROW, REPLAY),
    "dqn_image": Family(DQN, dqn.AtariPolicy, IMAGE, SMALL_CNN, FRAMES),
    "dqn_dict": Family(DQN, RingDQNPolicy, MIXED, NARROW, FRAMES),
    "dqn_discrete": Family(DQN, RingDQNPolicy, spaces.Discrete(5), NARROW, FRAMES),
    "qrdqn": Family(QRDQN, RingQRDQNPolicy, VECTOR, NARROW | {"n_quantiles": 4}, REPLAY),
    "qrdqn_image": Family(QRDQN, qrdqn.AtariPolicy, IMAGE, SMALL_CNN, REPLAY),
    "a2c": Family(A2C, RingActorCriticPolicy, VECTOR, NARROW, {}),
    "a2c_unrolled": Family(A2C, RingActorCriticPolicy, STACK, NARROW | {"unroll": 3}, {}),
    "ppo": Family(PPO, RingActorCriticPolicy, VECTOR, NARROW | {"share_features_extractor": False}, ROLLOUT),
    "ppo_learned_scale": Family(
        PPO,
        RingActorCriticPolicy,
        VECTOR,
        NARROW | {"features_extractor_kwargs": LEARNED_SCALE},
        ROLLOUT,
    ),
    "recurrent": Family(RecurrentPPO, RingRecurrentPolicy, VECTOR, NARROW, ROLLOUT),
    "bayesian": Family(BayesianDQN, "HexSSPPolicy", VECTOR, NARROW, REPLAY | {"selection": "ctrnn_uncertainty"}),
    "efficientzero": Family(EfficientZero, "HexSSPPolicy", VECTOR, SMALL_MODEL, REPLAY),
    "online": Family(OnlineActorCritic, "HexSSPPolicy", VECTOR, {}, {}),
    "online_ring": Family(OnlineActorCritic, "HexSSPPolicy", VECTOR, {"head_class": "ring"}, {}),
    "online_grid_cells": Family(OnlineActorCritic, "GridCellPolicy", VECTOR, CELLS, {}),
    "online_tabular": Family(
        OnlineActorCritic, "TabularPolicy", VECTOR, {"features_extractor_kwargs": {"bins": 3}}, {}
    ),
    "stock_dqn_hexssp": Family(DQN, "MlpPolicy", VECTOR, HEXSSP, REPLAY),
    "stock_sac_hexssp": Family(SAC, "MlpPolicy", VECTOR, HEXSSP | {"net_arch": [2]}, REPLAY),
    "stock_ppo_grid_cells": Family(
        PPO,
        "MlpPolicy",
        VECTOR,
        NARROW | CELLS | {"features_extractor_class": GridCells},
        ROLLOUT,
    ),
}


class RandomEnv(gym.Env):
    """Random observations, rewards and terminations."""

    def __init__(self, observation_space, action_space):
        self.observation_space = observation_space
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        reward = self.np_random.normal()
        terminated = self.np_random.random() < 0.1
        return self.observation_space.sample(), reward, terminated, False, {}


def make_env(name):
    family = FAMILIES[name]
    action_space = spaces.Box(-1, 1, (2,)) if family.algorithm_class is SAC else spaces.Discrete(len(JOYSTICK))
    if family.observation_space is IMAGE:
        action_space.action_names = JOYSTICK
    return RandomEnv(family.observation_space, action_space)


def compute_outputs(model, observations):
    """Return the actions, values and ring activity for a batch, as a dict of arrays."""
    outputs = vars(inspect_agent(model, observations))
    return {key: value for key, value in outputs.items() if isinstance(value, np.ndarray)}


def sample_buffer(buffer):
    np.random.seed(0)
    batch = buffer.sample(8)
    observations = batch.next_observations
    observations = observations["position"] if isinstance(observations, dict) else observations
    return {"buffer_observations": observations.numpy(), "buffer_rewards": batch.rewards.numpy()}


def write_family(name, directory):
    algorithm, policy, space, policy_kwargs, kwargs = FAMILIES[name]
    space.seed(0)
    if algorithm is not OnlineActorCritic:
        kwargs = kwargs | {"learning_rate": 0.01}  # moves every weight well away from its initial value
    model = algorithm(policy, make_env(name), policy_kwargs=dict(policy_kwargs), seed=0, device="cpu", **kwargs)
    model.learn(400 if algorithm is OnlineActorCritic else 96)
    model.save(directory / f"{name}.zip")
    if algorithm is not SAC:
        save_checkpoint(model, directory / f"{name}.safetensors")
    samples = [space.sample() for _ in range(8)]
    if isinstance(space, spaces.Dict):
        observations = {key: np.array([sample[key] for sample in samples]) for key in space}
        arrays = {f"observations_{key}": value for key, value in observations.items()}
    else:
        observations = np.array(samples)
        arrays = {"observations": observations}
    arrays |= compute_outputs(model, observations)
    if isinstance(getattr(model, "replay_buffer", None), FrameReplayBuffer):
        model.save_replay_buffer(directory / f"{name}.pkl")
        arrays |= sample_buffer(model.replay_buffer)
    np.savez_compressed(directory / f"{name}.npz", **arrays)


def copy_pretrained_agent(directory):
    """Copy one Atari agent of the release, which is a compact checkpoint, and write its outputs on real screens."""
    name = "dqn/BoxingNoFrameskip-v4"
    source = resources.files("sb3_ringattractor.checkpoints") / "agents" / f"{name}.safetensors"
    source.copy(directory / "pretrained_atari.safetensors")
    env = make_pretrained_env(name)
    env.reset(seed=0)
    observations = np.array([env.step(action)[0] for action in range(8)])
    outputs = compute_outputs(load_pretrained(name, device="cpu"), observations)
    np.savez_compressed(directory / "pretrained_atari.npz", observations=observations, **outputs)


if __name__ == "__main__":
    th.set_num_threads(1)
    output_directory = Path(sys.argv[1])
    output_directory.mkdir(parents=True)
    for family in FAMILIES:
        write_family(family, output_directory)
    copy_pretrained_agent(output_directory)
