"""Modules that compute a policy's deterministic actions with torch operations only, for `torch.export` and ONNX."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch as th
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn
from torch.distributions import Distribution

from sb3_ringattractor.policies.bayesian import BayesianPolicy
from sb3_ringattractor.policies.decoupled import DecoupledPolicy
from sb3_ringattractor.policies.decoupled_export import select_decoupled_actions
from sb3_ringattractor.policies.online import HexSSPPolicy
from sb3_ringattractor.policies.recurrent import RingRecurrentPolicy


@contextmanager
def _disable_distribution_validation() -> Iterator[None]:
    """Skip the argument validation of torch's distributions, whose operator has no ONNX equivalent."""
    was_enabled = Distribution._validate_args  # torch has no public getter
    Distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        Distribution.set_default_validate_args(was_enabled)


class ExportablePolicy(nn.Module):
    """Maps a batch of observations to the actions of `policy.predict(observations, deterministic=True)`.

    :param policy: The `policy` of a model. It is shared, not copied, and is put in evaluation mode. A recurrent
        policy needs `ExportableRecurrentPolicy`, and a `BayesianPolicy` must have `selection="thompson"`.
    """

    def __init__(self, policy: BasePolicy) -> None:
        super().__init__()
        if isinstance(policy, RecurrentActorCriticPolicy):
            raise TypeError(f"{type(policy).__name__} has a recurrent state: use ExportableRecurrentPolicy")
        if isinstance(policy, BayesianPolicy) and policy.selection != "thompson":
            raise ValueError(
                f"selection={policy.selection!r} runs a CTRNN outside torch, so it cannot be exported. "
                'Set policy.selection = "thompson" to export the action with the highest mean Q value'
            )
        self.policy = policy
        self.eval()

    @_disable_distribution_validation()
    def forward(self, observations: PyTorchObs, action_masks: th.Tensor | None = None) -> th.Tensor:
        """Select the deterministic actions.

        :param observations: Shape (batch, *observation_space.shape), or a dict of such tensors.
        :param action_masks: For a maskable policy only: True for each valid action, shape (batch, n_actions).
        :return: Shape (batch, *action_space.shape).
        """
        policy = self.policy
        if isinstance(policy, MaskableActorCriticPolicy):
            # sb3-contrib annotates the masks as an array, and accepts a tensor.
            actions = policy._predict(observations, True, action_masks)  # type: ignore[arg-type]
        elif action_masks is not None:
            raise TypeError(f"{type(policy).__name__} does not support action_masks")
        elif isinstance(policy, DecoupledPolicy):
            actions = select_decoupled_actions(policy.q_net, observations)
        elif isinstance(policy, HexSSPPolicy):
            actions = _select_online_actions(policy, observations)
        else:
            actions = policy._predict(observations, deterministic=True)
        return _convert_to_env_actions(policy, actions)


class ExportableRecurrentPolicy(nn.Module):
    """Computes one step of `policy.predict(observations, state, episode_starts, deterministic=True)`.

    :param policy: The `RingRecurrentPolicy` of a model. It is shared, not copied, and is put in evaluation mode.
    """

    def __init__(self, policy: RingRecurrentPolicy) -> None:
        super().__init__()
        if not isinstance(policy, RingRecurrentPolicy):
            raise TypeError(f"policy must be a RingRecurrentPolicy, got {type(policy).__name__}")
        self.policy = policy
        self.eval()

    @_disable_distribution_validation()
    def forward(
        self, observations: th.Tensor, state: th.Tensor, episode_starts: th.Tensor
    ) -> tuple[th.Tensor, th.Tensor]:
        """Select the deterministic actions, and advance the ring's activity by one step.

        :param observations: Shape (batch, *observation_space.shape), or a dict of such tensors.
        :param state: The activity that the previous step returned, or zeros: shape (batch, n_actions).
        :param episode_starts: 1.0 where the activity is reset before this step, and 0.0 elsewhere: shape (batch,).
        :return: The actions, shape (batch,), and the next `state`.
        """
        # RecurrentPPO expects the two states of an LSTM, each with a layer axis.
        lstm_states = (state[None], state[None])
        actions, next_lstm_states = self.policy._predict(observations, lstm_states, episode_starts, deterministic=True)
        return actions, next_lstm_states[0].squeeze(0)


def _select_online_actions(policy: HexSSPPolicy, observations: PyTorchObs) -> th.Tensor:
    """Compute the deterministic actions of `OnlineActorCritic`, whose own implementation uses numba."""
    features = policy.features_extractor(preprocess_obs(observations, policy.observation_space))
    # `weight` has shape (n_blocks, 1 + n_actions, width), and row 0 of each block is the critic's.
    actor_weight = policy.weight[:, 1:].transpose(0, 1).flatten(1)
    logits = nn.functional.linear(features, actor_weight)
    if policy.head is not None:
        logits = policy.head(logits)
    if policy.primitives is None:
        return logits.argmax(dim=1) + int(policy.discrete_action_space.start)
    primitives = th.tensor(policy.primitives, dtype=logits.dtype)
    if policy.mixes_primitives:
        return logits.softmax(dim=1) @ primitives
    return primitives[logits.argmax(dim=1)]


def _convert_to_env_actions(policy: BasePolicy, actions: th.Tensor) -> th.Tensor:
    """Reshape `actions`, and rescale or clip those of a Box, as SB3's `predict` does in NumPy."""
    space = policy.action_space
    actions = actions.reshape(-1, *space.shape or ())
    if not isinstance(space, spaces.Box):
        return actions
    low = th.tensor(space.low, dtype=actions.dtype, device=actions.device)
    high = th.tensor(space.high, dtype=actions.dtype, device=actions.device)
    if policy.squash_output:
        return low + (actions + 1) / 2 * (high - low)
    return actions.clamp(low, high)
