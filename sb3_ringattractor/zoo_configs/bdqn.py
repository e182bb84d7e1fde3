"""`BayesianDQN` acting by Thompson sampling: the baseline for the CTRNN. It needs `sb3-ring train`."""

from sb3_ringattractor.policies import BayesianPolicy
from sb3_ringattractor.zoo_configs.base import (
    ATARI_OPTIMIZER,
    make_bayesian_hyperparams,
    make_hyperparams_getattr,
    with_defaults,
)


class AtariPolicy(BayesianPolicy):
    """The policy of this config for ALE games and Mario."""

    __init__ = with_defaults(BayesianPolicy, **ATARI_OPTIMIZER)


__getattr__ = make_hyperparams_getattr(make_bayesian_hyperparams("thompson"))
