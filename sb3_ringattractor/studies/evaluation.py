"""Evaluates a model for one episode in each of a batch of environments."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple, SupportsFloat

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from sb3_ringattractor.studies.episodes import EpisodeEndWrapper
from sb3_ringattractor.wrappers.atari import MAX_FRAMES

EPSILON = 0.001
MAX_EPISODE_STEPS = 10_000  # for an environment without a TimeLimit

_BATCH_SIZE = 32

type VecEnvFactory = Callable[[range, Callable[[gym.Env], gym.Env]], VecEnv]


class EpisodeResult(NamedTuple):
    """The raw return of an evaluation episode, and whether the evaluation's step limit ended it."""

    score: float
    capped: bool


class _SingleEpisodeWrapper(EpisodeEndWrapper):
    """Runs one ε-greedy episode and stores its `episode_result`. Later steps do not reach the environment."""

    def __init__(self, env: gym.Env, epsilon: float) -> None:
        super().__init__(env)
        self.episode_result: EpisodeResult | None = None
        self._epsilon = epsilon
        self._step_limit = _get_step_limit(env)
        self._step_count = 0
        self._observation: object = None
        self._rng = np.random.default_rng()

    def reset(self, *, seed: int | None = None, options: dict[str, object] | None = None) -> tuple[object, dict]:
        if seed is not None:
            # Spawned, so that neither stream repeats the environment's own.
            self._rng, action_rng = np.random.default_rng(seed).spawn(2)
            self.action_space.seed(int(action_rng.integers(2**32)))
        return super().reset(seed=seed, options=options)

    def step(self, action: object) -> tuple[object, SupportsFloat, bool, bool, dict]:
        if self.episode_result is None and self._step_count == self._step_limit:
            self.episode_result = EpisodeResult(float(sum(self.get_monitor().rewards)), capped=True)
        if self.episode_result is not None:
            return self._observation, 0.0, False, False, {}
        if self._rng.random() < self._epsilon:
            action = self.action_space.sample()
        self._step_count += 1
        self._observation, reward, terminated, truncated, info = super().step(action)
        if "episode" in info:
            self.episode_result = EpisodeResult(float(info["episode"]["r"]), capped=False)
        return self._observation, reward, terminated, truncated, info

    def _on_monitor_reset(self, episode_info: dict[str, float]) -> None:
        if self.episode_result is None and self._step_count > 0:
            self.episode_result = EpisodeResult(float(episode_info["r"]), capped=False)


def evaluate_model(
    model: BaseAlgorithm, make_vec_env: VecEnvFactory, seeds: range, deterministic: bool
) -> list[EpisodeResult]:
    """Return the raw return of one full episode for each of `seeds`, in that order.

    :param model: The model whose `predict` chooses the actions.
    :param make_vec_env: Takes seeds and a wrapper, and returns a `VecEnv` with an environment per seed. Each must
        contain a `Monitor`, and have that wrapper outermost.
    :param seeds: Consecutive environment seeds.
    :param deterministic: If False, a model with an `exploration_rate` is ε-greedy with `EPSILON`, and any other
        samples from its policy.
    """
    # `DQN.predict` samples one ε decision for the whole batch, and `BayesianDQN.predict` uses the last posterior
    # sample of training. So the model gives its greedy action, and each environment applies ε.
    epsilon_greedy = not deterministic and hasattr(model, "exploration_rate")
    wrapper = partial(_SingleEpisodeWrapper, epsilon=EPSILON if epsilon_greedy else 0.0)
    results = []
    for start in range(0, len(seeds), _BATCH_SIZE):
        with closing(make_vec_env(seeds[start : start + _BATCH_SIZE], wrapper)) as env:
            env.seed(seeds[start])
            results += _run_episodes(model, env, deterministic or epsilon_greedy)
    return results


def _run_episodes(model: BaseAlgorithm, env: VecEnv, deterministic: bool) -> list[EpisodeResult]:
    observations: Any = env.reset()
    states = None
    episode_starts = np.ones(env.num_envs, dtype=bool)
    while None in env.get_attr("episode_result"):
        actions, states = model.predict(observations, states, episode_starts, deterministic)
        observations, _, episode_starts, _ = env.step(actions)
    return env.get_attr("episode_result")


def _get_step_limit(env: gym.Env) -> float:
    """Return a limit that depends only on the environment, so that all agents' scores are comparable."""
    if env.has_wrapper_attr("_max_episode_steps"):  # TimeLimit
        return np.inf
    return MAX_FRAMES if hasattr(env.unwrapped, "ale") else MAX_EPISODE_STEPS
