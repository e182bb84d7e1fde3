"""Circulant matrices W[i, j] = c[(i - j) mod n], stored as their first column c, shape (n, 1)."""

import torch as th


def is_circulant(square_weights: th.Tensor) -> bool:
    """Return whether the square matrix `square_weights` is stored as its first column."""
    return square_weights.shape[0] != square_weights.shape[1]


def apply_weights(inputs: th.Tensor, weights: th.Tensor, circulant: bool) -> th.Tensor:
    """Return the product `inputs @ W`.

    :param inputs: Shape (..., n_sources).
    :param weights: W, shape (n_sources, n_targets), or its first column if `circulant`.
    :param circulant: Compute the product as a circular cross-correlation, in O(n log n).
    """
    if not circulant:
        return inputs @ weights
    # Reversing the column equals conjugating its spectrum.
    spectrum = th.fft.rfft(weights[:, 0].flip(0).roll(1))
    return th.fft.irfft(th.fft.rfft(inputs) * spectrum, n=len(weights))


def to_dense(column: th.Tensor) -> th.Tensor:
    """Return the circulant matrix, shape (n, n), whose first column is `column`, shape (n, 1)."""
    indices = th.arange(len(column), device=column.device)
    return column[(indices[:, None] - indices) % len(column), 0]
