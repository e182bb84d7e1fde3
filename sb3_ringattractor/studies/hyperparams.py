"""Validates a run's hyperparameters and environment arguments against the signatures that will receive them."""

import contextlib
from collections.abc import Mapping
from inspect import Parameter

from gymnasium.envs.registration import EnvSpec, load_env_creator

from sb3_ringattractor.checks import get_constructor_parameters, get_parameters
from sb3_ringattractor.studies.errors import StudyError
from sb3_ringattractor.studies.study import check_known
from sb3_ringattractor.studies.study_yaml import check_number_text
from sb3_ringattractor.zoo.config import ZOO_INTEGER_KEYS, ZOO_KEYS, Hyperparams

_SMOKE_TEST_STEPS = 2000  # a run this short only tests the setup, so it may end before `learning_starts`


def parse_numbers(hyperparams: Hyperparams, algorithm_class: type) -> Hyperparams:
    """Return `hyperparams` with each number in the type that `algorithm_class` or the Zoo expects.

    The Zoo's YAML reader leaves 1e-3 as a string, and 1e5 is a float even where SB3 needs an integer.

    :raises ValueError: If a number is ambiguous, or is a fraction where an integer is required.
    """
    parameters = get_constructor_parameters(algorithm_class)
    integer_keys = {*ZOO_INTEGER_KEYS, *(name for name, parameter in parameters.items() if parameter.annotation is int)}
    return {key: _parse_number(key, value, key in integer_keys) for key, value in hyperparams.items()}


def check_hyperparams(
    hyperparams: Hyperparams, algorithm_class: type, policy_class: type | None, agent_label: str, env_id: str
) -> None:
    """Raise `StudyError` for an unknown key, a string in place of a boolean, or a run that would never train.

    :param policy_class: None if the policy is given by an alias, such as "MlpPolicy".
    :param agent_label: For error messages.
    :param env_id: For error messages.
    """
    parameters = get_constructor_parameters(algorithm_class)
    for key in hyperparams:
        check_known(f"{agent_label} hyperparameter", key, [*ZOO_KEYS, *parameters])
    _check_booleans(hyperparams, parameters)
    if policy_class is not None and isinstance(hyperparams.get("policy_kwargs"), dict):
        _check_booleans(hyperparams["policy_kwargs"], get_constructor_parameters(policy_class))
    if "device" in hyperparams:
        raise StudyError(f"device is a key of the study, not one of {agent_label}'s hyperparams")
    n_timesteps = hyperparams["n_timesteps"]
    learning_starts = hyperparams.get("learning_starts", 0)
    if learning_starts >= n_timesteps > _SMOKE_TEST_STEPS:
        raise StudyError(
            f"{agent_label} would never train on {env_id}: its learning_starts is {learning_starts}, "
            f"and the run has {n_timesteps} steps. Raise steps, or lower learning_starts in the agent's hyperparams"
        )


def check_env_kwargs(spec: EnvSpec, kwargs: Mapping[str, object]) -> None:
    """Raise `StudyError` if the entry point of `spec` lacks one of `kwargs`, or gets a string for a boolean."""
    if not kwargs or spec.entry_point is None:
        return
    entry_point = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    parameters = get_parameters(entry_point)
    _check_booleans(kwargs, parameters)
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()):
        for key in kwargs:
            check_known(f"{spec.id} argument", key, [*parameters, "max_episode_steps"])


def _parse_number(key: str, value: object, requires_integer: bool) -> object:
    if isinstance(value, str):
        check_number_text(value)
        with contextlib.suppress(ValueError):
            value = int(value) if value.isdecimal() else float(value)
    if not (requires_integer and isinstance(value, float)):
        return value
    if not value.is_integer():
        raise ValueError(f"{key} must be an integer without a thousands separator, got {value}")
    return int(value)


def _check_booleans(kwargs: Mapping[str, object], parameters: Mapping[str, Parameter]) -> None:
    """Reject a string for a boolean parameter, because every non-empty string is truthy."""
    for key, value in kwargs.items():
        if isinstance(value, str) and key in parameters and parameters[key].annotation in (bool, "bool", bool | None):
            raise StudyError(f"{key} must be true or false without quotes, got {value!r}")
