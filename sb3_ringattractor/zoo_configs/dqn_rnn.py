"""`dqn` with random weights in place of the ring's."""

from sb3_ringattractor.policies import RingDQNPolicy
from sb3_ringattractor.zoo_configs.base import (
    ATARI_VALUE_POLICY,
    VALUE_POLICY,
    make_dqn_hyperparams,
    make_hyperparams_getattr,
    with_defaults,
)


class Policy(RingDQNPolicy):
    """The policy of this config for vector observations."""

    __init__ = with_defaults(RingDQNPolicy, head_class="rnn", **VALUE_POLICY)


class AtariPolicy(Policy):
    """The policy of this config for ALE games and Mario."""

    __init__ = with_defaults(Policy, **ATARI_VALUE_POLICY)


__getattr__ = make_hyperparams_getattr(make_dqn_hyperparams(f"{__name__}.Policy", f"{__name__}.AtariPolicy"))
