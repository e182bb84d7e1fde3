"""The policy for sb3-contrib's QRDQN."""

import math
from typing import Any, cast

import torch as th
from sb3_contrib.qrdqn.policies import QRDQNPolicy, QuantileNetwork
from stable_baselines3.common.type_aliases import Schedule

from sb3_ringattractor.policies.defaults import get_policy_defaults
from sb3_ringattractor.policies.value_network import ValueNetwork
from sb3_ringattractor.policies.value_policy import RingValuePolicy

_OPTIMIZER_ARGUMENTS = ("optimizer_class", "optimizer_kwargs")


class RingQRDQNPolicy(RingValuePolicy, QRDQNPolicy):
    """The policy for `QRDQN(RingQRDQNPolicy, env)`. All quantiles share one ring, and each settles independently.

    It takes the arguments of `RingValuePolicy`, `RingPolicy` and sb3-contrib's `QRDQNPolicy`.

    `QRDQN` chooses the optimizer, unless `policy_kwargs` has an `optimizer_class` or a subclass sets either
    optimizer argument through `with_defaults`.

    :param n_quantiles: The number of quantiles. The default is below sb3-contrib's 200, because the cost of the loss
        is quadratic in it.
    """

    def __init__(self, *args: Any, n_quantiles: int = 32, **kwargs: Any) -> None:
        class_defaults = get_policy_defaults(type(self))
        if class_defaults.keys() & _OPTIMIZER_ARGUMENTS and _is_injected_optimizer(kwargs):
            kwargs |= {name: class_defaults.get(name) for name in _OPTIMIZER_ARGUMENTS}
        super().__init__(*args, n_quantiles=n_quantiles, **kwargs)

    def make_quantile_net(self) -> QuantileNetwork:
        """Return a new `ValueNetwork`, which has the interface of sb3-contrib's `QuantileNetwork`."""
        return cast(QuantileNetwork, self.make_reinitialized_network())

    def _build(self, lr_schedule: Schedule) -> None:
        self.quantile_net = self.make_quantile_net()
        target = self._make_target_and_optimizer(cast(ValueNetwork, self.quantile_net), lr_schedule(1))
        self.quantile_net_target = cast(QuantileNetwork, target)


def _is_injected_optimizer(policy_kwargs: dict[str, Any]) -> bool:
    """Return whether the optimizer is `QRDQN`'s replacement for a policy's default: Adam, eps=0.01/batch_size."""
    options = policy_kwargs.get("optimizer_kwargs") or {}
    if policy_kwargs.get("optimizer_class") is not th.optim.Adam or set(options) != {"eps"} or options["eps"] <= 0:
        return False
    batch_size = max(round(0.01 / options["eps"]), 1)
    is_round_number = math.log10(batch_size).is_integer()  # a user's own eps=1e-5 must stay
    return options["eps"] == 0.01 / batch_size and not is_round_number
