"""Continuous actions as a softmax-weighted sum of fixed action primitives (Bartlett et al. 2023, equation 2)."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from sb3_ringattractor.checks import check_positive
from sb3_ringattractor.space_attributes import get_primitives

_MAX_CORNER_DIMS = 4


def check_bounded_box(space: gym.Space, caller_name: str) -> spaces.Box:
    """Return `space` if it is a bounded Box, and otherwise raise a `TypeError` that starts with `caller_name`."""
    if not isinstance(space, spaces.Box) or not space.is_bounded():
        raise TypeError(f"{caller_name} needs a bounded Box action space, got {space}")
    return space


def resolve_primitives(box: spaces.Box, primitives: ArrayLike | None = None) -> np.ndarray:
    """Validate the action primitives of `box`, or select the default ones.

    :param box: A bounded action space.
    :param primitives: At least two actions, shape (n_primitives, *box.shape). None selects those that `box` declares,
        or else its corners, or above four dimensions the two ends of each of its axes.
    :return: One flattened action per row, shape (n_primitives, action_dim).
    """
    low = box.low.ravel().astype(float)
    high = box.high.ravel().astype(float)
    if primitives is None:
        primitives = get_primitives(box)
    if primitives is None:
        return _make_default_primitives(low, high)
    rows = np.array(primitives, dtype=float, ndmin=1)
    rows = rows.reshape(len(rows), -1)
    if len(rows) < 2 or rows.shape[1] != len(low):
        raise ValueError(f"primitives must be two or more actions of shape {box.shape}, got {np.shape(primitives)}")
    rounded_rows = rows.astype(np.result_type(box.dtype, np.float32))  # to the precision of the bounds
    if not ((rounded_rows >= low) & (rounded_rows <= high)).all():
        raise ValueError(f"Every primitive must lie in the action space {box}, got {primitives}")
    return rows


def _make_default_primitives(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    action_dim = len(low)
    if action_dim > _MAX_CORNER_DIMS:
        centre = (low + high) / 2
        axis_offsets = np.diag(high - low) / 2
        return centre + np.concatenate([axis_offsets, -axis_offsets])
    # The corners' convex hull is the entire box. In Gray code order, consecutive corners share an edge.
    corner_indices = np.arange(2**action_dim)[:, None]
    gray_codes = corner_indices ^ (corner_indices >> 1)
    is_high = (gray_codes >> np.arange(action_dim)) & 1
    return np.where(is_high, high, low)


def mix_primitives(weights: np.ndarray, primitives: np.ndarray, box: spaces.Box) -> np.ndarray:
    """Compute weighted sums of action primitives.

    :param weights: Shape (..., n_primitives), summing to 1 along the last axis.
    :param primitives: Shape (n_primitives, action_dim).
    :param box: The action space. The result is clipped to it, to remove rounding errors.
    :return: Actions of shape (..., *box.shape), with the dtype of `box`.
    """
    actions = (weights @ primitives).reshape(*weights.shape[:-1], *box.shape)
    return np.minimum(np.maximum(actions, box.low), box.high).astype(box.dtype)


class ActionPrimitives(gym.ActionWrapper, gym.utils.RecordConstructorArgs):
    """Gives the agent one action component in [-1, 1] per primitive.

    For the agent's action u and the primitives p, the environment receives Σᵢ softmax(gain·u)ᵢ·pᵢ.

    :param env: An environment with a bounded Box action space.
    :param primitives: At least two actions, shape (n_primitives, *env.action_space.shape). By default, those that the
        space declares, or else its corners, or above four dimensions the two ends of each of its axes.
    :param gain: The factor from actions to logits. SB3 needs bounded actions, so this sets the range of the logits.
    """

    def __init__(self, env: gym.Env, primitives: ArrayLike | None = None, gain: float = 5.0) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, primitives=primitives, gain=gain)
        gym.ActionWrapper.__init__(self, env)
        check_positive(gain=gain)
        self.gain = gain
        self.box = check_bounded_box(env.action_space, "ActionPrimitives")
        self.primitives = resolve_primitives(self.box, primitives)
        self.action_space = spaces.Box(-1, 1, (len(self.primitives),), np.float32)

    def action(self, action: np.ndarray) -> np.ndarray:
        """Map `action`, shape (n_primitives,), to an action of the inner environment."""
        logits = self.gain * np.asarray(action, float)
        if logits.shape != self.action_space.shape or not np.isfinite(logits).all():
            raise ValueError(f"action must be {len(self.primitives)} finite numbers, one per primitive, got {action}")
        weights = np.exp(logits - logits.max())
        return mix_primitives(weights / weights.sum(), self.primitives, self.box)
