"""`dqn` at the Nature DQN's size on Atari: its network, batch 32 and one update a step."""

from sb3_ringattractor.policies import FastNatureCNN, RingDQNPolicy
from sb3_ringattractor.zoo_configs.base import (
    VALUE_POLICY,
    make_dqn_hyperparams,
    make_hyperparams_getattr,
    with_defaults,
)


class AtariPolicy(RingDQNPolicy):
    """The policy of this config for ALE games and Mario."""

    __init__ = with_defaults(
        RingDQNPolicy,
        features_extractor_class=FastNatureCNN,
        **VALUE_POLICY | {"double": False},
        optimizer_kwargs={"eps": 1.5e-4},
    )


__getattr__ = make_hyperparams_getattr(
    make_dqn_hyperparams(
        "sb3_ringattractor.zoo_configs.dqn.Policy",
        f"{__name__}.AtariPolicy",
        learning_rate="lin_2e-4",
        batch_size=32,
        train_freq=1,
        tau=1.0,
        target_update_interval=100,
    )
)
