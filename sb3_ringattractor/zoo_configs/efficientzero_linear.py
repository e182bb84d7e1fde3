"""`efficientzero` with a linear policy head: the baseline that the ring must beat."""

from sb3_ringattractor.policies.efficientzero import EfficientZeroMlpPolicy, EfficientZeroPolicy
from sb3_ringattractor.zoo_configs.base import (
    ATARI_MODEL_POLICY,
    make_efficientzero_hyperparams,
    make_hyperparams_getattr,
    with_defaults,
)


class Policy(EfficientZeroMlpPolicy):
    """The policy of this config for vector observations."""

    __init__ = with_defaults(EfficientZeroMlpPolicy, head_class="linear")


class AtariPolicy(EfficientZeroPolicy):
    """The policy of this config for ALE games and Mario."""

    __init__ = with_defaults(EfficientZeroPolicy, head_class="linear", **ATARI_MODEL_POLICY)


__getattr__ = make_hyperparams_getattr(make_efficientzero_hyperparams(f"{__name__}.Policy", f"{__name__}.AtariPolicy"))
