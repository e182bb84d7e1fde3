"""`bdqn` acting through the CTRNN, with fixed widths."""

from sb3_ringattractor.zoo_configs.base import make_bayesian_hyperparams, make_hyperparams_getattr

__getattr__ = make_hyperparams_getattr(make_bayesian_hyperparams("ctrnn"))
