"""DQN with a ring head: HexSSP on vectors, and the Atari 100K recipe on ALE games."""

from sb3_ringattractor.policies import RingDQNPolicy
from sb3_ringattractor.zoo_configs.base import ATARI_VALUE_POLICY, fresh_copies, value_hyperparams, with_defaults


class AtariPolicy(RingDQNPolicy):
    __init__ = with_defaults(RingDQNPolicy, **ATARI_VALUE_POLICY)


__getattr__ = fresh_copies(value_hyperparams("sb3_ringattractor.policies.RingDQNPolicy", f"{__name__}.AtariPolicy"))
