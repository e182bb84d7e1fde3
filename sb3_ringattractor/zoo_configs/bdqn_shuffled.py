"""`bdqn_uncertainty` with the actions assigned to the ring's positions at random."""

from sb3_ringattractor.policies import BayesianPolicy
from sb3_ringattractor.zoo_configs.base import (
    ATARI_OPTIMIZER,
    make_bayesian_hyperparams,
    make_hyperparams_getattr,
    with_defaults,
)


class Policy(BayesianPolicy):
    """The policy of this config for vector observations."""

    __init__ = with_defaults(BayesianPolicy, layout="shuffled")


class AtariPolicy(Policy):
    """The policy of this config for ALE games and Mario."""

    __init__ = with_defaults(Policy, **ATARI_OPTIMIZER)


__getattr__ = make_hyperparams_getattr(
    make_bayesian_hyperparams("ctrnn_uncertainty", f"{__name__}.Policy", f"{__name__}.AtariPolicy")
)
