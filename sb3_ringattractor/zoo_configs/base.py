"""The hyperparameters that the configs share.

The Zoo's --optimize and -params replace all of `policy_kwargs`, so no config uses that key. Each setting that
defines an agent is a default argument of its policy class.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from sb3_ringattractor.policies.defaults import with_defaults as with_defaults

type Entry = dict[str, Any]


def make_hyperparams_getattr(hyperparams: dict[str, Entry]) -> Callable[[str], dict[str, Entry]]:
    """Return a module `__getattr__` that gives a new copy of `hyperparams`, since the Zoo deletes the keys it reads."""

    def get_attribute(name: str) -> dict[str, Entry]:
        if name != "hyperparams":
            raise AttributeError(name)
        return {env: deepcopy(entry) for env, entry in hyperparams.items()}

    return get_attribute


RING_LOGGER = "sb3_ringattractor.policies.RingLogger"
ATARI_WRAPPER = "sb3_ringattractor.wrappers.Atari100KWrapper"
# Tuned with the hyperparameters below. Under those of a stock MlpPolicy, the policies' own defaults learn faster.
VALUE_POLICY = {"layer_norm": True, "hold_scale": False, "double": True}
ATARI_OPTIMIZER = {"optimizer_kwargs": {"eps": 1e-5, "weight_decay": 0.1}}
ATARI_VALUE_POLICY = {"double": False} | ATARI_OPTIMIZER

# The Zoo evaluates this string in its own namespace; given the class itself, `enjoy` crashes.
_REPLAY_BUFFER = "__import__('importlib').import_module('sb3_ringattractor.buffers').FrameReplayBuffer"
_PARTIAL_RESETS = "sb3_ringattractor.policies.PartialResets"
_PERSISTENT_EXPLORATION = "sb3_ringattractor.policies.PersistentExploration"
_RETURN_SCHEDULE = "sb3_ringattractor.buffers.ReturnSchedule"
_RAW_OBSERVATIONS = "sb3_ringattractor.buffers.RawObservations"

# SB3's default of 1 is indistinguishable from a user's own 1. ReturnSchedule applies any n_steps, and reads 0 as 3.
_UNSET_N_STEPS = 0

# SB3's losses and clipping suit returns near 1. The encoder standardises the observations itself.
_NORMALIZE_REWARDS = {"normalize": {"norm_obs": False, "norm_reward": True}}

_SPARSE_REWARD_HORIZON = {"max_horizon_factor": 3}

_HIGHWAYS = ("highway-v0", "highway-fast-v0")
_MARIOS = ("SuperMarioBros-v0", *(f"SuperMarioBros-{w}-{stage}-v0" for w in range(1, 9) for stage in range(1, 5)))

_VALUE_VECTORS: Entry = _NORMALIZE_REWARDS | {
    "n_timesteps": 50_000,
    "n_envs": 8,
    "learning_rate": "lin_1e-3",
    "learning_starts": 1000,
    "buffer_size": 100_000,
    "batch_size": 128,
    "train_freq": 1,
    "gamma": 0.99,
    "tau": 0.25,
    "target_update_interval": 8,
    "exploration_fraction": 0.25,
    "exploration_final_eps": 0.05,
    "replay_buffer_class": _REPLAY_BUFFER,
    "n_steps": _UNSET_N_STEPS,
    "callback": [{_RETURN_SCHEDULE: {"initial_n_steps": 10}}, _RAW_OBSERVATIONS],
}

_VALUE_ATARI: Entry = {
    "env_wrapper": ATARI_WRAPPER,
    "n_timesteps": 100_000,
    "learning_rate": "lin_7e-4",
    "learning_starts": 1600,
    "buffer_size": 100_000,
    "batch_size": 64,
    "train_freq": 2,
    "gamma": 0.99,
    "tau": 0.04,
    "target_update_interval": 8,
    "exploration_fraction": 0.05,
    "exploration_final_eps": 0.01,
    "replay_buffer_class": _REPLAY_BUFFER,
    "replay_buffer_kwargs": {"max_shift": 4, "clip_reward": True, "terminal_on_life_loss": True},
    "n_steps": _UNSET_N_STEPS,
    "callback": [
        {_RETURN_SCHEDULE: {"initial_n_steps": 10, "initial_gamma": 0.97, "fraction": 0.2} | _SPARSE_REWARD_HORIZON},
        {_PARTIAL_RESETS: {"at": [0.2, 0.45], "keep": 0.5}},
        _PERSISTENT_EXPLORATION,
        _RAW_OBSERVATIONS,
    ],
}


def _make_entries(vectors: Entry, images: Entry, highway_changes: Entry, mario_changes: Entry) -> dict[str, Entry]:
    """Return the entries by environment id: Highway's extend `vectors`, and Mario's extend `images`."""
    highway = vectors | {"env_wrapper": "sb3_ringattractor.wrappers.HighwayWrapper"} | highway_changes
    mario = images | _NORMALIZE_REWARDS | {"env_wrapper": "sb3_ringattractor.wrappers.MarioWrapper"} | mario_changes
    entries = {"default": vectors, "atari": images} | dict.fromkeys(_HIGHWAYS, highway) | dict.fromkeys(_MARIOS, mario)
    return {env: entry | {"callback": [*entry.get("callback", ()), RING_LOGGER]} for env, entry in entries.items()}


def make_dqn_hyperparams(
    policy: str, atari_policy: str, changes: Entry | None = None, **atari_changes: object
) -> dict[str, Entry]:
    """Return the DQN hyperparameters.

    :param policy: The dotted name of the policy class for vector observations.
    :param atari_policy: The dotted name of the policy class for ALE games and Mario.
    :param changes: Overrides for every entry.
    :param atari_changes: Overrides for ALE games and Mario.
    """
    return _make_entries(
        _VALUE_VECTORS | {"policy": policy} | (changes or {}),
        _VALUE_ATARI | {"policy": atari_policy} | (changes or {}) | atari_changes,
        # A Highway step is slow to compute, and simulates one second.
        {"n_timesteps": 20_000, "n_envs": 2, "gamma": 0.8, "learning_starts": 200, "batch_size": 64},
        {"replay_buffer_kwargs": {"max_shift": 4}},
    )


def make_bayesian_hyperparams(
    selection: str,
    policy: str = "sb3_ringattractor.policies.BayesianPolicy",
    atari_policy: str = "sb3_ringattractor.zoo_configs.bdqn.AtariPolicy",
) -> dict[str, Entry]:
    """Return the DQN hyperparameters with posterior sampling in place of ε-greedy exploration.

    :param selection: The action selection rule of `BayesianDQN`.
    :param policy: The dotted name of the policy class for vector observations.
    :param atari_policy: The dotted name of the policy class for ALE games and Mario.
    """
    changes = {"selection": selection, "exploration_initial_eps": 0.0, "exploration_final_eps": 0.0}
    callbacks = [callback for callback in _VALUE_ATARI["callback"] if callback != _PERSISTENT_EXPLORATION]
    return make_dqn_hyperparams(policy, atari_policy, changes, callback=callbacks)


def make_on_policy_hyperparams(shared: Entry, vectors: Entry, atari: Entry) -> dict[str, Entry]:
    """Return the hyperparameters that A2C and PPO have in common, with an algorithm's overrides.

    :param shared: Overrides for every entry.
    :param vectors: Overrides for vector observations.
    :param atari: Overrides for ALE games and Mario.
    """
    common = {"n_timesteps": 100_000, "gamma": 0.99, "ent_coef": 0.01} | shared
    return _make_entries(
        common | _NORMALIZE_REWARDS | vectors,
        common | {"env_wrapper": [{ATARI_WRAPPER: {"clip_reward": True}}]} | atari,
        {"n_timesteps": 20_000, "gamma": 0.8},
        {},
    )


# No momentum, which would continue an update of the actor after the advantage has changed sign.
A2C_OPTIMIZER = {"optimizer_kwargs": {"betas": (0.0, 0.99), "eps": 1e-5}}


def make_a2c_hyperparams(policy: str) -> dict[str, Entry]:
    """Return the A2C hyperparameters for the policy class with the dotted name `policy`."""
    return make_on_policy_hyperparams(
        {"policy": policy, "use_rms_prop": False, "n_envs": 16, "n_steps": 8, "gae_lambda": 0.9},
        vectors={"learning_rate": "lin_2e-3"},
        atari={"learning_rate": "lin_7e-4"},
    )


def make_ppo_hyperparams(policy: str) -> dict[str, Entry]:
    """Return the PPO hyperparameters for the policy class with the dotted name `policy`."""
    return make_on_policy_hyperparams(
        {"policy": policy, "n_envs": 8, "n_steps": 128, "batch_size": 256},
        vectors={"learning_rate": "lin_2e-3", "n_epochs": 8},
        atari={"learning_rate": "lin_5e-4", "n_epochs": 4, "clip_range": 0.1},
    )


# By class: SB3 rejects the name "MlpPolicy" for Dict observations.
MODEL_MLP_POLICY = "sb3_ringattractor.policies.efficientzero.EfficientZeroMlpPolicy"
ATARI_MODEL_POLICY = {
    "reader_width": 128,
    "lstm_width": 64,
    "projection_width": 256,
    "max_value": 120,
    "optimizer_kwargs": {"eps": 1e-6, "weight_decay": 0.1},
}


def make_efficientzero_hyperparams(policy: str, atari_policy: str, **atari_changes: object) -> dict[str, Entry]:
    """Return the `EfficientZero` hyperparameters, which on vector observations are the algorithm's defaults.

    :param policy: The dotted name of the policy class for vector observations.
    :param atari_policy: The dotted name of the policy class for ALE games and Mario.
    :param atari_changes: Overrides for ALE games and Mario.
    """
    atari = {
        key: _VALUE_ATARI[key] for key in ("env_wrapper", "n_timesteps", "learning_starts", "replay_buffer_kwargs")
    }
    atari |= {"policy": atari_policy, "learning_rate": "lin_1e-3", "gamma": 0.997**4}
    atari |= {"n_envs": 4, "train_freq": 1, "gradient_steps": 2}
    atari |= {"n_simulations": 16, "reanalyse_simulations": 8, "reanalyse_ratio": 0.5}
    atari |= _SPARSE_REWARD_HORIZON
    return _make_entries(
        {"policy": policy, "n_timesteps": 15_000},
        atari | atari_changes,
        {"gamma": 0.8},
        {"replay_buffer_kwargs": {"max_shift": 4}},
    )
