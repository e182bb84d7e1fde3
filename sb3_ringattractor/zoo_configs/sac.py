"""SB3's unmodified SAC on HexSSP features."""

from stable_baselines3.sac.policies import SACPolicy

from sb3_ringattractor.policies import HexSSPExtractor
from sb3_ringattractor.zoo_configs.base import make_hyperparams_getattr, with_defaults
from sb3_ringattractor.zoo_configs.base_continuous import make_continuous_hyperparams

_HYPERPARAMS = {
    "policy": f"{__name__}.Policy",
    "learning_rate": "lin_1e-3",
    "learning_starts": 1000,
    "buffer_size": 100_000,
    "n_steps": 3,
    "ent_coef": "auto_0.1",
}


class Policy(SACPolicy):
    """The policy of this config."""

    __init__ = with_defaults(SACPolicy, features_extractor_class=HexSSPExtractor)


__getattr__ = make_hyperparams_getattr(make_continuous_hyperparams(_HYPERPARAMS))
