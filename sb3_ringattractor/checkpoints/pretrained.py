"""Loads the pretrained agents that are distributed with the package."""

from typing import Any

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.type_aliases import GymEnv

from sb3_ringattractor.checkpoints.catalogue import get_pretrained_path
from sb3_ringattractor.checkpoints.load import load_checkpoint, make_saved_env
from sb3_ringattractor.checkpoints.migration import read_checkpoint


def load_pretrained(name: str, env: GymEnv | str | None = None, **kwargs: Any) -> BaseAlgorithm:
    """Load a pretrained agent.

    :param name: A name from `list_pretrained`, such as "a2c/CartPole-v1".
    :param env: An environment or its id, which `learn` needs. `make_pretrained_env` builds a matching one.
    :param kwargs: The other arguments of `load_checkpoint`, such as `new_head` or `learning_rate`.
    :return: An SB3 model.
    """
    return load_checkpoint(get_pretrained_path(name), env, **kwargs)


def make_pretrained_env(name: str, **kwargs: Any) -> gym.Env:
    """Build the environment of a pretrained agent.

    :param name: A name from `list_pretrained`.
    :param kwargs: Arguments of `gym.make`, such as `render_mode`.
    :return: The environment, with a `Monitor` and the wrappers that the agent was trained with.
    """
    manifest, _ = read_checkpoint(get_pretrained_path(name))
    return make_saved_env(manifest["env"], **kwargs)
