"""Stores `VecNormalize` settings and statistics, and applies them to an environment."""

from copy import deepcopy

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, VecTransposeImage, unwrap_vec_normalize

from sb3_ringattractor.checkpoints.container import CheckpointError
from sb3_ringattractor.checkpoints.plain_data import Fields

_SETTINGS = ("norm_obs", "norm_reward", "clip_obs", "clip_reward", "gamma", "epsilon", "norm_obs_keys")
_UNNAMED_KEY = ""  # the key of the return statistics, and of the observation statistics unless the space is a Dict


def get_normalization_fields(layer: VecNormalize | None) -> Fields | None:
    """Return the settings and statistics of `layer` as plain data, or None if there is no layer."""
    if layer is None:
        return None
    if type(layer) is not VecNormalize or unwrap_vec_normalize(layer.venv) is not None:
        raise CheckpointError("A checkpoint stores one VecNormalize: it cannot store a subclass or a second layer")
    return {name: getattr(layer, name) for name in _SETTINGS} | {
        "obs": {key: _get_moments(statistics) for key, statistics in _get_observation_statistics(layer).items()},
        "return": {_UNNAMED_KEY: _get_moments(layer.ret_rms)},
    }


def restore_vec_normalize(fields: Fields | None) -> VecNormalize | None:
    """Invert `get_normalization_fields`. The result is frozen and has no environment, like an unpickled one."""
    if fields is None:
        return None
    layer = VecNormalize.__new__(VecNormalize)
    vars(layer).update({name: fields[name] for name in _SETTINGS}, venv=None, training=False)
    statistics = {key: _make_running_mean_std(*moments) for key, moments in fields["obs"].items()}
    vars(layer)["obs_rms"] = statistics.get(_UNNAMED_KEY, statistics)
    layer.ret_rms = _make_running_mean_std(*fields["return"][_UNNAMED_KEY])
    return layer


def add_normalization_layer(env: VecEnv, source: VecNormalize | None) -> VecEnv:
    """Return `env` with a `VecNormalize` that can take the statistics of `source`. `env` is not modified."""
    expected_shapes = _get_normalized_shapes(source)
    layer = unwrap_vec_normalize(env)
    if layer is None and source is not None:
        if isinstance(env, VecTransposeImage) and not _has_shapes(env.observation_space, expected_shapes):
            env = env.venv  # the statistics are those of channel-last images
        if not _has_shapes(env.observation_space, expected_shapes):
            raise CheckpointError(
                f"The env does not match: its observation space is {env.observation_space}, and the checkpoint "
                f"normalises {_format_shapes(expected_shapes)}. Is a wrapper missing?"
            )
        return BaseAlgorithm._wrap_env(VecNormalize(env, **{name: getattr(source, name) for name in _SETTINGS}))
    actual_shapes = _get_normalized_shapes(layer)
    if actual_shapes != expected_shapes:
        raise CheckpointError(
            f"The env does not match: its VecNormalize normalises {_format_shapes(actual_shapes)}, and the checkpoint "
            f"normalises {_format_shapes(expected_shapes)}. Pass the env without VecNormalize"
        )
    if layer is not None and unwrap_vec_normalize(layer.venv) is not None:
        raise CheckpointError("The env does not match: it has more than one VecNormalize")
    return env


def copy_normalization(source: VecNormalize, target: VecNormalize) -> None:
    """Give `target` the settings, statistics and `training` flag of `source`."""
    names = [*_SETTINGS, "training", "ret_rms"]
    if source.norm_obs:
        names.append("obs_rms")
    vars(target).update({name: deepcopy(getattr(source, name)) for name in names})


def _get_observation_statistics(layer: VecNormalize | None) -> dict[str, RunningMeanStd]:
    if layer is None or not layer.norm_obs:
        return {}
    return layer.obs_rms if isinstance(layer.obs_rms, dict) else {_UNNAMED_KEY: layer.obs_rms}


def _get_moments(statistics: RunningMeanStd) -> list[np.ndarray | float]:
    """Return the stored form of `statistics`: [mean, variance, count]."""
    return [np.array(statistics.mean), np.array(statistics.var), statistics.count]


def _make_running_mean_std(mean: np.ndarray, variance: np.ndarray, count: float) -> RunningMeanStd:
    statistics = RunningMeanStd()
    statistics.mean = mean
    statistics.var = variance
    statistics.count = count
    return statistics


def _get_normalized_shapes(layer: VecNormalize | None) -> dict[str, tuple[int, ...]]:
    return {key: statistics.mean.shape for key, statistics in _get_observation_statistics(layer).items()}


def _has_shapes(space: spaces.Space, shapes: dict[str, tuple[int, ...]]) -> bool:
    subspaces = space.spaces if isinstance(space, spaces.Dict) else {_UNNAMED_KEY: space}
    return all(key in subspaces and subspaces[key].shape == shape for key, shape in shapes.items())


def _format_shapes(shapes: dict[str, tuple[int, ...]]) -> str:
    return f"observations of shape {shapes.get(_UNNAMED_KEY, shapes)}" if shapes else "no observations"
