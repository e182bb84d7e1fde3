"""`OnlineActorCritic` with its defaults. It needs `sb3-ring train`, since the stock Zoo has no such algorithm."""

from sb3_ringattractor.zoo_configs.base import make_hyperparams_getattr

__getattr__ = make_hyperparams_getattr({"default": {"policy": "HexSSPPolicy", "n_timesteps": 100_000}})
