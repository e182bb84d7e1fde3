"""The policy for SB3's DQN."""

from typing import cast

from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork

from sb3_ringattractor.policies.value_network import ValueNetwork
from sb3_ringattractor.policies.value_policy import RingValuePolicy


class RingDQNPolicy(RingValuePolicy, DQNPolicy):
    """The policy for `DQN(RingDQNPolicy, env)`.

    It takes the arguments of `RingValuePolicy`, `RingPolicy` and SB3's `DQNPolicy`.
    """

    def make_q_net(self) -> QNetwork:
        """Return a new `ValueNetwork`, which has the interface of SB3's `QNetwork`."""
        return cast(QNetwork, self.make_reinitialized_network())

    def _build(self, lr_schedule: Schedule) -> None:
        self.q_net = self.make_q_net()
        target = self._make_target_and_optimizer(cast(ValueNetwork, self.q_net), lr_schedule(1))
        self.q_net_target = cast(QNetwork, target)
