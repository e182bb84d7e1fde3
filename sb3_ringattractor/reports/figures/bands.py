"""Plots a line and an interval band per agent, in a grid of panels."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

type _DashPattern = Literal["-", "--", "-.", ":"]

_MAX_COLUMN_COUNT = 4
_COLOR_COUNT = 10
_DASH_PATTERNS: tuple[_DashPattern, ...] = ("-", "--", "-.", ":")

MAX_PLOTTED_AGENTS = _COLOR_COUNT * len(_DASH_PATTERNS)


class Plot(NamedTuple):
    """A figure of the report. `name` is the stem of its file names, and `note` is its caption."""

    name: str
    title: str
    note: str
    figure: Figure


class Band(NamedTuple):
    """A line and its interval, each of shape (n_points,). If the limits are NaN, the `samples` are plotted instead."""

    x: np.ndarray
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    samples: np.ndarray  # shape (n_points, n_samples)


class _LineStyle(NamedTuple):
    color: str
    dash_pattern: _DashPattern


type Panel = Mapping[str, Band]  # by agent


def describe_omitted_agents(agents: Sequence[str]) -> str:
    """Return a sentence to append to a caption if there are more than `MAX_PLOTTED_AGENTS` `agents`, or else ""."""
    return f" Only the first {MAX_PLOTTED_AGENTS} agents are plotted." if len(agents) > MAX_PLOTTED_AGENTS else ""


# Labels are users' text, so neither mathtext nor LaTeX may parse them.
@mpl.rc_context({"text.parse_math": False, "text.usetex": False, "axes.spines.top": False, "axes.spines.right": False})
def plot_panels(panels: Mapping[str, Panel], agents: Sequence[str], x_label: str, y_label: str) -> Figure:
    """Plot a grid of panels with one legend.

    :param panels: The bands of each panel, by its title.
    :param agents: At most `MAX_PLOTTED_AGENTS` agents. An agent's index sets its colour and dash pattern.
    :param x_label: The label of the x-axis of all panels.
    :param y_label: The label of the y-axis of all panels.
    """
    column_count = min(len(panels), _MAX_COLUMN_COUNT)
    row_count = math.ceil(len(panels) / column_count)
    styles = {
        agent: _LineStyle(f"C{index % _COLOR_COUNT}", _DASH_PATTERNS[index // _COLOR_COUNT])
        for index, agent in enumerate(agents)
        if any(agent in panel for panel in panels.values())
    }
    figure = Figure((max(3.1 * column_count, 8), max(2.3 * row_count, 3) + 0.8), layout="constrained")
    for panel_number, (title, panel) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(row_count, column_count, panel_number)
        axes.set_title(title, fontsize=10)
        axes.xaxis.set_major_locator(MaxNLocator(5))
        if max(band.x.max() for band in panel.values()) >= 1000:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.25)
        _plot_bands(axes, panel, styles)
    handles = [Line2D([], [], color=style.color, linestyle=style.dash_pattern) for style in styles.values()]
    figure.legend(handles, list(styles), loc="outside upper center", ncols=min(len(styles), 4), frameon=False)
    figure.supxlabel(x_label, fontsize=10)
    figure.supylabel(y_label, fontsize=10)
    return figure


def _plot_bands(axes: Axes, panel: Panel, styles: Mapping[str, _LineStyle]) -> None:
    for agent, band in panel.items():
        color, dash_pattern = styles[agent]
        line_format = "o" if len(band.x) == 1 else dash_pattern
        axes.plot(band.x, band.value, line_format, color=color)
        if np.isnan(band.low).all():
            axes.plot(band.x, band.samples, line_format, color=color, linewidth=0.6, markersize=2, alpha=0.5)
        elif band.samples.size:
            axes.update_datalim([(band.x[0], band.samples.min()), (band.x[0], band.samples.max())])
    # The samples set the y-limits, because an interval from three seeds can be several times their range.
    axes.set_ylim(axes.get_ylim())
    for agent, band in panel.items():
        axes.fill_between(band.x, band.low, band.high, color=styles[agent].color, alpha=0.18, linewidth=0)
