"""The policy for sb3-contrib's MaskablePPO."""

from typing import Any, ClassVar

from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy

from sb3_ringattractor.policies.actor_critic import RingActorPolicy
from sb3_ringattractor.policies.base import FastModel


class RingMaskablePolicy(RingActorPolicy, MaskableActorCriticPolicy, FastModel):
    """The policy in `MaskablePPO(RingMaskablePolicy, env)`. The head computes the logits, which are then masked.

    The action space is Discrete, MultiDiscrete or MultiBinary, and the masks have sb3-contrib's format. The arguments
    are those of `RingActorPolicy`, `RingPolicy` and sb3-contrib's `MaskableActorCriticPolicy`.
    """

    action_space_types: ClassVar = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space, *args: Any, **kwargs: Any) -> None:
        # sb3-contrib's distribution returns the index of a value as the action.
        if isinstance(action_space, spaces.MultiDiscrete) and action_space.start.any():
            raise TypeError(f"{type(self).__name__} needs actions that start at 0, got {action_space}")
        super().__init__(observation_space, action_space, *args, **kwargs)
