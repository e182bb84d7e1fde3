"""The bins of each dimension of a Box, MultiDiscrete or MultiBinary action space."""

import math
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from sb3_ringattractor.checks import check_count
from sb3_ringattractor.ring import RingLayout
from sb3_ringattractor.ring.layout import MAX_ACTIONS
from sb3_ringattractor.space_attributes import get_periods

MULTI_DIMENSIONAL_SPACES = (spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary)
MAX_TOTAL_BINS = 2**16

_MAX_BOUND = 1e30  # larger bounds, such as the largest float32, are placeholders for infinity

type Periodic = bool | Sequence[bool] | None


class ActionBins:
    """Converts between actions and positions. A position is a real-valued bin index for each flattened dimension.

    The bins of a bounded dimension are evenly spaced and include both bounds. Those of a periodic dimension omit the
    upper bound, which is the same action as the lower bound. An integer dimension has one bin for each value, unless it
    belongs to a Box and has more than `n_bins` values.

    :param action_space: A bounded Box of any shape, or a one-dimensional MultiDiscrete or MultiBinary.
    :param n_bins: The number of bins in each dimension of a Box, from 2 to 4,096. Other spaces ignore it.
    :param periodic: Whether the two ends of a dimension are adjacent: one value, or one for each dimension. By default,
        true where the space's `periods` attribute equals the dimension's range.
    :ivar bin_counts: The number of bins in each dimension, shape (n_dimensions,).
    :ivar is_periodic: Shape (n_dimensions,).
    :ivar is_continuous: Whether the actions are real numbers, so that positions between bins are valid.
    """

    def __init__(self, action_space: spaces.Space, n_bins: int | None = None, periodic: Periodic = None) -> None:
        self.shape = action_space.shape or ()
        self.dtype = np.dtype(action_space.dtype)
        self.is_continuous = np.issubdtype(self.dtype, np.floating)
        self.low, self.high = _get_bounds(action_space)
        extent = self.high - self.low
        # In an integer dimension, the lower bound follows the upper bound at a distance of 1.
        period = extent if self.is_continuous else extent + 1
        self.is_periodic = _resolve_periodic(action_space, periodic, period)
        bin_counts = np.full(len(extent), np.inf) if self.is_continuous else extent + 1
        if isinstance(action_space, spaces.Box):
            check_count("n_bins", n_bins, low=2, high=MAX_ACTIONS)
            bin_counts = np.minimum(bin_counts, np.array(n_bins))
        self.bin_counts = bin_counts.astype(np.int64)
        check_count("The number of values in an action dimension", int(self.bin_counts.max()), high=MAX_ACTIONS)
        padded_bin_count = len(extent) * int(self.bin_counts.max())
        check_count("The number of action dimensions times the number of bins", padded_bin_count, high=MAX_TOTAL_BINS)
        bin_width = np.where(self.is_periodic, period / self.bin_counts, extent / np.maximum(self.bin_counts - 1, 1))
        self.bin_width = np.where(bin_width > 0, bin_width, 1.0)  # `low` may equal `high`

    def make_layouts(self) -> list[RingLayout]:
        """Return a layout for each dimension: a closed ring if it is periodic, and otherwise an open arc."""
        keys = list(zip(self.bin_counts.tolist(), self.is_periodic.tolist(), strict=True))
        layouts = {key: _make_layout(*key) for key in set(keys)}
        return [layouts[key] for key in keys]

    def to_positions(self, actions: np.ndarray) -> np.ndarray:
        """Convert a batch of actions to positions, shape (batch, n_dimensions)."""
        return self.limit_positions((actions.reshape(len(actions), -1) - self.low) / self.bin_width)

    def to_actions(self, positions: np.ndarray) -> np.ndarray:
        """Convert positions, shape (batch, n_dimensions), to the nearest valid actions, shape (batch, *shape)."""
        actions = self.low + self.limit_positions(positions) * self.bin_width
        if not self.is_continuous:
            actions = np.rint(actions)
            actions = np.where(self.is_periodic & (actions > self.high), self.low, actions)
        return np.minimum(actions, self.high).astype(self.dtype).reshape(-1, *self.shape)

    def limit_positions(self, positions: np.ndarray) -> np.ndarray:
        """Wrap positions in periodic dimensions, and clip them in the others."""
        clipped = np.minimum(np.maximum(positions, 0), self.bin_counts - 1)
        return np.where(self.is_periodic, positions % self.bin_counts, clipped)


def _make_layout(bin_count: int, is_periodic: bool) -> RingLayout:
    if is_periodic:
        return RingLayout.single(bin_count)
    # On half of a ring, the shortest path between two bins never crosses the gap between the ends.
    angles = tuple(index * math.pi / bin_count for index in range(bin_count))
    return RingLayout(angles, rings=(0,) * bin_count, n_slots=2 * bin_count)


def _get_bounds(space: spaces.Space) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest and highest value of each flattened dimension, as float64."""
    if isinstance(space, spaces.Box):
        low = space.low.ravel().astype(float)
        high = space.high.ravel().astype(float)
        if not (space.is_bounded() and np.abs([low, high]).max() < _MAX_BOUND):
            raise ValueError(
                f"Binned actions need finite bounds, got {space}. Set the action space's low and high to the range "
                "that the environment uses"
            )
        return low, high
    if not isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        raise TypeError(f"action_space must be a Box, MultiDiscrete or MultiBinary, got {space}")
    if len(space.shape) != 1:
        raise ValueError(f"SB3 supports only one-dimensional MultiDiscrete and MultiBinary action spaces, got {space}")
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape), np.ones(space.shape)
    low = space.start.astype(float)
    return low, low + space.nvec - 1


def _resolve_periodic(space: spaces.Space, periodic: Periodic, full_period: np.ndarray) -> np.ndarray:
    """Return whether each dimension is periodic, from `periodic` or else from the space's `periods` attribute."""
    dimension_count = len(full_period)
    if periodic is None:
        periods = np.ravel(np.array(get_periods(space), dtype=float))  # None becomes NaN
        if len(periods) not in (1, dimension_count):
            raise ValueError(f"The action space's periods needs 1 or {dimension_count} values, got {len(periods)}")
        return np.isclose(periods, full_period, rtol=1e-3, atol=0)
    flags = np.ravel(periodic)
    if flags.dtype != bool or len(flags) not in (1, dimension_count):
        raise ValueError(f"periodic must be a bool or a list of {dimension_count} bools, got {periodic!r}")
    return np.broadcast_to(flags, dimension_count).copy()
