"""The continuous maze of Bartlett et al. (2023)."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sb3_ringattractor.checks import check_count, check_positive
from sb3_ringattractor.envs.obstacles import Circle, Square
from sb3_ringattractor.envs.rendering import AGENT_COLOR, GOAL_COLOR, WHITE, Canvas
from sb3_ringattractor.space_attributes import set_space_attributes

# Coordinates are in pixels. Each of these bounds applies to both axes.
LOW = 50.0
HIGH = 550.0
GOAL_LOW = 500.0
OBSTACLES = (
    Square(250, 100, math.radians(45)),
    Square(150, 450, math.radians(-75)),
    Circle(350, 550),
    Circle(450, 350),
)

_COLLISION_MARGIN = 1e-3  # the agent stops this far before an obstacle, so that rounding never puts it inside
_COLLISION_REWARD = -0.5
_IMAGE_SIZE = 600
_WALL_COLOR = (215, 215, 215)
_OBSTACLE_COLOR = (70, 70, 70)


class RatBoxEnv(gym.Env[np.ndarray, np.ndarray | np.int64]):
    """`RatBox-v0`: move from the top left of a square arena to its bottom right, past four obstacles.

    The observation is (x, y, heading). y points down, and the heading is that of the last move, in radians clockwise
    from east. A move slides along a wall and stops at an obstacle; either collision gives a reward of -0.5. Reaching
    the goal gives a reward of 100 - 0.9·step_count/500 and terminates the episode.

    :param speed: The maximum length of a move, in pixels.
    :param n_headings: If given, the actions are discrete, and action k is a move of length `speed` along the heading
        2πk/n_headings. By default an action is a velocity (east, south) in units of `speed`, with its norm capped at 1.
    :param render_mode: "rgb_array" or None.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

    def __init__(self, speed: float = 100.0, n_headings: int | None = None, render_mode: str | None = None) -> None:
        check_positive(speed=speed)
        self.speed = speed
        self.n_headings = n_headings
        self.render_mode = render_mode
        low = np.array([LOW, LOW, 0], np.float32)
        high = np.array([HIGH, HIGH, math.tau], np.float32)
        self.observation_space = spaces.Box(low, high)
        set_space_attributes(self.observation_space, periods=(None, None, math.tau))
        if n_headings is None:
            self.action_space = spaces.Box(-1, 1, (2,), np.float32)
            set_space_attributes(self.action_space, primitives=((1, 0), (0, 1), (-1, 0), (0, -1)))
        else:
            check_count("n_headings", n_headings, low=3)
            self.action_space = spaces.Discrete(n_headings)
        self._reset_agent()

    def reset(self, *, seed: int | None = None, options: dict[str, object] | None = None) -> tuple[np.ndarray, dict]:
        """Start at the top left, and return the observation with an empty info dict. `options` is unused."""
        super().reset(seed=seed)
        self._reset_agent()
        return self._get_observation(), {}

    def step(self, action: np.ndarray | np.int64) -> tuple[np.ndarray, float, bool, bool, dict]:
        """Make the move `action`. `info["is_success"]` is whether the goal was reached."""
        east, south = self._get_velocity(action)
        if east or south:
            self.heading = math.atan2(south, east) % math.tau
        collided = self._move_agent(self.x + self.speed * east, self.y + self.speed * south)
        self.step_count += 1
        reached_goal = self.x >= GOAL_LOW and self.y >= GOAL_LOW
        if reached_goal:
            reward = 100 - 0.9 * self.step_count / 500
        elif collided:
            reward = _COLLISION_REWARD
        else:
            reward = 0.0
        return self._get_observation(), reward, reached_goal, False, {"is_success": reached_goal}

    def render(self) -> Any:  # Gymnasium's return type is an unbound type variable
        """Return an RGB image, shape (height, width, 3), or None without a `render_mode`."""
        if self.render_mode is None:
            return None
        pixel_indices = np.arange(_IMAGE_SIZE)
        canvas = Canvas(pixel_indices, pixel_indices, background=_WALL_COLOR)
        arena = slice(int(LOW), int(HIGH) + 1)
        canvas.image[arena, arena] = WHITE
        canvas.image[int(GOAL_LOW) :, int(GOAL_LOW) :] = GOAL_COLOR
        for obstacle in OBSTACLES:
            canvas.image[obstacle.contains(canvas.x, canvas.y)] = _OBSTACLE_COLOR
        canvas.draw_disc(self.x, self.y, radius=12, color=AGENT_COLOR)
        heading_marker_x = self.x + 14 * math.cos(self.heading)
        heading_marker_y = self.y + 14 * math.sin(self.heading)
        canvas.draw_disc(heading_marker_x, heading_marker_y, radius=6, color=AGENT_COLOR)
        return canvas.image

    def _reset_agent(self) -> None:
        self.x = LOW
        self.y = LOW
        self.heading = 0.0
        self.step_count = 0

    def _get_velocity(self, action: np.ndarray | np.int64) -> tuple[float, float]:
        """Return the velocity (east, south) of `action`, in units of `speed`."""
        if self.n_headings is not None:
            if not 0 <= action < self.n_headings:
                raise ValueError(f"action must be from 0 to {self.n_headings - 1}, got {action}")
            angle = math.tau * int(action) / self.n_headings
            # Rounded so that a move along one axis leaves the other coordinate exactly unchanged.
            return round(math.cos(angle), 15), round(math.sin(angle), 15)
        components = np.ravel(action).tolist()
        norm = math.hypot(*components)
        if len(components) != 2 or not math.isfinite(norm):
            raise ValueError(f"action must be two finite numbers (east, south), got {action}")
        east, south = components
        return east / max(norm, 1), south / max(norm, 1)

    def _move_agent(self, target_x: float, target_y: float) -> bool:
        """Move towards the target as far as the walls and obstacles allow. Return whether there was a collision."""
        end_x = min(max(target_x, LOW), HIGH)
        end_y = min(max(target_y, LOW), HIGH)
        collided = math.hypot(target_x - end_x, target_y - end_y) > _COLLISION_MARGIN
        dx = end_x - self.x
        dy = end_y - self.y
        collision_time = min(obstacle.intersect_ray(self.x, self.y, dx, dy) for obstacle in OBSTACLES)
        if collision_time <= 1 and (dx or dy):
            collided = True
            move_fraction = max(collision_time - _COLLISION_MARGIN / math.hypot(dx, dy), 0)
            end_x = self.x + move_fraction * dx
            end_y = self.y + move_fraction * dy
        self.x = end_x
        self.y = end_y
        return collided

    def _get_observation(self) -> np.ndarray:
        return np.array([self.x, self.y, self.heading], dtype=np.float32)
