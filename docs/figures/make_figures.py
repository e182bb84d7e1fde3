"""Writes the figures of docs/concepts.md.

python docs/figures/make_figures.py
"""

import math
from pathlib import Path

import ale_py
import numpy as np
import torch as th
from matplotlib.figure import Figure

from sb3_ringattractor.ring import CTRNN, RingHead, RingLayout
from sb3_ringattractor.ssp import GridCells, HexSSP

DIRECTORY = Path(__file__).parent


def plot_shared_update():
    """Plot the change of each action's output after one gradient step on a single action."""
    action_count = 16
    layouts = {
        "Ring head": RingLayout.single(action_count),
        "Shuffled ring": RingLayout.single(action_count).shuffled(0),
    }
    changes = {"Linear head": np.eye(action_count)[0]}
    for name, layout in layouts.items():
        head = RingHead(1, layout)
        features = th.zeros(1, 1)
        th.nn.init.zeros_(head.projection.bias)
        head(features)[0, 0].backward()
        head.projection.bias.data += head.projection.bias.grad
        outputs = head(features)[0].detach().numpy()
        changes[name] = outputs / outputs[0]
    figure = Figure((9, 3.2), layout="constrained")
    angles = np.arange(action_count) * math.tau / action_count
    for axes, (name, change) in zip(figure.subplots(1, 3, subplot_kw={"polar": True}), changes.items(), strict=True):
        axes.bar(angles, change, width=0.3, bottom=0.4, color=["C1"] + ["C0"] * (action_count - 1))
        axes.set(title=name, theta_offset=math.pi / 2, theta_direction=-1, ylim=(0, 1.45), yticks=[])
        axes.set_xticks(angles[::4], ["north", "east", "south", "west"])
    return figure


def plot_attractor():
    """Plot a ring of neurons that settles from two competing inputs into one bump."""
    ctrnn = CTRNN(8, n_neurons=64, tolerance=0)
    q_values = np.array([[0.0, 0.1, 1.0, 0.6, 0.0, 0.1, 0.8, 0.0]])
    sigma = np.full((1, 8), 0.25)
    angles = np.arange(64) * 360 / 64
    figure = Figure((9, 2.8), layout="constrained")
    input_axes, rate_axes = figure.subplots(1, 2)
    input_axes.fill_between(angles, ctrnn.inputs(q_values, sigma)[0])
    input_axes.set(title="Input: two good directions", xlabel="Neuron's angle (degrees)", ylabel="Input current")
    rate_axes.fill_between(angles, ctrnn.activity(q_values, sigma)[0, -1], color="C1")
    rate_axes.set(title="Activity after settling", xlabel="Neuron's angle (degrees)", ylabel="Firing rate")
    return figure


def plot_joystick_layout():
    """Plot the two rings of Atari's 18 actions."""
    names = list(ale_py.Action.__members__)
    layout = RingLayout.from_names(names)
    figure = Figure((9, 3.6), layout="constrained")
    for ring, axes in enumerate(figure.subplots(1, 2)):
        circle = np.linspace(0, math.tau, 100)
        axes.plot(np.sin(circle), np.cos(circle), color="0.8")
        for name, angle, action_ring in zip(names, layout.angles, layout.rings, strict=True):
            if action_ring == ring:
                position = (0, 0) if angle is None else (math.sin(angle), math.cos(angle))
                box = {"boxstyle": "round", "facecolor": "white", "edgecolor": f"C{ring}"}
                axes.text(*position, name, ha="center", va="center", fontsize=8, bbox=box)
        axes.set(aspect=1, xlim=(-1.4, 1.4), ylim=(-1.15, 1.15))
        axes.axis("off")
    return figure


def plot_hexssp():
    """Plot one wave, one lattice, the similarity kernel of a HexSSP, and one grid cell."""
    axis = th.linspace(-12, 12, 161)
    points = th.stack(th.meshgrid(axis, axis, indexing="xy"), dim=-1)
    origin = th.zeros(2)
    lattice = HexSSP(2, n_rotations=1, scales=[1.0], seed=0)
    ssp = HexSSP(2, seed=0)
    images = {
        "One wave": (points @ lattice.waves[:, 0]).cos(),
        "Three waves, 120° apart": lattice.encode(points) @ lattice.encode(origin),
        "Many sizes and rotations": ssp.encode(points) @ ssp.encode(origin),
        "A grid cell's firing": GridCells(ssp, n_cells=16, bounds=(-12, 12))(points.flatten(0, 1))[:, 0].view(161, 161),
    }
    figure = Figure((9, 2.6), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(1, 4), images.items(), strict=True):
        axes.imshow(image.detach(), origin="lower")
        axes.set(title=title, xlabel="x", ylabel="y", xticks=[], yticks=[])
    return figure


if __name__ == "__main__":
    th.manual_seed(0)
    for plot in (plot_shared_update, plot_attractor, plot_joystick_layout, plot_hexssp):
        plot().savefig(DIRECTORY / f"{plot.__name__.removeprefix('plot_')}.png", dpi=90)
