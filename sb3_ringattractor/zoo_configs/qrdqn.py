"""QR-DQN with a ring head, on the hyperparameters of `dqn`."""

from sb3_ringattractor.policies import RingQRDQNPolicy
from sb3_ringattractor.policies.adam import FastAdam
from sb3_ringattractor.zoo_configs.base import (
    ATARI_VALUE_POLICY,
    VALUE_POLICY,
    make_dqn_hyperparams,
    make_hyperparams_getattr,
    with_defaults,
)


class Policy(RingQRDQNPolicy):
    """The policy of this config for vector observations."""

    __init__ = with_defaults(RingQRDQNPolicy, optimizer_class=FastAdam, **VALUE_POLICY)


class AtariPolicy(Policy):
    """The policy of this config for ALE games and Mario."""

    __init__ = with_defaults(Policy, **ATARI_VALUE_POLICY)


__getattr__ = make_hyperparams_getattr(make_dqn_hyperparams(f"{__name__}.Policy", f"{__name__}.AtariPolicy"))
