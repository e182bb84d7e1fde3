"""Plots an agent's state values and trajectories over two observation dimensions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize

from sb3_ringattractor.checks import UserError
from sb3_ringattractor.envs.ratbox import RatBoxEnv
from sb3_ringattractor.inspection.agent import compute_values
from sb3_ringattractor.inspection.labels import disable_text_parsing, resolve_dimension_names
from sb3_ringattractor.inspection.plots.ratbox import plot_ratbox_arena
from sb3_ringattractor.inspection.rollout import get_predict_kwargs, prepare_env
from sb3_ringattractor.ssp.box import get_flat_bounds, is_bounded

_RESOLUTION = 48
_REFERENCE_OBSERVATION_COUNT = 8
_SAMPLED_TRAJECTORY_COUNT = 4
_MAX_TRAJECTORY_STEPS = 500
_RANGE_MARGIN = 0.25  # on each side, as a fraction of the visited range


def has_value_map(model: BaseAlgorithm) -> bool:
    """Return whether `model` has state values, and observes a Box of at least two values that is not an image."""
    space = model.observation_space
    if not isinstance(space, spaces.Box) or len(space.shape) > 2 or spaces.flatdim(space) < 2:
        return False
    return compute_values(model.policy, np.zeros(space.shape, space.dtype)) is not None


@disable_text_parsing
def plot_value_map(
    model: BaseAlgorithm,
    env: GymEnv,
    dimensions: tuple[int, int] = (0, 1),
    dimension_names: Sequence[str] | None = None,
    limits: Sequence[tuple[float, float]] | None = None,
    seed: int | None = None,
) -> Figure:
    """Plot the state value over two observation dimensions, with one deterministic and four sampled trajectories.

    Each value is a mean over 8 settings of the other dimensions, taken from those trajectories. Periodic dimensions
    take 8 evenly spaced settings instead.

    :param model: A model with Q values or a critic. It must not be recurrent, and must observe a Box, not an image.
    :param env: An environment with the wrappers that were used in training. It is reset and stepped.
    :param dimensions: The indices in the flattened observation of the x-axis and the y-axis.
    :param dimension_names: The name of every dimension of the flattened observation.
    :param limits: The (low, high) of the x-axis and of the y-axis. By default the observation space's bounds, or
        for an unbounded dimension the range that the trajectories cover, with a margin.
    :param seed: The environment's seed. None leaves its random state as it is.
    :return: The figure.
    """
    _check_arguments(model, dimensions, limits)
    with prepare_env(model, env, seed) as vec_env:
        names = resolve_dimension_names(model.observation_space, vec_env, dimension_names)
        trajectories = [_collect_trajectory(model, vec_env, deterministic=True)]
        for _ in range(_SAMPLED_TRAJECTORY_COUNT):
            trajectories.append(_collect_trajectory(model, vec_env, deterministic=False))

    # The axes are in the environment's own units, unless frames are stacked after normalisation.
    normalization = unwrap_vec_normalize(vec_env)
    if normalization is not None and normalization.observation_space.shape != vec_env.observation_space.shape:
        normalization = None
    if normalization is not None:
        trajectories = [np.asarray(normalization.unnormalize_obs(trajectory)) for trajectory in trajectories]
    trajectories = [trajectory.reshape(len(trajectory), -1) for trajectory in trajectories]
    visited_observations = np.concatenate(trajectories)

    if limits is None:
        limits = [_choose_limits(vec_env.observation_space, visited_observations, index) for index in dimensions]
    x_values, y_values = (np.linspace(low, high, _RESOLUTION) for low, high in limits)
    grid = np.stack(np.meshgrid(x_values, y_values), axis=-1)
    references = _choose_reference_observations(vec_env.observation_space, visited_observations)
    values = np.mean([_evaluate_grid(model, normalization, grid, dimensions, row) for row in references], axis=0)

    figure = Figure((6.4, 5.6), layout="constrained")
    axes = figure.add_subplot()
    axes.set(xlabel=names[dimensions[0]], ylabel=names[dimensions[1]], xlim=limits[0], ylim=limits[1])
    axes.set_title("State value")
    mesh = axes.pcolormesh(x_values, y_values, values, shading="gouraud", rasterized=True, zorder=-1)
    figure.colorbar(mesh, label="Value" if len(names) == 2 else "Value, averaged over the other dimensions")
    (unwrapped_env,) = vec_env.get_attr("unwrapped", indices=0)
    if isinstance(unwrapped_env, RatBoxEnv) and len(names) == 3 and tuple(dimensions) == (0, 1):
        plot_ratbox_arena(axes)
    _plot_trajectories(axes, [trajectory[:, list(dimensions)] for trajectory in trajectories])
    figure.legend(loc="outside lower center", ncols=3, facecolor="0.7", edgecolor="none")
    return figure


def _check_arguments(
    model: BaseAlgorithm, dimensions: tuple[int, int], limits: Sequence[tuple[float, float]] | None
) -> None:
    if not has_value_map(model):
        raise UserError(
            "A value map needs a policy with state values that is not recurrent, and a Box observation of at least two "
            f"values that is not an image. Got {type(model.policy).__name__} and {model.observation_space}"
        )
    dimension_count = spaces.flatdim(model.observation_space)
    is_in_range = all(index in range(dimension_count) for index in dimensions)
    if len(dimensions) != 2 or dimensions[0] == dimensions[1] or not is_in_range:
        raise UserError(f"dimensions must be two different indices from 0 to {dimension_count - 1}, got {dimensions}")
    if limits is not None and (np.shape(limits) != (2, 2) or not all(-np.inf < a < b < np.inf for a, b in limits)):
        raise UserError(f"limits must be two finite pairs (low, high) with low < high, got {limits}")


def _collect_trajectory(model: BaseAlgorithm, env: VecEnv, deterministic: bool) -> np.ndarray:
    """Return the observations of one episode in the first environment of `env`, shape (n_steps + 1, ...)."""
    observations: Any = env.reset()  # SB3's annotation includes dicts and tuples
    trajectory = [observations[0]]
    for _ in range(_MAX_TRAJECTORY_STEPS):
        actions, _ = model.predict(observations, deterministic=deterministic, **get_predict_kwargs(model, env))
        observations, _, dones, infos = env.step(actions)
        if dones[0]:
            trajectory.append(infos[0]["terminal_observation"])
            break
        trajectory.append(observations[0])
    return np.array(trajectory)


def _choose_limits(space: spaces.Space, visited_observations: np.ndarray, dimension: int) -> tuple[float, float]:
    """Return the bounds of `dimension` if they are finite and contain the visited values, or else their range."""
    lows, highs, _ = get_flat_bounds(space)
    visited_values = visited_observations[:, dimension]
    margin = _RANGE_MARGIN * np.ptp(visited_values) or 1.0
    low = float(lows[dimension])
    high = float(highs[dimension])
    contains_visited = low - margin <= visited_values.min() and visited_values.max() <= high + margin
    if is_bounded(lows, highs)[dimension] and contains_visited:
        return low, high
    return visited_values.min() - margin, visited_values.max() + margin


def _choose_reference_observations(space: spaces.Space, visited_observations: np.ndarray) -> np.ndarray:
    """Return the flattened observations that supply the dimensions which are not plotted, shape (8, n_dimensions)."""
    indices = np.linspace(0, len(visited_observations) - 1, _REFERENCE_OBSERVATION_COUNT).round().astype(int)
    references = visited_observations[indices].astype(np.float32)
    lows, _, periods = get_flat_bounds(space)
    for dimension, period in enumerate(periods):
        if period:
            start = lows[dimension] if np.isfinite(lows[dimension]) else 0
            references[:, dimension] = start + np.linspace(0, period, len(references), endpoint=False)
    return references


def _evaluate_grid(
    model: BaseAlgorithm,
    normalization: VecNormalize | None,
    grid: np.ndarray,
    dimensions: tuple[int, int],
    reference_observation: np.ndarray,
) -> np.ndarray:
    """Compute the value of `reference_observation` with its `dimensions` replaced by each point of `grid`.

    :param grid: Shape (n_rows, n_columns, 2).
    :return: Shape (n_rows, n_columns).
    """
    points = grid.reshape(-1, 2)
    observations = np.tile(reference_observation, (len(points), 1))
    observations[:, list(dimensions)] = points
    observations = observations.reshape(len(points), *model.observation_space.shape or ())
    policy_inputs = observations if normalization is None else normalization.normalize_obs(observations)
    return np.asarray(compute_values(model.policy, policy_inputs)).reshape(grid.shape[:2])


def _plot_trajectories(axes: Axes, trajectories: Sequence[np.ndarray]) -> None:
    """Plot `trajectories`, each of shape (n_points, 2). The first is that of the deterministic policy."""
    deterministic_trajectory, *sampled_trajectories = trajectories
    for trajectory in sampled_trajectories:
        (line,) = axes.plot(*trajectory.T, color="white", alpha=0.6, linewidth=1)
    line.set_label("Sampled actions")
    axes.plot(*deterministic_trajectory.T, color="C3", label="Deterministic actions")
    axes.plot(*deterministic_trajectory[0], "o", color="C3", clip_on=False, label="Start")
