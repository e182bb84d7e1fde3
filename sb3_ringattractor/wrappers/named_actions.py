"""Declares action names on the action space, from which a policy can read them."""

from collections.abc import Sequence
from copy import deepcopy

import gymnasium as gym
from gymnasium import spaces

from sb3_ringattractor.space_attributes import set_space_attributes


class NamedActions(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Sets `action_space.action_names`. The space remains a `Discrete`, and the names are saved with the model.

    :param env: An environment with a `Discrete` action space.
    :param names: One name per action. By default, the result of the environment's `get_action_meanings()`.
    """

    def __init__(self, env: gym.Env, names: Sequence[str] | None = None) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, names=names)
        gym.Wrapper.__init__(self, env)
        if not isinstance(env.action_space, spaces.Discrete):
            raise TypeError(f"NamedActions needs a Discrete action space, got {env.action_space}")
        action_names = tuple(env.get_wrapper_attr("get_action_meanings")() if names is None else names)
        if len(action_names) != env.action_space.n:
            raise ValueError(f"Got {len(action_names)} action names for {env.action_space.n} actions")
        self.action_space = deepcopy(env.action_space)
        set_space_attributes(self.action_space, action_names=action_names)
