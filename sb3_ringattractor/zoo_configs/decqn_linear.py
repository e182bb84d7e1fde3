"""`decqn` with a linear head, at the bin count that suits it best: the baseline for the ring."""

from sb3_ringattractor.policies import DecoupledPolicy
from sb3_ringattractor.zoo_configs.base import make_hyperparams_getattr, with_defaults
from sb3_ringattractor.zoo_configs.base_continuous import make_decqn_hyperparams


class Policy(DecoupledPolicy):
    """The policy of this config."""

    __init__ = with_defaults(DecoupledPolicy, head_class="linear", n_bins=17)


__getattr__ = make_hyperparams_getattr(make_decqn_hyperparams(f"{__name__}.Policy"))
