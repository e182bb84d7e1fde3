"""The online actor-critic's update: TD(λ) with accumulating eligibility traces, on block-sparse features."""

import math
from typing import NamedTuple

import numpy as np

from sb3_ringattractor.jit import compile_kernel
from sb3_ringattractor.policies.online.features import Features
from sb3_ringattractor.policies.online.kernels import CRITIC_ROW, dot

_TRACE_CUTOFF = 1e-3  # a trace may be evicted once it has decayed by this factor
_MAX_SLOTS = 1024
_TD_ERROR_WINDOW = 10_000  # updates
_MAX_ADVANTAGE = 8.0
_MIN_SQUARED_NORM = 1e-6
_MIN_TRACE = np.float32(1e-20)  # smaller values become 0, because arithmetic on subnormal numbers is slow


class TDLambdaParams(NamedTuple):
    """The coefficients of `apply_td_lambda_update`. The defaults give TD(0).

    :param critic_rate: The critic's learning rate.
    :param actor_rate: The actor's learning rate.
    :param gamma: The discount factor γ.
    :param trace_decay: The decay of the traces per step, γλ.
    :param logit_decay: The decay of the current state's logits, relative to `actor_rate`.
    :param value_offset: A constant that is added to every state value.
    :param normalize_advantage: Whether the actor's TD error is divided by its running root mean square.
    """

    critic_rate: float
    actor_rate: float
    gamma: float
    trace_decay: float = 0.0
    logit_decay: float = 0.0
    value_offset: float = 0.0
    normalize_advantage: bool = False


class Traces(NamedTuple):
    """For each environment, a circular buffer with the eligibility traces of the most recently visited blocks.

    :param values: Shape (n_envs, n_slots, 1 + n_actions, width).
    :param block_indices: The block of each slot, shape (n_envs, n_slots).
    :param insertion_counts: The number of blocks inserted in this episode, shape (n_envs,). 0 clears the traces.
    """

    values: np.ndarray
    block_indices: np.ndarray
    insertion_counts: np.ndarray


def make_traces(weight: np.ndarray, n_envs: int, trace_decay: float) -> Traces:
    """Allocate empty traces. The number of slots is limited by their decay time, however large a table is.

    :param weight: Shape (n_blocks, 1 + n_actions, width).
    :param n_envs: The number of environments.
    :param trace_decay: The decay of the traces per step, γλ.
    :return: The traces.
    """
    n_blocks, n_rows, width = weight.shape
    clipped_decay = min(max(trace_decay, _TRACE_CUTOFF), 0.999)
    n_decay_steps = math.ceil(math.log(_TRACE_CUTOFF) / math.log(clipped_decay))
    n_slots = min(n_blocks, n_decay_steps, _MAX_SLOTS)
    return Traces(
        values=np.zeros((n_envs, n_slots, n_rows, width), np.float32),
        block_indices=np.zeros((n_envs, n_slots), np.int64),
        insertion_counts=np.zeros(n_envs, np.int64),
    )


@compile_kernel(fastmath={"contract"}, error_model="numpy")
def apply_td_lambda_update(
    weight: np.ndarray,
    traces: Traces,
    features: Features,
    next_features: Features,
    actor_eligibility: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    params: TDLambdaParams,
    update_count: int,
    mean_squared_error: float,
) -> tuple[int, float]:
    """Update `weight` and `traces` in place with one transition from each environment, in sequence.

    This is the actor-critic with eligibility traces of Sutton and Barto (2018, section 13.5), with each step
    normalised by the squared norm of the features φ. For each row w of the weights, with trace z:

        δ = r + γ·V(s') - V(s)
        z ← γλ·z + e·φ/|φ|²
        w ← w + rate·δ·z

    The eligibility e is 1 for the critic. The actor's rows also decay by rate·logit_decay·(w·φ)·φ/|φ|².

    :param weight: Shape (n_blocks, 1 + n_actions, width): the critic's row, then the actor's rows.
    :param traces: The result of `make_traces`.
    :param features: φ(s) for each environment.
    :param next_features: φ(s') for each environment.
    :param actor_eligibility: e for the actor's rows, shape (n_envs, n_actions).
    :param rewards: Shape (n_envs,).
    :param terminated: Shape (n_envs,). V(s') is 0 where it is true.
    :param params: The coefficients.
    :param update_count: The number of earlier transitions.
    :param mean_squared_error: The running mean of δ² over those transitions.
    :return: The new `update_count` and `mean_squared_error`.
    """
    n_slots = traces.block_indices.shape[1]
    trace_decay = np.float32(params.trace_decay)
    for env in range(len(rewards)):
        block_index = features.block_indices[env]
        feature_values = features.values[env]
        td_error = rewards[env] - params.value_offset - dot(weight[block_index, CRITIC_ROW], feature_values)
        if not terminated[env]:
            next_critic_weights = weight[next_features.block_indices[env], CRITIC_ROW]
            td_error += params.gamma * (params.value_offset + dot(next_critic_weights, next_features.values[env]))
        update_count += 1
        mean_squared_error += (td_error * td_error - mean_squared_error) / min(update_count, _TD_ERROR_WINDOW)
        advantage = td_error
        if params.normalize_advantage and td_error != 0:
            advantage = min(max(td_error / math.sqrt(mean_squared_error), -_MAX_ADVANTAGE), _MAX_ADVANTAGE)

        # Reuse the newest slot if it holds this block, and otherwise evict the oldest.
        current_slot = (traces.insertion_counts[env] - 1) % n_slots
        is_new_slot = traces.insertion_counts[env] == 0 or traces.block_indices[env, current_slot] != block_index
        if is_new_slot:
            current_slot = traces.insertion_counts[env] % n_slots
            traces.block_indices[env, current_slot] = block_index
            traces.insertion_counts[env] += 1

        inverse_squared_norm = 1 / max(float(dot(feature_values, feature_values)), _MIN_SQUARED_NORM)
        for row in range(weight.shape[1]):
            if row == CRITIC_ROW:
                step_size = params.critic_rate * td_error
                eligibility = 1.0
                logit_decay = 0.0
            else:
                step_size = params.actor_rate * advantage
                eligibility = actor_eligibility[env, row - 1]
                logit = float(dot(weight[block_index, row], feature_values))
                logit_decay = params.actor_rate * params.logit_decay * logit
            for slot in range(min(traces.insertion_counts[env], n_slots)):
                is_current = slot == current_slot
                feature_scale = inverse_squared_norm if is_current else 0.0  # φ is 0 in the other blocks
                _update_row(
                    weight[traces.block_indices[env, slot], row],
                    traces.values[env, slot, row],
                    feature_values,
                    np.float32(0) if is_current and is_new_slot else trace_decay,
                    np.float32(eligibility * feature_scale),
                    np.float32(step_size),
                    np.float32(logit_decay * feature_scale),
                )
    return update_count, mean_squared_error


@compile_kernel(fastmath={"contract"})
def _update_row(
    weights: np.ndarray,
    trace: np.ndarray,
    feature_values: np.ndarray,
    trace_decay: np.float32,
    trace_gain: np.float32,
    step_size: np.float32,
    weight_decay: np.float32,
) -> None:
    """Apply z ← trace_decay·z + trace_gain·φ, then w ← w + step_size·z - weight_decay·φ."""
    for index in range(len(weights)):
        feature = feature_values[index]
        new_trace = trace_decay * trace[index] + trace_gain * feature
        if abs(new_trace) <= _MIN_TRACE:
            new_trace = np.float32(0)
        trace[index] = new_trace
        weights[index] += step_size * new_trace - weight_decay * feature
