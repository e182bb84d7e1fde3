"""`EfficientZero` with a ring head: for vectors, and at a size for one CPU core on ALE games."""

from sb3_ringattractor.policies import EfficientZeroPolicy
from sb3_ringattractor.zoo_configs.base import (
    ATARI_MODEL_POLICY,
    MODEL_MLP_POLICY,
    make_efficientzero_hyperparams,
    make_hyperparams_getattr,
    with_defaults,
)


class AtariPolicy(EfficientZeroPolicy):
    """The policy of this config for ALE games and Mario."""

    __init__ = with_defaults(EfficientZeroPolicy, **ATARI_MODEL_POLICY)


__getattr__ = make_hyperparams_getattr(make_efficientzero_hyperparams(MODEL_MLP_POLICY, f"{__name__}.AtariPolicy"))
