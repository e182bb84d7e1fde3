"""Discretises a continuous action space as a ring of actions."""

import math

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from sb3_ringattractor.checks import check_count, check_fraction, check_positive
from sb3_ringattractor.ring.layout import MAX_ACTIONS
from sb3_ringattractor.space_attributes import set_space_attributes
from sb3_ringattractor.wrappers.primitives import check_bounded_box

_FULL_TURNS = (math.tau, 360)  # in radians and in degrees


class RingActions(gym.ActionWrapper, gym.utils.RecordConstructorArgs):
    """Replaces a Box action space of one or two dimensions with a Discrete one that declares `action_angles`.

    In two dimensions, such as (acceleration, steering), the actions are evenly spaced in angle on the ellipse inscribed
    in the Box, starting on its first axis. In one dimension, a heading is spread over the entire ring. Any other
    quantity is spread from its low to its high bound over half of the ring, so that its extremes are not neighbours.

    :param env: An environment with a bounded Box action space of one or two dimensions.
    :param n_actions: The number of actions on the ring.
    :param centre: Append an action at the centre of a two-dimensional Box.
    :param radius: The size of the ellipse as a fraction of the Box's, in (0, 1].
    :param heading: Whether a one-dimensional action is periodic. By default, true if its range is 2π or 360.
    """

    def __init__(
        self, env: gym.Env, n_actions: int = 8, centre: bool = False, radius: float = 1.0, heading: bool | None = None
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, n_actions=n_actions, centre=centre, radius=radius, heading=heading
        )
        gym.ActionWrapper.__init__(self, env)
        box = check_bounded_box(env.action_space, "RingActions")
        action_dim = box.low.size
        if action_dim > 2 or (centre and action_dim == 1):
            raise ValueError(f"RingActions needs a Box of one or two dimensions, and two with centre=True, got {box}")
        check_count("n_actions", n_actions, low=2, high=MAX_ACTIONS)
        check_positive(radius=radius)
        check_fraction(radius=radius)
        if heading is None:
            heading = bool(np.isclose((box.high - box.low).max(), _FULL_TURNS, rtol=1e-2).any())
        self.box = box
        self.radius = radius
        self.is_periodic = heading or action_dim == 2

        arc_length = math.tau if self.is_periodic else math.pi
        ring_angles = np.linspace(0, arc_length, n_actions, endpoint=not self.is_periodic).tolist()
        angles = (*ring_angles, None) if centre else tuple(ring_angles)
        self.action_space = spaces.Discrete(len(angles))
        set_space_attributes(self.action_space, action_angles=angles)
        self._continuous_actions = self.at_angle([math.nan if angle is None else angle for angle in angles])

    def at_angle(self, angle: ArrayLike) -> np.ndarray:
        """Map any angle on the ring, such as a result of `CTRNN.select_angle`, to an action of the inner environment.

        :param angle: Radians, of any shape. NaN is the centre of a two-dimensional Box.
        :return: Actions of shape (*angle.shape, *box.shape).
        """
        angles = np.asarray(angle, float) % math.tau
        # Each action component as a fraction of the range from its low to its high bound.
        if self.box.low.size == 2:
            directions = np.nan_to_num(np.stack([np.cos(angles), np.sin(angles)], axis=-1))
            fractions = 0.5 + self.radius / 2 * directions
        elif self.is_periodic:
            fractions = angles / math.tau
        else:
            fractions = 1 - abs(angles - math.pi) / math.pi
        low = self.box.low
        high = self.box.high
        actions = low + fractions.reshape(*angles.shape, *self.box.shape) * (high - low)
        return actions.astype(self.box.dtype).clip(low, high)

    def action(self, action: int) -> np.ndarray:
        """Map the index `action` to an action of the inner environment."""
        if not 0 <= action < len(self._continuous_actions):
            raise ValueError(f"action must be from 0 to {len(self._continuous_actions) - 1}, got {action}")
        return self._continuous_actions[int(action)].copy()
