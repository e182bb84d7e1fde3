"""Records training episodes, and computes the learning curve and the other training metrics from them."""

from itertools import groupby
from typing import NamedTuple, SupportsFloat

import gymnasium as gym
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import unwrap_wrapper
from stable_baselines3.common.monitor import Monitor

CURVE_POINTS = 50
TERMINAL_EPISODES = 100
SOLVING_EPISODES = 10


class EpisodeEndWrapper(gym.Wrapper):
    """Adds `info["episode"]` for the episodes that a wrapper outside `Monitor` ends.

    An episode has ended if the next `reset` reaches `Monitor`; after a lost life, `EpisodicLifeEnv.reset` does not.
    The last step's `info` is therefore updated during `reset`, which a `VecEnv` calls before it returns that `info`.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._terminal_info: dict[str, object] | None = None

    def get_monitor(self) -> Monitor:
        """Return the `Monitor` that the wrapped environment must contain."""
        monitor = unwrap_wrapper(self, Monitor)
        assert isinstance(monitor, Monitor)
        return monitor

    def step(self, action: object) -> tuple[object, SupportsFloat, bool, bool, dict]:
        """Step the environment, and keep the `info` of a final step for `reset` to complete."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            info = dict(info)  # a copy, because an environment may reuse its dict
            self._terminal_info = info
        return observation, reward, terminated, truncated, info

    def reset(self, *, seed: int | None = None, options: dict[str, object] | None = None) -> tuple[object, dict]:
        """Reset the environment. If that reaches `Monitor`, record the episode that has ended."""
        monitor = self.get_monitor()
        rewards = monitor.rewards
        reset_kwargs = {"options": options} if options else {}  # some wrappers have no such parameter
        observation, info = self.env.reset(seed=seed, **reset_kwargs)
        if monitor.rewards is not rewards:  # Monitor.reset replaces the list
            self._on_monitor_reset({"r": round(sum(rewards), 6), "l": len(rewards)})
        self._terminal_info = None
        return observation, info

    def _on_monitor_reset(self, episode_info: dict[str, float]) -> None:
        if self._terminal_info is not None:
            self._terminal_info.setdefault("episode", episode_info)


class Episode(NamedTuple):
    """A finished training episode and its raw return. Steps are values of the model's `num_timesteps`."""

    start_step: int
    end_step: int
    score: float


class EpisodeLog(BaseCallback):
    """Records raw training returns against agent steps. Monitor's files count Atari episodes in frames.

    Metrics order the episodes by `start_step`, which is independent of an episode's return. `end_step` is not: among
    parallel environments, the shortest episodes end first.
    """

    def __init__(self) -> None:
        super().__init__()
        self.episodes: list[Episode] = []
        self.start_steps: dict[int, int] = {}  # of the unfinished episode, by environment index

    def _on_step(self) -> bool:
        for env_index, info in enumerate(self.locals.get("infos", ())):
            start_step = self.start_steps.setdefault(env_index, 0)
            if "episode" in info:
                self.episodes.append(Episode(start_step, self.num_timesteps, float(info["episode"]["r"])))
                self.start_steps[env_index] = self.num_timesteps
        return True

    def compute_curve(self) -> list[tuple[int, float]]:
        """Return the mean midpoint step and the mean return of each group of episodes.

        A group holds the episodes that start in one of `CURVE_POINTS` equal bins, and is extended by further bins
        until it has as many episodes as there are environments.
        """
        n_envs = len(self.start_steps)
        groups: list[list[Episode]] = []
        for _, episodes in groupby(self._get_uncensored_episodes(), self._get_bin_index):
            if not groups or len(groups[-1]) >= n_envs:
                groups.append([])
            groups[-1].extend(episodes)
        if len(groups) > 1 and len(groups[-1]) < n_envs:
            groups[-2:] = [groups[-2] + groups[-1]]
        return sorted(map(_compute_curve_point, groups))

    def compute_terminal_reward(self) -> float | None:
        """Return the mean return of the last `TERMINAL_EPISODES` episodes, the metric of Bartlett et al. (2023)."""
        episodes = self._get_uncensored_episodes()[-TERMINAL_EPISODES:]
        return float(np.mean([episode.score for episode in episodes])) if episodes else None

    def compute_steps_to_solve(self, threshold: float | None) -> int | None:
        """Return the first step by which `SOLVING_EPISODES` consecutive episodes average `threshold`, or None."""
        episodes = self._get_uncensored_episodes()
        if threshold is None or len(episodes) < SOLVING_EPISODES:
            return None
        end_steps = sliding_window_view([episode.end_step for episode in episodes], SOLVING_EPISODES)
        scores = sliding_window_view([episode.score for episode in episodes], SOLVING_EPISODES)
        solved = scores.mean(axis=1) >= threshold
        return int(end_steps[solved].max(axis=1).min()) if solved.any() else None

    def _get_bin_index(self, episode: Episode) -> int:
        return episode.start_step * CURVE_POINTS // self.num_timesteps

    def _get_uncensored_episodes(self) -> list[Episode]:
        """Return the episodes by start step, without those that start so late that only short ones could finish."""
        if not self.episodes:
            return []
        max_duration = max(episode.end_step - episode.start_step for episode in self.episodes)
        last_start_step = max(min(self.start_steps.values()) - 1, self.num_timesteps - max_duration)
        episodes = [episode for episode in self.episodes if episode.start_step <= last_start_step]
        # Ties are shuffled, because the log has them in order of duration.
        tie_breakers = np.random.default_rng(0).random(len(episodes))
        start_steps = np.array([episode.start_step for episode in episodes])
        return [episodes[index] for index in np.lexsort((tie_breakers, start_steps))]


def _compute_curve_point(episodes: list[Episode]) -> tuple[int, float]:
    start_step, end_step, score = np.mean(episodes, axis=0).tolist()
    return round((start_step + end_step) / 2), float(f"{score:.5g}")
