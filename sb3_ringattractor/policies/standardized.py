"""Standardised observations for SB3 policies: the baseline for HexSSP, and the base of its extractor."""

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from sb3_ringattractor.policies.cnn import FastCNN
from sb3_ringattractor.ssp.scaler import RobustScaler

ONE_HOT_SPACES = spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


def get_parts(space: spaces.Space) -> dict[str, spaces.Space]:
    """Return the subspaces of a Dict `space` by key, or any other `space` under the key ""."""
    return dict(space.spaces) if isinstance(space, spaces.Dict) else {"": space}


def get_continuous_parts(space: spaces.Space, normalized_image: bool = False) -> dict[str, spaces.Box]:
    """Return the Boxes of an observation space that are not images.

    :param space: Any observation space.
    :param normalized_image: Whether every three-dimensional Box is an image.
    :return: The Boxes, with the keys of `get_parts`.
    """
    return {
        key: part
        for key, part in get_parts(space).items()
        if isinstance(part, spaces.Box) and not is_image_space(part, normalized_image=normalized_image)
    }


class PointExtractor(BaseFeaturesExtractor):
    """Concatenates the Boxes of an observation into one point, which a subclass encodes.

    The other parts follow that encoding: discrete parts as one-hot vectors, and a Dict's images as the output of a
    `FastCNN`. A subclass adds the width of its encoding to `_features_dim`.

    :param observation_space: A Box, a discrete space, or a Dict of those.
    :param cnn_output_dim: The number of features of each image in a Dict, as in SB3's `CombinedExtractor`.
    :param normalized_image: Whether every three-dimensional Box in a Dict is an image, as in that class.
    """

    def __init__(self, observation_space: spaces.Space, cnn_output_dim: int, normalized_image: bool) -> None:
        super().__init__(observation_space, features_dim=1)
        self.boxes = get_continuous_parts(observation_space, normalized_image)
        if not self.boxes and isinstance(observation_space, spaces.Box):
            # The Box is an image, which SB3 scales to [0, 1] before it calls the extractor.
            self.boxes = {"": spaces.Box(0, 1, observation_space.shape)}
        self.point_dim = sum(box.low.size for box in self.boxes.values())
        self._features_dim = 0
        # Lists, because a ModuleDict rejects keys such as "type" or "a.b".
        self.other_keys = []
        self.other_encoders = nn.ModuleList()
        for key, part in get_parts(observation_space).items():
            if key in self.boxes:
                continue
            self.other_keys.append(key)
            if isinstance(part, spaces.Box):
                self.other_encoders.append(FastCNN(part, cnn_output_dim))
                self._features_dim += cnn_output_dim
            elif isinstance(part, ONE_HOT_SPACES):
                self.other_encoders.append(nn.Flatten())
                self._features_dim += int(spaces.flatdim(part))
            else:
                raise TypeError(f"{type(self).__name__} does not support {part} in the space {observation_space}")

    def encode_points(self, points: th.Tensor) -> th.Tensor:
        """Map points of shape (batch, point_dim) to features of shape (batch, width)."""
        raise NotImplementedError

    def forward(self, observations: th.Tensor | dict[str, th.Tensor]) -> th.Tensor:
        """Map a batch of observations, as SB3 preprocesses them, to features of shape (batch, features_dim)."""
        if isinstance(observations, th.Tensor):
            points = observations if observations.ndim == 2 else observations.reshape(observations.shape[0], -1)
            return self.encode_points(points) if self.boxes else points
        features = [encode(observations[key]) for key, encode in zip(self.other_keys, self.other_encoders, strict=True)]
        if self.boxes:
            points = th.cat([observations[key].reshape(observations[key].shape[0], -1) for key in self.boxes], dim=1)
            features.insert(0, self.encode_points(points))
        return th.cat(features, dim=1)


class StandardizedExtractor(PointExtractor):
    """Returns asinh of the standardised observation: `HexSSPExtractor` without the SSP.

    :param observation_space: A Box, a discrete space, or a Dict of those.
    :param cnn_output_dim: The number of features of each image in a Dict, as in SB3's `CombinedExtractor`.
    :param normalized_image: Whether every three-dimensional Box in a Dict is an image, as in that class.
    """

    def __init__(
        self, observation_space: spaces.Space, cnn_output_dim: int = 256, normalized_image: bool = False
    ) -> None:
        super().__init__(observation_space, cnn_output_dim, normalized_image)
        if self.point_dim:
            fit_mask = np.ones(self.point_dim, bool)
            self.scaler = RobustScaler(np.zeros(self.point_dim), np.ones(self.point_dim), fit_mask)
            self._features_dim += self.point_dim

    def encode_points(self, points: th.Tensor) -> th.Tensor:
        """Map points of shape (batch, point_dim) to features of the same shape."""
        self.scaler.check_finite(points)
        return self.scaler(points).asinh()
