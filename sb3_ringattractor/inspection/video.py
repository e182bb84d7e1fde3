"""Records an environment beside the ring's activity. OpenCV draws the frames, because matplotlib is too slow."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import cv2
import imageio.v2 as imageio
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import VecEnv

from sb3_ringattractor.checks import UserError
from sb3_ringattractor.inspection.agent import inspect_agent
from sb3_ringattractor.inspection.plots.layout import RING_SPACING, compute_action_coordinates
from sb3_ringattractor.inspection.rollout import get_predict_kwargs, prepare_env
from sb3_ringattractor.policies.queries import get_policy_layout
from sb3_ringattractor.ring import RingLayout
from sb3_ringattractor.space_attributes import get_action_names

MAX_VIDEO_STEPS = 10_000

_DEFAULT_FPS = 30
_IMAGE_ENV_FPS = 15  # Atari and Mario run at 60 frames per second, and a step is four frames

# In pixels.
_FRAME_HEIGHT = 224
_RING_RADIUS = 62
_RING_CENTRE_Y = 100
_LABEL_POSITION = (24, 210)

_ACTIVE_COLOR = np.array([255, 190, 40])
_INACTIVE_COLOR = np.array([45, 55, 80])
_RING_COLOR = (90, 100, 120)
_BACKGROUND_COLOR = (18, 20, 28)
_FOREGROUND_COLOR = (240, 240, 240)


def record_video(
    model: BaseAlgorithm, env: GymEnv, path: Path | str, steps: int = 300, seed: int | None = None
) -> None:
    """Record the deterministic policy beside its ring's activity, or beside its Q values if it has no ring.

    :param model: Any model of this package, SB3 or sb3-contrib.
    :param env: An environment with `render_mode="rgb_array"` and the wrappers that were used in training. It is reset
        and stepped. Of a `VecEnv`, the first environment is recorded.
    :param path: The file to write, ending in `.gif` or `.mp4`.
    :param steps: The number of frames, from 1 to 10,000. If an episode ends sooner, the next one follows.
    :param seed: The environment's seed. None leaves its random state as it is.
    """
    path = Path(path)
    if path.suffix not in (".gif", ".mp4"):
        raise UserError(f"The video's path must end in .gif or .mp4, got {path}")
    if not 1 <= steps <= MAX_VIDEO_STEPS:
        raise UserError(f"steps must be from 1 to {MAX_VIDEO_STEPS} for a video, got {steps}")
    if env.render_mode != "rgb_array":
        raise UserError(f"A video needs an environment with render_mode='rgb_array', got {env.render_mode!r}")
    with prepare_env(model, env, seed) as vec_env:
        (metadata,) = vec_env.get_attr("metadata", indices=0)
        has_image_observations = len(model.observation_space.shape or ()) == 3
        fps = _IMAGE_ENV_FPS if has_image_observations else metadata.get("render_fps", _DEFAULT_FPS)
        _write_video(_generate_frames(model, vec_env, steps), path, fps)


def _generate_frames(model: BaseAlgorithm, env: VecEnv, step_count: int) -> Iterator[np.ndarray]:
    action_space = model.action_space
    action_names = get_action_names(action_space)
    layout = get_policy_layout(model.policy)
    observation: Any = env.reset()  # SB3's annotation includes tuples, which `predict` does not take
    state = None
    episode_start = np.ones(env.num_envs, bool)
    for _ in range(step_count):
        inspection = inspect_agent(model, observation, state, episode_start, **get_predict_kwargs(model, env))
        (frame,) = env.env_method("render", indices=0)
        activity = inspection.q if inspection.activity is None else inspection.activity
        if activity is not None and activity.ndim == 3:
            frame = np.hstack([_resize_to_panel_height(frame), _render_dimension_panel(activity[0])])
        elif activity is not None and layout is not None:
            if isinstance(action_space, spaces.Discrete):
                action_index = int(inspection.action[0] - action_space.start)
                label = action_names[action_index] if action_names else f"Action {inspection.action[0]}"
            else:
                action_index = int(activity[0].argmax())
                label = f"Primitive {action_index}"
            coordinates = compute_action_coordinates(layout, action_names)
            panel = _render_ring_panel(layout, coordinates, activity[0], action_index, label)
            frame = np.hstack([_resize_to_panel_height(frame), panel])
        yield frame
        observation, _, episode_start, _ = env.step(inspection.action)
        state = inspection.state


def _render_ring_panel(
    layout: RingLayout, coordinates: np.ndarray, activity: np.ndarray, action_index: int, label: str
) -> np.ndarray:
    """Draw each unit, coloured from the lowest to the highest `activity`, and circle the one at `action_index`.

    :param coordinates: The result of `compute_action_coordinates`, shape (n_actions, 2).
    :param activity: Shape (n_actions,).
    :return: An RGB image, shape (height, width, 3).
    """
    ring_width = round(RING_SPACING * _RING_RADIUS)
    panel = np.full((_FRAME_HEIGHT, ring_width * layout.n_rings, 3), _BACKGROUND_COLOR, np.uint8)
    for ring_index in range(layout.n_rings):
        ring_centre = (ring_index * ring_width + ring_width // 2, _RING_CENTRE_Y)
        cv2.circle(panel, ring_centre, _RING_RADIUS, _RING_COLOR, 1, cv2.LINE_AA)

    pixel_coordinates = coordinates * [_RING_RADIUS, -_RING_RADIUS] + [ring_width // 2, _RING_CENTRE_Y]
    unit_centres = pixel_coordinates.round().astype(int).tolist()
    unit_radius = int(np.clip(2.6 * _RING_RADIUS / layout.n_slots, 2, 15))
    for centre, color in zip(unit_centres, _compute_colors(activity).tolist(), strict=True):
        cv2.circle(panel, centre, unit_radius, color, cv2.FILLED, cv2.LINE_AA)
    cv2.circle(panel, unit_centres[action_index], unit_radius + 3, _FOREGROUND_COLOR, 2, cv2.LINE_AA)
    cv2.putText(panel, label, _LABEL_POSITION, cv2.FONT_HERSHEY_SIMPLEX, 0.5, _FOREGROUND_COLOR, 1, cv2.LINE_AA)
    return panel


def _render_dimension_panel(activity: np.ndarray) -> np.ndarray:
    """Draw one row for each action dimension, with its bins coloured from the lowest to the highest `activity`.

    :param activity: Shape (n_dimensions, n_bins).
    :return: An RGB image, shape (height, height, 3).
    """
    colors = np.array([_compute_colors(row) for row in activity], np.uint8)
    return cv2.resize(colors, (_FRAME_HEIGHT, _FRAME_HEIGHT), interpolation=cv2.INTER_NEAREST)


def _compute_colors(activity: np.ndarray) -> np.ndarray:
    """Map `activity`, shape (n_units,), to RGB colours, shape (n_units, 3)."""
    relative_activity = (activity - activity.min()) / (np.ptp(activity) or 1)
    return _INACTIVE_COLOR + np.outer(relative_activity**2, _ACTIVE_COLOR - _INACTIVE_COLOR)


def _resize_to_panel_height(frame: np.ndarray) -> np.ndarray:
    height, width = frame.shape[:2]
    even_width = 2 * round(width * _FRAME_HEIGHT / height / 2)  # H.264 needs even dimensions
    return cv2.resize(frame, (even_width, _FRAME_HEIGHT), interpolation=cv2.INTER_AREA)


def _write_video(frames: Iterable[np.ndarray], path: Path, fps: float) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".gif":
        writer = imageio.get_writer(path, duration=1000 / fps, loop=0)
    else:
        writer = imageio.get_writer(path, fps=fps, macro_block_size=2)
    with writer:
        for frame in frames:
            writer.append_data(frame)
