"""Plots the obstacles and the goal of RatBox."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from sb3_ringattractor.envs.ratbox import GOAL_LOW, HIGH, LOW, OBSTACLES


def plot_ratbox_arena(axes: Axes) -> None:
    """Overlay the arena on `axes`, which show x and y, and make y point down as it does in the environment."""
    x_limits = axes.get_xlim()
    y_limits = axes.get_ylim()
    y, x = np.ogrid[LOW:HIGH, LOW:HIGH]
    is_obstacle = np.any([obstacle.contains(x, y) for obstacle in OBSTACLES], axis=0)
    obstacle_image = np.ma.masked_array(np.zeros(is_obstacle.shape), mask=~is_obstacle)
    axes.imshow(obstacle_image, extent=(LOW, HIGH, HIGH, LOW), cmap="gray")
    goal_size = HIGH - GOAL_LOW
    axes.add_patch(Rectangle((GOAL_LOW, GOAL_LOW), goal_size, goal_size, fill=False, color="white"))
    axes.set(xlim=x_limits, ylim=y_limits[::-1])
