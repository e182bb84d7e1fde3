"""Decodes an SSP to coordinates by a grid search, followed by gradient ascent from the best grid points."""

import math

import numpy as np
import torch as th

MAX_GRID_POINTS = 2**20

# Limits on the mean squared phase error within a grid cell. The grid is refined to the fine limit while it is small.
# The coarse limit only ensures that ascent from the centre of a cell reaches a maximum inside that cell.
_FINE_PHASE_ERROR = 0.03
_COARSE_PHASE_ERROR = 0.65
_MAX_FINE_GRID_POINTS = 2048
_N_CANDIDATES = 4
_MAX_ASCENT_STEPS = 200
_PHASE_TOLERANCE = 1e-5  # radians
_MAX_CHUNK_ELEMENTS = 2**22


def maximize_similarity(
    spectrum: th.Tensor, frequencies: th.Tensor, low: th.Tensor, high: th.Tensor, is_periodic: th.Tensor
) -> th.Tensor:
    """For each row z of `spectrum`, find the point x that maximises Re Σ z·exp(-i·x·frequencies).

    :param spectrum: Complex Fourier coefficients without the constant term, shape (batch, n_waves).
    :param frequencies: Shape (input_dim, n_waves).
    :param low: The lower bounds of the search, shape (input_dim,).
    :param high: The upper bounds of the search, shape (input_dim,).
    :param is_periodic: Shape (input_dim,). The result may lie outside the bounds of a periodic dimension.
    :return: Shape (batch, input_dim), differentiable with respect to `spectrum`.
    """
    with th.no_grad():
        points = _select_candidates(_make_grid(frequencies, low, high), spectrum, frequencies)
    low = low.masked_fill(is_periodic, -math.inf)
    high = high.masked_fill(is_periodic, math.inf)
    real = spectrum.real[:, None]
    imaginary = spectrum.imag[:, None]
    # With F = frequencies, the curvature is at most max|z|·FFᵀ, so a step that is preconditioned by its inverse never
    # overshoots. For an SSP without noise it is Newton's step.
    max_amplitude = spectrum.detach().abs().amax(dim=1).clamp(min=1e-30)[:, None, None]
    inverse_frequencies = th.linalg.pinv(frequencies.detach().double()).to(frequencies.dtype)
    for _ in range(_MAX_ASCENT_STEPS):
        phases = points @ frequencies
        cosines = phases.cos()
        sines = phases.sin()
        phase_gradient = imaginary * cosines - real * sines
        previous_points = points
        points = (points + phase_gradient / max_amplitude @ inverse_frequencies).clamp(low, high)
        phase_change = ((points - previous_points) @ frequencies).detach().abs()
        max_phase = phases.detach().abs().amax(dim=-1, keepdim=True)
        if (phase_change <= _PHASE_TOLERANCE * (1 + max_phase)).all():
            break
    similarities = (real * cosines + imaginary * sines).sum(dim=-1)
    return points[th.arange(len(points)), similarities.argmax(dim=1)]


def _make_grid(frequencies: th.Tensor, low: th.Tensor, high: th.Tensor) -> th.Tensor:
    """Return the centres of the cells of the search grid, shape (n_points, input_dim)."""
    single_cell_errors = frequencies.square().mean(dim=1) * (high - low).square() / 12
    cell_counts = _choose_cell_counts(single_cell_errors.cpu().double().numpy())
    n_points = int(cell_counts.prod())
    strides = th.tensor(n_points // cell_counts.cumprod(), device=low.device)
    grid_shape = th.tensor(cell_counts, device=low.device)
    cell_indices = th.arange(n_points, device=low.device)[:, None] // strides % grid_shape
    return low + (cell_indices + 0.5) / grid_shape * (high - low)


def _choose_cell_counts(single_cell_errors: np.ndarray) -> np.ndarray:
    """Return the number of cells along each dimension, given its mean squared phase error with a single cell."""
    cell_counts = np.ones(len(single_cell_errors), int)
    while True:
        n_points = math.prod(cell_counts.tolist())
        if n_points > MAX_GRID_POINTS:
            raise ValueError(
                f"Decoding would search more than {MAX_GRID_POINTS} points: low and high span too many length scales"
            )
        errors = single_cell_errors / cell_counts**2
        max_error = _FINE_PHASE_ERROR if n_points < _MAX_FINE_GRID_POINTS else _COARSE_PHASE_ERROR
        if errors.sum() <= max_error:
            return cell_counts
        worst_dim = errors.argmax()
        cell_counts[worst_dim] += cell_counts[worst_dim] // 8 + 1


def _select_candidates(grid: th.Tensor, spectrum: th.Tensor, frequencies: th.Tensor) -> th.Tensor:
    """Return the most similar grid points for each row, shape (batch, n_candidates, input_dim), in bounded memory."""
    coefficients = th.cat([spectrum.real, spectrum.imag], dim=1)
    chunk_size = max(_MAX_CHUNK_ELEMENTS // max(coefficients.shape), _N_CANDIDATES)
    candidate_scores = coefficients.new_empty(len(spectrum), 0)
    candidate_indices = candidate_scores.long()
    for start in range(0, len(grid), chunk_size):
        phases = grid[start : start + chunk_size] @ frequencies
        similarities = coefficients @ th.cat([phases.cos(), phases.sin()], dim=1).T
        chunk_best = similarities.topk(min(_N_CANDIDATES, len(phases)))
        scores = th.cat([candidate_scores, chunk_best.values], dim=1)
        indices = th.cat([candidate_indices, chunk_best.indices + start], dim=1)
        candidate_scores, best_columns = scores.topk(min(_N_CANDIDATES, scores.shape[1]))
        candidate_indices = indices.gather(1, best_columns)
    return grid[candidate_indices]
