"""Computes an extractor's features as NumPy arrays, avoiding torch's per-call overhead where possible."""

from typing import NamedTuple

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.utils import obs_as_tensor

from sb3_ringattractor.policies.hexssp import HexSSPExtractor
from sb3_ringattractor.policies.tabular import ObservationBatch, TabularExtractor
from sb3_ringattractor.ssp import GridCells
from sb3_ringattractor.ssp.kernels import compute_fourier_features
from sb3_ringattractor.ssp.scaler import ObservationScaler
from sb3_ringattractor.tensors import NON_FINITE_MESSAGE

type Extractor = BaseFeaturesExtractor | GridCells


class Features(NamedTuple):
    """Block-sparse features: each observation is zero outside one block.

    A dense encoding has a single block. A table has one block of width 1 per cell.

    :param block_indices: The non-zero block of each observation, shape (batch,).
    :param values: The float32 values of that block, shape (batch, width).
    """

    block_indices: np.ndarray
    values: np.ndarray

    @classmethod
    def from_dense(cls, values: np.ndarray) -> Features:
        """Wrap `values`, of shape (batch, width), as a single block."""
        return cls(np.zeros(len(values), np.int64), values)


class FeatureEncoder[E: Extractor]:
    """Computes the `Features` of any extractor by calling it through torch.

    :param extractor: The features extractor.
    :param observation_space: The space that `extractor` was built for.
    """

    def __init__(self, extractor: E, observation_space: spaces.Space) -> None:
        self.extractor = extractor
        self.observation_space = observation_space
        self.refresh_cache()

    @property
    def shape(self) -> tuple[int, int]:
        """The number of blocks and the width of each."""
        return 1, self.extractor.features_dim

    @th.no_grad()
    def encode(self, observations: ObservationBatch) -> Features:
        """Return the features of a batch of `observations`, as the environment returns them."""
        tensors = obs_as_tensor(observations, th.device("cpu"))
        values = self.extractor(preprocess_obs(tensors, self.observation_space))
        if not values.isfinite().all():
            raise ValueError(NON_FINITE_MESSAGE)
        return Features.from_dense(values.contiguous().numpy())

    def calibrate(self, observations: ObservationBatch, is_learning: bool) -> None:
        """Fit the extractor to training observations.

        :param observations: A batch, as the environment returns it.
        :param is_learning: Whether the weights have started to be updated.
        """
        scalers = [module for module in self.extractor.modules() if isinstance(module, ObservationScaler)]
        for scaler in scalers:
            scaler.train()
        if scalers:
            self.encode(observations)

    def refresh_cache(self) -> None:
        """Recompute anything that is derived from the extractor's buffers, after they have changed."""


class _SSPEncoder(FeatureEncoder[HexSSPExtractor | GridCells]):
    """Calls the SSP's kernel directly on Box observations, with the scaler folded into its arguments."""

    def encode(self, observations: ObservationBatch) -> Features:
        points = np.asarray(observations).reshape(len(observations), -1)
        values = compute_fourier_features(points, self._centre, self._waves, self._length_scale, self._periods)
        if isinstance(self.extractor, GridCells):
            values = self.extractor.compute_rates(th.from_numpy(values)).numpy()
        return Features.from_dense(values)

    def calibrate(self, observations: ObservationBatch, is_learning: bool) -> None:
        self.extractor.scaler.fit(np.asarray(observations, float))
        self.refresh_cache()

    def refresh_cache(self) -> None:
        scaler = self.extractor.scaler
        self._waves, standardized_length_scale, self._periods = self.extractor.ssp.get_kernel_arrays()
        self._length_scale = standardized_length_scale * scaler.running_scale.numpy()
        self._centre = scaler.running_centre.numpy()


class _TableEncoder(FeatureEncoder[TabularExtractor]):
    """Returns the index of a table's cell, without building the one-hot vector."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.extractor.features_dim, 1

    def encode(self, observations: ObservationBatch) -> Features:
        cell_indices = self.extractor.compute_cell_indices(observations)
        return Features(cell_indices, np.ones((len(cell_indices), 1), np.float32))

    def calibrate(self, observations: ObservationBatch, is_learning: bool) -> None:
        if not is_learning:  # new bounds would assign the learned weights to other states
            self.extractor.fit_bounds(observations)


def make_feature_encoder(extractor: Extractor, observation_space: spaces.Space) -> FeatureEncoder:
    """Return the fastest `FeatureEncoder` that supports `extractor` on `observation_space`."""
    if isinstance(extractor, TabularExtractor):
        return _TableEncoder(extractor, observation_space)
    # Exact types, because a subclass may override `forward`.
    if isinstance(observation_space, spaces.Box) and (
        type(extractor) is GridCells or (type(extractor) is HexSSPExtractor and not extractor.observation_gain)
    ):
        return _SSPEncoder(extractor, observation_space)
    return FeatureEncoder(extractor, observation_space)
