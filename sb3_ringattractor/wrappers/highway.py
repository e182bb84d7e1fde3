"""Ring layouts for highway-env."""

import math
from copy import deepcopy

import gymnasium as gym
from gymnasium import spaces

from sb3_ringattractor.space_attributes import set_space_attributes
from sb3_ringattractor.wrappers.ring_actions import RingActions

_ANGLE_BY_ACTION_NAME = {
    "FASTER": 0.0,
    "LANE_RIGHT": math.pi / 2,
    "SLOWER": math.pi,
    "LANE_LEFT": 3 * math.pi / 2,
    "IDLE": None,
}


class HighwayWrapper(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Declares a ring layout for the actions of a highway-env environment.

    With `DiscreteMetaAction`, the four manoeuvres are on the ring and IDLE is at its centre. With `ContinuousAction`,
    the actions become the ring paper's eight (acceleration, steering) pairs, through `RingActions`.

    :param env: A highway-env environment with one of those two action types.
    """

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        if isinstance(env.action_space, spaces.Box):
            gym.Wrapper.__init__(self, RingActions(env))
            return
        action_type = getattr(env.unwrapped, "action_type", None)
        name_by_index = getattr(action_type, "actions", None)
        if not isinstance(name_by_index, dict):
            raise TypeError(f"HighwayWrapper needs highway-env's DiscreteMetaAction or ContinuousAction, got {env}")
        gym.Wrapper.__init__(self, env)
        names = tuple(name_by_index[index] for index in range(len(name_by_index)))
        angles = tuple(_ANGLE_BY_ACTION_NAME[name] for name in names)
        self.action_space = deepcopy(env.action_space)
        set_space_attributes(self.action_space, action_names=names, action_angles=angles)
