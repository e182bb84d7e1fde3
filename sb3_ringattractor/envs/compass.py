"""A navigation task in the plane, whose actions are evenly spaced headings."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sb3_ringattractor.checks import check_count, check_positive
from sb3_ringattractor.envs.rendering import AGENT_COLOR, GOAL_COLOR, Canvas

_MIN_START_DISTANCE = 0.5
_RENDERED_AGENT_RADIUS = 0.04


class CompassEnv(gym.Env[np.ndarray, np.int64]):
    """`Compass-v0`: move to the origin of the square [-1, 1]² from a random start at a distance of 0.5 to 1.

    The observation is the position (x, y). Action k is a move along the heading 2πk/n_headings, anticlockwise from +x.
    Reaching the goal gives a reward of 1 and terminates the episode.

    :param n_headings: The number of actions, at least 3.
    :param speed: The length of a move.
    :param goal_radius: The distance from the origin at which the goal is reached, below 0.5.
    :param shaping: Each step's reward also includes this factor times the decrease in the distance to the origin.
    :param render_mode: "rgb_array" or None.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(
        self,
        n_headings: int = 32,
        speed: float = 0.1,
        goal_radius: float = 0.05,
        shaping: float = 1.0,
        render_mode: str | None = None,
    ) -> None:
        check_count("n_headings", n_headings, low=3)
        check_positive(speed=speed, goal_radius=goal_radius)
        if goal_radius >= _MIN_START_DISTANCE:
            raise ValueError(
                f"goal_radius must be below the minimum start distance of {_MIN_START_DISTANCE}, got {goal_radius}"
            )
        self.n_headings = n_headings
        self.speed = speed
        self.goal_radius = goal_radius
        self.shaping = shaping
        self.render_mode = render_mode
        self.observation_space = spaces.Box(-1.0, 1.0, (2,), np.float32)
        self.action_space = spaces.Discrete(n_headings)
        self.x = 0.0
        self.y = 0.0

    def reset(self, *, seed: int | None = None, options: dict[str, object] | None = None) -> tuple[np.ndarray, dict]:
        """Start at a random position, and return it with an empty info dict. `options` is unused."""
        super().reset(seed=seed)
        distance, bearing = self.np_random.uniform((_MIN_START_DISTANCE, 0), (1, math.tau))
        self.x = distance * math.cos(bearing)
        self.y = distance * math.sin(bearing)
        return self._get_observation(), {}

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, dict]:
        """Move along the heading `action`. `info["is_success"]` is whether the goal was reached."""
        if not 0 <= action < self.n_headings:
            raise ValueError(f"action must be from 0 to {self.n_headings - 1}, got {action}")
        heading = math.tau * int(action) / self.n_headings
        previous_distance = math.hypot(self.x, self.y)
        self.x = min(max(self.x + self.speed * math.cos(heading), -1.0), 1.0)
        self.y = min(max(self.y + self.speed * math.sin(heading), -1.0), 1.0)
        distance = math.hypot(self.x, self.y)
        reached_goal = distance <= self.goal_radius
        reward = self.shaping * (previous_distance - distance)
        if reached_goal:
            reward += 1
        return self._get_observation(), reward, reached_goal, False, {"is_success": reached_goal}

    def render(self) -> Any:  # Gymnasium's return type is an unbound type variable
        """Return an RGB image, shape (height, width, 3), or None without a `render_mode`."""
        if self.render_mode is None:
            return None
        canvas = Canvas.from_half_width(1.0)
        canvas.draw_disc(0, 0, self.goal_radius, GOAL_COLOR)
        canvas.draw_disc(self.x, self.y, _RENDERED_AGENT_RADIUS, AGENT_COLOR)
        return canvas.image

    def _get_observation(self) -> np.ndarray:
        return np.array([self.x, self.y], dtype=np.float32)
