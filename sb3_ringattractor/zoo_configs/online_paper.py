"""`OnlineActorCritic` with the rule, cells and settings of Bartlett et al. (2023)."""

from typing import Any

from sb3_ringattractor.zoo_configs.base import Entry, make_hyperparams_getattr


def _make_entry(episode_count: int, rule: Entry, **cell_kwargs: Any) -> Entry:
    return rule | {
        "policy": "GridCellPolicy",
        "rule": "paper",
        "n_timesteps": 500 * episode_count,
        "callback": [{"stable_baselines3.common.callbacks.StopTrainingOnMaxEpisodes": {"max_episodes": episode_count}}],
        "policy_kwargs": {"features_extractor_kwargs": {"n_cells": 4096, "n_rotations": 7} | cell_kwargs},
    }


_CARTPOLE = {"epsilon": 0.222, "learning_rate": 0.196, "actor_rate": 0.9, "gamma": 0.99}
_RATBOX = {"epsilon": 0.36, "learning_rate": 0.206, "actor_rate": 0.821, "gamma": 0.858}

__getattr__ = make_hyperparams_getattr(
    {
        "CartPole-v1": _make_entry(1000, _CARTPOLE, scales=8, active=0.243, encoders="random", length_scale=0.528),
        "RatBox-v0": _make_entry(500, _RATBOX, scales=6, active=0.156, length_scale=91.8, periods=[None] * 3),
        "default": _make_entry(1000, _CARTPOLE, scales=8, active=0.243, encoders="random"),
    }
)
