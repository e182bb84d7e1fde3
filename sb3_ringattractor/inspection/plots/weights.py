"""Plots the weights of a ring head, and their history over training."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch as th
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.image import AxesImage
from matplotlib.ticker import EngFormatter

from sb3_ringattractor.inspection.labels import disable_text_parsing
from sb3_ringattractor.ring import RingHead, RingLayout

_MAX_TICK_COUNT = 18
_SNAPSHOT_COUNT = 4
_STATISTIC_TITLES = {"tau": "Time constant τ", "beta": "Output scale β", "coupling": "Coupling κ"}


class _MatrixAxis(NamedTuple):
    """The order in which the rows or columns of a weight matrix are plotted, and their ticks."""

    order: np.ndarray
    tick_positions: list[float]
    tick_labels: list[str]


@disable_text_parsing
def plot_weights(head: RingHead, initial_head: RingHead, layout: RingLayout, action_labels: Sequence[str]) -> Figure:
    """Plot the input and recurrent weights before and after training, and their difference, in ring order.

    :param head: The trained head.
    :param initial_head: The same head before training.
    :param layout: The layout of both heads.
    :param action_labels: The label of each action, by index.
    """
    action_axis = _make_axis(layout, action_labels, layout.n_actions)
    input_axis = _make_axis(layout, action_labels, head.n_inputs)
    initial_input, initial_recurrent = _get_weights(initial_head)
    trained_input, trained_recurrent = _get_weights(head)
    figure = Figure((12, 8), layout="constrained")
    input_row, recurrent_row = figure.subplots(2, 3, sharey="row")
    _plot_comparison(input_row, "Input weights / τ", initial_input, trained_input, input_axis, action_axis)
    _plot_comparison(recurrent_row, "Recurrent weights", initial_recurrent, trained_recurrent, action_axis, action_axis)
    input_row[0].set_ylabel("From the input of action")
    recurrent_row[0].set_ylabel("From action")
    return figure


@disable_text_parsing
def plot_history(history: Mapping[str, np.ndarray], layout: RingLayout, action_labels: Sequence[str]) -> Figure:
    """Plot the ring's statistics over training, below snapshots of its recurrent weights.

    :param history: The arrays that `RingLogger.save` writes. "recurrent", if present, has shape
        (n_points, n_actions, n_actions), and "step" and each statistic have shape (n_points,).
    :param layout: The ring's layout.
    :param action_labels: The label of each action, by index.
    """
    has_snapshots = "recurrent" in history
    figure = Figure((13, 6.6 if has_snapshots else 2.6), layout="constrained")
    statistics_figure: Figure | SubFigure = figure
    if has_snapshots:
        snapshot_figure, statistics_figure = figure.subfigures(2, 1, squeeze=False, height_ratios=[4, 2.6]).flat
        action_axis = _make_axis(layout, action_labels, layout.n_actions)
        _plot_snapshots(snapshot_figure, history["step"], history["recurrent"], action_axis)
    names = [name for name in history if name not in ("step", "recurrent")]
    for name, axes in zip(names, statistics_figure.subplots(1, len(names), squeeze=False)[0], strict=True):
        axes.plot(history["step"], history[name])
        axes.set(title=_STATISTIC_TITLES.get(name, name.replace("_", " ").capitalize()), xlabel="Steps")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.ticklabel_format(axis="y", useOffset=False)
    return figure


@th.no_grad()
def _get_weights(head: RingHead) -> tuple[np.ndarray, np.ndarray]:
    """Return W_in / τ, shape (n_inputs, n_actions), and W_rec, shape (n_actions, n_actions)."""
    input_weights, recurrent_weights = head.cell.get_effective_weights()
    return (input_weights / head.cell.log_tau.exp()).cpu().numpy(), recurrent_weights.cpu().numpy()


def _make_axis(layout: RingLayout, action_labels: Sequence[str], unit_count: int) -> _MatrixAxis:
    """Sort `unit_count` units, spread evenly over the actions, by ring and then by angle, with each centre first."""
    angles = [-math.inf if angle is None else angle for angle in layout.angles]
    action_order = np.lexsort((angles, layout.rings))
    nearest_actions = np.floor(np.arange(unit_count) * layout.n_actions / unit_count + 0.5).astype(int)
    nearest_actions %= layout.n_actions
    unit_order = np.argsort(np.argsort(action_order)[nearest_actions], kind="stable")
    sorted_actions = nearest_actions[unit_order]
    present_actions = action_order[np.isin(action_order, nearest_actions)]
    labelled_actions = present_actions[:: math.ceil(len(present_actions) / _MAX_TICK_COUNT)]
    tick_positions = [float(np.flatnonzero(sorted_actions == action).mean()) for action in labelled_actions]
    return _MatrixAxis(unit_order, tick_positions, [action_labels[action] for action in labelled_actions])


def _plot_comparison(
    panels: Sequence[Axes], name: str, initial: np.ndarray, trained: np.ndarray, rows: _MatrixAxis, columns: _MatrixAxis
) -> None:
    """Plot the `initial` and `trained` weights on one colour scale, and their difference on its own."""
    shared_limit = np.abs([initial, trained]).max()
    change = trained - initial
    matrices = {
        "untrained": (initial, shared_limit),
        "trained": (trained, shared_limit),
        "change": (change, np.abs(change).max()),
    }
    for axes, (stage, (weights, limit)) in zip(panels, matrices.items(), strict=True):
        image = _plot_matrix(axes, weights, rows, columns, limit)
        axes.set_title(f"{name}: {stage}")
        axes.figure.colorbar(image, ax=axes)


def _plot_snapshots(figure: SubFigure, steps: np.ndarray, weights: np.ndarray, action_axis: _MatrixAxis) -> None:
    limit = np.abs(weights).max()
    indices = np.linspace(0, len(steps) - 1, _SNAPSHOT_COUNT).round().astype(int)
    panels = figure.subplots(1, _SNAPSHOT_COUNT, sharey=True)
    for index, axes in zip(indices, panels, strict=True):
        image = _plot_matrix(axes, weights[index], action_axis, action_axis, limit)
        axes.set_title(f"Step {steps[index]:,}")
    panels[0].set_ylabel("From action")
    figure.colorbar(image, ax=panels, label="Recurrent weight", pad=0.01)


def _plot_matrix(axes: Axes, weights: np.ndarray, rows: _MatrixAxis, columns: _MatrixAxis, limit: float) -> AxesImage:
    """Plot `weights`, stored as (from, to), on a colour scale from -`limit` to `limit`."""
    limit = limit or 1.0
    sorted_weights = weights[np.ix_(rows.order, columns.order)]
    image = axes.imshow(sorted_weights, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest")
    has_long_labels = max(map(len, columns.tick_labels)) > 2
    axes.set_xticks(columns.tick_positions, columns.tick_labels, rotation=90 if has_long_labels else 0)
    axes.set_yticks(rows.tick_positions, rows.tick_labels)
    axes.tick_params(labelsize=7)
    axes.set_xlabel("To action")
    return image
