"""SSPs with random wave vectors: the control for the hexagonal structure."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from sb3_ringattractor.checks import check_count
from sb3_ringattractor.ssp.hexagonal import resolve_scale_factors
from sb3_ringattractor.ssp.space import MAX_INPUT_DIM, SSP, Periods, check_matrix_size
from sb3_ringattractor.tensors import make_seeded_rng


class RandomSSP(SSP):
    """An SSP whose phase matrix is uniform on [-π, π], so that its similarity approaches a product of sinc functions.

    :param input_dim: The number of dimensions of a point, at most 1,024.
    :param ssp_dim: The number of components. It must be odd: a cosine and a sine per wave, and a constant.
    :param length_scale: One number or one per dimension.
    :param learn_length_scale: Whether the length scales are trainable parameters.
    :param seed: The seed of the phase matrix. By default, torch's seed.
    :param periods: The period of each dimension, or None for one that is not periodic. See `SSP`.
    :param scales: If given, only the directions of the wave vectors are random, and their norms are those of a
        `HexSSP` with the same `scales`.
    """

    def __init__(
        self,
        input_dim: int,
        ssp_dim: int = 561,
        length_scale: ArrayLike = 1.0,
        learn_length_scale: bool = False,
        seed: int | None = None,
        periods: Periods = None,
        scales: int | Sequence[float] | None = None,
    ) -> None:
        check_count("input_dim", input_dim, high=MAX_INPUT_DIM)
        check_count("ssp_dim", ssp_dim, low=3)
        if ssp_dim % 2 == 0:
            raise ValueError(f"ssp_dim must be odd, got {ssp_dim}: try {ssp_dim + 1}")
        n_waves = ssp_dim // 2
        check_matrix_size(n_waves, input_dim)
        rng = make_seeded_rng(seed)
        if scales is None:
            waves = rng.uniform(-np.pi, np.pi, (n_waves, input_dim))
        else:
            waves = rng.normal(size=(n_waves, input_dim))
            norms = np.resize(resolve_scale_factors(scales), n_waves)
            waves *= (norms / np.linalg.norm(waves, axis=1))[:, None]
        super().__init__(waves, length_scale, learn_length_scale, periods)
