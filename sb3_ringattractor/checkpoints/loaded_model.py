"""Mixins that preserve a loaded agent's behaviour through `set_env` and further training."""

import warnings
from collections.abc import Mapping
from functools import cache
from types import MappingProxyType
from typing import Any

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from sb3_ringattractor.checkpoints.env_matching import match_env

# A finished schedule often ends at a learning rate of 0, so fine-tuning repeats this final fraction of it.
FINE_TUNING_FRACTION = 0.1
# The constructor arguments that define each schedule attribute.
_PARAMETERS_BY_SCHEDULE = {
    "lr_schedule": {"learning_rate"},
    "exploration_schedule": {"exploration_initial_eps", "exploration_fraction"},
}


class LoadedModelMixin(BaseAlgorithm):
    """Resumes the stored schedules in `learn`, and applies the stored normalisation in `set_env`."""

    algorithm_class: type
    # SB3's progress remaining, from 1 to 0: the earliest position from which `learn` runs the stored schedules.
    _resume_progress = 1.0
    _progress_scale = 1.0
    _resumed_schedules: Mapping[str, Schedule] = MappingProxyType({})

    def resume_schedules(self, progress_remaining: float, overridden: set[str]) -> None:
        """Make `learn` resume the schedules instead of restarting them.

        :param progress_remaining: The stored position in the schedules, from 1 at the start to 0 at the end.
        :param overridden: The constructor arguments that the caller has replaced. Their schedules run from the start.
        """
        self._resume_progress = min(max(progress_remaining, FINE_TUNING_FRACTION), 1.0)
        self._progress_scale = self._resume_progress
        self._resumed_schedules = {
            name: getattr(self, name)
            for name, parameters in _PARAMETERS_BY_SCHEDULE.items()
            if hasattr(self, name) and not parameters & overridden
        }

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        total_timesteps, callback = super()._setup_learn(*args, **kwargs)
        initial_progress = 1 - self.num_timesteps / max(total_timesteps, 1)
        self._progress_scale = self._resume_progress / max(initial_progress, self._resume_progress)
        for name, schedule in self._resumed_schedules.items():
            current = getattr(self, name)
            if getattr(current, "stored_schedule", current) is schedule:  # otherwise the caller has replaced it
                setattr(self, name, _scale_progress(schedule, self._progress_scale))
        return total_timesteps, callback

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        """Check `env` against the model's spaces, apply the stored normalisation, and set it as SB3 does."""
        env = self._wrap_env(env, self.verbose)
        if env.num_envs == self.n_envs:  # otherwise SB3 rejects `env`, which must stay unchanged
            env = match_env(env, self.observation_space, self.action_space, self._vec_normalize_env)
        super().set_env(env, force_reset)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_resume_progress", "_progress_scale", "_resumed_schedules"]


class LoadedOffPolicyMixin(LoadedModelMixin, OffPolicyAlgorithm):
    """Allocates the replay buffer in `learn`, and fills it with a trained policy's actions before the first update."""

    _buffer_start_timestep = 0

    @property
    def learning_starts(self) -> int:
        """The timestep of the first update, offset by that of the buffer's allocation. `vars(self)` has no offset."""
        return vars(self)["learning_starts"] + self._buffer_start_timestep

    @learning_starts.setter
    def learning_starts(self, step_count: int) -> None:
        vars(self)["learning_starts"] = step_count

    def _setup_model(self) -> None:
        vars(self)["replay_buffer"] = "deferred"  # SB3 allocates a buffer only if this is None
        with warnings.catch_warnings():
            if "n_steps" in self.replay_buffer_kwargs:
                warnings.filterwarnings("ignore", r"`n_steps=\d+` is ignored")
            super()._setup_model()
        self.replay_buffer = None

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        if self.replay_buffer is None and self.env is not None:
            self.replay_buffer = self._make_replay_buffer()
            self._buffer_start_timestep = self.num_timesteps
        total_timesteps, callback = super()._setup_learn(*args, **kwargs)
        if self.num_timesteps == 0:
            self._buffer_start_timestep = 0
        return total_timesteps, callback

    def _make_replay_buffer(self) -> ReplayBuffer:
        assert self.replay_buffer_class is not None  # `_setup_model` has selected it
        buffer_kwargs = dict(self.replay_buffer_kwargs)
        if issubclass(self.replay_buffer_class, HerReplayBuffer):
            buffer_kwargs["env"] = self.env
        return self.replay_buffer_class(
            self.buffer_size,
            self.observation_space,
            self.action_space,
            device=self.device,
            n_envs=self.n_envs,
            optimize_memory_usage=self.optimize_memory_usage,
            **buffer_kwargs,
        )

    def _sample_action(self, learning_starts: int, *args: Any, **kwargs: Any) -> tuple[np.ndarray, np.ndarray]:
        # A trained network that is updated on random actions alone forgets the states that its policy visits.
        random_step_count = 0 if self._n_updates else learning_starts
        return super()._sample_action(random_step_count, *args, **kwargs)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_buffer_start_timestep"]


@cache
def make_loaded_class(algorithm_class: type) -> type:
    """Return a subclass of `algorithm_class` with the same name and the mixin for its kind of algorithm."""
    mixin = LoadedOffPolicyMixin if issubclass(algorithm_class, OffPolicyAlgorithm) else LoadedModelMixin
    return type(algorithm_class.__name__, (mixin, algorithm_class), {"algorithm_class": algorithm_class})


def get_algorithm_class(model: BaseAlgorithm) -> type:
    """Return the class of `model`, without the mixin of a loaded model."""
    return model.algorithm_class if isinstance(model, LoadedModelMixin) else type(model)


def get_progress_remaining(model: BaseAlgorithm) -> float:
    """Return the position of `model` in its stored schedules, from 1 to 0."""
    scale = model._progress_scale if isinstance(model, LoadedModelMixin) else 1.0
    return scale * model._current_progress_remaining


def _scale_progress(schedule: Schedule, scale: float) -> Schedule:
    # SB3's `save` pickles a closure by value, so the zip does not refer to this module.
    def compute_value(progress_remaining: float) -> float:
        return schedule(scale * progress_remaining)

    vars(compute_value)["stored_schedule"] = schedule
    return compute_value
