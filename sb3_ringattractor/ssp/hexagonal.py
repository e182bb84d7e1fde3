"""Hexagonal SSPs: Algorithm 1 of Bartlett et al. (2023)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from sb3_ringattractor.checks import check_count, check_positive
from sb3_ringattractor.ssp.space import MAX_INPUT_DIM, SSP, Periods, check_matrix_size
from sb3_ringattractor.tensors import make_seeded_rng


def make_simplex_vertices(dim: int) -> np.ndarray:
    """Return the vertices of a regular simplex in `dim` dimensions as unit vectors, shape (dim + 1, dim)."""
    # The standard basis vectors and one point on the diagonal are all √2 apart.
    vertices = np.vstack([np.eye(dim), np.full(dim, (1 - np.sqrt(dim + 1)) / dim)])
    vertices -= vertices.mean(axis=0)
    return vertices / np.linalg.norm(vertices, axis=1, keepdims=True)


def make_rotation_matrices(dim: int, n_rotations: int, rng: np.random.Generator) -> np.ndarray:
    """Return rotations that are evenly spaced over 120° in two dimensions, and uniform on SO(dim) in more.

    :param dim: The number of dimensions. One dimension has only the identity rotation.
    :param n_rotations: The number of rotations.
    :param rng: The generator for three or more dimensions.
    :return: Shape (n_rotations, dim, dim), or (1, 1, 1) for one dimension.
    """
    if dim == 1:
        return np.ones((1, 1, 1))
    if dim == 2:
        angles = np.linspace(0, 2 * np.pi / 3, n_rotations, endpoint=False)
        return np.array([[np.cos(angles), -np.sin(angles)], [np.sin(angles), np.cos(angles)]]).transpose(2, 0, 1)
    from scipy.stats import special_ortho_group  # slow to import

    return special_ortho_group.rvs(dim, size=n_rotations, random_state=rng).reshape(n_rotations, dim, dim)


def count_scales(scales: int | Sequence[float]) -> int:
    """Return the number of scale factors that `scales` specifies, without allocating them."""
    n_scales = scales if isinstance(scales, int) else len(scales)
    check_count("The number of scales", n_scales)
    return n_scales


def resolve_scale_factors(scales: int | Sequence[float]) -> np.ndarray:
    """Return `scales` as an array. An integer gives that many factors, evenly spaced from 0.5 to 2."""
    factors = np.linspace(0.5, 2, scales) if isinstance(scales, int) else np.asarray(scales)
    check_positive(scales=factors)
    return factors


class HexSSP(SSP):
    """An SSP whose wave vectors are the vertices of a regular simplex, at several rotations and scales.

    It has 2·(input_dim + 1)·n_rotations·n_scales + 1 components. The defaults are those of Bartlett et al. (2023)
    for CartPole.

    :param input_dim: The number of dimensions of a point, at most 1,024.
    :param n_rotations: The number of rotations of the simplex. With `input_dim=1` there is always one.
    :param scales: The scale factors, or the number of factors to space evenly from 0.5 to 2.
    :param length_scale: One number or one per dimension.
    :param learn_length_scale: Whether the length scales are trainable parameters.
    :param seed: The seed of the rotations, which are random in three or more dimensions. By default, torch's seed.
    :param periods: The period of each dimension, or None for one that is not periodic. See `SSP`.
    """

    def __init__(
        self,
        input_dim: int,
        n_rotations: int = 7,
        scales: int | Sequence[float] = 8,
        length_scale: ArrayLike = 1.0,
        learn_length_scale: bool = False,
        seed: int | None = None,
        periods: Periods = None,
    ) -> None:
        check_count("input_dim", input_dim, high=MAX_INPUT_DIM)
        check_count("n_rotations", n_rotations)
        check_matrix_size((input_dim + 1) * n_rotations * count_scales(scales), input_dim)
        rotations = make_rotation_matrices(input_dim, n_rotations, make_seeded_rng(seed))
        rotated_vertices = make_simplex_vertices(input_dim) @ rotations.transpose(0, 2, 1)
        waves = np.multiply.outer(resolve_scale_factors(scales), rotated_vertices).reshape(-1, input_dim)
        super().__init__(waves, length_scale, learn_length_scale, periods)
