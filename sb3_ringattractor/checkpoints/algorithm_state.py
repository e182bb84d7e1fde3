"""The state that an algorithm keeps outside its policy: counters, learned coefficients and subclass attributes."""

from collections.abc import Collection

import torch as th
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import recursive_getattr, recursive_setattr

from sb3_ringattractor.checkpoints.allowlist import get_custom_attribute_names
from sb3_ringattractor.checks import get_constructor_parameters

_COUNTERS = (
    # SB3's algorithms.
    *("num_timesteps", "_n_updates", "_episode_num", "_n_calls", "exploration_rate"),
    # OnlineActorCritic: the lifetime step count, the calibration reward sum and the TD-error statistics.
    *("steps_seen", "first_rewards", "td_errors"),
    # EfficientZero: the density of rewards, which sets its horizon.
    *("_lifetime_step_count", "_nonzero_reward_count"),
)
# The constructor argument that initialises each state variable, where the names differ.
_PARAMETER_BY_VARIABLE = {"log_ent_coef": "ent_coef", "ent_coef_tensor": "ent_coef"}


def get_counters(model: BaseAlgorithm) -> dict[str, object]:
    """Return the step counts and other progress counters that `model` has, by attribute name."""
    return {name: vars(model)[name] for name in _COUNTERS if name in vars(model)}


def restore_counters(model: BaseAlgorithm, counters: dict[str, object], overridden: Collection[str]) -> None:
    """Set the stored `counters` on `model`, except those whose names the caller has `overridden` as settings."""
    vars(model).update({name: counters[name] for name in _COUNTERS if name in counters and name not in overridden})


def get_algorithm_state(model: BaseAlgorithm, algorithm_class: type) -> dict[str, object]:
    """Return the state that SB3's `save` stores with torch, except the policy and the optimizers.

    :param model: The model to save.
    :param algorithm_class: Its class. The attributes that a user's subclass assigns are included too.
    :return: State dicts and values, by dotted attribute name.
    """
    state = {name: recursive_getattr(model, name).state_dict() for name in _get_state_dict_names(model)}
    for name in _get_variable_names(model, algorithm_class):
        if hasattr(model, name.partition(".")[0]):
            state[name] = recursive_getattr(model, name)
    return state


def restore_algorithm_state(
    model: BaseAlgorithm, algorithm_class: type, state: dict[str, object], overridden: Collection[str]
) -> None:
    """Invert `get_algorithm_state`. The attribute names come from `model`, so a file cannot set any others.

    :param model: The newly constructed model, modified in place.
    :param algorithm_class: Its class, without the mixin of a loaded model.
    :param state: The stored result of `get_algorithm_state`.
    :param overridden: The constructor arguments that the caller has replaced. Their state variables are not restored.
    """
    for name in _get_state_dict_names(model):
        if name in state:  # format 1 has none
            recursive_getattr(model, name).load_state_dict(state[name])
    for name in _get_variable_names(model, algorithm_class):
        if name in state and _PARAMETER_BY_VARIABLE.get(name) not in overridden:
            _set_variable(model, name, state[name])


def _get_state_dict_names(model: BaseAlgorithm) -> list[str]:
    names = [name for name in model._get_torch_save_params()[0] if name.partition(".")[0] != "policy"]
    return [name for name in names if not isinstance(recursive_getattr(model, name), th.optim.Optimizer)]


def _get_variable_names(model: BaseAlgorithm, algorithm_class: type) -> list[str]:
    state_dict_names, variable_names = model._get_torch_save_params()
    excluded = {*state_dict_names, *model._excluded_save_params(), *get_constructor_parameters(algorithm_class)}
    return sorted({*variable_names, *get_custom_attribute_names(algorithm_class) - excluded})


def _set_variable(model: BaseAlgorithm, name: str, value: object) -> None:
    if isinstance(value, th.Tensor):
        value = value.to(model.device)
        current = recursive_getattr(model, name, None)
        if isinstance(current, th.Tensor):
            current.data = value  # an optimizer may refer to `current`
            return
    recursive_setattr(model, name, value)
