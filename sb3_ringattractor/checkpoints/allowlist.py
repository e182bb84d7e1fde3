"""The classes that a checkpoint may name. The caller must supply any other class."""

import importlib
from collections.abc import Iterable
from functools import cache

import sb3_contrib
import stable_baselines3 as sb3
import torch as th
from sb3_contrib.common.maskable.buffers import MaskableDictRolloutBuffer, MaskableRolloutBuffer
from stable_baselines3.common import buffers, torch_layers
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike

from sb3_ringattractor import policies, ring, ssp, wrappers
from sb3_ringattractor.algorithms.bayesian_dqn import BayesianDQN
from sb3_ringattractor.algorithms.decoupled_dqn import DecoupledDQN
from sb3_ringattractor.algorithms.efficientzero import EfficientZero
from sb3_ringattractor.algorithms.online import OnlineActorCritic
from sb3_ringattractor.buffers import FrameReplayBuffer
from sb3_ringattractor.buffers.sequences import SequenceReplayBuffer
from sb3_ringattractor.policies.adam import FastAdam
from sb3_ringattractor.zoo_configs import CONFIGS

ALGORITHMS: tuple[type[BaseAlgorithm], ...] = (
    *(sb3.A2C, sb3.DDPG, sb3.DQN, sb3.PPO, sb3.SAC, sb3.TD3),
    *(sb3_contrib.ARS, sb3_contrib.CrossQ, sb3_contrib.MaskablePPO, sb3_contrib.QRDQN, sb3_contrib.RecurrentPPO),
    *(sb3_contrib.TQC, sb3_contrib.TRPO),
    *(BayesianDQN, DecoupledDQN, EfficientZero, OnlineActorCritic),
)
WRAPPERS = {name: getattr(wrappers, name) for name in wrappers.__all__}

_ACTIVATIONS = ("ELU", "GELU", "Identity", "LeakyReLU", "Mish", "ReLU", "SELU", "SiLU", "Sigmoid", "Softplus", "Tanh")
_SB3_PACKAGES = ("stable_baselines3", "sb3_contrib")
_LIBRARY_PACKAGES = (*_SB3_PACKAGES, "sb3_ringattractor", "torch")


def get_stored_class_name(cls: type) -> str:
    """Return a name that does not change when `cls` moves to another module of its package."""
    package, _, submodule = cls.__module__.partition(".")
    if package == "sb3_ringattractor" and submodule.startswith("zoo_configs."):
        return f"{submodule}.{cls.__name__}"
    if package in _SB3_PACKAGES:  # each algorithm's subpackage defines its own CnnPolicy
        return f"{package}.{submodule.partition('.')[0]}.{cls.__name__}"
    return f"{package}.{cls.__name__}" if is_library_class(cls) else cls.__name__


def is_library_class(cls: type) -> bool:
    """Return whether this package, SB3, sb3-contrib or torch defines `cls`."""
    return cls.__module__.partition(".")[0] in _LIBRARY_PACKAGES


def get_custom_attribute_names(cls: type) -> set[str]:
    """Return the `self.<name>` attributes that the user's classes in the MRO of `cls` assign, and no library class."""
    custom_names: set[str] = set()
    library_names: set[str] = set()
    for base in cls.__mro__:
        names = library_names if is_library_class(base) else custom_names
        names.update(vars(base).get("__static_attributes__", ()))
    return custom_names - library_names


@cache
def _build_allowlist() -> dict[str, type]:
    configs = [importlib.import_module(f"sb3_ringattractor.zoo_configs.{name}") for name in CONFIGS]
    classes: list[type] = [
        *ALGORITHMS,
        *(policy for algorithm in ALGORITHMS for policy in algorithm.policy_aliases.values()),
        *(getattr(module, name) for module in (policies, ring, ssp) for name in module.__all__),
        *(vars(config)[name] for config in configs for name in ("Policy", "AtariPolicy") if name in vars(config)),
        *(torch_layers.FlattenExtractor, torch_layers.NatureCNN, torch_layers.CombinedExtractor),
        *(FrameReplayBuffer, SequenceReplayBuffer, sb3.HerReplayBuffer),
        *(buffers.ReplayBuffer, buffers.DictReplayBuffer, buffers.NStepReplayBuffer),
        *(buffers.RolloutBuffer, buffers.DictRolloutBuffer, MaskableRolloutBuffer, MaskableDictRolloutBuffer),
        *(FastAdam, RMSpropTFLike, th.optim.Adam, th.optim.AdamW, th.optim.RMSprop, th.optim.SGD),
        *(getattr(th.nn, name) for name in _ACTIVATIONS),
    ]
    return {get_stored_class_name(cls): cls for cls in classes}


def get_allowed_classes(custom_classes: Iterable[type]) -> dict[str, type]:
    """Return the allowlist and the caller's `custom_classes`, by stored name."""
    return _build_allowlist() | {get_stored_class_name(cls): cls for cls in custom_classes}
