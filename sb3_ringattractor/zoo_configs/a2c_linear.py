"""`a2c` with a linear head: the baseline for the ring."""

from sb3_ringattractor.policies import RingActorCriticPolicy
from sb3_ringattractor.zoo_configs.base import (
    A2C_OPTIMIZER,
    make_a2c_hyperparams,
    make_hyperparams_getattr,
    with_defaults,
)


class Policy(RingActorCriticPolicy):
    """The policy of this config."""

    __init__ = with_defaults(RingActorCriticPolicy, head_class="linear", **A2C_OPTIMIZER)


__getattr__ = make_hyperparams_getattr(make_a2c_hyperparams(f"{__name__}.Policy"))
