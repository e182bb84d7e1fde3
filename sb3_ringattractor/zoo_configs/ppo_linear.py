"""`ppo` with a linear head: the baseline for the ring."""

from sb3_ringattractor.policies import RingActorCriticPolicy
from sb3_ringattractor.zoo_configs.base import make_hyperparams_getattr, make_ppo_hyperparams, with_defaults


class Policy(RingActorCriticPolicy):
    """The policy of this config."""

    __init__ = with_defaults(RingActorCriticPolicy, head_class="linear")


__getattr__ = make_hyperparams_getattr(make_ppo_hyperparams(f"{__name__}.Policy"))
