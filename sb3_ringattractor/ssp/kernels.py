"""The CPU kernel of `SSP.encode_fourier`, for calls that need no gradient. It is several times faster than torch."""

import math

import numpy as np

from sb3_ringattractor.jit import compile_kernel
from sb3_ringattractor.tensors import NON_FINITE_MESSAGE


def compute_fourier_features(
    points: np.ndarray, centre: np.ndarray, waves: np.ndarray, length_scale: np.ndarray, periods: np.ndarray
) -> np.ndarray:
    """Encode `points - centre` in the Fourier basis.

    :param points: Shape (batch, input_dim).
    :param centre: Shape (input_dim,), or empty for the origin.
    :param waves: The phase matrix, shape (input_dim, n_waves).
    :param length_scale: Shape (input_dim,).
    :param periods: Shape (input_dim,), with 0 for a dimension that is not periodic; or empty if none is.
    :return: float32 cosines, sines and a constant, shape (batch, 2 * n_waves + 1).
    :raises ValueError: If a point is not finite.
    """
    features = np.empty((len(points), 2 * waves.shape[1] + 1), np.float32)
    if not _fill_features(features, points, centre, waves, length_scale, periods):
        raise ValueError(NON_FINITE_MESSAGE)
    return features


# Array allocation, array expressions and exceptions stay outside the kernel, because they multiply its compile time.
@compile_kernel(fastmath={"contract"}, error_model="numpy")
def _fill_features(
    features: np.ndarray,
    points: np.ndarray,
    centre: np.ndarray,
    waves: np.ndarray,
    length_scale: np.ndarray,
    periods: np.ndarray,
) -> bool:
    """Write the encoding to `features`. Return False, leaving it incomplete, if a point is not finite."""
    input_dim, n_waves = waves.shape
    amplitude = np.float32(math.sqrt(2 / features.shape[1]))
    for row in range(len(points)):
        cosines = features[row, :n_waves]
        sines = features[row, n_waves:]
        phases = cosines  # in turns; each is overwritten by its cosine
        for wave in range(n_waves):
            phases[wave] = 0
        for dim in range(input_dim):
            offset = points[row, dim] - (centre[dim] if len(centre) else 0.0)
            if not math.isfinite(offset):
                return False
            turns_per_unit = 1 / (math.tau * length_scale[dim])
            if len(periods) and periods[dim]:
                period_count = offset / periods[dim]
                period_fraction = np.float32(period_count - np.floor(period_count))
                turns_per_period = np.float32(turns_per_unit * periods[dim])
                for wave in range(n_waves):
                    phases[wave] += period_fraction * np.rint(waves[dim, wave] * turns_per_period)
            else:
                turns = np.float32(offset * turns_per_unit)
                for wave in range(n_waves):
                    phases[wave] += turns * waves[dim, wave]
        for wave in range(n_waves):
            phase = phases[wave]
            sines[wave] = amplitude * _approximate_sine(phase)
            cosines[wave] = amplitude * _approximate_sine(phase + np.float32(0.25))
        features[row, 2 * n_waves] = amplitude * math.sqrt(0.5)
    return True


@compile_kernel(fastmath={"contract"})
def _approximate_sine(turns: np.float32) -> np.float32:
    """Return sin(2π·turns) within 2e-5. Unlike `math.sin`, a polynomial vectorises."""
    turns -= np.rint(turns)
    square = turns * turns
    high_terms = np.float32(81.365437) + square * (np.float32(-74.470602) + square * np.float32(32.768152))
    return turns * (np.float32(6.283054) + square * (np.float32(-41.331119) + square * high_terms))
