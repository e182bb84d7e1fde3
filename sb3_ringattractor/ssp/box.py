"""Derives an SSP's centre, length scales and size from the bounds of an observation space."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch as th
from numpy.typing import ArrayLike

from sb3_ringattractor.ssp.hexagonal import HexSSP, count_scales
from sb3_ringattractor.ssp.random import RandomSSP
from sb3_ringattractor.ssp.space import SSP, Periods

# A `gymnasium.Space`. This package does not import Gymnasium, so it identifies spaces by their attributes.
type Space = Any

# The resolution that a task needs is known only approximately, so the default scales span over four octaves.
WIDE_SCALES = tuple(np.geomspace(0.15, 3, 8).tolist())

_LENGTH_SCALE_PER_HALF_WIDTH = 0.4
_MAX_NARROWING_FACTOR = 4
_DEFAULT_HALF_WIDTH = 1.25  # gives a length scale of 1 when no dimension is bounded
_TARGET_SSP_DIM = 512
# Gymnasium tasks declare an unbounded dimension with infinity, the largest float32 or another very large number.
_UNBOUNDED_THRESHOLD = 1e15
_INTEGER_LIMITS = (-(2.0**31), 2.0**31 - 1, 2.0**31, 2.0**32 - 1, 2.0**32)  # exact, and rounded to float32
# In length scales. float32 cannot resolve phases farther from the centre.
_MAX_HALF_WIDTH = 1e4


def make_ssp_for_box(
    low: np.ndarray,
    high: np.ndarray,
    periods: Periods = None,
    length_scale: ArrayLike | None = None,
    learn_length_scale: bool = False,
    n_rotations: int | None = None,
    scales: int | Sequence[float] = WIDE_SCALES,
    seed: int | None = None,
    hexagonal: bool = True,
) -> tuple[th.Tensor, SSP]:
    """Build an SSP for observations within the given bounds.

    :param low: The lower bounds, shape (input_dim,).
    :param high: The upper bounds, shape (input_dim,).
    :param periods: The period of each dimension, or None for one that is not periodic.
    :param length_scale: One number or one per dimension. By default, derived from the bounds.
    :param learn_length_scale: Whether the length scales are trainable parameters.
    :param n_rotations: By default, the number that gives about 500 components.
    :param scales: The scale factors, or the number of factors to space evenly from 0.5 to 2.
    :param seed: The seed of the rotations. By default, torch's seed.
    :param hexagonal: False gives a `RandomSSP` of the same size and scales.
    :return: The centre, shape (input_dim,), and the SSP that encodes `observation - centre`.
    """
    input_dim = len(low)
    centre, default_length_scale = compute_centre_and_length_scale(low, high)
    if length_scale is None:
        length_scale = default_length_scale
    if n_rotations is None:
        n_rotations = choose_rotation_count(input_dim, count_scales(scales))
    ssp: SSP = HexSSP(input_dim, n_rotations, scales, length_scale, learn_length_scale, seed, periods)
    if not hexagonal:
        ssp = RandomSSP(input_dim, ssp.ssp_dim, length_scale, learn_length_scale, seed, periods, scales)
    max_half_widths = _MAX_HALF_WIDTH * ssp.length_scale.detach().numpy()
    is_too_wide = is_bounded(low, high) & (centre - low > max_half_widths)
    centre = np.where(is_too_wide, np.clip(0, low, high), centre)
    return th.tensor(centre, dtype=th.float32), ssp


def get_flat_bounds(space: Space) -> tuple[np.ndarray, np.ndarray, list[float | None]]:
    """Return the bounds and periods of a flattened observation, in which discrete values are one-hot.

    :param space: A Box, a discrete space, or a Dict or mapping of those.
    :return: The lower bounds, the upper bounds and the periods, each of length input_dim.
    """
    if hasattr(space, "keys"):
        lows, highs, periods = zip(*map(get_flat_bounds, space.values()), strict=True)
        return np.concatenate(lows), np.concatenate(highs), [period for part in periods for period in part]
    if hasattr(space, "low"):
        return space.low.ravel(), space.high.ravel(), list(getattr(space, "periods", [None] * space.low.size))
    if not hasattr(space, "nvec") and not hasattr(space, "n"):
        raise TypeError(f"Expected a Box, a discrete space or a Dict of those, got {space}")
    size = int(space.nvec.sum() if hasattr(space, "nvec") else np.prod(space.n))
    return np.zeros(size), np.ones(size), [None] * size


def is_bounded(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return whether each range from `low` to `high` is non-empty and has no placeholder for infinity as a bound."""
    low = low.astype(float)
    high = high.astype(float)
    is_integer_limit = np.isin(low, _INTEGER_LIMITS) | np.isin(high, _INTEGER_LIMITS)
    return (low > -_UNBOUNDED_THRESHOLD) & (high < _UNBOUNDED_THRESHOLD) & (high > low) & ~is_integer_limit


def compute_centre_and_length_scale(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute each dimension's midpoint, and a length scale proportional to the width of its range.

    A range wider than the geometric mean is usually a safety limit that observations do not approach, so it is
    narrowed towards that mean, by a limited factor. An unbounded dimension is usually the derivative of a bounded
    one, and gets twice the mean range. If no dimension is bounded, observations are assumed to be standardised.

    :param low: The lower bounds, shape (input_dim,).
    :param high: The upper bounds, shape (input_dim,).
    :return: The centre and the length scales, each of shape (input_dim,).
    """
    low = low.astype(float)
    high = high.astype(float)
    bounded = is_bounded(low, high)
    half_widths = (high[bounded] - low[bounded]) / 2
    mean_half_width = np.exp(np.log(half_widths).mean()) if bounded.any() else _DEFAULT_HALF_WIDTH
    centre = np.clip(0, low, high)
    centre[bounded] = low[bounded] + half_widths
    effective_half_widths = np.full(len(low), 2 * mean_half_width)
    effective_half_widths[bounded] = np.clip(mean_half_width, half_widths / _MAX_NARROWING_FACTOR, half_widths)
    return centre, _LENGTH_SCALE_PER_HALF_WIDTH * effective_half_widths


def choose_rotation_count(input_dim: int, n_scales: int) -> int:
    """Return the number of rotations, at least 1, that brings a `HexSSP` closest to 512 components."""
    components_per_rotation = 2 * (input_dim + 1) * n_scales
    return max(round(_TARGET_SSP_DIM / components_per_rotation), 1)
