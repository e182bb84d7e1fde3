"""Reads an algorithm's constructor arguments from a model, and prepares stored ones for the constructor."""

from collections.abc import Callable, Mapping

import torch as th
from gymnasium import spaces
from stable_baselines3 import A2C
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.utils import FloatSchedule

from sb3_ringattractor.buffers import FrameReplayBuffer
from sb3_ringattractor.checkpoints.allowlist import is_library_class
from sb3_ringattractor.checkpoints.container import CheckpointError
from sb3_ringattractor.checkpoints.plain_data import Fields
from sb3_ringattractor.checks import get_constructor_parameters
from sb3_ringattractor.policies.class_names import resolve_class

# Constructor arguments that only the caller can set. They are neither stored nor read from a file.
_CALLER_PARAMETERS = ("policy", "env", "device", "verbose", "seed", "tensorboard_log", "_init_setup_model")
_ATTRIBUTE_BY_PARAMETER = {"stats_window_size": "_stats_window_size", "delta_std": "delta_std_schedule"}
_SCHEDULE_PARAMETERS = ("learning_rate", "clip_range", "clip_range_vf")
# The keys of `replay_buffer_kwargs` that follow an override of an algorithm's argument.
_PARAMETER_BY_BUFFER_KEY = {"gamma": "gamma", "n_steps": "n_steps", "final_n_steps": "n_steps"}
_ACTION_SPECIFIC_POLICY_KWARGS = ("layout", "primitives")


def get_settings(model: BaseAlgorithm, algorithm_class: type) -> Fields:
    """Return the arguments with which `algorithm_class` constructs a model like `model`."""
    # The libraries' arguments that have no attribute, such as `rms_prop_eps`, are contained in `policy_kwargs`.
    library_class = next(base for base in algorithm_class.__mro__ if is_library_class(base))
    library_parameters = get_constructor_parameters(library_class)
    settings = {}
    for name, parameter in get_constructor_parameters(algorithm_class).items():
        if name in _CALLER_PARAMETERS or parameter.kind is parameter.VAR_POSITIONAL:
            continue
        attribute = _ATTRIBUTE_BY_PARAMETER.get(name, name)
        if attribute in vars(model):
            settings[name] = vars(model)[attribute]
        elif name not in library_parameters:
            raise CheckpointError(
                f"A checkpoint cannot store the argument {name!r} of {algorithm_class.__name__}: "
                f"assign it to self.{name} in the constructor"
            )
    for name in _SCHEDULE_PARAMETERS:
        if callable(settings.get(name)):
            settings[name] = FloatSchedule(settings[name])
    buffer = getattr(model, "replay_buffer", None)
    if isinstance(buffer, FrameReplayBuffer) and buffer.gamma is not None:
        # A ReturnSchedule changes these on the buffer only.
        current_values = {"n_steps": buffer.n_steps, "gamma": buffer.gamma}
        if buffer.final_n_steps not in (None, buffer.n_steps):
            current_values["final_n_steps"] = buffer.final_n_steps
        buffer_kwargs = _omit_keys(vars(model)["replay_buffer_kwargs"], ("final_n_steps",))
        settings["replay_buffer_kwargs"] = buffer_kwargs | current_values
    return _map_settings(settings, _import_class)


def prepare_settings(stored: Fields, algorithm_class: type, overrides: dict[str, object]) -> Fields:
    """Return the constructor arguments for the `stored` settings from a file and the caller's `overrides`."""
    settings = {name: value for name, value in stored.items() if name not in _CALLER_PARAMETERS}
    settings = _map_settings(settings, _reject_import_path)
    if issubclass(algorithm_class, A2C) and "use_rms_prop" in get_constructor_parameters(algorithm_class):
        # A2C has no attribute for this, and its default would replace the policy's own optimizer.
        settings["use_rms_prop"] = settings["policy_kwargs"].get("optimizer_class") is th.optim.RMSprop
    if _has_default_replay_buffer(settings):  # SB3 ignores `n_steps` unless it selects the class itself
        settings["replay_buffer_class"] = None
        settings["replay_buffer_kwargs"] = _omit_keys(settings["replay_buffer_kwargs"], ("n_steps", "gamma"))
    settings |= overrides
    for key, name in _PARAMETER_BY_BUFFER_KEY.items():
        buffer_kwargs = settings.get("replay_buffer_kwargs") or {}
        if name in overrides and key in buffer_kwargs:
            settings["replay_buffer_kwargs"] = buffer_kwargs | {key: overrides[name]}
    return settings


def remove_action_settings(stored: Fields, changes_shape: bool, overrides: dict[str, object]) -> Fields:
    """Return the settings without those that are specific to the stored action space, for `new_head`.

    :param stored: The settings from the file.
    :param changes_shape: Whether the new action space has a different shape.
    :param overrides: The caller's settings.
    """
    settings = stored | {"policy_kwargs": _omit_keys(stored["policy_kwargs"], _ACTION_SPECIFIC_POLICY_KWARGS)}
    if not changes_shape:
        return settings
    if settings.get("action_noise") is not None and "action_noise" not in overrides:
        raise CheckpointError("The checkpoint's action_noise has the shape of its own actions: pass a new action_noise")
    return _omit_keys(settings, ("target_entropy",))


def _omit_keys(mapping: Fields, keys: tuple[str, ...]) -> Fields:
    return {key: value for key, value in mapping.items() if key not in keys}


def _has_default_replay_buffer(settings: Fields) -> bool:
    default_classes = (NStepReplayBuffer,) if settings.get("n_steps", 1) > 1 else (ReplayBuffer, DictReplayBuffer)
    return settings.get("replay_buffer_class") in default_classes


def _map_settings(settings: Mapping[str, object], replace: Callable[[str, str], object]) -> Fields:
    return {name: _map_import_paths(item, replace, name) for name, item in settings.items()}


def _map_import_paths(value: object, replace: Callable[[str, str], object], key: object) -> object:
    """Copy `value`, with `replace(key, path)` for each import path under a `*_class` or `activation_fn` key."""
    is_class_key = isinstance(key, str) and (key.endswith("_class") or key == "activation_fn")
    if is_class_key and isinstance(value, str) and ("." in value or ":" in value):
        return replace(str(key), value)
    if type(value) is list or type(value) is tuple:
        return type(value)(_map_import_paths(item, replace, key) for item in value)
    if isinstance(value, Mapping) and not isinstance(value, spaces.Dict):
        return _map_settings(value, replace)
    return value


def _import_class(key: str, import_path: str) -> object:
    try:
        return resolve_class(key, import_path)
    except ValueError as error:
        raise CheckpointError(str(error)) from error


def _reject_import_path(key: str, import_path: str) -> None:
    raise CheckpointError(f"The checkpoint sets {key} to the import path {import_path!r}; loading imports nothing")
