"""Computes an agent's action, values and ring activity for an observation."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch as th
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy, ContinuousCritic

from sb3_ringattractor.policies import BayesianPolicy, DecoupledPolicy
from sb3_ringattractor.policies.decoupled_head import DecoupledHead, find_decoupled_head
from sb3_ringattractor.policies.queries import compute_q_and_sigma, find_ring, has_q_values
from sb3_ringattractor.ring import RingHead

type Observation = np.ndarray | dict[str, np.ndarray]
type RecurrentState = tuple[np.ndarray, ...]


@dataclass(frozen=True)
class Inspection:
    """The result of `inspect_agent`. A field that does not apply to the agent is None.

    The shapes are those for one observation. For a batch, each array has a leading batch axis. With a ring for
    each action dimension, `q` and `activity` have shape (n_dimensions, largest bin count), and a dimension with fewer
    bins repeats its last value.

    :param action: The deterministic action.
    :param q: The Q values, shape (n_actions,).
    :param sigma: The standard deviations of the Q values under `BayesianDQN`, shape (n_actions,).
    :param value: The largest Q value, or the critic's value, shape ().
    :param activity: The activity of the ring head, or of each action's most active CTRNN neuron, shape (n_actions,).
    :param state: The state of a recurrent policy, to pass to the next call.
    """

    action: np.ndarray
    q: np.ndarray | None
    sigma: np.ndarray | None
    value: np.ndarray | None
    activity: np.ndarray | None
    state: RecurrentState | None


@th.no_grad()
def inspect_agent(
    model: BaseAlgorithm,
    observation: Observation,
    state: RecurrentState | None = None,
    episode_start: np.ndarray | None = None,
    **predict_kwargs: np.ndarray,
) -> Inspection:
    """Compute the action, Q values, uncertainty and ring activity of an agent.

    :param model: Any model of this package, SB3 or sb3-contrib.
    :param observation: One observation or a batch, as `model.predict` takes it.
    :param state: For a recurrent policy, the `state` of the previous result.
    :param episode_start: For a recurrent policy, whether each observation starts an episode, shape (batch_size,).
    :param predict_kwargs: Further arguments of `model.predict`, such as MaskablePPO's `action_masks`.
    :return: The agent's outputs.
    """
    policy = model.policy
    head = find_ring(policy)
    decoupled_head = find_decoupled_head(policy)
    with _record_calls(head) as head_calls:
        action, next_state = model.predict(observation, state, episode_start, deterministic=True, **predict_kwargs)
    q, sigma = compute_q_and_sigma(policy, observation) if has_q_values(policy) else (None, None)
    value = compute_values(policy, observation) if q is None else _compute_greedy_values(policy, q)

    activity = None
    if decoupled_head is not None and head_calls:
        activity = _compute_dimension_activity(decoupled_head, head_calls[0].features)
    elif head is not None and head_calls:
        # The first call is for the observation. A tree search makes further calls for predicted states.
        activity = _convert_to_activity(head, head_calls[0].output)
    elif head is not None and next_state is not None:
        activity = next_state[0][0]  # the hidden state of a recurrent policy is its ring's activity
    elif isinstance(policy, BayesianPolicy) and policy.selection != "thompson" and q is not None:
        uncertainty = sigma if policy.selection == "ctrnn_uncertainty" else None
        activity = np.atleast_2d(policy.ctrnn.rates(q, uncertainty))

    _, is_batch = policy.obs_to_tensor(observation)
    if not is_batch:
        value = None if value is None else value[0]
        activity = None if activity is None else activity[0]
    return Inspection(action, q, sigma, value, activity, next_state)


@th.no_grad()
def compute_values(policy: BasePolicy, observation: Observation) -> np.ndarray | None:
    """Estimate state values without selecting actions, which for a tree search is far slower.

    :param policy: Any policy.
    :param observation: One observation or a batch.
    :return: Shape (batch_size,). None if `policy` has no critic, or if its values depend on a recurrent state.
    """
    if has_q_values(policy):
        q, _ = compute_q_and_sigma(policy, observation)
        return _compute_greedy_values(policy, q)
    policy.set_training_mode(False)
    observation_tensor, _ = policy.obs_to_tensor(observation)
    if isinstance(critic := getattr(policy, "critic", None), ContinuousCritic):
        q_values = th.cat(critic(observation_tensor, policy._predict(observation_tensor, deterministic=True)), dim=1)
        return q_values.amin(dim=1).cpu().numpy()  # SAC and TD3 train towards the minimum over their critics
    predict_values = getattr(policy, "predict_values", None)
    if predict_values is None or isinstance(policy, RecurrentActorCriticPolicy):
        return None
    return predict_values(observation_tensor).flatten().cpu().numpy()


def _compute_greedy_values(policy: BasePolicy, q: np.ndarray) -> np.ndarray:
    """Return the value of the best action for the `q` of one observation or a batch, shape (batch_size,)."""
    values = q.max(axis=-1)
    return np.atleast_1d(values.mean(axis=-1) if isinstance(policy, DecoupledPolicy) else values)


class _HeadCall(NamedTuple):
    features: th.Tensor
    output: th.Tensor


@contextmanager
def _record_calls(head: RingHead | None) -> Iterator[list[_HeadCall]]:
    """Yield a list that receives the input and output of each call of `head`."""
    calls: list[_HeadCall] = []
    if head is None:
        yield calls
        return
    with head.register_forward_hook(lambda _module, inputs, output: calls.append(_HeadCall(inputs[0], output))):
        yield calls


def _compute_dimension_activity(head: DecoupledHead, features: th.Tensor) -> np.ndarray:
    """Return the activity of each action dimension's ring, shape (batch_size, n_dimensions, largest bin count)."""
    activity = th.cat([ring.compute_activity(features) for ring in head.heads if isinstance(ring, RingHead)], dim=1)
    return activity[:, head.padded_order].cpu().numpy()


def _convert_to_activity(head: RingHead, output: th.Tensor) -> np.ndarray:
    """Divide the `output` of `head` by β and average it over QR-DQN's quantiles, to shape (batch_size, n_actions)."""
    action_count = len(head.cell.recurrent_weight)
    mean_output = output.view(len(output), -1, action_count).mean(dim=1)
    return (mean_output / head.log_beta.exp()).cpu().numpy()
