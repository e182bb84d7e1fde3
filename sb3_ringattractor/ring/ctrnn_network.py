"""The neurons and weights of a `CTRNN`, and the parameters of its simulation (Saura et al. 2025)."""

import math
from typing import NamedTuple

import numpy as np

from sb3_ringattractor.ring.layout import RingLayout

_DISCONNECTED = 1e9  # the squared angular distance between positions that are not on the same ring

_MIN_RING_SIZE = 20
_KERNEL_WIDTH = math.radians(120)
_KERNEL_GAIN = 45


class Neurons(NamedTuple):
    """The positions of the excitatory neurons: those of each ring in turn, then one for each centre.

    :param angles: In radians, or NaN for a centre, shape (n_neurons,).
    :param rings: The ring index of each neuron, shape (n_neurons,).
    """

    angles: np.ndarray
    rings: np.ndarray


class CTRNNParams(NamedTuple):
    """The constants of a simulation, in a form that numba accepts. `CTRNN` documents the fields that are not listed.

    :param weights: The excitatory weights, indexed (source, target), shape (n_neurons, n_neurons).
    :param squared_distances: The squared angle from each action to each neuron, minus that to the action's nearest
        neuron, shape (n_actions, n_neurons).
    :param ring_size: The number of neurons on each ring.
    """

    weights: np.ndarray
    squared_distances: np.ndarray
    ring_size: int
    n_steps: int
    max_uncertainty: float
    paper_inputs: bool
    tolerance: float


def choose_ring_size(layout: RingLayout) -> int:
    """Return a number of neurons per ring, at least 20, that gives each action of `layout` its own neuron.

    It is a multiple of `layout.n_slots` if that puts a neuron at every action's angle. Otherwise the spacing of the
    neurons is at most half the smallest angle between actions.
    """
    ring_size = layout.n_slots * math.ceil(_MIN_RING_SIZE / layout.n_slots)
    turns = np.unique(np.round([angle / math.tau % 1 for angle in layout.angles if angle is not None], 9))
    neuron_positions = turns * ring_size
    if np.allclose(neuron_positions, np.round(neuron_positions), rtol=0, atol=1e-4):
        return ring_size
    min_spacing = np.diff(turns, append=turns[0] + 1).min()
    return max(ring_size, math.ceil(2 / min_spacing))


def make_neurons(layout: RingLayout, ring_size: int) -> Neurons:
    """Return `ring_size` evenly spaced neurons for each ring of `layout`, and one neuron for each centre."""
    action_rings = np.array(layout.rings)
    occupied_rings = np.unique(action_rings[~layout.is_centre])
    centre_rings = action_rings[layout.is_centre]
    ring_angles = np.arange(ring_size) * math.tau / ring_size
    angles = np.concatenate([np.tile(ring_angles, len(occupied_rings)), np.full(len(centre_rings), np.nan)])
    rings = np.concatenate([occupied_rings.repeat(ring_size), centre_rings])
    return Neurons(angles.astype(np.float32), rings)


def compute_weights(neurons: Neurons, ring_size: int, coupling: float) -> np.ndarray:
    """Compute W = (45 / N)·exp(-d² / (2·(120°)²)), where d is the angle between two neurons.

    :param neurons: The neurons' positions.
    :param ring_size: N.
    :param coupling: Multiplies the weights between different rings.
    :return: float32, shape (n_neurons, n_neurons).
    """
    is_same_ring = np.equal.outer(neurons.rings, neurons.rings)
    gain = np.where(is_same_ring, np.float32(1), np.float32(coupling)) * np.float32(_KERNEL_GAIN / ring_size)
    return gain * np.exp(-_compute_squared_angles(neurons.angles, neurons.angles) / (2 * _KERNEL_WIDTH**2))


def compute_squared_distances(layout: RingLayout, neurons: Neurons) -> np.ndarray:
    """Return the squared angle from each action to each neuron, or `_DISCONNECTED`, shape (n_actions, n_neurons)."""
    squared_distances = _compute_squared_angles(np.array(layout.angles, np.float32), neurons.angles)
    squared_distances[np.not_equal.outer(layout.rings, neurons.rings)] = _DISCONNECTED
    return squared_distances


def _compute_squared_angles(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return squared pairwise angles. Centres (NaN) are at 0 from each other, and `_DISCONNECTED` from the rest."""
    differences = (np.subtract.outer(sources, targets) + math.pi) % math.tau - math.pi
    are_both_centres = np.logical_and.outer(np.isnan(sources), np.isnan(targets))
    return np.where(are_both_centres, 0, np.nan_to_num(differences**2, nan=_DISCONNECTED))
