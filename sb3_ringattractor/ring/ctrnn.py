"""Action selection by a continuous-time ring attractor: Algorithm 1 of Saura et al. (2025)."""

import math
from typing import NamedTuple

import numpy as np
import torch as th
from numpy.typing import ArrayLike

from sb3_ringattractor.checks import check_count, check_fraction
from sb3_ringattractor.ring.ctrnn_network import (
    CTRNNParams,
    choose_ring_size,
    compute_squared_distances,
    compute_weights,
    make_neurons,
)
from sb3_ringattractor.ring.layout import RingLayout

MAX_NEURONS = 8192
MAX_TRAJECTORY_SIZE = 2**28


class _Simulation(NamedTuple):
    inputs: np.ndarray  # (..., n_neurons)
    rates: np.ndarray  # (..., n_neurons)
    trajectories: np.ndarray  # (..., n_steps, n_neurons), with 0 steps unless they were recorded


class CTRNN:
    """A continuous-time recurrent network that turns action values into a bump of activity, and that into an action.

    Each action adds a Gaussian input to its ring. The amplitude falls with the action's gap to the best value, measured
    in standard deviations, and the width grows with the uncertainty. So a clearly best action is the only input,
    while the inputs of uncertain neighbours add up. A centre has one neuron, and all rings share one inhibitory neuron.

    Every method takes `q`, the finite action values, with shape (..., n_actions), and `sigma`, their standard
    deviations in the same units, with any shape that broadcasts to that of `q`. Both may be tensors.

    :param layout: A layout, or the number of actions on a single ring.
    :param n_neurons: The number of neurons per ring, at most 8,192 over all rings. The default is at least 20, and
        gives each action its own neuron.
    :param n_steps: The maximum number of integration steps, of 0.1 ms each.
    :param uncertainty: The standard deviation to use when `sigma` is None, as a fraction of the range of Q.
    :param max_uncertainty: The limit on that fraction, for `sigma` too. 0.35 gives the paper's maximum width of 50°.
    :param coupling: The factor on the weights between two rings.
    :param paper_inputs: Give each Gaussian an area proportional to Q, as the paper does. Several suboptimal neighbours
        can then outweigh a clearly best action.
    :param tolerance: Integration stops once every rate is within this distance of its target, except in `activity`.
    """

    def __init__(
        self,
        layout: RingLayout | int,
        n_neurons: int | None = None,
        n_steps: int = 500,
        uncertainty: float = 0.04,
        max_uncertainty: float = 0.35,
        coupling: float = 0.1,
        paper_inputs: bool = False,
        tolerance: float = 0.02,
    ) -> None:
        self.layout = layout if isinstance(layout, RingLayout) else RingLayout.single(layout)
        ring_size = choose_ring_size(self.layout) if n_neurons is None else n_neurons
        check_count("n_neurons", ring_size, high=MAX_NEURONS // self.layout.n_rings)
        check_count("n_steps", n_steps)
        check_fraction(uncertainty=uncertainty, max_uncertainty=max_uncertainty, coupling=coupling, tolerance=tolerance)
        self.uncertainty = float(uncertainty)
        self.neurons = make_neurons(self.layout, ring_size)

        squared_distances = compute_squared_distances(self.layout, self.neurons)
        self.nearest_actions = squared_distances.argmin(axis=0)
        nearest_neurons = squared_distances.argmin(axis=1)
        if (self.nearest_actions[nearest_neurons] != np.arange(self.layout.n_actions)).any():
            raise ValueError(f"n_neurons={ring_size} is too small: some actions have no neuron of their own")
        self.params = CTRNNParams(
            weights=compute_weights(self.neurons, ring_size, coupling),
            squared_distances=squared_distances - squared_distances.min(axis=1, keepdims=True),
            ring_size=int(ring_size),
            n_steps=int(n_steps),
            max_uncertainty=float(max_uncertainty),
            paper_inputs=bool(paper_inputs),
            tolerance=float(tolerance),
        )

    @property
    def weights(self) -> np.ndarray:
        """The excitatory weights, shape (n_neurons, n_neurons)."""
        return self.params.weights

    def select(self, q: ArrayLike, sigma: ArrayLike | None = None) -> np.ndarray:
        """Select the action that is nearest to the most active neuron, or the first action if all values are equal.

        :param q: The action values, shape (..., n_actions).
        :param sigma: Their standard deviations. The default follows from `uncertainty`.
        :return: Action indices, shape (...).
        """
        rates = self._simulate(q, sigma, self.uncertainty).rates
        return self.nearest_actions[rates.argmax(axis=-1)]

    def select_angle(self, q: ArrayLike, sigma: ArrayLike | None = None) -> np.ndarray:
        """Decode the population vector of the ring with the most active neuron. Its angle may lie between actions.

        :param q: The action values, shape (..., n_actions).
        :param sigma: Their standard deviations. The default is the maximum, so that the angle varies smoothly with Q.
        :return: Angles from 0 to 2π, shape (...), or NaN where the most active neuron is a centre.
        """
        rates = self._simulate(q, sigma, self.params.max_uncertainty).rates
        peak_neurons = rates.argmax(axis=-1)
        is_on_peak_ring = np.equal.outer(self.neurons.rings[peak_neurons], self.neurons.rings)
        directions = np.nan_to_num(np.exp(1j * self.neurons.angles.astype(float)))
        angles = np.angle(np.where(is_on_peak_ring, rates, 0) @ directions) % math.tau
        return np.where(np.isnan(self.neurons.angles[peak_neurons]), np.nan, angles)

    def rates(self, q: ArrayLike, sigma: ArrayLike | None = None) -> np.ndarray:
        """Compute, for each action, the highest final firing rate among the neurons that are nearest to it.

        :param q: The action values, shape (..., n_actions).
        :param sigma: Their standard deviations. The default follows from `uncertainty`.
        :return: Shape (..., n_actions).
        """
        neuron_rates = self._simulate(q, sigma, self.uncertainty).rates
        action_rates = np.zeros((*neuron_rates.shape[:-1], self.layout.n_actions), np.float32)
        np.maximum.at(action_rates.T, self.nearest_actions, neuron_rates.T)
        return action_rates

    def inputs(self, q: ArrayLike, sigma: ArrayLike | None = None) -> np.ndarray:
        """Compute the input current of each neuron.

        :param q: The action values, shape (..., n_actions).
        :param sigma: Their standard deviations. The default follows from `uncertainty`.
        :return: Shape (..., n_neurons).
        """
        return self._simulate(q, sigma, self.uncertainty).inputs

    def activity(self, q: ArrayLike, sigma: ArrayLike | None = None) -> np.ndarray:
        """Compute the firing rate of each excitatory neuron after every integration step.

        :param q: The action values, shape (..., n_actions).
        :param sigma: Their standard deviations. The default follows from `uncertainty`.
        :return: Shape (..., n_steps, n_neurons), with at most 2²⁸ elements.
        """
        return self._simulate(q, sigma, self.uncertainty, n_recorded_steps=self.params.n_steps).trajectories

    def _simulate(
        self, q: ArrayLike, sigma: ArrayLike | None, default_uncertainty: float, n_recorded_steps: int = 0
    ) -> _Simulation:
        from sb3_ringattractor.ring.ctrnn_kernels import simulate_batch  # numba is slow to import

        n_actions, n_neurons = self.params.squared_distances.shape
        q = _convert_to_array(q)
        if q.shape[-1:] != (n_actions,):
            raise ValueError(f"q must have shape (batch, {n_actions}), got {q.shape}")
        q_rows = q.reshape(-1, n_actions)
        n_rows = len(q_rows)
        sigma_rows = np.empty((n_rows, 0)) if sigma is None else _broadcast_sigma(sigma, q.shape).reshape(q_rows.shape)
        trajectory_shape = (n_rows, n_recorded_steps, n_neurons)
        if math.prod(trajectory_shape) > MAX_TRAJECTORY_SIZE:
            raise ValueError(
                f"The activity would have shape {trajectory_shape}, above the limit of {MAX_TRAJECTORY_SIZE} elements"
            )
        inputs = np.zeros((n_rows, n_neurons), np.float32)
        rates = np.empty((n_rows, n_neurons), np.float32)
        trajectories = np.empty(trajectory_shape, np.float32)
        simulate_batch(self.params, q_rows, sigma_rows, default_uncertainty, inputs, rates, trajectories)
        if q.ndim == 2:
            return _Simulation(inputs, rates, trajectories)
        batch_shape = q.shape[:-1]
        return _Simulation(
            inputs.reshape(*batch_shape, n_neurons),
            rates.reshape(*batch_shape, n_neurons),
            trajectories.reshape(*batch_shape, n_recorded_steps, n_neurons),
        )


def _convert_to_array(values: ArrayLike) -> np.ndarray:
    return np.ascontiguousarray(values.numpy(force=True) if isinstance(values, th.Tensor) else values, dtype=float)


def _broadcast_sigma(sigma: ArrayLike, q_shape: tuple[int, ...]) -> np.ndarray:
    sigma = _convert_to_array(sigma)
    if sigma.shape == q_shape:
        return sigma
    try:
        return np.broadcast_to(sigma, q_shape).copy()
    except ValueError as error:
        raise ValueError(f"sigma of shape {sigma.shape} does not broadcast to q of shape {q_shape}") from error
