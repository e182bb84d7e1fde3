"""RecurrentPPO (the Zoo's ppo_lstm) with a ring as its memory."""

from sb3_ringattractor.zoo_configs.base import make_hyperparams_getattr, make_on_policy_hyperparams

__getattr__ = make_hyperparams_getattr(
    make_on_policy_hyperparams(
        {"policy": "sb3_ringattractor.policies.RingRecurrentPolicy", "n_envs": 8, "n_steps": 32, "batch_size": 256},
        vectors={"learning_rate": "lin_3e-3", "n_epochs": 4, "ent_coef": 0.03},
        atari={"learning_rate": "lin_5e-4", "n_epochs": 4, "clip_range": 0.1},
    )
)
