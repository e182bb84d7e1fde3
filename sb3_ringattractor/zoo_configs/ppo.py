"""PPO with a ring head: HexSSP on vectors, a small CNN on ALE games."""

from sb3_ringattractor.zoo_configs.base import make_hyperparams_getattr, make_ppo_hyperparams

__getattr__ = make_hyperparams_getattr(make_ppo_hyperparams("sb3_ringattractor.policies.RingActorCriticPolicy"))
