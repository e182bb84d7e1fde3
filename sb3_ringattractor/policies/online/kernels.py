"""The numba kernels with which an online policy selects actions.

Python wrappers allocate the outputs, because allocation inside a kernel multiplies its compile time.
"""

import numpy as np

from sb3_ringattractor.jit import compile_kernel
from sb3_ringattractor.policies.online.features import Features
from sb3_ringattractor.softmax import softmax

CRITIC_ROW = 0  # of a block of weights; the actor's rows follow it


@compile_kernel(fastmath=True)
def dot(a: np.ndarray, b: np.ndarray) -> np.float32:
    """Return the dot product of the float32 vectors `a` and `b`."""
    total = np.float32(0)
    for index in range(len(a)):
        total += a[index] * b[index]
    return total


def compute_actor_outputs(weight: np.ndarray, features: Features) -> np.ndarray:
    """Apply the actor's linear layer.

    :param weight: Shape (n_blocks, 1 + n_actions, width).
    :param features: The features of a batch of observations.
    :return: Shape (batch, n_actions).
    """
    outputs = np.empty((len(features.values), weight.shape[1] - 1), np.float32)
    _fill_actor_outputs(outputs, weight, features.block_indices, features.values)
    return outputs


def compute_probabilities(logits: np.ndarray) -> np.ndarray:
    """Return the softmax of each row of `logits`, shape (batch, n_actions)."""
    probabilities = logits.copy()
    _apply_row_softmax(probabilities)
    return probabilities


def sample_categorical(logits: np.ndarray, uniform_samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sample an action from the softmax of each row, by inverting its cumulative distribution.

    :param logits: Shape (batch, n_actions).
    :param uniform_samples: Random numbers from [0, 1), shape (batch,).
    :return: The action indices, shape (batch,), and the gradient of their log probabilities with respect to `logits`.
    """
    action_indices = np.zeros(len(logits), np.int64)
    logit_gradient = logits.copy()
    _sample_in_place(action_indices, logit_gradient, uniform_samples)
    return action_indices, logit_gradient


@compile_kernel()
def _fill_actor_outputs(outputs: np.ndarray, weight: np.ndarray, block_indices: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(outputs)):
        for action in range(outputs.shape[1]):
            outputs[row, action] = dot(weight[block_indices[row], 1 + action], values[row])


@compile_kernel()
def _apply_row_softmax(values: np.ndarray) -> None:
    for row in range(len(values)):
        softmax(values[row])


@compile_kernel()
def _sample_in_place(action_indices: np.ndarray, values: np.ndarray, uniform_samples: np.ndarray) -> None:
    """Fill `action_indices`, and replace the logits in `values` with onehot(action) - softmax(logits)."""
    for row in range(len(values)):
        softmax(values[row])
        remaining_mass = uniform_samples[row]
        for action in range(values.shape[1]):
            if remaining_mass >= 0:
                action_indices[row] = action
            probability = values[row, action]
            remaining_mass -= probability
            values[row, action] = -probability
        values[row, action_indices[row]] += 1
