"""`decqn` on HexSSP features instead of standardised observations."""

from sb3_ringattractor.policies import DecoupledPolicy, HexSSPExtractor
from sb3_ringattractor.zoo_configs.base import make_hyperparams_getattr
from sb3_ringattractor.zoo_configs.base_continuous import make_decqn_hyperparams


class Policy(DecoupledPolicy):
    """The policy of this config."""

    vector_extractor_class = HexSSPExtractor


__getattr__ = make_hyperparams_getattr(make_decqn_hyperparams(f"{__name__}.Policy"))
