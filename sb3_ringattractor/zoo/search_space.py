"""The hyperparameter ranges that `sb3-ring train --optimize` searches."""

from collections.abc import Mapping
from typing import NamedTuple

from optuna import Trial
from sb3_contrib import QRDQN, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

from sb3_ringattractor.algorithms.bayesian_dqn import BayesianDQN
from sb3_ringattractor.algorithms.decoupled_dqn import DecoupledDQN
from sb3_ringattractor.algorithms.efficientzero import EfficientZero
from sb3_ringattractor.algorithms.online import OnlineActorCritic
from sb3_ringattractor.policies import HexSSPExtractor
from sb3_ringattractor.ring import RingCell
from sb3_ringattractor.ssp import GridCells
from sb3_ringattractor.zoo.config import Hyperparams


class LogRange(NamedTuple):
    """Inclusive bounds, sampled on a log scale. Integer bounds give integer samples."""

    low: float
    high: float


# By parameter name. `convert_parameters` maps those names to hyperparameters.
type SearchSpace = dict[str, LogRange]

_DISCOUNT_RANGES = {"one_minus_gamma": LogRange(0.002, 0.3)}
_VALUE_RANGES = _DISCOUNT_RANGES | {
    "learning_rate": LogRange(1e-4, 3e-3),
    "tau": LogRange(0.02, 1.0),
    "target_update_interval": LogRange(8, 128),
}
_EPSILON_GREEDY_RANGES = _VALUE_RANGES | {
    "exploration_fraction": LogRange(0.02, 0.5),
    "exploration_final_eps": LogRange(0.005, 0.1),
}
_ACTOR_CRITIC_RANGES = _DISCOUNT_RANGES | {
    "learning_rate": LogRange(2e-4, 6e-3),
    "one_minus_gae_lambda": LogRange(0.01, 0.3),
    "ent_coef": LogRange(1e-3, 0.1),
}
_PPO_RANGES = _ACTOR_CRITIC_RANGES | {"clip_range": LogRange(0.05, 0.4), "n_epochs": LogRange(2, 16)}

# A subclass without an entry uses that of its nearest base.
RANGES_BY_ALGORITHM: dict[type, SearchSpace] = {
    DQN: _EPSILON_GREEDY_RANGES,
    QRDQN: _EPSILON_GREEDY_RANGES,
    BayesianDQN: _VALUE_RANGES,
    DecoupledDQN: {
        **_DISCOUNT_RANGES,
        "learning_rate": LogRange(2e-4, 3e-3),
        "tau": LogRange(0.005, 0.1),
        "n_steps": LogRange(1, 5),
        "exploration_initial_eps": LogRange(0.1, 1.0),
        "exploration_final_eps": LogRange(0.01, 0.1),
    },
    A2C: _ACTOR_CRITIC_RANGES,
    PPO: _PPO_RANGES,
    MaskablePPO: _PPO_RANGES,
    RecurrentPPO: _PPO_RANGES,
    EfficientZero: {
        **_DISCOUNT_RANGES,
        "learning_rate": LogRange(2e-4, 5e-3),
        "value_coef": LogRange(0.1, 2.0),
        "consistency_coef": LogRange(0.1, 4.0),
    },
    OnlineActorCritic: {
        "learning_rate": LogRange(0.02, 0.6),
        "actor_rate": LogRange(0.02, 1.0),
        "one_minus_gamma": LogRange(0.001, 0.2),
        "one_minus_trace_decay": LogRange(0.05, 1.0),
        "logit_decay": LogRange(1e-4, 0.05),
        "optimism": LogRange(1.0, 100.0),
    },
}

_RELATIVE_LENGTH_SCALE_RANGE = LogRange(0.2, 4.0)
_DECAY_PER_SLOT_RANGE = LogRange(1 / 32, 1 / 2)
# The parameters that belong in a nested dict of `policy_kwargs`, and the key of that dict.
_POLICY_KEY_BY_PARAMETER = {"decay": "head_kwargs", "relative_length_scale": "features_extractor_kwargs"}


def get_algorithm_ranges(algorithm_class: type[BaseAlgorithm]) -> SearchSpace:
    """Return the ranges of the constructor arguments of `algorithm_class`, or an empty dict if it has none."""
    return next((RANGES_BY_ALGORITHM[base] for base in algorithm_class.__mro__ if base in RANGES_BY_ALGORITHM), {})


def build_search_space(model: BaseAlgorithm, has_linear_schedule: bool) -> SearchSpace:
    """Return the ranges for the algorithm of `model`, and for the ring and the SSP encoder if its policy has them.

    :param model: A model with the config's hyperparameters.
    :param has_linear_schedule: Whether the config's learning rate decays. If so, its initial value is searched.
    """
    search_space = dict(get_algorithm_ranges(type(model)))
    if has_linear_schedule:
        search_space["initial_learning_rate"] = search_space.pop("learning_rate")
    slot_counts = [module.layout.n_slots for module in model.policy.modules() if isinstance(module, RingCell)]
    if slot_counts:
        search_space["decay"] = LogRange(*(bound * max(slot_counts) for bound in _DECAY_PER_SLOT_RANGE))
    if _has_fitted_length_scale(model.policy):
        search_space["relative_length_scale"] = _RELATIVE_LENGTH_SCALE_RANGE
    return search_space


def _has_fitted_length_scale(policy: BasePolicy) -> bool:
    if not issubclass(policy.features_extractor_class, HexSSPExtractor | GridCells):
        return False
    return policy.features_extractor_kwargs.get("length_scale") is None


def sample_parameters(trial: Trial, search_space: SearchSpace) -> dict[str, float]:
    """Return the value that `trial` suggests for each parameter of `search_space`."""
    parameters: dict[str, float] = {}
    for name, (low, high) in search_space.items():
        if isinstance(low, int) and isinstance(high, int):
            parameters[name] = trial.suggest_int(name, low, high, log=True)
        else:
            parameters[name] = trial.suggest_float(name, low, high, log=True)
    return parameters


def convert_parameters(
    parameters: Mapping[str, float], policy_kwargs: Hyperparams, policy_defaults: Hyperparams
) -> Hyperparams:
    """Return the config values that the `parameters` of a trial replace.

    :param policy_kwargs: The config's own, which are preserved.
    :param policy_defaults: The policy class's `with_defaults`. The nested dicts that a parameter extends are preserved.
    """
    hyperparams: Hyperparams = {"policy_kwargs": dict(policy_kwargs)}
    for name, value in parameters.items():
        if name in _POLICY_KEY_BY_PARAMETER:
            key = _POLICY_KEY_BY_PARAMETER[name]
            configured_kwargs = policy_kwargs.get(key, policy_defaults.get(key)) or {}
            hyperparams["policy_kwargs"][key] = configured_kwargs | {name: value}
        elif name == "initial_learning_rate":
            hyperparams["learning_rate"] = f"lin_{value}"
        elif name.startswith("one_minus_"):
            hyperparams[name.removeprefix("one_minus_")] = 1 - value
        else:
            hyperparams[name] = value
    return hyperparams
