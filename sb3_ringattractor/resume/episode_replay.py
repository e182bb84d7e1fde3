"""Restores an environment in the middle of an episode, by replaying its actions from an earlier reset."""

import time
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from stable_baselines3.common.monitor import Monitor

from sb3_ringattractor.resume.attribute_state import AttributeState

# The minimum time between state captures, as a multiple of the time that one capture takes. A recording therefore
# spans several episodes if they are short.
_CAPTURE_INTERVAL_FACTOR = 300


@dataclass
class _Episode:
    seed: int | None
    options: dict[str, object] | None
    actions: list[object] = field(default_factory=list)


@dataclass
class _Recording:
    """The state just before a reset, and the inputs and outputs since then."""

    random_state: Mapping[str, object]
    ale_state: object  # the emulator keeps some state through a reset
    attributes: bytes  # state that outlives an episode, such as the statistics of `NormalizeReward`
    episodes: list[_Episode] = field(default_factory=list)
    total_reward: float = 0.0
    observation: object = None


@dataclass
class _MonitorLog:
    text: str
    elapsed_seconds: float


@dataclass
class EpisodeState:
    """The picklable state of an environment, from `EpisodeReplayWrapper.get_episode_state`."""

    recording: _Recording | None  # None before the first reset
    monitor_log: _MonitorLog | None  # None unless a `Monitor` writes a file


class EpisodeReplayWrapper(gym.Wrapper):
    """Records the state before a reset and the actions since then, because most simulators cannot be pickled.

    :param env: The environment with all its other wrappers.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        layers = [env]
        while isinstance(layers[-1], gym.Wrapper):
            layers.append(layers[-1].env)
        self._attributes = AttributeState(layers)
        self._monitor = next((layer for layer in layers if isinstance(layer, Monitor)), None)
        self._ale = getattr(env.unwrapped, "ale", None)
        self._recording: _Recording | None = None
        self._next_capture_time = -np.inf

    def reset(self, *, seed: int | None = None, options: dict[str, object] | None = None) -> tuple[object, dict]:
        """Reset the environment and record the arguments. Start a new recording if a state capture is due."""
        start_time = time.perf_counter()
        if self._recording is None or start_time >= self._next_capture_time:
            ale_state = None if self._ale is None else self._ale.cloneState(include_rng=True)
            self._recording = _Recording(self.np_random.bit_generator.state, ale_state, self._attributes.capture())
            capture_seconds = time.perf_counter() - start_time
            self._next_capture_time = start_time + _CAPTURE_INTERVAL_FACTOR * capture_seconds
        return self._start_episode(self._recording, seed, options)

    def step(self, action: object) -> tuple[object, SupportsFloat, bool, bool, dict]:
        """Step the environment, and record `action` and its outcome."""
        recording = self._recording
        if recording is None:
            raise gym.error.ResetNeeded("Call reset before step")
        recording.episodes[-1].actions.append(action.copy() if isinstance(action, np.ndarray) else action)
        observation, reward, terminated, truncated, info = self.env.step(action)
        recording.observation = observation
        recording.total_reward += float(reward)
        return observation, reward, terminated, truncated, info

    def get_episode_state(self) -> EpisodeState:
        """Return the current recording, which later steps modify, and the content of the `Monitor` file."""
        if self._monitor is None or self._monitor.results_writer is None:
            return EpisodeState(self._recording, None)
        text = Path(self._monitor.results_writer.file_handler.name).read_bytes().decode()
        return EpisodeState(self._recording, _MonitorLog(text, time.time() - self._monitor.t_start))

    def restore_episode_state(self, state: EpisodeState) -> bool:
        """Replay the recording in `state`, and restore the `Monitor` file.

        :param state: From `get_episode_state` of an identically constructed environment.
        :return: Whether the replay reproduced the recorded total reward and final observation.
        """
        replay_matched = state.recording is None or self._replay_recording(state.recording)
        if state.monitor_log is not None:
            self._restore_monitor_log(state.monitor_log)
        return replay_matched

    def _start_episode(
        self, recording: _Recording, seed: int | None, options: dict[str, object] | None
    ) -> tuple[object, dict]:
        recording.episodes.append(_Episode(seed, deepcopy(options)))
        # As in SB3's DummyVecEnv, an environment's `reset` need not accept `options`.
        observation, info = self.env.reset(seed=seed, options=options) if options else self.env.reset(seed=seed)
        recording.observation = observation
        return observation, info

    def _replay_recording(self, expected: _Recording) -> bool:
        if self._recording is None:
            self.env.reset()  # some environments start their simulator in the first reset
        self.np_random.bit_generator.state = expected.random_state
        if self._ale is not None:
            self._ale.restoreState(expected.ale_state)
        self._attributes.restore(expected.attributes)
        actual = _Recording(expected.random_state, expected.ale_state, expected.attributes)
        self._recording = actual
        for episode in expected.episodes:
            self._start_episode(actual, episode.seed, deepcopy(episode.options))
            episode_ended = self._replay_actions(episode.actions)
        return (
            not episode_ended  # the last recorded episode was still in progress
            and actual.total_reward == expected.total_reward
            and data_equivalence(actual.observation, expected.observation, exact=True)
        )

    def _replay_actions(self, actions: list[object]) -> bool:
        """Step through `actions` until the episode ends. Return whether it ended."""
        for action in actions:
            _, _, terminated, truncated, _ = self.step(action)
            if terminated or truncated:
                return True
        return False

    def _restore_monitor_log(self, log: _MonitorLog) -> None:
        assert self._monitor is not None
        assert self._monitor.results_writer is not None
        self._monitor.t_start = time.time() - log.elapsed_seconds
        file = self._monitor.results_writer.file_handler
        file.seek(0)
        file.truncate()
        file.write(log.text)
        file.flush()
