"""Names of actions and observation dimensions, for figures and video."""

import math
from collections.abc import Sequence

import matplotlib as mpl
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from sb3_ringattractor.checks import UserError
from sb3_ringattractor.space_attributes import get_action_names

# By the class name of the unwrapped environment.
_DIMENSION_NAMES = {
    "AcrobotEnv": ("cos θ₁", "sin θ₁", "cos θ₂", "sin θ₂", "Angular velocity of θ₁", "Angular velocity of θ₂"),
    "CartPoleEnv": ("Cart position", "Cart velocity", "Pole angle", "Pole angular velocity"),
    "CompassEnv": ("x", "y"),
    "Continuous_MountainCarEnv": ("Position", "Velocity"),
    "MountainCarEnv": ("Position", "Velocity"),
    "PendulumEnv": ("cos θ", "sin θ", "Angular velocity"),
    "RatBoxEnv": ("x", "y", "Heading"),
}

# A decorator for plotting functions. Names are users' text, so neither mathtext nor LaTeX may parse them.
disable_text_parsing = mpl.rc_context({"text.parse_math": False, "text.usetex": False})


def get_action_labels(action_space: spaces.Space, action_count: int) -> list[str]:
    """Return the names that `action_space` declares, or else the number of each of the ring's `action_count` units."""
    names = get_action_names(action_space)
    if names is not None:
        return list(names)
    first_action = int(action_space.start) if isinstance(action_space, spaces.Discrete) else 0
    return [str(first_action + index) for index in range(action_count)]


def make_dimension_labels(dimension_count: int) -> list[str]:
    """Return a numbered label for each of `dimension_count` dimensions."""
    return [f"Dimension {index}" for index in range(dimension_count)]


def resolve_dimension_names(space: spaces.Space, env: VecEnv | None, names: Sequence[str] | None) -> list[str]:
    """Return a name for each flattened dimension of the observation `space`.

    :param space: The model's observation space.
    :param env: If it is a known environment whose observations no wrapper has changed, it supplies the names.
    :param names: The user's names, which take precedence.
    :return: The names, or an empty list if `space` is not a Box and there are no `names`.
    """
    if names is not None:
        if len(names) != spaces.flatdim(space):
            raise UserError(f"dimension_names must have {spaces.flatdim(space)} names, one per dimension, got {names}")
        return list(names)
    if not isinstance(space, spaces.Box):
        return []
    if env is not None:
        (unwrapped_env,) = env.get_attr("unwrapped", indices=0)
        known_names = _DIMENSION_NAMES.get(type(unwrapped_env).__name__, ())
        if space.shape == (len(known_names),):
            return list(known_names)
    return make_dimension_labels(math.prod(space.shape))
