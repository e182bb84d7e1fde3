"""Checks that an environment matches a loaded model, and applies the model's normalisation to it."""

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize

from sb3_ringattractor.checkpoints.container import CheckpointError
from sb3_ringattractor.checkpoints.normalization import add_normalization_layer, copy_normalization
from sb3_ringattractor.space_attributes import SPACE_ATTRIBUTE_NAMES


def match_env(
    env: VecEnv, observation_space: spaces.Space, action_space: spaces.Space | None, source: VecNormalize | None
) -> VecEnv:
    """Check `env` against a model's spaces, and apply the model's normalisation to it.

    :param env: The caller's environment. A mismatch raises `CheckpointError` and leaves it unchanged.
    :param observation_space: The model's observation space.
    :param action_space: The model's action space, or None to accept any.
    :param source: The model's `VecNormalize`, if it has one.
    :return: `env`, wrapped in a new `VecNormalize` if it needs one.
    """
    mismatch = None if action_space is None else _find_mismatch(env.action_space, action_space)
    if mismatch:
        raise CheckpointError(
            f"The env does not match: its action space {mismatch}. To keep only the encoder, load with new_head=True"
        )
    env = add_normalization_layer(env, source)
    mismatch = _find_mismatch(env.observation_space, observation_space)
    if mismatch:
        raise CheckpointError(f"The env does not match: its observation space {mismatch}. Is a wrapper missing?")
    layer = unwrap_vec_normalize(env)
    if source is not None and layer is not None:
        copy_normalization(source, layer)
    return env


def _find_mismatch(actual: spaces.Space, expected: spaces.Space) -> str | None:
    """Describe the first difference, including an attribute such as `action_angles` that both spaces declare."""
    pairs = _pair_subspaces(actual, expected)
    for actual_part, expected_part in pairs:
        _adopt_discrete_dtype(actual_part, expected_part)
    if actual != expected:
        return f"is {actual}, and the checkpoint's is {expected}"
    for actual_part, expected_part in pairs:
        for name in SPACE_ATTRIBUTE_NAMES:
            actual_value = getattr(actual_part, name, None)
            expected_value = getattr(expected_part, name, None)
            if actual_value is not None and expected_value is not None and not _are_close(actual_value, expected_value):
                return f"has {name}={actual_value}, and the checkpoint's has {expected_value}"
    return None


def _pair_subspaces(actual: spaces.Space, expected: spaces.Space) -> list[tuple[spaces.Space, spaces.Space]]:
    if isinstance(actual, spaces.Dict) and isinstance(expected, spaces.Dict):
        return [(actual[key], expected[key]) for key in expected if key in actual.spaces]
    return [(actual, expected)]


def _adopt_discrete_dtype(actual: spaces.Space, expected: spaces.Space) -> None:
    """Give a Discrete `expected` the dtype of `actual`: it does not affect the policy, and format 1 omitted it."""
    if not (isinstance(actual, spaces.Discrete) and isinstance(expected, spaces.Discrete)):
        return
    if actual.n == expected.n and actual.start == expected.start:
        vars(expected).update(dtype=actual.dtype, n=actual.n, start=actual.start)


def _are_close(actual: ArrayLike, expected: ArrayLike) -> bool:
    """Compare two sequences of names, or of numbers and None, allowing for float32 rounding."""
    if np.shape(actual) != np.shape(expected):
        return False
    if np.asarray(expected).dtype.kind == "U":
        return np.array_equal(actual, expected)
    return np.allclose(np.asarray(actual, float), np.asarray(expected, float), atol=1e-6, equal_nan=True)
