import threading
from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium.envs.classic_control import CartPoleEnv

from sb3_ringattractor.resume import episode_replay
from sb3_ringattractor.resume.episode_replay import EpisodeReplayWrapper


def test_second_atari_episode_with_sticky_actions_is_replayed():
    original, restored = (EpisodeReplayWrapper(gym.make("ale_py:ALE/Pong-v5")) for _ in range(2))
    for seed in (0, None):
        original.reset(seed=seed)
        for action in np.random.default_rng(0).integers(6, size=150):
            original.step(action)
    restored.reset(seed=5)
    assert restored.restore_episode_state(original.get_episode_state())


def test_nondeterministic_episode_is_reported_as_mismatch():
    noisy_env = gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda _: np.random.rand(4), None)
    env = EpisodeReplayWrapper(noisy_env)
    env.reset(seed=0)
    assert not env.restore_episode_state(env.get_episode_state())


class CurriculumEnv(CartPoleEnv):
    def __init__(self):
        super().__init__()
        self.episode_count = 0
        self.handle = id(self)
        self.memory = bytearray(4)
        self.memory_view = np.frombuffer(self.memory, np.uint8)

    def reset(self, **kwargs):
        self.episode_count += 1
        self.gravity += 1
        self.memory_view[0] += 1
        return super().reset(**kwargs)


class LearnedBonus(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.generator = np.random.default_rng(0)
        self.weight = th.nn.Parameter(th.zeros(()))
        self.optimizer = th.optim.SGD([self.weight], lr=0.01)
        self.lock = threading.Lock()

    def step(self, action):
        observation, reward, *flags_and_info = self.env.step(action)
        self.weight.grad = th.tensor(self.generator.random())
        self.optimizer.step()
        return observation, reward + self.weight.item(), *flags_and_info


def collect_rewards(env, step_count):
    rewards = []
    for _ in range(step_count):
        _, reward, terminated, _, _ = env.step(1)
        rewards.append(reward)
        if terminated:
            env.reset()
    return rewards


@pytest.mark.parametrize("capture_interval_factor", [0, np.inf])
def test_restore_episode_state_restores_state_that_outlives_episodes(monkeypatch, capture_interval_factor):
    monkeypatch.setattr(episode_replay, "_CAPTURE_INTERVAL_FACTOR", capture_interval_factor)
    original, restored = (
        EpisodeReplayWrapper(gym.wrappers.NormalizeReward(LearnedBonus(CurriculumEnv()))) for _ in range(2)
    )
    original.reset(seed=0)
    collect_rewards(original, 55)
    restored.reset(seed=1)
    assert restored.restore_episode_state(deepcopy(original.get_episode_state()))
    assert collect_rewards(restored, 30) == collect_rewards(original, 30)
    base_env = restored.unwrapped
    assert base_env.episode_count == original.unwrapped.episode_count > 5
    assert base_env.handle == id(base_env)
    assert base_env.memory_view[0] == base_env.memory[0]
