"""HexSSP encoding of observations, for algorithms that accept no features extractor."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch as th
from gymnasium import spaces

from sb3_ringattractor.ssp.box import get_flat_bounds, make_ssp_for_box


class SSPObservation(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Replaces each observation with its HexSSP of shape (ssp_dim,), as an uncalibrated `HexSSPExtractor` computes it.

    The length scales are given or are derived from the bounds. They are not fitted to the observations, because the
    state of a wrapper is not saved with the model.

    :param env: An environment whose observation space is a Box, a discrete space or a Dict of those.
    :param seed: The seed of the rotations. It is fixed, so that every copy of the environment has the same encoding.
    :param fourier: True returns the Fourier features. False returns the SSP of `observation - self.centre`, which
        `self.ssp` can bind and decode.
    :param encoding: Options of `HexSSPExtractor`: `length_scale`, `n_rotations`, `scales`, `periods` and `hexagonal`.
    """

    def __init__(self, env: gym.Env, seed: int = 0, fourier: bool = True, **encoding: Any) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, seed=seed, fourier=fourier, **encoding)
        gym.ObservationWrapper.__init__(self, env)
        low, high, periods = get_flat_bounds(env.observation_space)
        encoding.setdefault("periods", periods)
        self.centre, self.ssp = make_ssp_for_box(low, high, seed=seed, **encoding)
        self.ssp.requires_grad_(False)
        self._encode = self.ssp.encode_fourier if fourier else self.ssp.forward
        self.observation_space = spaces.Box(-1, 1, (self.ssp.ssp_dim,), np.float32)

    def observation(self, observation: object) -> np.ndarray:
        """Encode one `observation` of the inner environment, to shape (ssp_dim,)."""
        flat_observation = np.array(spaces.flatten(self.env.observation_space, observation), np.float32)
        features = self._encode(th.from_numpy(flat_observation) - self.centre)
        return features.numpy().clip(-1, 1)  # rounding errors can exceed the bounds
