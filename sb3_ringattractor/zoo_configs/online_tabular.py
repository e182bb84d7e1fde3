"""`online` on a table of 10 bins a dimension: the baseline for HexSSP."""

from sb3_ringattractor.zoo_configs.base import make_hyperparams_getattr

__getattr__ = make_hyperparams_getattr({"default": {"policy": "TabularPolicy", "n_timesteps": 100_000}})
