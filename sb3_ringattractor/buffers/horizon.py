"""Longer returns for tasks with sparse rewards."""

import math

_DENSE_STEPS_PER_REWARD = 40


def check_max_horizon_factor(max_horizon_factor: float) -> None:
    """Raise a ValueError unless `max_horizon_factor` is finite and at least 1."""
    if not 1 <= max_horizon_factor < math.inf:
        raise ValueError(f"max_horizon_factor must be finite and at least 1, got {max_horizon_factor}")


def compute_horizon_factor(step_count: int, reward_count: int, max_horizon_factor: float) -> float:
    """Compute √(s/40), limited to between 1 and `max_horizon_factor`, where s is the mean number of steps per reward.

    :param step_count: The number of environment steps so far.
    :param reward_count: The number of those steps with a nonzero reward.
    :param max_horizon_factor: The upper limit.
    """
    steps_per_reward = step_count / (reward_count + 1)
    factor = math.sqrt(steps_per_reward / _DENSE_STEPS_PER_REWARD)
    return min(max(factor, 1.0), max_horizon_factor)


def scale_discount(gamma: float, horizon_factor: float) -> float:
    """Return the discount whose horizon 1/(1 - γ) is `horizon_factor` times that of `gamma`."""
    return gamma if horizon_factor == 1 else 1 - (1 - gamma) / horizon_factor
