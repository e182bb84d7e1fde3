"""Super Mario Bros with the ring paper's eight actions."""

import cv2
import gymnasium as gym
import numpy as np

from sb3_ringattractor.checks import check_count
from sb3_ringattractor.envs.extras import import_env_package
from sb3_ringattractor.wrappers.screens import StackedScreens

_BUTTONS_IN_RING_ORDER = ("right", "right A", "A", "left A", "left", "left down", "down", "down right")


class MarioWrapper(StackedScreens):
    """Gives a gym-super-mario-bros level eight actions in ring order, and observations like those of Atari.

    A step repeats the action for 4 frames. An observation is the last four greyscale screens, shape (4, 84, 84).

    :param env: The result of `gym.make` for a level, without a `JoypadSpace`.
    :param noop_max: An episode starts with a random number of no-op frames, from 0 to `noop_max`. The game is otherwise
        deterministic.
    """

    def __init__(self, env: gym.Env, noop_max: int = 30) -> None:
        import_env_package("SuperMarioBros")
        from nes_py import NESEnv
        from nes_py.wrappers import JoypadSpace

        if not isinstance(env.unwrapped, NESEnv) or env.action_space != env.unwrapped.action_space:
            raise TypeError(f"MarioWrapper needs the plain result of gym.make for a Mario level, got {env}")
        check_count("noop_max", noop_max, low=0)
        gym.utils.RecordConstructorArgs.__init__(self, noop_max=noop_max)
        super().__init__(JoypadSpace(env, [buttons.split() for buttons in _BUTTONS_IN_RING_ORDER]))
        self.noop_max = noop_max
        self._unmapped_env = env  # its action 0 presses no button, which none of the eight actions does

    def reset(self, *, seed: int | None = None, options: dict[str, object] | None = None) -> tuple[np.ndarray, dict]:
        """Start the level and play the random no-op frames. The observation repeats the last screen four times."""
        frame, info = self.env.reset(seed=seed, options=options)
        noop_count = self.np_random.integers(self.noop_max + 1)
        for _ in range(noop_count):
            frame, _, _, _, info = self._unmapped_env.step(0)
        return self.reset_frame_stack(frame), info

    def pool_frames(self, frames: list[np.ndarray]) -> np.ndarray:
        """Return the last of the RGB `frames` in greyscale."""
        return cv2.cvtColor(frames[-1], cv2.COLOR_RGB2GRAY)
