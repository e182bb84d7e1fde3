"""`bdqn` acting through the CTRNN, with widths from Q's uncertainty."""

from sb3_ringattractor.zoo_configs.base import bayesian_hyperparams, fresh_copies

__getattr__ = fresh_copies(bayesian_hyperparams("ctrnn_uncertainty"))
