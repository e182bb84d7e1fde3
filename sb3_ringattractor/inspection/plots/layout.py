"""Plots the position of each action on its ring."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from sb3_ringattractor.inspection.labels import disable_text_parsing
from sb3_ringattractor.ring import RingLayout

RING_SPACING = 3.0  # between the centres of adjacent rings, in radii

_MAX_LABEL_COUNT = 36


def compute_action_coordinates(layout: RingLayout, action_names: Sequence[str] | None = None) -> np.ndarray:
    """Position the actions on rings of radius 1, side by side.

    :param layout: The actions' angles and rings.
    :param action_names: If they are not lower case, as with ALE's joystick names, angles run clockwise from the top.
        Otherwise they run anticlockwise from the right.
    :return: The (x, y) of each action, with y upwards, shape (n_actions, 2).
    """
    angles = np.array([angle or 0.0 for angle in layout.angles])
    if action_names and not action_names[0].islower():
        angles = np.pi / 2 - angles
    coordinates = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    coordinates[layout.is_centre] = 0
    _, ring_indices = np.unique(layout.rings, return_inverse=True)
    coordinates[:, 0] += RING_SPACING * ring_indices
    return coordinates


@disable_text_parsing
def plot_layout(layout: RingLayout, action_names: Sequence[str] | None = None) -> Figure:
    """Plot the actions of `layout`. Up to 36 actions are labelled with their index and their `action_names`."""
    figure = Figure((4.2 * layout.n_rings, 4.4), layout="constrained")
    axes = figure.add_subplot(aspect="equal")
    for ring_index in range(layout.n_rings):
        axes.add_patch(Circle((RING_SPACING * ring_index, 0), 1, fill=False, color="0.8", zorder=0))
    coordinates = compute_action_coordinates(layout, action_names)
    has_labels = layout.n_actions <= _MAX_LABEL_COUNT
    colors = np.where(layout.is_centre, "C1", "C0")
    axes.scatter(coordinates[:, 0], coordinates[:, 1], s=260 if has_labels else 20, c=colors)
    if has_labels:
        for index, (x, y) in enumerate(coordinates):
            axes.text(x, y, str(index), ha="center", va="center_baseline", color="white", fontsize=9)
            if action_names:
                axes.text(x, y - 0.14, action_names[index], ha="center", va="top", fontsize=8)
    axes.set(title="Action layout", xlim=(-1.45, 1.45 + RING_SPACING * (layout.n_rings - 1)), ylim=(-1.4, 1.25))
    axes.set_axis_off()
    return figure
