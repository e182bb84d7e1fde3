"""Prepares a user's environment so that a model can act in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gymnasium import spaces
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import get_obs_shape
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize

from sb3_ringattractor.checks import UserError


@contextmanager
def prepare_env(model: BaseAlgorithm, env: GymEnv, seed: int | None) -> Iterator[VecEnv]:
    """Yield `env` as a `VecEnv` whose observations are normalised as those of `model` were in training.

    The normalisation statistics are frozen within the context, so inspection does not change the model.

    :param model: The model that will act.
    :param env: A Gymnasium environment or a `VecEnv`, with the wrappers that were used in training.
    :param seed: If not None, the seed of the next reset.
    """
    vec_env = BaseAlgorithm._wrap_env(env, monitor_wrapper=False)
    check_spaces(model, vec_env)
    if seed is not None:
        vec_env.seed(seed)
    env_normalization = unwrap_vec_normalize(vec_env)
    if env_normalization is None:
        yield _add_normalization(vec_env, model.get_vec_normalize_env())
        return
    was_training = env_normalization.training
    env_normalization.training = False
    try:
        yield vec_env
    finally:
        env_normalization.training = was_training


def check_spaces(model: BaseAlgorithm, env: VecEnv) -> None:
    """Raise `UserError` if the observations or actions of `env` differ in size from those of `model`."""
    if get_obs_shape(env.observation_space) != get_obs_shape(model.observation_space):
        raise UserError(
            f"The environment's observation space is {env.observation_space}, but the model's is "
            f"{model.observation_space}. Apply the wrappers that were used in training, and pass that environment to "
            "plot_agent or record_video in sb3_ringattractor.inspection"
        )
    has_same_type = type(env.action_space) is type(model.action_space)
    if not has_same_type or spaces.flatdim(env.action_space) != spaces.flatdim(model.action_space):
        raise UserError(
            f"The environment's action space is {env.action_space}, but the model's is {model.action_space}"
        )


def get_predict_kwargs(model: BaseAlgorithm, env: VecEnv) -> dict[str, Any]:
    """Return the further arguments that `model.predict` needs in the current state of `env`."""
    if isinstance(model, MaskablePPO) and is_masking_supported(env):
        return {"action_masks": get_action_masks(env)}
    return {}


def _add_normalization(env: VecEnv, source: VecNormalize | None) -> VecEnv:
    """Wrap `env` in a frozen `VecNormalize` with the observation statistics of `source`, if that has any."""
    if source is None or not source.norm_obs:
        return env
    normalized_env = VecNormalize(
        env, training=False, clip_obs=source.clip_obs, epsilon=source.epsilon, norm_obs_keys=source.norm_obs_keys
    )
    normalized_env.obs_rms = source.obs_rms
    return normalized_env
