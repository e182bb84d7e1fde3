"""Memory that a full replay buffer of 100K Atari steps adds to the process, beside SB3's."""

import ale_py  # noqa: F401
import gymnasium as gym
import numpy as np
import psutil
from stable_baselines3.common.buffers import ReplayBuffer

from sb3_ringattractor.buffers import FrameReplayBuffer
from sb3_ringattractor.wrappers import Atari100KWrapper

STEPS = 100_000


def generate_random_transitions(env, steps):
    obs, _ = env.reset(seed=0)
    for _ in range(steps):
        action = env.action_space.sample()
        next_obs, reward, terminated, truncated, info = env.step(action)
        done = terminated or truncated
        yield obs[None], next_obs[None], np.array([action]), np.array([reward]), np.array([done]), [info]
        obs = env.reset()[0] if done else next_obs


def main():
    env = Atari100KWrapper(gym.make("BreakoutNoFrameskip-v4"))  # short games, so many full stacks to store
    transitions = list(generate_random_transitions(env, 2000))
    for buffer_class in (FrameReplayBuffer, ReplayBuffer):
        buffer = buffer_class(1, env.observation_space, env.action_space, "cpu")
        buffer.add(*transitions[0])  # loads the compiled code, which is not the buffer's memory
        before = psutil.Process().memory_info().rss
        buffer = buffer_class(STEPS, env.observation_space, env.action_space, "cpu")
        for step in range(2 * STEPS):
            buffer.add(*transitions[step % len(transitions)])
        print(f"{buffer_class.__name__:<18}{(psutil.Process().memory_info().rss - before) / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
