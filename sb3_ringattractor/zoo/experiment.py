"""A Zoo experiment that resumes from snapshots."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import gymnasium as gym
from rl_zoo3.exp_manager import ExperimentManager
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from sb3_ringattractor.policies import RingLogger
from sb3_ringattractor.resume.episode_replay import EpisodeReplayWrapper
from sb3_ringattractor.resume.snapshot_callback import SnapshotCallback
from sb3_ringattractor.resume.snapshot_file import SnapshotCodec

type EnvWrapper = Callable[[gym.Env], gym.Env]


@dataclass(frozen=True)
class SnapshotSettings:
    """The arguments of a run's `SnapshotCallback`.

    :param path: The snapshot file, which need not exist.
    :param codec: Signs and verifies the file.
    :param interval_seconds: The time between snapshots, or None for the default.
    """

    path: Path
    codec: SnapshotCodec
    interval_seconds: float | None = None


class ResumableExperiment(ExperimentManager):
    """Takes the arguments of the Zoo's `ExperimentManager`.

    If `snapshot_settings` is set before the environments are created, `learn` writes snapshots and resumes from an
    existing one. After `learn`, `interrupted` tells whether Ctrl-C ended it.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.snapshot_settings: SnapshotSettings | None = None
        self.snapshot_callback: SnapshotCallback | None = None
        self.interrupted = False
        self._recorded_envs: list[VecEnv] = []

    def create_envs(self, n_envs: int, eval_env: bool = False, no_log: bool = False) -> VecEnv:
        """Create `n_envs` environments as the Zoo does, and record their episodes if snapshots will need them."""
        has_started_training = self.snapshot_callback is not None
        if self.snapshot_settings is None or has_started_training:
            return super().create_envs(n_envs, eval_env, no_log)
        with self._append_env_wrapper(EpisodeReplayWrapper):
            env = super().create_envs(n_envs, eval_env, no_log)
        self._recorded_envs.append(env)
        return env

    def learn(self, model: BaseAlgorithm) -> None:
        """Train `model` as the Zoo does, with a `SnapshotCallback` if there are `snapshot_settings`."""
        settings = self.snapshot_settings
        if settings is not None:
            envs = self._recorded_envs[::-1]  # the Zoo creates the training environment last
            self.snapshot_callback = SnapshotCallback(
                settings.path, settings.codec, envs, self.callbacks, settings.interval_seconds
            )
            self.callbacks.append(self.snapshot_callback)
        tracked_model = _InterruptTrackingModel(model)
        super().learn(cast(BaseAlgorithm, tracked_model))
        self.interrupted = not tracked_model.has_finished

    def save_trained_model(self, model: BaseAlgorithm) -> None:
        """Save `model` as the Zoo does, and the history of each `RingLogger` beside it."""
        super().save_trained_model(model)
        for callback in self.callbacks:
            if isinstance(callback, RingLogger):
                callback.save(Path(self.save_path))

    @contextmanager
    def _append_env_wrapper(self, outer_wrapper: EnvWrapper) -> Iterator[None]:
        """Within the context, new environments get `outer_wrapper` around their other wrappers."""
        inner_wrapper: EnvWrapper | None = self.env_wrapper
        self.env_wrapper = lambda env: outer_wrapper(env if inner_wrapper is None else inner_wrapper(env))
        try:
            yield
        finally:
            self.env_wrapper = inner_wrapper

    def _maybe_normalize(self, env: VecEnv, eval_env: bool) -> VecEnv:
        # Without `trained_agent`, the Zoo would unpickle `<env id>/vecnormalize.pkl` from the working directory.
        trained_agent: str = self.trained_agent
        self.trained_agent = trained_agent or os.path.join(__file__, "nonexistent")
        try:
            return super()._maybe_normalize(env, eval_env)
        finally:
            self.trained_agent = trained_agent


class _InterruptTrackingModel:
    """A proxy for the model in `ExperimentManager.learn`, which suppresses `KeyboardInterrupt`."""

    def __init__(self, model: BaseAlgorithm) -> None:
        self.model = model
        self.env = model.env
        self.policy = model.policy
        self.has_finished = False

    def learn(self, *args: Any, **kwargs: Any) -> None:
        self.model.learn(*args, **kwargs)
        self.has_finished = True
