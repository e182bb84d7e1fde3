"""A population of rectified-linear cells whose input is an SSP (Bartlett et al. 2023)."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch as th
from numpy.typing import ArrayLike
from torch import nn

from sb3_ringattractor.checks import check_count
from sb3_ringattractor.ssp.box import Space, get_flat_bounds, is_bounded, make_ssp_for_box
from sb3_ringattractor.ssp.calibration import DEFAULT_RELATIVE_LENGTH_SCALE, CalibratedEncoder
from sb3_ringattractor.ssp.hexagonal import HexSSP
from sb3_ringattractor.ssp.space import MAX_MATRIX_SIZE, SSP
from sb3_ringattractor.tensors import make_seeded_rng

ENCODERS = ("grid", "place", "random")

_UNBOUNDED_HALF_WIDTH = 3  # in length scales
_N_PROBE_POINTS = 256  # for estimating the intercept and the gain

type Bounds = tuple[ArrayLike, ArrayLike] | None


class GridCells(CalibratedEncoder):
    """Computes the firing rate g·max(0, e·φ(x) - b) of each cell, where φ is an SSP and e is the cell's unit encoder.

    All cells share the intercept b, which sets the fraction that is active, and the gain g, which gives the vector
    of rates a norm of about 1. The class is also an SB3 features extractor: `features_extractor_class=GridCells`.

    :param source: An `SSP`, or an observation space to build one for.
    :param n_cells: The number of cells.
    :param active: The fraction of cells with a positive rate, averaged over `bounds`.
    :param encoders: A "grid" cell responds to one simplex of a `HexSSP`, and so fires on a lattice. A "place" cell
        fires around one point. Both have their maxima at Sobol points. "random" encoders are uniform on the unit
        sphere. By default, "grid" for a `HexSSP` and "random" for any other SSP.
    :param bounds: The (low, high) bounds of the region that the cells cover. By default, the bounds of the space, or
        ±3 length scales for an SSP or an unbounded dimension.
    :param seed: The seed of the encoders and of a new SSP. By default, torch's seed.
    :param calibrate: Whether to fit the centre and the length scales, and with them the covered region, to the training
        observations. By default, true if `source` is a space and neither `length_scale` nor `bounds` is given.
    :param relative_length_scale: The size of a fitted length scale, in standard deviations.
    :param robust: True fits by median and quantile, and False by the exact mean and standard deviation.
    :param encoding: If `source` is a space: `length_scale`, `learn_length_scale`, `n_rotations`, `scales`, `periods`
        and `hexagonal`, as in `HexSSPExtractor`.
    """

    encoders: th.Tensor  # shape (n_cells, ssp_dim), in the basis of `SSP.encode_fourier`
    intercept: th.Tensor
    gain: th.Tensor

    def __init__(
        self,
        source: SSP | Space,
        n_cells: int = 1024,
        active: float = 0.2,
        encoders: str | None = None,
        bounds: Bounds = None,
        seed: int | None = None,
        calibrate: bool | None = None,
        relative_length_scale: float = DEFAULT_RELATIVE_LENGTH_SCALE,
        robust: bool = True,
        **encoding: Any,
    ) -> None:
        super().__init__()
        if calibrate is None:
            calibrate = not isinstance(source, SSP) and bounds is None and encoding.get("length_scale") is None
        if isinstance(source, SSP):
            if encoding:
                raise TypeError(f"GridCells takes no SSP options when source is an SSP, got {encoding}")
            ssp = deepcopy(source) if calibrate else source
            centre = th.zeros(source.input_dim)
        else:
            low, high, periods = get_flat_bounds(source)
            encoding.setdefault("periods", periods)
            centre, ssp = make_ssp_for_box(low, high, seed=seed, **encoding)
            bounds = (low, high) if bounds is None else bounds
        self.set_ssp(ssp, centre, np.full(ssp.input_dim, calibrate), relative_length_scale, robust)

        encoder_kind = encoders or ("grid" if isinstance(ssp, HexSSP) else "random")
        check_count("n_cells", n_cells, high=MAX_MATRIX_SIZE // ssp.ssp_dim)
        if not 0 < active < 1:
            raise ValueError(f"active must be greater than 0 and less than 1, got {active}")
        if encoder_kind not in ENCODERS:
            raise ValueError(f"encoders must be one of {ENCODERS}, got {encoder_kind!r}")
        if encoder_kind == "grid" and not isinstance(ssp, HexSSP):
            raise ValueError(f"encoders='grid' needs a HexSSP, got {type(ssp).__name__}")
        self.features_dim = n_cells
        self.observation_keys = [] if isinstance(source, SSP) or not hasattr(source, "keys") else list(source.keys())
        self.takes_vectors = isinstance(source, SSP) or (hasattr(source, "low") and source.low.ndim == 1)
        self._initialize_cells(encoder_kind, active, bounds, make_seeded_rng(seed))

    def forward(self, x: th.Tensor | dict[str, th.Tensor]) -> th.Tensor:
        """Compute the firing rates for points or observations.

        :param x: Points of shape (..., input_dim), or a batch of observations as SB3 preprocesses them.
        :return: Shape (..., n_cells).
        """
        if isinstance(x, th.Tensor):
            points = x if self.takes_vectors else x.reshape(x.shape[0], -1)
        else:
            points = th.cat([x[key].reshape(x[key].shape[0], -1) for key in self.observation_keys], dim=1)
        return self.compute_rates(self.encode_standardized(self.scaler(points)))

    def compute_rates(self, fourier_features: th.Tensor) -> th.Tensor:
        """Compute the firing rates for points that are already encoded.

        :param fourier_features: The output of `ssp.encode_fourier`, shape (..., ssp_dim).
        :return: Shape (..., n_cells).
        """
        return (nn.functional.linear(fourier_features, self.encoders) - self.intercept).relu() * self.gain

    @th.no_grad()
    def _initialize_cells(self, encoder_kind: str, active: float, bounds: Bounds, rng: np.random.Generator) -> None:
        encoders = nn.functional.normalize(self._sample_encoders(encoder_kind, bounds, rng), dim=1)
        input_currents = self._sample_pointers(_N_PROBE_POINTS, bounds, rng) @ encoders.T
        intercept = th.tensor(np.quantile(input_currents.numpy(), 1 - active), dtype=th.float32)
        mean_squared_norm = (input_currents - intercept).relu().square().sum(dim=1).mean()
        self.register_buffer("encoders", encoders)
        self.register_buffer("intercept", intercept)
        self.register_buffer("gain", 1 / mean_squared_norm.sqrt())

    def _sample_encoders(self, encoder_kind: str, bounds: Bounds, rng: np.random.Generator) -> th.Tensor:
        """Return unnormalised encoders, shape (n_cells, ssp_dim)."""
        if encoder_kind == "random":
            return th.tensor(rng.normal(size=(self.features_dim, self.ssp.ssp_dim)), dtype=th.float32)
        pointers = self._sample_pointers(self.features_dim, bounds, rng)
        if encoder_kind == "place":
            return pointers
        simplex_by_wave = th.arange(self.ssp.ssp_dim // 2) // (self.ssp.input_dim + 1)
        n_simplices = simplex_by_wave[-1] + 1
        # Shuffled, because every k-th Sobol point would cover only part of the region.
        simplex_by_cell = th.tensor(rng.permutation(self.features_dim)) % n_simplices
        wave_mask = simplex_by_cell[:, None] == simplex_by_wave
        feature_mask = nn.functional.pad(wave_mask.repeat(1, 2), (0, 1))  # cosines, sines, and not the constant
        return pointers * feature_mask

    def _sample_pointers(self, n_points: int, bounds: Bounds, rng: np.random.Generator) -> th.Tensor:
        """Return the Fourier features of Sobol points within `bounds`, shape (n_points, ssp_dim)."""
        from scipy.stats import qmc  # slow to import

        centre = self.scaler.running_centre.numpy()
        scale = self.scaler.running_scale.numpy()
        half_width = _UNBOUNDED_HALF_WIDTH * self.ssp.length_scale.numpy() * scale
        low = centre - half_width
        high = centre + half_width
        if bounds is not None:
            flat_bounds = [np.broadcast_to(np.ravel(bound), centre.shape) for bound in bounds]
            low, high = np.where(is_bounded(*flat_bounds), flat_bounds, [low, high])
        unit_points = qmc.Sobol(len(centre), rng=rng).random_base2((n_points - 1).bit_length())[:n_points]
        points = low + unit_points * (high - low)
        return self.ssp.encode_fourier(th.tensor((points - centre) / scale, dtype=th.float32))
