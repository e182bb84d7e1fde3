"""The compiled loops of the `CTRNN`, with the published constants of Saura et al. (2025).

An uncertainty is a standard deviation divided by the range of Q.
"""

import math

import numpy as np

from sb3_ringattractor.jit import compile_kernel
from sb3_ringattractor.ring.ctrnn_network import CTRNNParams

_PEAK_INPUT = 50.0
_WIDTH_PER_UNCERTAINTY = math.radians(50) / 0.35
_MIN_WIDTH = 1e-4
_MIN_GAP_UNCERTAINTY = 1e-12
_MAX_STD = 1e300  # replaces infinity, which fastmath does not support
_EXPONENT_CUTOFF = 12.0  # exp(-x) is treated as 0 for larger x

_EXCITATORY_STEP = 0.1 / 5  # dt / τ_E
_INHIBITORY_STEP = 0.1 / 0.25  # dt / τ_I
_INITIAL_RATE = 0.05
_EXCITATORY_THRESHOLD = 1.5
_INHIBITORY_THRESHOLD = 7.5
_INHIBITORY_TO_EXCITATORY = 6
_EXCITATORY_TO_INHIBITORY = 60


@compile_kernel(fastmath=True)
def compute_inputs(
    params: CTRNNParams, q: np.ndarray, sigma: np.ndarray, default_uncertainty: float, inputs: np.ndarray
) -> None:
    """Sum one Gaussian per action, with a width proportional to the action's uncertainty.

    Its amplitude is exp(-z² / 2), where z is the action gap divided by the uncertainty of that gap, and the sum is
    scaled to a peak of 50. With `paper_inputs`, its area is instead proportional to Q - min Q.

    :param params: The network.
    :param q: The action values, shape (n_actions,).
    :param sigma: Their standard deviations, shape (n_actions,), or an empty array.
    :param default_uncertainty: The uncertainty of every action if `sigma` is empty.
    :param inputs: Zeros, shape (n_neurons,). Receives the input currents.
    """
    best_action = 0
    min_q = q[0]
    for action in range(len(q)):
        min_q = min(min_q, q[action])
        if q[action] > q[best_action]:
            best_action = action
    q_range = q[best_action] - min_q
    if q_range == 0:  # select the first action, as argmax does
        for neuron in range(len(inputs)):
            if params.squared_distances[0, neuron] == 0:
                inputs[neuron] = _PEAK_INPUT
                return

    for action in range(len(q)):
        uncertainty = default_uncertainty
        best_uncertainty = default_uncertainty
        if len(sigma) > 0:
            uncertainty = min(sigma[action], _MAX_STD) / q_range
            best_uncertainty = min(sigma[best_action], _MAX_STD) / q_range
        width = max(_WIDTH_PER_UNCERTAINTY * min(uncertainty, params.max_uncertainty), _MIN_WIDTH)
        action_gap = (q[best_action] - q[action]) / q_range
        if params.paper_inputs:
            neuron_spacing = math.tau / params.ring_size
            amplitude = (1 - action_gap) / max(math.sqrt(math.tau) * width, neuron_spacing)
        else:
            gap_uncertainty = min(math.hypot(uncertainty, best_uncertainty), params.max_uncertainty)
            negative_log_amplitude = 0.5 * (action_gap / max(gap_uncertainty, _MIN_GAP_UNCERTAINTY)) ** 2
            if negative_log_amplitude > _EXPONENT_CUTOFF:
                continue
            amplitude = math.exp(-negative_log_amplitude)
        half_precision = 0.5 / width**2
        for neuron in range(len(inputs)):
            exponent = params.squared_distances[action, neuron] * half_precision
            if exponent < _EXPONENT_CUTOFF:
                inputs[neuron] += amplitude * math.exp(-exponent)

    max_input = inputs[0]
    for neuron in range(len(inputs)):
        max_input = max(max_input, inputs[neuron])
    gain = _PEAK_INPUT if params.paper_inputs else _PEAK_INPUT / max_input
    for neuron in range(len(inputs)):
        inputs[neuron] *= gain


