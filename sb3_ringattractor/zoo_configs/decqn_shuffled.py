"""`decqn` with the bins in a random order on each ring: the control for the layout."""

from sb3_ringattractor.policies import DecoupledPolicy
from sb3_ringattractor.zoo_configs.base import make_hyperparams_getattr, with_defaults
from sb3_ringattractor.zoo_configs.base_continuous import make_decqn_hyperparams


class Policy(DecoupledPolicy):
    """The policy of this config."""

    __init__ = with_defaults(DecoupledPolicy, layout="shuffled")


__getattr__ = make_hyperparams_getattr(make_decqn_hyperparams(f"{__name__}.Policy"))
