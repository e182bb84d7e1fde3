"""The obstacle shapes of RatBox, with point containment and ray intersection tests. Coordinates are in pixels."""

import math
from typing import NamedTuple

import numpy as np

_HALF_WIDTH = 37.5  # half the side of a square, and the radius of a circle


class Square(NamedTuple):
    """A square with its centre at (`x`, `y`), rotated by `angle` radians."""

    x: float
    y: float
    angle: float

    def contains(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return whether each point (`x`, `y`) is strictly inside. The two arrays are broadcast together."""
        local_x, local_y = self._rotate_to_local_frame(x - self.x, y - self.y)
        return np.maximum(np.abs(local_x), np.abs(local_y)) < _HALF_WIDTH

    def intersect_ray(self, x: float, y: float, dx: float, dy: float) -> float:
        """Return the smallest t >= 0 at which (x, y) + t·(dx, dy) enters the square, or infinity if there is none."""
        local_position = self._rotate_to_local_frame(x - self.x, y - self.y)
        local_velocity = self._rotate_to_local_frame(dx, dy)
        # The slab method: intersect the time intervals in which the ray is between each pair of opposite sides.
        entry_time = 0.0
        exit_time = math.inf
        for position, velocity in zip(local_position, local_velocity, strict=True):
            if velocity:
                far_side = math.copysign(_HALF_WIDTH, velocity)
                entry_time = max(entry_time, (-far_side - position) / velocity)
                exit_time = min(exit_time, (far_side - position) / velocity)
            elif abs(position) >= _HALF_WIDTH:
                return math.inf
        return entry_time if entry_time < exit_time else math.inf

    def _rotate_to_local_frame[Values: (float, np.ndarray)](self, x: Values, y: Values) -> tuple[Values, Values]:
        cos = math.cos(self.angle)
        sin = math.sin(self.angle)
        return x * cos + y * sin, y * cos - x * sin


class Circle(NamedTuple):
    """A circle with its centre at (`x`, `y`)."""

    x: float
    y: float

    def contains(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return whether each point (`x`, `y`) is strictly inside. The two arrays are broadcast together."""
        return np.hypot(x - self.x, y - self.y) < _HALF_WIDTH

    def intersect_ray(self, x: float, y: float, dx: float, dy: float) -> float:
        """Return the smallest t >= 0 at which (x, y) + t·(dx, dy) enters the circle, or infinity if there is none."""
        offset_x = x - self.x
        offset_y = y - self.y
        # t is the smaller root of a·t² - 2b·t + c = 0.
        a = dx * dx + dy * dy
        b = -(offset_x * dx + offset_y * dy)
        c = offset_x * offset_x + offset_y * offset_y - _HALF_WIDTH**2
        discriminant = b**2 - a * c
        if b <= 0 or discriminant <= 0:  # the ray points away from the circle, or misses it
            return math.inf
        return max(c / (b + math.sqrt(discriminant)), 0)
