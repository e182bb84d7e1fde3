"""Plots scores against training steps."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
from scipy.signal import savgol_filter

from sb3_ringattractor.reports.figures.bands import (
    MAX_PLOTTED_AGENTS,
    Band,
    Panel,
    Plot,
    describe_omitted_agents,
    plot_panels,
)
from sb3_ringattractor.reports.statistics import MIN_SEED_COUNT, estimate_mean
from sb3_ringattractor.studies.results import CurveKind, Results

_GRID_POINT_COUNT = 101
_PANELS_PER_FIGURE = 28
_MAX_PANEL_COUNT = 4 * _PANELS_PER_FIGURE


class _CurveLabels(NamedTuple):
    name: str
    title: str
    y_label: str
    description: str


_LABELS: dict[CurveKind, _CurveLabels] = {
    "training": _CurveLabels(
        "curves", "Learning curves", "Training return", "Returns of training episodes, exploration included"
    ),
    "evaluation": _CurveLabels(
        "evaluations", "Evaluation curves", "Evaluation return", "Returns of periodic evaluations during training"
    ),
}


def build_curve_plots(results: Results, kind: CurveKind, smoothing: float) -> Iterator[Plot]:
    """Yield figures with a panel for each environment that has curves of this `kind`.

    :param results: The study's results.
    :param kind: Whether to plot training returns or periodic evaluations.
    :param smoothing: The width of the smoothing window, as a fraction of a curve's steps. 0 disables smoothing.
    """
    labels = _LABELS[kind]
    agents = results.agents[:MAX_PLOTTED_AGENTS]
    note = (
        f"{labels.description}: the mean over seeds and its pointwise 95% interval. "
        f"With fewer than {MIN_SEED_COUNT} seeds, thin lines show each seed instead."
    )
    if smoothing:
        note += f" Each seed's curve is first smoothed by a moving average over {smoothing:.0%} of its steps."
    note += describe_omitted_agents(results.agents)
    if len(results.envs) > _MAX_PANEL_COUNT:
        note += f" Only the first {_MAX_PANEL_COUNT} environments are plotted."
    pages = batched(_build_panels(results, agents, kind, smoothing), _PANELS_PER_FIGURE, strict=False)
    for page_number, panels in enumerate(pages, start=1):
        name = labels.name if page_number == 1 else f"{labels.name}{page_number}"
        yield Plot(name, labels.title, note, plot_panels(dict(panels), agents, "Steps", labels.y_label))


def smooth_curves(samples: np.ndarray, smoothing: float) -> np.ndarray:
    """Apply a centred moving average to each curve.

    Within half a window of either end, the result is the least-squares line through the first or last window. A
    truncated average would instead raise the start of a rising curve and lower its end.

    :param samples: Curves at equally spaced steps, shape (n_points, n_curves).
    :param smoothing: The window's width as a fraction of the curves' length, from 0 to 1.
    :return: The smoothed curves, each clipped to its original range, shape (n_points, n_curves).
    """
    max_half_width = (len(samples) - 1) // 2
    half_width = round(smoothing * max_half_width)
    if half_width == 0:
        return samples
    smoothed = savgol_filter(samples, 2 * half_width + 1, polyorder=1, axis=0)
    return smoothed.clip(samples.min(axis=0), samples.max(axis=0))


def _build_panels(
    results: Results, agents: list[str], kind: CurveKind, smoothing: float
) -> Iterator[tuple[str, Panel]]:
    for env in results.envs[:_MAX_PANEL_COUNT]:
        panel = {}
        for agent in agents:
            if curves := results.get_curves((env, agent), kind):
                panel[agent] = _build_band(list(curves.values()), smoothing)
        if panel:
            yield results.short_names[env], panel


def _build_band(curves: Sequence[np.ndarray], smoothing: float) -> Band:
    """Interpolate the `curves` of all seeds, each of shape (2, n_points), on one grid of steps, and average them."""
    grid, _ = curves[0]
    # Interpolated scores vary less than measured ones, so steps that all seeds share are kept if possible.
    if smoothing or len(grid) > _GRID_POINT_COUNT or not all(np.array_equal(steps, grid) for steps, _ in curves):
        first_step = min(steps[0] for steps, _ in curves)
        last_step = max(steps[-1] for steps, _ in curves)
        grid = np.unique(np.linspace(first_step, last_step, _GRID_POINT_COUNT))
    samples = np.transpose([np.interp(grid, steps, scores) for steps, scores in curves])
    samples = smooth_curves(samples, smoothing)
    return Band(grid, *estimate_mean([samples]), samples)
