"""A callback that periodically saves the complete training state, and restores it when training restarts."""

import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, EventCallback, ProgressBarCallback
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from sb3_ringattractor.resume.attribute_state import AttributeState
from sb3_ringattractor.resume.episode_replay import EpisodeState
from sb3_ringattractor.resume.random_state import RandomState
from sb3_ringattractor.resume.snapshot_file import SnapshotCodec

_MIN_INTERVAL_SECONDS = 20.0
_TRAINING_SECONDS_PER_WRITE_SECOND = 100
# These keep the values that they have in the resuming process.
_EXCLUDED_MODEL_ATTRIBUTES = (
    "env",
    "_vec_normalize_env",
    "_logger",
    "_custom_logger",
    "start_time",
    "tensorboard_log",
    "verbose",
)
_EXCLUDED_CALLBACK_ATTRIBUTES = ("locals", "globals")
_STORED_CALLBACK_TYPES = int | float | np.number | np.ndarray | list | tuple | deque | dict


@dataclass
class _Snapshot:
    model_attributes: dict[str, object]
    callback_attributes: list[dict[str, object]]
    vec_wrapper_state: bytes
    episode_states: list[list[EpisodeState]]  # for each VecEnv, those of its environments
    random_state: RandomState
    cpu_seconds: float


class SnapshotCallback(BaseCallback):
    """Restores a snapshot when training starts, and writes new ones between rollouts. It must be the last callback.

    `earlier_cpu_seconds` is the CPU time of the run in earlier processes.
    `total_write_seconds` is the wall-clock time
    that this process has spent writing snapshots.

    :param path: The snapshot file. If it does not exist, training starts from scratch.
    :param codec: Signs the snapshots, and rejects one from other code or another user.
    :param envs: Every `VecEnv` in use, the model's first. Each environment must be wrapped in `EpisodeReplayWrapper`.
    :param callbacks: The other callbacks, whose state is saved too.
    :param interval_seconds: The time between snapshots. By default 20, or more if needed to keep their cost near 1%.
    """

    def __init__(
        self,
        path: Path,
        codec: SnapshotCodec,
        envs: Sequence[VecEnv],
        callbacks: Sequence[BaseCallback],
        interval_seconds: float | None = None,
    ) -> None:
        super().__init__()
        self.path = path
        self.codec = codec
        self.envs = envs
        self.interval_seconds = interval_seconds
        self.earlier_cpu_seconds = 0.0
        self.total_write_seconds = 0.0
        self._other_callbacks = list(_iterate_callbacks(callbacks))
        self._vec_layers = [layer for env in envs for layer in _iterate_vec_layers(env)]
        vec_wrappers = [layer for layer in self._vec_layers if isinstance(layer, VecEnvWrapper)]
        self._vec_wrapper_state = AttributeState(vec_wrappers)

    def write_snapshot(self) -> None:
        """Write a snapshot now. The model must be between rollouts, or at the end of training."""
        start_time = time.monotonic()
        try:
            self.codec.write(self.path, self._capture_snapshot(), self._get_external_objects())
        except Exception as error:  # a full disk, or a user's object that cannot be pickled
            print(f"Training continues without a new snapshot: {type(error).__name__}: {error}", file=sys.stderr)
        write_seconds = time.monotonic() - start_time
        self.total_write_seconds += write_seconds
        self._schedule_snapshot(write_seconds)

    def _on_training_start(self) -> None:
        self._cpu_start_time = time.process_time()
        if self.path.exists():
            self._restore_snapshot()
        self._schedule_snapshot(write_seconds=0.0)

    def _on_rollout_start(self) -> None:
        if time.monotonic() >= self._next_snapshot_time:
            self.write_snapshot()

    def _on_step(self) -> bool:
        return True

    def _schedule_snapshot(self, write_seconds: float) -> None:
        """Set the time of the next snapshot, given that the last one took `write_seconds`."""
        interval_seconds = self.interval_seconds
        if interval_seconds is None:
            interval_seconds = max(_MIN_INTERVAL_SECONDS, _TRAINING_SECONDS_PER_WRITE_SECOND * write_seconds)
        self._next_snapshot_time = time.monotonic() + interval_seconds

    def _get_external_objects(self) -> list[object]:
        """Return the objects that a snapshot refers to by index, because the resuming process constructs its own."""
        return [self.model, self.model.logger, *self._vec_layers, *self._other_callbacks]

    def _capture_snapshot(self) -> _Snapshot:
        return _Snapshot(
            model_attributes={
                name: value for name, value in vars(self.model).items() if name not in _EXCLUDED_MODEL_ATTRIBUTES
            },
            callback_attributes=[_get_stored_attributes(callback) for callback in self._other_callbacks],
            vec_wrapper_state=self._vec_wrapper_state.capture(),
            episode_states=[env.env_method("get_episode_state") for env in self.envs],
            random_state=RandomState(),
            cpu_seconds=self.earlier_cpu_seconds + time.process_time() - self._cpu_start_time,
        )

    def _restore_snapshot(self) -> None:
        try:
            snapshot = cast(_Snapshot, self.codec.read(self.path, self._get_external_objects()))
        except Exception as error:  # unpickling may raise any exception
            backup_path = self.path.rename(self.path.with_name(f"{self.path.stem}-{time.time_ns()}.rejected"))
            print(f"Training from scratch, because {backup_path} cannot be loaded: {error!r}", file=sys.stderr)
            return
        self._restore_model(snapshot.model_attributes)
        self._vec_wrapper_state.restore(snapshot.vec_wrapper_state)
        for callback, attributes in zip(self._other_callbacks, snapshot.callback_attributes, strict=True):
            vars(callback).update(attributes)
            if isinstance(callback, ProgressBarCallback):
                callback.pbar.update(self.model.num_timesteps)
        print(f"Resuming from step {self.model.num_timesteps}")
        for env, episode_states in zip(self.envs, snapshot.episode_states, strict=True):
            self._restore_episodes(env, episode_states)
        snapshot.random_state.restore()  # last, because replaying episodes may advance the generators
        self.earlier_cpu_seconds = snapshot.cpu_seconds
        self._cpu_start_time = time.process_time()

    def _restore_model(self, attributes: dict[str, object]) -> None:
        vars(self.model).update(attributes)
        self.model._num_timesteps_at_start = self.model.num_timesteps
        replay_buffer = getattr(self.model, "replay_buffer", None)
        if replay_buffer is not None and hasattr(replay_buffer, "set_env"):  # HerReplayBuffer does not pickle its env
            replay_buffer.set_env(self.model.env)

    def _restore_episodes(self, env: VecEnv, episode_states: list[EpisodeState]) -> None:
        replay_matched = [
            env.env_method("restore_episode_state", episode_state, indices=index)[0]
            for index, episode_state in enumerate(episode_states)
        ]
        if not all(replay_matched):
            self._start_new_episodes(env)

    def _start_new_episodes(self, env: VecEnv) -> None:
        env._reset_seeds()
        observations = env.reset()
        if env is not self.envs[0]:
            return
        print("The environment did not repeat its episode when replayed, so a new one starts")
        vars(self.model).update(_last_obs=observations, _last_episode_starts=np.ones(env.num_envs, bool))
        normalization = self.model.get_vec_normalize_env()
        if normalization is not None:
            self.model._last_original_obs = normalization.get_original_obs()


def _iterate_vec_layers(env: VecEnv) -> Iterator[VecEnv]:
    """Yield `env` and each `VecEnv` that it wraps, outermost first."""
    yield env
    if isinstance(env, VecEnvWrapper):
        yield from _iterate_vec_layers(env.venv)


def _iterate_callbacks(callbacks: Sequence[BaseCallback | None]) -> Iterator[BaseCallback]:
    """Yield each of `callbacks` and its nested callbacks, depth first."""
    for callback in filter(None, callbacks):
        yield callback
        if isinstance(callback, CallbackList):
            yield from _iterate_callbacks(callback.callbacks)
        elif isinstance(callback, EventCallback):
            yield from _iterate_callbacks([callback.callback])


def _get_stored_attributes(callback: BaseCallback) -> dict[str, object]:
    return {
        name: value
        for name, value in vars(callback).items()
        if isinstance(value, _STORED_CALLBACK_TYPES) and name not in _EXCLUDED_CALLBACK_ATTRIBUTES
    }
