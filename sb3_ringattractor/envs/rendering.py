"""The raster drawing that the environments' `render` methods share."""

from typing import Self

import numpy as np

type Color = tuple[int, int, int]

AGENT_COLOR = (30, 60, 160)
GOAL_COLOR = (60, 170, 90)
WHITE = (255, 255, 255)

_IMAGE_SIZE = 256


class Canvas:
    """An RGB `image` of shape (height, width, 3), whose pixels have coordinates.

    :param x: The coordinate of each column, shape (width,).
    :param y: The coordinate of each row, shape (height,).
    :param background: The initial colour of every pixel.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray, background: Color = WHITE) -> None:
        self.x = x[None, :]
        self.y = y[:, None]
        self.image = np.full((len(y), len(x), 3), background, np.uint8)

    @classmethod
    def from_half_width(cls, half_width: float) -> Self:
        """Return a canvas of 256×256 pixels for the square [-half_width, half_width]², with y pointing up."""
        x = np.linspace(-half_width, half_width, _IMAGE_SIZE)
        return cls(x, -x)

    def draw_disc(self, centre_x: float, centre_y: float, radius: float, color: Color) -> None:
        """Fill the pixels within `radius` of (`centre_x`, `centre_y`) with `color`."""
        self.image[np.hypot(self.x - centre_x, self.y - centre_y) <= radius] = color
