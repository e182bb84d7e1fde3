"""The softmax function for numba kernels."""

import math

import numpy as np

from sb3_ringattractor.jit import compile_kernel


@compile_kernel(fastmath=True)
def softmax(values: np.ndarray) -> None:
    """Replace logits with their probabilities, in place.

    :param values: Finite logits, shape (n,), with n >= 1.
    """
    max_logit = values[0]
    for index in range(len(values)):
        if values[index] > max_logit:
            max_logit = values[index]
    total = 0.0
    for index in range(len(values)):
        values[index] = math.exp(values[index] - max_logit)
        total += values[index]
    for index in range(len(values)):
        values[index] /= total
