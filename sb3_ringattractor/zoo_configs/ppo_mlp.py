"""`ppo` on standardised observations: the baseline for HexSSP."""

from sb3_ringattractor.policies import RingActorCriticPolicy, StandardizedExtractor
from sb3_ringattractor.zoo_configs.base import make_hyperparams_getattr, make_ppo_hyperparams


class Policy(RingActorCriticPolicy):
    """The policy of this config."""

    vector_extractor_class = StandardizedExtractor


__getattr__ = make_hyperparams_getattr(make_ppo_hyperparams(f"{__name__}.Policy"))
