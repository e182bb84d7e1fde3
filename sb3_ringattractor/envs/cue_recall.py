"""A delayed-response task, which requires working memory for a direction."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sb3_ringattractor.checks import check_count
from sb3_ringattractor.envs.rendering import AGENT_COLOR, GOAL_COLOR, Canvas

_INACTIVE_SIGNAL_COLOR = (200, 200, 200)


class CueRecallEnv(gym.Env[np.ndarray, np.int64]):
    """`CueRecall-v0`: a direction is shown for one step and then hidden. On a signal, the agent must select it.

    The observation is (cos, sin, signal), with zeros for the hidden parts. Action k is the direction 2πk/n_directions.
    Only the action at the signal counts. The correct one gives a reward of 1, so an agent without memory has a mean
    return of 1/n_directions.

    :param n_directions: The number of directions and of actions, at least 2.
    :param delay: The number of steps between the cue and the signal.
    :param render_mode: "rgb_array" or None.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012

    def __init__(self, n_directions: int = 8, delay: int = 4, render_mode: str | None = None) -> None:
        check_count("n_directions", n_directions, low=2)
        check_count("delay", delay, low=0)
        self.n_directions = n_directions
        self.delay = delay
        self.render_mode = render_mode
        self.observation_space = spaces.Box(-1.0, 1.0, (3,), np.float32)
        self.action_space = spaces.Discrete(n_directions)
        self.cue = 0
        self.step_count = 0

    def reset(self, *, seed: int | None = None, options: dict[str, object] | None = None) -> tuple[np.ndarray, dict]:
        """Sample a cue, and return its observation with an empty info dict. `options` is unused."""
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(self.n_directions))
        self.step_count = 0
        return self._get_observation(), {}

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, dict]:
        """Advance by one step. `info["is_success"]` is whether `action` answered the signal correctly."""
        if not 0 <= action < self.n_directions:
            raise ValueError(f"action must be from 0 to {self.n_directions - 1}, got {action}")
        self.step_count += 1
        terminated = self.step_count > self.delay + 1
        is_success = bool(terminated and action == self.cue)
        reward = 1.0 if is_success else 0.0
        return self._get_observation(), reward, terminated, False, {"is_success": is_success}

    def render(self) -> Any:  # Gymnasium's return type is an unbound type variable
        """Return an RGB image, shape (height, width, 3), or None without a `render_mode`."""
        if self.render_mode is None:
            return None
        cue_x, cue_y, signal = self._get_observation()
        canvas = Canvas.from_half_width(1.3)
        canvas.draw_disc(cue_x, cue_y, radius=0.2, color=AGENT_COLOR)
        # The signal covers a hidden cue, which is at the origin.
        canvas.draw_disc(0, 0, radius=0.21, color=GOAL_COLOR if signal else _INACTIVE_SIGNAL_COLOR)
        return canvas.image

    def _get_observation(self) -> np.ndarray:
        if self.step_count == 0:
            angle = math.tau * self.cue / self.n_directions
            return np.array([math.cos(angle), math.sin(angle), 0], np.float32)
        signal = 1 if self.step_count == self.delay + 1 else 0
        return np.array([0, 0, signal], np.float32)
