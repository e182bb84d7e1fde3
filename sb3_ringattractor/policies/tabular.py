"""The tabular baseline encoding: one feature per cell of a grid."""

import math
from typing import NamedTuple

import numpy as np
import torch as th
from gymnasium import spaces
from numpy.typing import ArrayLike
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from sb3_ringattractor.checks import check_count
from sb3_ringattractor.policies.standardized import get_parts
from sb3_ringattractor.ssp.box import is_bounded
from sb3_ringattractor.ssp.grid_cells import Bounds
from sb3_ringattractor.tensors import NON_FINITE_MESSAGE, check_finite_observations

MAX_STATES = 2**24

_FITTED_HALF_WIDTH = 3  # in standard deviations

type ObservationBatch = np.ndarray | dict[str, np.ndarray]


class _Axes(NamedTuple):
    """The grid's axes. Each field has shape (n_dimensions,)."""

    bin_counts: np.ndarray
    low: np.ndarray
    high: np.ndarray


class TabularExtractor(BaseFeaturesExtractor):
    """Encodes an observation as a one-hot vector over the cells of a regular grid.

    A value outside the grid belongs to the nearest cell. `OnlineActorCritic` calls only `compute_cell_indices`, so its
    time per step does not depend on the number of cells.

    :param observation_space: A Box, a discrete space, or a Dict of those.
    :param bins: The number of bins along each dimension of a Box: one number or one per dimension. A discrete
        dimension has one bin per value. The grid has at most 2²⁴ cells.
    :param bounds: The (low, high) bounds of the grid. By default, those of the Box. Infinite bounds become ±1 until
        `fit_bounds` is called, which `OnlineActorCritic` does.
    """

    low: th.Tensor
    high: th.Tensor

    def __init__(self, observation_space: spaces.Space, bins: ArrayLike = 10, bounds: Bounds = None) -> None:
        parts = get_parts(observation_space)
        axes = [_make_axes(part, bins, bounds) for part in parts.values()]
        bin_counts, low, high = map(np.concatenate, zip(*axes, strict=True))
        for bin_count in bin_counts:
            check_count("bins", bin_count)
        n_cells = math.prod(bin_counts.tolist())
        check_count("The number of cells", n_cells, high=MAX_STATES)
        if not (low <= high).all():
            raise ValueError(f"bounds must be (low, high) with low <= high, got {bounds}")
        super().__init__(observation_space, n_cells)
        self.parts = parts
        self.bins = bin_counts
        self.strides = n_cells // bin_counts.cumprod()
        self.unbounded = ~is_bounded(low, high)
        self.register_buffer("low", th.tensor(np.where(self.unbounded, -1, low), dtype=th.float32))
        self.register_buffer("high", th.tensor(np.where(self.unbounded, 1, high), dtype=th.float32))

    def forward(self, observations: th.Tensor | dict[str, th.Tensor]) -> th.Tensor:
        """Map a batch of observations, as SB3 preprocesses them, to one-hot vectors of shape (batch, n_cells)."""
        tensors = observations if isinstance(observations, dict) else {"": observations}
        points = th.cat([_decode_one_hot(tensors[key], part) for key, part in self.parts.items()], dim=1)
        check_finite_observations(points)
        # The same computation as `compute_cell_indices`, in torch, so that the extractor can be exported.
        bin_counts = points.new_tensor(self.bins)
        low = self.low.double()
        bin_coordinates = (points - low) * (bin_counts / (self.high.double() - low))
        bin_indices = bin_coordinates.clamp(min=0).minimum(bin_counts - 1).long()
        cell_indices = (bin_indices * bin_indices.new_tensor(self.strides)).sum(dim=1, keepdim=True)
        return self.low.new_zeros(points.shape[0], self.features_dim).scatter_(1, cell_indices, 1)

    def compute_cell_indices(self, observations: ObservationBatch) -> np.ndarray:
        """Find the cell of each observation.

        :param observations: A batch of finite observations, as the environment returns them.
        :return: Indices in row-major order, shape (batch,).
        """
        points = self._flatten_observations(observations)
        if not np.isfinite(points).all():
            raise ValueError(NON_FINITE_MESSAGE)
        low = self.low.cpu().numpy().astype(float)
        high = self.high.cpu().numpy()
        bin_coordinates = (points - low) * (self.bins / (high - low))
        bin_indices = np.minimum(np.maximum(bin_coordinates, 0), self.bins - 1).astype(np.int64)
        return bin_indices @ self.strides

    def fit_bounds(self, observations: ObservationBatch) -> None:
        """Set the bounds of each unbounded dimension to three standard deviations on either side of its mean.

        :param observations: A batch of observations, as the environment returns them.
        """
        points = self._flatten_observations(observations).astype(float)
        mean = points.mean(axis=0)
        half_width = _FITTED_HALF_WIDTH * np.where(np.ptp(points, axis=0) > 0, points.std(axis=0), 1)
        np.copyto(self.low.numpy(), mean - half_width, where=self.unbounded)
        np.copyto(self.high.numpy(), mean + half_width, where=self.unbounded)

    def _flatten_observations(self, observations: ObservationBatch) -> np.ndarray:
        if not isinstance(observations, dict):
            return observations.reshape(len(observations), -1)
        return np.hstack([self._flatten_observations(observations[key]) for key in self.parts])


def _make_axes(space: spaces.Space, bins: ArrayLike, bounds: Bounds) -> _Axes:
    if isinstance(space, spaces.MultiBinary):
        space = spaces.MultiDiscrete(np.full(space.shape, 2))
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        value_counts = _count_values(space)
        low = np.ravel(space.start) - 0.5
        return _Axes(value_counts, low, low + value_counts)
    if not isinstance(space, spaces.Box):
        raise TypeError(f"TabularExtractor does not support the space {space}")
    bounds = (space.low, space.high) if bounds is None else bounds
    n_dimensions = space.low.size
    fields = [np.ravel(values) for values in (bins, *bounds)]
    if any(len(values) not in (1, n_dimensions) for values in fields):
        raise ValueError(f"bins and bounds need 1 or {n_dimensions} values, got {bins!r} and {bounds}")
    return _Axes(*(np.resize(values, n_dimensions) for values in fields))


def _count_values(space: spaces.Discrete | spaces.MultiDiscrete) -> np.ndarray:
    return np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(int)


def _decode_one_hot(values: th.Tensor, space: spaces.Space) -> th.Tensor:
    """Flatten `values` to float64, and invert SB3's one-hot encoding of Discrete and MultiDiscrete observations."""
    values = values.reshape(values.shape[0], -1)
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return values.double()
    one_hot_vectors = values.split(_count_values(space).tolist(), dim=1)
    indices = th.stack([vectors.argmax(dim=1) for vectors in one_hot_vectors], dim=1).double()
    return indices + indices.new_tensor(np.ravel(space.start))
