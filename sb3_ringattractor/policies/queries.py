"""Read-only queries on any policy."""

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from torch import nn

from sb3_ringattractor.policies.base import RingPolicy
from sb3_ringattractor.policies.bayesian import BayesianPolicy
from sb3_ringattractor.policies.head_options import resolve_layout
from sb3_ringattractor.ring import RingCell, RingHead, RingLayout


def find_ring(policy: nn.Module) -> RingHead | None:
    """Return the `RingHead` or `RNNHead` that selects the actions of `policy`, or None if it has neither.

    That head is the first one registered: target networks and critics are built after it.
    """
    return next((module for module in policy.modules() if isinstance(module, RingHead)), None)


def get_policy_layout(policy: BasePolicy) -> RingLayout | None:
    """Return the layout of the actions of `policy`.

    :param policy: Any SB3 policy.
    :return: The layout of its ring, or else the one that a ring would have. With a ring for each action
        dimension, it is that of the first. None if there is no ring and the actions are not `Discrete`.
    """
    head = find_ring(policy)
    if head is not None and isinstance(head.cell, RingCell):
        return head.cell.layout
    if isinstance(policy, BayesianPolicy):
        return policy.ctrnn.layout
    if isinstance(policy, RingPolicy) and not isinstance(policy.action_space, spaces.Discrete):
        return None
    make_layout = getattr(policy, "make_layout", None)
    if make_layout is not None:
        return make_layout()
    return resolve_layout(policy.action_space) if isinstance(policy.action_space, spaces.Discrete) else None


def has_q_values(policy: BasePolicy) -> bool:
    """Return whether `policy` has the action-value network of a DQN or a QR-DQN."""
    return hasattr(policy, "q_net") or hasattr(policy, "quantile_net")


@th.no_grad()
def compute_q_and_sigma(
    policy: BasePolicy, observation: np.ndarray | dict[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray | None]:
    """Compute the Q values of a policy, and their standard deviations if it is a `BayesianPolicy`.

    :param policy: A policy for which `has_q_values` is true. The Q value of a QR-DQN is the mean of its quantiles.
    :param observation: One observation or a batch.
    :return: Q, with shape (n_actions,) or (batch, n_actions), and an array of the same shape or None.
    """
    if isinstance(policy, BayesianPolicy):
        return policy.q_and_sigma(observation)
    policy.set_training_mode(False)
    obs, is_batch = policy.obs_to_tensor(observation)
    if hasattr(policy, "q_net"):
        q_values = policy.get_submodule("q_net")(obs)
    else:
        q_values = policy.get_submodule("quantile_net")(obs).mean(dim=1)
    return (q_values if is_batch else q_values[0]).numpy(force=True), None
