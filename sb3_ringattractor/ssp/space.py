"""The SSP encoding that a phase matrix defines, and its algebra."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch as th
from numpy.typing import ArrayLike
from torch import nn

from sb3_ringattractor.checks import check_positive
from sb3_ringattractor.ssp.decoding import maximize_similarity
from sb3_ringattractor.tensors import can_use_numpy, check_finite_observations

MAX_INPUT_DIM = 1024
MAX_MATRIX_SIZE = 2**25

_MAX_KERNEL_INPUT_DIM = 32  # with more dimensions, torch's matrix product is faster than the numba kernel
_EMPTY_ARRAY = np.empty(0, np.float32)

type Periods = Sequence[float | None] | None
type TensorLike = th.Tensor | ArrayLike


def check_matrix_size(n_waves: int, input_dim: int) -> None:
    """Raise ValueError if a phase matrix of shape (n_waves, input_dim) exceeds `MAX_MATRIX_SIZE` entries."""
    if n_waves * input_dim > MAX_MATRIX_SIZE:
        raise ValueError(
            f"{n_waves} wave vectors in {input_dim} dimensions exceed the limit of {MAX_MATRIX_SIZE} matrix entries"
        )


class SSP(nn.Module):
    """Encodes a point x as φ(x) = F⁻¹{exp(iΘx/ℓ)}, a real unit vector (Bartlett et al. 2023, equation 1).

    F⁻¹ is the inverse discrete Fourier transform. The encoding has `ssp_dim = 2 * n_waves + 1` components.

    :param waves: The phase matrix Θ without its conjugate half, shape (n_waves, input_dim). It is never trained.
    :param length_scale: ℓ, one number or one per dimension.
    :param learn_length_scale: Whether ℓ is a trainable parameter.
    :param periods: The period of each dimension, or None for one that is not periodic. Along a periodic dimension,
        each wave is rounded to an integer number of cycles, so the encoding wraps exactly, and ℓ is not learned.
    """

    waves: th.Tensor  # Θ transposed, shape (input_dim, n_waves)
    log_length_scale: th.Tensor
    periods: th.Tensor | None  # 0 for a dimension that is not periodic; None if no dimension is

    def __init__(
        self,
        waves: np.ndarray,
        length_scale: ArrayLike = 1.0,
        learn_length_scale: bool = False,
        periods: Periods = None,
    ) -> None:
        super().__init__()
        n_waves, self.input_dim = waves.shape
        self.ssp_dim = 2 * n_waves + 1
        check_positive(length_scale=length_scale)
        length_scale = np.asarray(length_scale, dtype=float).ravel()
        if len(length_scale) not in (1, self.input_dim):
            raise ValueError(f"length_scale needs 1 or {self.input_dim} values, got {len(length_scale)}")
        log_length_scale = th.tensor(np.resize(np.log(length_scale), self.input_dim), dtype=th.float32)
        self.register_buffer("waves", th.tensor(waves.T.copy(), dtype=th.float32))
        if learn_length_scale:
            self.log_length_scale = nn.Parameter(log_length_scale)
        else:
            self.register_buffer("log_length_scale", log_length_scale)
        self.register_buffer("periods", _make_period_tensor(periods, self.input_dim))

    @property
    def length_scale(self) -> th.Tensor:
        """ℓ, shape (input_dim,)."""
        return self.log_length_scale.exp()

    def forward(self, x: th.Tensor) -> th.Tensor:
        """Encode a tensor of points.

        :param x: Finite points, shape (..., input_dim).
        :return: SSPs, shape (..., ssp_dim).
        """
        self._check_point_shape(x)
        check_finite_observations(x)
        phases = nn.functional.pad(self._compute_phases(x), (1, 0))
        return th.fft.irfft(th.complex(phases.cos(), phases.sin()), n=self.ssp_dim)

    def encode(self, x: TensorLike) -> th.Tensor:
        """Encode points that are given as a tensor, an array or a list.

        :param x: Finite points, shape (..., input_dim).
        :return: SSPs, shape (..., ssp_dim).
        """
        return self(self._convert_to_tensor(x))

    def encode_fourier(
        self, x: th.Tensor, check_finite: Callable[[th.Tensor], None] = check_finite_observations
    ) -> th.Tensor:
        """Encode points in the Fourier basis, which skips the inverse transform.

        That transform is a fixed orthogonal map, so the features have the same norm and similarities as the SSP,
        and a linear layer can represent the same functions of either.

        :param x: Finite points, shape (..., input_dim).
        :param check_finite: Validates `x`, unless the CPU kernel runs, which has its own check.
        :return: The cosines, the sines and a constant, shape (..., ssp_dim).
        """
        self._check_point_shape(x)
        if self.input_dim <= _MAX_KERNEL_INPUT_DIM and can_use_numpy(x, self.log_length_scale):
            from sb3_ringattractor.ssp.kernels import compute_fourier_features  # numba is slow to import

            points = x.detach().numpy().reshape(-1, self.input_dim)
            features = compute_fourier_features(np.ascontiguousarray(points), _EMPTY_ARRAY, *self.get_kernel_arrays())
            return th.from_numpy(features.reshape(*x.shape[:-1], self.ssp_dim))
        check_finite(x)
        phases = self._compute_phases(x)
        constant = phases.new_full((*phases.shape[:-1], 1), math.sqrt(0.5))
        return th.cat([phases.cos(), phases.sin(), constant], dim=-1).mul_(math.sqrt(2 / self.ssp_dim))

    def get_kernel_arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the `waves`, `length_scale` and `periods` arguments of `kernels.compute_fourier_features`."""
        length_scale = np.exp(self.log_length_scale.detach().numpy())
        periods = self.periods
        return self.waves.numpy(), length_scale, _EMPTY_ARRAY if periods is None else periods.numpy()

    def similarity(self, a: TensorLike, b: TensorLike) -> th.Tensor:
        """Compute the dot product of SSPs.

        :param a: Shape (..., ssp_dim).
        :param b: Shape (..., ssp_dim). The leading dimensions broadcast with those of `a`.
        :return: The similarities, shape (...).
        """
        return th.einsum("...i,...i->...", self._convert_to_pointers(a), self._convert_to_pointers(b))

    def bind(self, a: TensorLike, b: TensorLike) -> th.Tensor:
        """Compute the circular convolution of SSPs, which adds their points: bind(φ(x), φ(y)) = φ(x + y).

        :param a: Shape (..., ssp_dim).
        :param b: Shape (..., ssp_dim). The leading dimensions broadcast with those of `a`.
        :return: Shape (..., ssp_dim).
        """
        return th.fft.irfft(self._compute_spectrum(a) * self._compute_spectrum(b), n=self.ssp_dim)

    def unbind(self, a: TensorLike, b: TensorLike) -> th.Tensor:
        """Compute the circular correlation of SSPs, which subtracts their points: unbind(φ(x), φ(y)) = φ(x - y).

        :param a: Shape (..., ssp_dim).
        :param b: Shape (..., ssp_dim). The leading dimensions broadcast with those of `a`.
        :return: Shape (..., ssp_dim).
        """
        return th.fft.irfft(self._compute_spectrum(a) * self._compute_spectrum(b).conj(), n=self.ssp_dim)

    def decode(self, pointers: TensorLike, low: ArrayLike, high: ArrayLike) -> th.Tensor:
        """Find the points within the bounds whose SSPs are most similar to `pointers`.

        :param pointers: SSPs, which may be noisy or bundled, shape (..., ssp_dim).
        :param low: The lower bounds: one number or one per dimension.
        :param high: The upper bounds. A periodic dimension is instead searched over one period from `low`.
        :return: Shape (..., input_dim).
        :raises ValueError: If the search needs a grid of more than 2²⁰ points.
        """
        lower = self._convert_to_tensor(low).flatten()
        upper = self._convert_to_tensor(high).flatten()
        has_valid_sizes = {len(lower), len(upper)} <= {1, self.input_dim}
        if not has_valid_sizes or not ((upper - lower).isfinite() & (lower <= upper)).all():
            raise ValueError(
                f"low and high need 1 or {self.input_dim} finite values with low <= high, got {low!r} and {high!r}"
            )
        spectrum = self._compute_spectrum(pointers)[..., 1:]
        if not spectrum.isfinite().all():
            raise ValueError("pointers must be finite, but contain NaN or infinity")
        periods = self.waves.new_zeros(self.input_dim) if self.periods is None else self.periods
        is_periodic = periods > 0
        lower = lower.expand_as(periods)
        upper = th.where(is_periodic, lower + periods, upper)
        flat_spectrum = spectrum.reshape(-1, spectrum.shape[-1])
        points = maximize_similarity(flat_spectrum, self._compute_frequencies(), lower, upper, is_periodic)
        return self._wrap_points(points, lower).view(*spectrum.shape[:-1], self.input_dim)

    def extra_repr(self) -> str:
        """Return the dimensions, for torch's `repr` of the module."""
        return f"input_dim={self.input_dim}, ssp_dim={self.ssp_dim}"

    def _check_point_shape(self, x: th.Tensor) -> None:
        if x.shape[-1:] != (self.input_dim,):
            raise ValueError(f"Expected points of {self.input_dim} dimensions, got shape {tuple(x.shape)}")

    def _compute_frequencies(self) -> th.Tensor:
        """Return Θ/ℓ, rounded along the periodic dimensions, shape (input_dim, n_waves)."""
        frequencies = self.waves / self.length_scale[:, None]
        if self.periods is None:
            return frequencies
        is_periodic = self.periods[:, None] > 0
        fundamental = math.tau / self.periods[:, None].where(is_periodic, 1)
        return th.where(is_periodic, (frequencies / fundamental).round() * fundamental, frequencies)

    def _compute_phases(self, x: th.Tensor) -> th.Tensor:
        """Return Θx/ℓ, shape (..., n_waves)."""
        if self.periods is None:
            return (x / self.length_scale) @ self.waves
        return self._wrap_points(x) @ self._compute_frequencies()

    def _wrap_points(self, x: th.Tensor, start: th.Tensor | float = 0.0) -> th.Tensor:
        """Reduce each periodic coordinate to the interval [start, start + period)."""
        if self.periods is None:
            return x
        is_periodic = self.periods > 0
        return th.where(is_periodic, (x - start) % self.periods.where(is_periodic, 1) + start, x)

    def _convert_to_tensor(self, values: TensorLike) -> th.Tensor:
        return th.as_tensor(values, dtype=self.waves.dtype, device=self.waves.device)

    def _convert_to_pointers(self, values: TensorLike) -> th.Tensor:
        pointers = self._convert_to_tensor(values)
        if pointers.shape[-1:] != (self.ssp_dim,):
            raise ValueError(f"Expected SSPs of {self.ssp_dim} components, got shape {tuple(pointers.shape)}")
        return pointers

    def _compute_spectrum(self, values: TensorLike) -> th.Tensor:
        return th.fft.rfft(self._convert_to_pointers(values))


def _make_period_tensor(periods: Periods, input_dim: int) -> th.Tensor | None:
    if periods is None:
        return None
    if len(periods) != input_dim:
        raise ValueError(f"periods needs {input_dim} values, with None for a non-periodic dimension, got {periods}")
    given_periods = [period for period in periods if period is not None]
    if not given_periods:
        return None
    check_positive(periods=given_periods)
    return th.tensor([period or 0.0 for period in periods], dtype=th.float32)
