"""`DecoupledDQN` with its defaults. It needs `sb3-ring train`, because the stock Zoo has no such algorithm."""

from sb3_ringattractor.zoo_configs.base import make_hyperparams_getattr
from sb3_ringattractor.zoo_configs.base_continuous import make_decqn_hyperparams

__getattr__ = make_hyperparams_getattr(make_decqn_hyperparams("sb3_ringattractor.policies.DecoupledPolicy"))
