"""Continuous control of highway-env."""

import gymnasium as gym
from gymnasium import spaces

# An action lasts a second, so highway-env's default steering range of ±45° would leave the road within one step.
_CONTINUOUS_CONFIG = {
    "action": {"type": "ContinuousAction", "steering_range": [-0.02, 0.02], "speed_range": [15, 30]},
    "offroad_terminal": True,
}


class ContinuousHighwayWrapper(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Switches a highway-env environment to `ContinuousAction`: a Box of acceleration and steering.

    The Zoo passes a config's wrappers to its evaluation environment, but not the config's `env_kwargs`.

    :param env: A highway-env environment. One that already has a Box action space keeps its configuration.
    """

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        if not hasattr(env.unwrapped, "action_type"):
            raise TypeError(f"ContinuousHighwayWrapper needs a highway-env environment, got {env}")
        if not isinstance(env.action_space, spaces.Box):
            env.get_wrapper_attr("configure")(_CONTINUOUS_CONFIG)
            env.get_wrapper_attr("define_spaces")()
