"""EfficientZero's training targets. In the shapes, K counts unroll steps, T sequence steps and B sequences."""

from typing import NamedTuple

import numpy as np
import torch as th


class Targets(NamedTuple):
    """The targets along K unroll steps, for the states s₀ to s_K.

    :param actions: The actions from s₀ to s_{K-1}, shape (K, B).
    :param values: The n-step returns of s₀ to s_K, shape (K + 1, B).
    :param value_prefixes: The undiscounted sum of the rewards from s₀ up to each of s₁ to s_K, shape (K, B).
    :param policies: The search policies at s₀ to s_K, shape (K + 1, B, n_actions).
    :param step_mask: 1 where the environment took a step from the state, else 0, shape (K + 1, B).
    :param target_mask: 1 there and after a termination, where rewards and values are known to be 0, shape (K + 1, B).
    """

    actions: th.Tensor
    values: th.Tensor
    value_prefixes: th.Tensor
    policies: th.Tensor
    step_mask: th.Tensor
    target_mask: th.Tensor


def compute_n_step_returns(
    rewards: np.ndarray,
    next_values: np.ndarray,
    step_mask: np.ndarray,
    gamma: float,
    td_steps: np.ndarray,
    n_states: int,
) -> np.ndarray:
    """Compute zₜ = Σ_{i<m} γⁱ·r_{t+i} + γᵐ·V(s_{t+m}) for the first `n_states` states of each sequence.

    m is n, or the number of steps that remain in the sequence if that is smaller. After the sequence ends, zₜ is 0.

    :param rewards: Shape (T, B), with T >= n_states + max(n) - 1.
    :param next_values: V(s_{t+1}), shape (T, B); 0 after a terminal step.
    :param step_mask: Shape (T, B); False after the sequence ends.
    :param gamma: The discount γ.
    :param td_steps: The horizon n of each sequence, shape (B,).
    :param n_states: The number of returns per sequence.
    :return: Shape (n_states, B).
    """
    returns = np.zeros((n_states, len(td_steps)))
    reward_sums = np.zeros_like(returns)
    for offset in range(td_steps.max()):
        steps = slice(offset, offset + n_states)
        reward_sums += gamma**offset * rewards[steps]
        is_in_horizon = step_mask[steps] & (offset < td_steps)
        np.copyto(returns, reward_sums + gamma ** (offset + 1) * next_values[steps], where=is_in_horizon)
    return returns


def compute_td_steps(sample_ages: np.ndarray, max_td_steps: int, total_timesteps: int) -> np.ndarray:
    """Compute the off-policy correction n = max(k - ⌊age / (0.3·total_timesteps)⌋, 1) of Ye et al. (2021).

    Older samples come from a policy that differs more from the current one, so their returns use fewer rewards.

    :param sample_ages: The number of environment steps since each sample was stored, shape (B,).
    :param max_td_steps: The horizon k of a new sample.
    :param total_timesteps: The number of environment steps in the whole run.
    :return: The horizon n of each sample, shape (B,).
    """
    td_step_reduction = (sample_ages / (0.3 * total_timesteps)).astype(int)
    return np.maximum(max_td_steps - td_step_reduction, 1)