@compile_kernel(fastmath=True)
def integrate_rates(params: CTRNNParams, inputs: np.ndarray, rates: np.ndarray, trajectory: np.ndarray) -> None:
    """Integrate τ_E·dv/dt = -v + max(0, W·v - 6u - 1.5 + x) and τ_I·du/dt = -u + max(0, 60·mean(v) - u - 7.5).

    Each Euler step updates u from the new v, because with the old v steps of 0.1 ms oscillate. Few neurons are above
    threshold, so W·v is updated incrementally from those alone.

    :param params: The network.
    :param inputs: The input currents x, shape (n_neurons,).
    :param rates: Receives the final excitatory rates v, shape (n_neurons,).
    :param trajectory: Receives v after each step, shape (n_steps, n_neurons). If it has no rows, integration stops
        once every rate is within `params.tolerance` of its target.
    """
    n_neurons = len(inputs)
    weights = params.weights
    step_size = np.float32(_EXCITATORY_STEP)
    decay = np.float32(1 - _EXCITATORY_STEP)
    tolerance = np.float32(params.tolerance)
    target_rates = np.empty(n_neurons, np.float32)
    recurrent_inputs = np.zeros(n_neurons, np.float32)
    for source in range(n_neurons):
        rates[source] = _INITIAL_RATE
        for neuron in range(n_neurons):
            recurrent_inputs[neuron] += np.float32(_INITIAL_RATE) * weights[source, neuron]
    rate_sum = _INITIAL_RATE * n_neurons
    inhibitory_rate = 0.0

    for step in range(params.n_steps):
        threshold = np.float32(_INHIBITORY_TO_EXCITATORY * inhibitory_rate + _EXCITATORY_THRESHOLD)
        n_unconverged = 0
        for neuron in range(n_neurons):
            target_rate = max(recurrent_inputs[neuron] + inputs[neuron] - threshold, np.float32(0))
            if abs(target_rate - rates[neuron]) > tolerance:
                n_unconverged += 1
            rates[neuron] = decay * rates[neuron] + step_size * target_rate
            recurrent_inputs[neuron] *= decay
            target_rates[neuron] = target_rate
        rate_sum *= float(decay)
        for source in range(n_neurons):
            if target_rates[source] > 0:
                rate_increase = step_size * target_rates[source]
                rate_sum += rate_increase
                for neuron in range(n_neurons):
                    recurrent_inputs[neuron] += rate_increase * weights[source, neuron]
        excitation = _EXCITATORY_TO_INHIBITORY / params.ring_size * rate_sum
        inhibitory_target = max(excitation - inhibitory_rate - _INHIBITORY_THRESHOLD, 0.0)
        inhibitory_rate += _INHIBITORY_STEP * (inhibitory_target - inhibitory_rate)
        if len(trajectory) > 0:
            for neuron in range(n_neurons):
                trajectory[step, neuron] = rates[neuron]
        elif n_unconverged == 0:
            break


@compile_kernel()
def simulate_batch(
    params: CTRNNParams,
    q: np.ndarray,
    sigma: np.ndarray,
    default_uncertainty: float,
    inputs: np.ndarray,
    rates: np.ndarray,
    trajectories: np.ndarray,
) -> None:
    """Call `compute_inputs` and `integrate_rates` for each row. Every array has a leading batch axis.

    :raises ValueError: If `q` is not finite, or `sigma` is negative or NaN.
    """
    for row in range(len(q)):
        for action in range(q.shape[1]):
            if not math.isfinite(q[row, action]):
                raise ValueError("q must be finite, but contains NaN or infinity")
        for action in range(sigma.shape[1]):
            if not sigma[row, action] >= 0:
                raise ValueError("sigma must be at least 0, but contains NaN or a negative number")
        compute_inputs(params, q[row], sigma[row], default_uncertainty, inputs[row])
        integrate_rates(params, inputs[row], rates[row], trajectories[row])
