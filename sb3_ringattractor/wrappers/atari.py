"""The preprocessing of the Atari 100K benchmark."""

from typing import TYPE_CHECKING, cast

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sb3_ringattractor.checks import check_count
from sb3_ringattractor.wrappers.screens import SCREEN_SIZE, StackedScreens

if TYPE_CHECKING:
    from ale_py import AtariEnv

MAX_FRAMES = 108_000  # per episode: 30 minutes at 60 frames per second


class Atari100KWrapper(StackedScreens):
    """Converts `gym.make(<any ALE id>)` to the environment of the Atari 100K benchmark.

    A step repeats the action for 4 frames and max-pools the last two. An observation is the last four screens, oldest
    first: shape (4, 84, 84) by default. The id's own frame skip and sticky actions are disabled, FIRE is never pressed
    for the agent, and an episode is truncated after 108,000 frames.

    An episode lasts until the game is over and has raw rewards, so every evaluation follows the benchmark's protocol.
    A lost life sets `info["life_lost"]`, which `FrameReplayBuffer` treats as terminal for learning only.

    :param env: An ALE environment whose observations are not yet preprocessed.
    :param noop_max: An episode starts with a random number of no-op frames, from 1 to `noop_max`. 0 disables them.
    :param clip_reward: Return the sign of the reward, for algorithms that have no replay buffer to clip it. A `Monitor`
        inside this wrapper still records raw scores.
    :param screen_size: The height and width of a resized screen, from 16 to 256.
    :param colour: Keep the RGB channels, which gives 12 channels per observation. EfficientZero uses this with a
        `screen_size` of 96.
    """

    def __init__(
        self,
        env: gym.Env,
        noop_max: int = 30,
        clip_reward: bool = False,
        screen_size: int = SCREEN_SIZE,
        colour: bool = False,
    ) -> None:
        if not hasattr(env.unwrapped, "ale"):
            raise TypeError(f"Atari100KWrapper needs an ALE game, such as BoxingNoFrameskip-v4, got {env.unwrapped}")
        atari_env = cast("AtariEnv", env.unwrapped)
        if env.observation_space != atari_env.observation_space or atari_env.sound_obs:
            raise ValueError("Atari100KWrapper does all the preprocessing: env must be the plain result of gym.make")
        if atari_env._obs_type == "ram":
            raise ValueError('Atari100KWrapper returns screens: create env without obs_type="ram"')
        check_count("noop_max", noop_max, low=0)
        check_count("screen_size", screen_size, low=16, high=256)
        gym.utils.RecordConstructorArgs.__init__(
            self, noop_max=noop_max, clip_reward=clip_reward, screen_size=screen_size, colour=colour
        )
        super().__init__(env, screen_size, n_channels=3 if colour else 1)
        _configure_emulator(atari_env, colour)
        self.noop_max = noop_max
        self.clip_reward = clip_reward
        self._ale = atari_env.ale
        self._has_noop = atari_env.get_action_meanings()[0] == "NOOP"  # false in a few games
        self._life_count = 0

    def reset(self, *, seed: int | None = None, options: dict[str, object] | None = None) -> tuple[np.ndarray, dict]:
        """Start a game and play the random no-op frames. The observation repeats the last screen four times."""
        frame, info = self.env.reset(seed=seed, options=options)
        if self.noop_max and self._has_noop:
            noop_count = self.np_random.integers(1, self.noop_max + 1)
            for _ in range(noop_count):
                frame, _, terminated, truncated, step_info = self.env.step(0)
                info |= step_info
                if terminated or truncated:
                    frame, info = self.env.reset(options=options)
        self._life_count = self._ale.lives()
        return self.reset_frame_stack(frame), info

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        """Repeat `action` for 4 frames, and set `info["life_lost"]`."""
        observation, reward, terminated, truncated, info = super().step(action)
        life_count = self._ale.lives()
        info["life_lost"] = life_count < self._life_count
        self._life_count = life_count
        if self.clip_reward:
            reward = float(np.sign(reward))
        return observation, reward, terminated, truncated, info

    def pool_frames(self, frames: list[np.ndarray]) -> np.ndarray:
        """Return the elementwise maximum of the last two `frames`, which removes sprite flicker."""
        if len(frames) == 1:
            return frames[0]
        return np.maximum(frames[-2], frames[-1])


def _configure_emulator(atari_env: AtariEnv, colour: bool) -> None:
    """Make `atari_env` step single frames without sticky actions, overriding the settings of its id."""
    ale = atari_env.ale
    # AtariEnv has no setters for these. Rebuilding it would discard the wrappers around it, such as Monitor.
    atari_env._frameskip = 1
    atari_env._obs_type = "rgb" if colour else "grayscale"
    height, width = ale.getScreenDims()
    frame_shape = (height, width, 3) if colour else (height, width)
    atari_env.observation_space = spaces.Box(0, 255, frame_shape, np.uint8)
    frame_limit = ale.getInt("max_num_frames_per_episode")  # 0 means unlimited
    if ale.getFloat("repeat_action_probability") > 0 or not 0 < frame_limit <= MAX_FRAMES:
        ale.setFloat("repeat_action_probability", 0.0)
        ale.setInt("max_num_frames_per_episode", min(frame_limit or MAX_FRAMES, MAX_FRAMES))
        atari_env.load_game()  # ALE reads its settings only when it loads a ROM
