"""The policy for SB3's A2C and PPO."""

from functools import partial
from typing import Any, ClassVar

import torch as th
from gymnasium import spaces
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import MlpExtractor
from stable_baselines3.common.type_aliases import Schedule
from torch import nn
from torch.distributions import Categorical

from sb3_ringattractor.policies.action_bins import MULTI_DIMENSIONAL_SPACES, ActionBins, Periodic
from sb3_ringattractor.policies.base import FastModel, NetArch, RingPolicy
from sb3_ringattractor.policies.binned_distribution import BinnedDistribution
from sb3_ringattractor.policies.decoupled_head import make_decoupled_head

ACTOR_GAIN = 0.01  # SB3's initialisation gain for the action layer, which makes the initial policy nearly uniform


class RingActorPolicy(RingPolicy):
    """A mixin that replaces the `action_net` of an actor-critic policy with the head.

    A Discrete action space has one ring. Any other has one ring for each action dimension (see `DecoupledHead`).

    :param activation_fn: The activation of the hidden layers, or its dotted path. The default is ReLU, which learns
        more reliably than SB3's tanh on HexSSP features.
    :param n_bins: The number of bins in each dimension of a Box. The default, None, keeps SB3's Gaussian policy for a
        Box, which has no head. Other action spaces have one bin for each value.
    :param periodic: Which action dimensions have a closed ring instead of an open arc. See `ActionBins`.
    :ivar bins: The bins of each action dimension, or None for a Discrete action space or a Gaussian policy.
    """

    mlp_extractor: MlpExtractor

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        *args: Any,
        activation_fn: type[nn.Module] | str = nn.ReLU,
        n_bins: int | None = None,
        periodic: Periodic = None,
        **kwargs: Any,
    ) -> None:
        self.n_bins = n_bins
        self.periodic = periodic
        self.bins: ActionBins | None = None
        if isinstance(action_space, spaces.Box) and n_bins is None:
            if kwargs.get("head_kwargs") or kwargs.get("layout") is not None or periodic is not None:
                raise ValueError("head_kwargs, layout and periodic need n_bins: without it, a Box policy is Gaussian")
        elif isinstance(action_space, MULTI_DIMENSIONAL_SPACES):
            self.bins = ActionBins(action_space, n_bins, periodic)
        elif periodic is not None:
            raise ValueError(f"periodic does not apply to the action space {action_space}: use layout")
        super().__init__(observation_space, action_space, *args, activation_fn=activation_fn, **kwargs)

    def _default_net_arch(self) -> NetArch:
        # A ring with memory integrates its inputs, so a drifting hidden layer would saturate it at one action.
        return [] if self.unroll > 1 else super()._default_net_arch()

    def _build(self, lr_schedule: Schedule) -> None:
        super()._build(lr_schedule)  # type: ignore[misc]
        latent_dim = self.mlp_extractor.latent_dim_pi
        if self.bins is not None:
            self.action_net: nn.Module = make_decoupled_head(self, latent_dim, self.bins)
        elif isinstance(self.action_space, spaces.Discrete):
            self.action_net = self._build_head(latent_dim)
        else:
            return
        if self.ortho_init:
            self.action_net.apply(partial(self.init_weights, gain=ACTOR_GAIN))
        # SB3's optimizer holds the parameters of the linear layer that the head has replaced.
        self.optimizer = self._make_optimizer(self, lr_schedule(1))

    def _get_constructor_parameters(self) -> dict[str, object]:
        return super()._get_constructor_parameters() | {
            "share_features_extractor": self.share_features_extractor,
            "n_bins": self.n_bins,
            "periodic": self.periodic,
        }


class RingActorCriticPolicy(RingActorPolicy, ActorCriticPolicy, FastModel):
    """The policy in `A2C(RingActorCriticPolicy, env)` and `PPO(RingActorCriticPolicy, env)`.

    The head computes the logits of a Discrete, MultiDiscrete or MultiBinary action space. A Box has SB3's Gaussian
    policy unless `n_bins` is given. The arguments are those of `RingActorPolicy`, `RingPolicy` and SB3's
    `ActorCriticPolicy`.
    """

    action_space_types: ClassVar = (spaces.Discrete, *MULTI_DIMENSIONAL_SPACES)

    def _build(self, lr_schedule: Schedule) -> None:
        if self.bins is not None:
            if self.use_sde:
                raise ValueError(f"use_sde=True needs a Gaussian policy, but n_bins={self.n_bins}")
            self.action_dist = BinnedDistribution(self.bins)
        super()._build(lr_schedule)

    def _get_action_dist_from_latent(self, latent_pi: th.Tensor) -> Distribution:
        if not isinstance(self.action_space, spaces.Discrete):
            return super()._get_action_dist_from_latent(latent_pi)
        # torch's argument validation costs as much as a small network, and sampling rejects NaN anyway.
        self.action_dist.distribution = Categorical(logits=self.action_net(latent_pi), validate_args=False)
        return self.action_dist
