"""The policy for `DecoupledDQN`."""

from functools import partial
from typing import Any, ClassVar

from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.dqn.policies import DQNPolicy
from torch import nn

from sb3_ringattractor.policies.action_bins import MULTI_DIMENSIONAL_SPACES, ActionBins, Periodic
from sb3_ringattractor.policies.base import RingPolicy, make_target_network
from sb3_ringattractor.policies.decoupled_head import make_decoupled_head
from sb3_ringattractor.policies.decoupled_network import DecoupledQNetwork
from sb3_ringattractor.policies.hexssp import HexSSPExtractor
from sb3_ringattractor.policies.standardized import StandardizedExtractor
from sb3_ringattractor.ring import RingHead, RingLayout

# One linear step: action values need no saturation, and each further step slows every update.
_RING_DEFAULTS = {"steps": 1, "leak": 1.0}
_BOX_DECAY_PER_BIN = 0.5


class DecoupledPolicy(RingPolicy, DQNPolicy):
    """The policy of `DecoupledDQN`, with one ring for each action dimension.

    It also takes the arguments of `RingPolicy` and SB3's `DQNPolicy`. By default, vector observations are
    standardised and followed by two hidden layers of width 128. `layout` is None or "shuffled".

    :param observation_space: The observation space.
    :param action_space: A bounded Box, a MultiDiscrete or a MultiBinary.
    :param lr_schedule: The learning rate as a function of the remaining progress.
    :param n_bins: The number of bins in each dimension of a Box. Other action spaces have one bin for each value.
    :param periodic: Which action dimensions have a closed ring instead of an open arc. See `ActionBins`.
    :param interpolate: Decode the action of a Box between bins, from the shape of the bump. False uses the best bin.
    :param activation_fn: The activation of the hidden layers, or its dotted path. The default is SiLU, which learns
        much faster than ReLU on HalfCheetah.
    :ivar bins: The `ActionBins` of `action_space`.
    """

    action_space_types: ClassVar = MULTI_DIMENSIONAL_SPACES
    vector_extractor_class: ClassVar[type[BaseFeaturesExtractor]] = StandardizedExtractor
    q_net: DecoupledQNetwork  # type: ignore[assignment]
    q_net_target: DecoupledQNetwork  # type: ignore[assignment]

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        *,
        n_bins: int = 9,
        periodic: Periodic = None,
        interpolate: bool = True,
        activation_fn: type[nn.Module] | str = nn.SiLU,
        **kwargs: Any,
    ) -> None:
        self.bins = ActionBins(action_space, n_bins, periodic)
        self.n_bins = n_bins
        self.periodic = periodic
        self.interpolate = interpolate
        super().__init__(observation_space, action_space, lr_schedule, activation_fn=activation_fn, **kwargs)

    def make_head(self, features_dim: int, layout: RingLayout, **kwargs: Any) -> nn.Module:
        """Build the head of the action dimensions that have `layout`. `kwargs` holds their number as `copies`."""
        if self.head_class is RingHead:
            defaults = dict(_RING_DEFAULTS)
            # The values of a MultiDiscrete may be unordered, so they keep RingHead's narrower default kernel.
            if isinstance(self.action_space, spaces.Box):
                defaults |= {"decay": _BOX_DECAY_PER_BIN * layout.n_actions, "flat": 0.0}
            kwargs |= {name: value for name, value in defaults.items() if name not in self.head_kwargs}
        return super().make_head(features_dim, layout, **kwargs)

    def _default_net_arch(self) -> list[int]:
        return [128, 128]

    def _build(self, lr_schedule: Schedule) -> None:
        self.q_net = DecoupledQNetwork(
            **self._update_features_extractor(self.net_args),
            make_head=partial(make_decoupled_head, self, bins=self.bins),
            bins=self.bins,
            interpolate=self.interpolate and isinstance(self.action_space, spaces.Box),
        )
        self.q_net_target = make_target_network(self.q_net)
        self.optimizer = self._make_optimizer(self.q_net, lr_schedule(1))

    def _get_constructor_parameters(self) -> dict[str, object]:
        own_parameters = {"n_bins": self.n_bins, "periodic": self.periodic, "interpolate": self.interpolate}
        return super()._get_constructor_parameters() | own_parameters


class DecoupledHexSSPPolicy(DecoupledPolicy):
    """`DecoupledPolicy` with HexSSP features of vector observations: "HexSSPPolicy" in `DecoupledDQN`."""

    vector_extractor_class = HexSSPExtractor
