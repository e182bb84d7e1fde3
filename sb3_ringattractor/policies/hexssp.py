"""The HexSSP features extractor for SB3 policies."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch as th
from gymnasium import spaces
from numpy.typing import ArrayLike

from sb3_ringattractor.checks import check_not_negative
from sb3_ringattractor.policies.standardized import PointExtractor
from sb3_ringattractor.ssp.box import WIDE_SCALES, compute_centre_and_length_scale, get_flat_bounds, make_ssp_for_box
from sb3_ringattractor.ssp.calibration import DEFAULT_RELATIVE_LENGTH_SCALE, CalibratedEncoder
from sb3_ringattractor.ssp.space import MAX_INPUT_DIM, Periods


class HexSSPExtractor(PointExtractor, CalibratedEncoder):
    """Encodes a Box of any shape, or all the Boxes of a Dict together, as one HexSSP.

    The features are the SSP in the Fourier basis (see `SSP.encode_fourier`), followed by the other parts of the
    observation: discrete parts as one-hot vectors, and a Dict's images as the output of a `FastCNN`.

    The centre and the length scales are fitted to the training observations (see `ObservationScaler`). The bounds of
    the space determine them only until the first update. The standardised value of each fitted dimension is added to
    one feature, so that the next layer can learn anything that it could learn from the raw observation.

    :param observation_space: A Box, a discrete space, or a Dict of those, with at most 1,024 continuous dimensions.
    :param length_scale: One number, one per dimension, or for a Dict a mapping from keys to either.
        A length scale that is given is not fitted.
    :param learn_length_scale: Whether to also train the length scales by gradient descent.
    :param n_rotations: The number of rotations of the simplex. By default, the number that gives about 500 features.
    :param scales: The scale factors, or the number of factors to space evenly from 0.5 to 2, as in the paper. The
        default factors span 0.15 to 3, which makes the encoding less sensitive to the length scales.
    :param seed: The seed of the rotations. By default, the model's seed.
    :param periods: The period of each dimension, or None for one that is not periodic. By default, the `periods`
        attribute of the Box, if it has one.
    :param hexagonal: False gives the control: the same number of waves at the same scales, in random directions.
    :param calibrate: True fits every length scale, and False fits none. By default, those not given are fitted.
    :param relative_length_scale: The size of a fitted length scale, in standard deviations.
    :param robust: True fits by median and quantile, and False by the exact mean and standard deviation.
    :param observation_gain: The weight of the standardised observation. With 0, the SSP is unchanged and has norm 1.
    :param cnn_output_dim: The number of features of each image in a Dict, as in SB3's `CombinedExtractor`.
    :param normalized_image: Whether every three-dimensional Box in a Dict is an image, as in that class.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        length_scale: ArrayLike | Mapping[str, ArrayLike] | None = None,
        learn_length_scale: bool = False,
        n_rotations: int | None = None,
        scales: int | Sequence[float] = WIDE_SCALES,
        seed: int | None = None,
        periods: Periods = None,
        hexagonal: bool = True,
        calibrate: bool | None = None,
        relative_length_scale: float = DEFAULT_RELATIVE_LENGTH_SCALE,
        robust: bool = True,
        observation_gain: float = 1.0,
        cnn_output_dim: int = 256,
        normalized_image: bool = False,
    ) -> None:
        super().__init__(observation_space, cnn_output_dim, normalized_image)
        check_not_negative(observation_gain=observation_gain)
        self.observation_gain = observation_gain
        if not self.boxes:
            return
        if self.point_dim > MAX_INPUT_DIM:
            raise ValueError(
                f"HexSSPExtractor takes at most {MAX_INPUT_DIM} dimensions, got {self.point_dim}; use a CNN for images"
            )
        low, high, declared_periods = get_flat_bounds(self.boxes)
        periods = declared_periods if periods is None else periods
        fit_mask = np.full(self.point_dim, length_scale is None)
        if isinstance(length_scale, Mapping):
            fit_masks = [np.full(box.low.size, key not in length_scale) for key, box in self.boxes.items()]
            fit_mask = np.concatenate(fit_masks)
            _, default_length_scale = compute_centre_and_length_scale(low, high)
            length_scale = _override_length_scale(default_length_scale, length_scale, self.boxes)
        if calibrate is not None:
            fit_mask[:] = calibrate
        centre, ssp = make_ssp_for_box(
            low, high, periods, length_scale, learn_length_scale, n_rotations, scales, seed, hexagonal
        )
        self.set_ssp(ssp, centre, fit_mask, relative_length_scale, robust)
        self._features_dim += ssp.ssp_dim

    def encode_points(self, points: th.Tensor) -> th.Tensor:
        """Map points of shape (batch, point_dim) to features of shape (batch, ssp_dim)."""
        scaler = self.scaler
        standardized = scaler(points)
        features = self.encode_standardized(standardized)
        if self.observation_gain:
            # Adding to the lowest-frequency cosines, and not concatenating, makes the width independent of calibration.
            # asinh is linear near 0 and logarithmic beyond, so outliers do not dominate the other features.
            first_cosines = features.narrow(1, 0, self.point_dim)
            first_cosines.addcmul_(standardized.asinh(), scaler.running_is_fitted, value=self.observation_gain)
        return features


def _override_length_scale(
    defaults: np.ndarray, overrides: Mapping[str, ArrayLike], boxes: dict[str, spaces.Box]
) -> np.ndarray:
    """Return the flat length scales of `boxes`: those in `overrides` by key, and `defaults` for the other keys."""
    unknown_keys = set(overrides) - set(boxes)
    if unknown_keys:
        raise ValueError(f"length_scale has the unknown keys {sorted(unknown_keys)}; the Box keys are {list(boxes)}")
    offsets = np.cumsum([box.low.size for box in boxes.values()])
    parts = np.split(defaults, offsets[:-1])
    for key, part in zip(boxes, parts, strict=True):
        values = np.ravel(overrides.get(key, part))
        if len(values) not in (1, len(part)):
            raise ValueError(f"length_scale[{key!r}] needs 1 or {len(part)} values, got {len(values)}")
        part[:] = values
    return np.concatenate(parts)
