"""Decodes a position between bins from the values of a dimension's bins."""

import numpy as np

from sb3_ringattractor.jit import compile_kernel


@compile_kernel()
def decode_peaks(values: np.ndarray, bin_counts: np.ndarray, is_periodic: np.ndarray) -> np.ndarray:
    """Return the position of each bump's peak: the vertex of the parabola through the best bin and its neighbours.

    For values (l, c, r) at bins (i - 1, i, i + 1), the vertex is at i + (l - r) / (2 (l - 2c + r)). At the end of an
    arc, the parabola passes through the last three bins. The result is within half a bin of the best bin, and may lie
    outside the range of the bins.

    :param values: Shape (batch, n_dimensions, largest bin count).
    :param bin_counts: Shape (n_dimensions,).
    :param is_periodic: Shape (n_dimensions,).
    :return: Real-valued bin indices, shape (batch, n_dimensions).
    """
    positions = np.empty(values.shape[:2])
    for sample in range(values.shape[0]):
        for dimension in range(values.shape[1]):
            bin_count = int(bin_counts[dimension])
            bump = values[sample, dimension, :bin_count]
            best = int(np.argmax(bump))
            positions[sample, dimension] = best
            if bin_count < 3:
                continue
            middle = best if is_periodic[dimension] else min(max(best, 1), bin_count - 2)
            left = bump[(middle - 1) % bin_count]
            right = bump[(middle + 1) % bin_count]
            curvature = (left - bump[middle]) + (right - bump[middle])
            if curvature < 0:
                vertex = middle + (left - right) / (2 * curvature)
                positions[sample, dimension] = min(max(vertex, best - 0.5), best + 0.5)
    return positions
