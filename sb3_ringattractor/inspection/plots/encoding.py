"""Plots the similarity kernel of an SSP, and the firing fields of grid cells."""

from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch as th
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from sb3_ringattractor.inspection.labels import disable_text_parsing
from sb3_ringattractor.ssp import SSP, GridCells, HexSSP

_RESOLUTION = 96
_MAX_SIMILARITY_PANEL_COUNT = 3
_FIELD_GRID_SHAPE = (3, 6)
_EXAMPLE_CELL_COUNT = 256

# Half the width of each plot, in length scales.
_SIMILARITY_HALF_WIDTH = 8
_CONSTRUCTION_HALF_WIDTH = 15
_FIELD_HALF_WIDTH = 16


class _OffsetGrid(NamedTuple):
    offsets: th.Tensor  # shape (_RESOLUTION, _RESOLUTION, input_dim)
    extent: tuple[float, float, float, float]  # left, right, bottom, top


@disable_text_parsing
def plot_similarity(ssp: SSP, dimension_names: Sequence[str]) -> Figure:
    """Plot the similarity of two encodings against the difference of their inputs, for up to three dimension pairs.

    :param ssp: The encoding.
    :param dimension_names: The name of each of its input dimensions.
    """
    # The last of an odd number of dimensions is paired with the first.
    pairs = [(index, index + 1) if index + 1 < ssp.input_dim else (0, index) for index in range(0, ssp.input_dim, 2)]
    pairs = pairs[:_MAX_SIMILARITY_PANEL_COUNT]
    figure = Figure((3.9 * len(pairs) + 0.8, 3.8), layout="constrained")
    for axes, dimensions in zip(figure.subplots(1, len(pairs), squeeze=False)[0], pairs, strict=True):
        image = _plot_kernel(axes, ssp, dimensions, _SIMILARITY_HALF_WIDTH)
        _label_axes(axes, dimensions, [f"{name} (difference)" for name in dimension_names])
    figure.colorbar(image, ax=figure.axes, label="SSP similarity")
    return figure


def plot_construction() -> Figure:
    """Plot how plane waves sum to the kernel of a HexSSP, as in Figure 1 of Bartlett et al. (2023)."""
    ssps = {
        "One wave": SSP(np.array([[1.0, 0]])),
        "Three waves": HexSSP(2, 1, [1]),
        "7 rotations, 8 scales": HexSSP(2),
    }
    figure = Figure((10, 3.4), layout="constrained")
    for axes, (title, ssp) in zip(figure.subplots(1, len(ssps), sharey=True), ssps.items(), strict=True):
        image = _plot_kernel(axes, ssp, (0, 1), _CONSTRUCTION_HALF_WIDTH)
        axes.set(title=title, aspect="equal", xlabel="x (length scales)")
    figure.axes[0].set_ylabel("y (length scales)")
    figure.colorbar(image, ax=figure.axes, label="SSP similarity")
    return figure


@disable_text_parsing
@th.no_grad()
def plot_firing_fields(cells: GridCells, ssp: SSP, dimension_names: Sequence[str], title: str) -> Figure:
    """Plot the firing rates of the first 18 `cells` over the first two dimensions, around the encoding's centre.

    :param cells: The population.
    :param ssp: The population's SSP, in the units that the axes show.
    :param dimension_names: The name of each input dimension of `ssp`.
    :param title: The figure's title.
    """
    dimensions = (0, min(1, ssp.input_dim - 1))
    grid = _make_offset_grid(ssp, dimensions, _FIELD_HALF_WIDTH)
    figure = Figure((10, 5.6), layout="constrained")
    panels = figure.subplots(*_FIELD_GRID_SHAPE, sharex=True, sharey=True).ravel()
    # One row at a time, so that memory does not grow with the grid's area times the number of cells.
    rates = np.stack(
        [cells.compute_rates(ssp.encode_fourier(row))[:, : len(panels)].cpu().tolist() for row in grid.offsets]
    )
    for cell_index, axes in enumerate(panels):
        if cell_index < rates.shape[-1]:
            axes.imshow(rates[..., cell_index], origin="lower", extent=grid.extent, aspect="auto", cmap="magma")
            axes.tick_params(labelsize=7)
        else:
            axes.set_axis_off()
    figure.suptitle(title)
    figure.supxlabel(f"{dimension_names[0]} (offset from the centre)", fontsize=10)
    if ssp.input_dim > 1:
        figure.supylabel(f"{dimension_names[1]} (offset from the centre)", fontsize=10)
    else:
        panels[0].set_yticks([])
    return figure


def make_example_cells(ssp: HexSSP) -> GridCells:
    """Return a population of grid cells for `ssp` that covers the region which `plot_firing_fields` shows."""
    half_widths = _FIELD_HALF_WIDTH * ssp.length_scale.detach().cpu().numpy()
    cells = GridCells(deepcopy(ssp).cpu(), _EXAMPLE_CELL_COUNT, bounds=(-half_widths, half_widths), seed=0)
    return cells.to(ssp.waves.device)


def _make_offset_grid(ssp: SSP, dimensions: tuple[int, int], half_width: float) -> _OffsetGrid:
    """Span `half_width` length scales each way along two `dimensions`. If they are equal, all rows are the same."""
    x_dimension, y_dimension = dimensions
    x_limit = half_width * ssp.length_scale[x_dimension].item()
    y_limit = half_width * ssp.length_scale[y_dimension].item()
    offsets = th.zeros(_RESOLUTION, _RESOLUTION, ssp.input_dim)
    offsets[..., y_dimension] = th.linspace(-y_limit, y_limit, _RESOLUTION)[:, None]
    offsets[..., x_dimension] = th.linspace(-x_limit, x_limit, _RESOLUTION)
    return _OffsetGrid(offsets.to(ssp.waves.device), (-x_limit, x_limit, -y_limit, y_limit))


@th.no_grad()
def _plot_kernel(axes: Axes, ssp: SSP, dimensions: tuple[int, int], half_width: float) -> AxesImage:
    grid = _make_offset_grid(ssp, dimensions, half_width)
    origin_features = ssp.encode_fourier(grid.offsets.new_zeros(ssp.input_dim))
    similarity = (ssp.encode_fourier(grid.offsets) @ origin_features).cpu().numpy()
    return axes.imshow(similarity, origin="lower", extent=grid.extent, aspect="auto", cmap="RdBu_r", vmin=-1, vmax=1)


def _label_axes(axes: Axes, dimensions: tuple[int, int], labels: Sequence[str]) -> None:
    x_dimension, y_dimension = dimensions
    axes.set_xlabel(labels[x_dimension])
    if y_dimension == x_dimension:
        axes.set_yticks([])
    else:
        axes.set_ylabel(labels[y_dimension])
