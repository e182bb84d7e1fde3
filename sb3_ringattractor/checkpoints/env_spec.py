"""The env spec in a manifest: the id, keyword arguments and wrappers from which the environment can be rebuilt."""

from typing import TypedDict, cast

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnvWrapper, VecNormalize, VecTransposeImage

from sb3_ringattractor.checkpoints.allowlist import WRAPPERS
from sb3_ringattractor.checkpoints.plain_data import Fields

# The attribute in which a loaded model keeps its env spec. SB3 zips of loaded models store it under this name.
ENV_SPEC_ATTRIBUTE = "env_recipe"

# `make_saved_env` adds a Monitor and the time limit itself, and episode recording does not affect the agent.
_OMITTED_WRAPPER_NAMES = ("Monitor", "TimeLimit", "EpisodeReplayWrapper")


class StoredEnvSpec(TypedDict):
    """A Gymnasium id, its arguments, and the name and arguments of each wrapper, innermost first."""

    id: str
    kwargs: Fields
    wrappers: list[tuple[str, Fields]]


def get_env_spec(model: BaseAlgorithm) -> StoredEnvSpec | None:
    """Describe the environment of `model`, or return None if it is unregistered or fails `is_allowed_env_spec`."""
    vec_env = model.env
    if vec_env is None:
        return getattr(model, ENV_SPEC_ATTRIBUTE, None)
    while isinstance(vec_env, VecNormalize | VecTransposeImage):
        vec_env = vec_env.venv
    if isinstance(vec_env, VecEnvWrapper) or not vec_env.has_attr("spec"):
        return None
    (spec,) = vec_env.get_attr("spec", 0)
    if spec is None or spec.id not in gym.registry:
        return None
    registered_spec = gym.spec(spec.id)
    # Compared by `repr`, because a value may be an array.
    kwargs = {key: value for key, value in spec.kwargs.items() if repr(registered_spec.kwargs.get(key)) != repr(value)}
    kwargs.pop("render_mode", None)
    if spec.max_episode_steps not in (None, registered_spec.max_episode_steps):
        kwargs["max_episode_steps"] = spec.max_episode_steps
    added_wrappers = spec.additional_wrappers[len(registered_spec.additional_wrappers) :]
    wrappers = [
        (wrapper.name, wrapper.kwargs) for wrapper in added_wrappers if wrapper.name not in _OMITTED_WRAPPER_NAMES
    ]
    env_spec = StoredEnvSpec(id=spec.id, kwargs=kwargs, wrappers=cast(list[tuple[str, Fields]], wrappers))
    return env_spec if is_allowed_env_spec(env_spec) else None


def is_allowed_env_spec(env_spec: StoredEnvSpec) -> bool:
    """Return whether `env_spec` has only this package's wrappers, and only numbers and None as arguments.

    Strings are not allowed, because some environments import a class that a string argument names.
    """
    if not _has_only_numeric_values(env_spec["kwargs"]):
        return False
    return all(name in WRAPPERS and _has_only_numeric_values(kwargs) for name, kwargs in env_spec["wrappers"])


def _has_only_numeric_values(kwargs: object) -> bool:
    return isinstance(kwargs, dict) and all(isinstance(value, int | float | None) for value in kwargs.values())
