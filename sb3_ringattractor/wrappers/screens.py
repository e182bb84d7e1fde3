"""The frame skipping, resizing and stacking that the Atari and Mario wrappers share."""

from abc import ABC, abstractmethod

import cv2
import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sb3_ringattractor.wrappers.named_actions import NamedActions

FRAME_SKIP = 4
FRAME_STACK = 4
SCREEN_SIZE = 84


class StackedScreens(NamedActions, ABC):
    """Repeats each action for 4 frames, and pools and resizes those frames to one screen.

    An observation is the last four screens, oldest first: shape (4 * n_channels, screen_size, screen_size).

    :param env: An environment that returns one frame per step and has `get_action_meanings()`.
    :param screen_size: The height and width of a screen.
    :param n_channels: The number of channels that `pool_frames` returns.
    """

    def __init__(self, env: gym.Env, screen_size: int = SCREEN_SIZE, n_channels: int = 1) -> None:
        super().__init__(env)
        self.observation_space = spaces.Box(0, 255, (FRAME_STACK * n_channels, screen_size, screen_size), np.uint8)
        self._stack = np.zeros((FRAME_STACK, n_channels, screen_size, screen_size), np.uint8)

    @abstractmethod
    def pool_frames(self, frames: list[np.ndarray]) -> np.ndarray:
        """Reduce the 1 to 4 `frames` of a step to one, of shape (height, width) or (height, width, n_channels)."""

    def reset_frame_stack(self, frame: np.ndarray) -> np.ndarray:
        """Fill the stack with the first `frame` of an episode, and return the observation."""
        self._stack[:] = self._resize_frame(self.pool_frames([frame]))
        return np.concatenate(self._stack)

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        """Repeat `action` for 4 frames, or until the episode ends. The reward is their sum."""
        total_reward = 0.0
        frames = []
        for _ in range(FRAME_SKIP):
            frame, reward, terminated, truncated, info = self.env.step(action)
            frames.append(frame)
            total_reward += float(reward)
            if terminated or truncated:
                break
        self._stack[:-1] = self._stack[1:]
        self._stack[-1] = self._resize_frame(self.pool_frames(frames))
        return np.concatenate(self._stack), total_reward, terminated, truncated, info

    def _resize_frame(self, frame: np.ndarray) -> np.ndarray:
        """Return `frame` at the screen size, with its channel axis first if it has one."""
        screen = cv2.resize(frame, self._stack.shape[2:], interpolation=cv2.INTER_AREA)
        return screen if screen.ndim == 2 else screen.transpose(2, 0, 1)
