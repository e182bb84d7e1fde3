"""Standardises observations with statistics of the training observations."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch as th
from torch import nn

from sb3_ringattractor.ssp.finite_check import DeferredFiniteCheck

# A fit is due when the pending observations reach this fraction of the fitted ones, or either memory limit.
_REFIT_FRACTION = 1 / 16
_MAX_PENDING_BATCHES = 256
_MAX_PENDING_ELEMENTS = 2**22

_RESERVOIR_SIZE = 512
_DEVIATION_QUANTILE = 0.75
_NORMAL_DEVIATION = 1.15  # that quantile of |z| for a standard normal z
_ROUNDING_ERROR = 1e-6  # relative to the value; smaller deviations count as ties
_MIN_DEVIATION = 1e-20  # dividing by less could overflow float32

# A change of scale or centre shifts the phases of an SSP, and so disturbs the layers that were trained on it.
# The applied values therefore move only as far as needed to stay this close to the estimates.
_SCALE_TOLERANCE = 1.25  # a factor
_CENTRE_TOLERANCE = 0.75  # in units of the scale


def estimate_centre_and_scale(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Estimate each column's median and standard deviation, ignoring up to a quarter of outliers.

    Values that equal the median do not count towards the scale, so that a mostly constant column
    gets the magnitude of its changes.

    :param samples: Shape (n_samples, n_dimensions), each column sorted.
    :return: The centres and scales, shape (n_dimensions,). The scale of a constant column is 0.
    """
    sample_count, dimension_count = samples.shape
    centre = samples[sample_count // 2]
    deviations = np.sort(np.abs(samples - centre), axis=0)
    varying_count = (deviations > _ROUNDING_ERROR * np.abs(centre) + _MIN_DEVIATION).sum(axis=0)
    rows = sample_count - 1 - (varying_count * (1 - _DEVIATION_QUANTILE)).astype(int)
    scale = deviations[rows, np.arange(dimension_count)] / _NORMAL_DEVIATION
    return centre, np.where(varying_count > 0, scale, 0)


def _remove_padding(points: np.ndarray) -> np.ndarray:
    """Remove rows of zeros that lie outside the range of the others: RecurrentPPO and frame stacks pad with them."""
    if points.all():
        return points
    nonzero_rows = points[points.any(axis=1)]
    is_zero_in_range = ((nonzero_rows <= 0).any(axis=0) & (nonzero_rows >= 0).any(axis=0)).all()
    return points if is_zero_in_range else nonzero_rows


@dataclass
class _PendingBatches:
    """Training batches that have not been fitted yet, on their own device.

    :param capacity: The number of observations at which a fit is due.
    :param accepts_batch: Whether the scaler's next batch is added.
    """

    capacity: float = 0
    accepts_batch: bool = False
    batches: list[th.Tensor] = field(default_factory=list)
    row_count: int = 0

    def add_batch(self, points: th.Tensor) -> None:
        batch = points.detach().reshape(-1, points.shape[-1]).to(th.float32, copy=True)
        self.batches.append(batch)
        self.row_count += len(batch)
        self.accepts_batch = False

    @property
    def is_full(self) -> bool:
        return (
            self.row_count >= self.capacity
            or len(self.batches) >= _MAX_PENDING_BATCHES
            or self.row_count * self.batches[0].shape[1] >= _MAX_PENDING_ELEMENTS
        )

    def concatenate_batches(self) -> np.ndarray:
        return np.concatenate([batch.cpu().numpy() for batch in self.batches])


class ObservationScaler(nn.Module):
    """Computes (x - centre) / scale, with both fitted to the training observations by a subclass's estimator.

    It collects the first batch after each call of `train()`. SB3's algorithms make that call before their gradient
    steps, so acting, evaluating and calling a loaded network change nothing. The collected batches stay on their device
    until they amount to 1/16 of the observations fitted so far, so fits become rare as training proceeds.

    SB3 copies the buffers named `running_*` to a target network when it updates that network.

    :param centre: The centre until the first fit, shape (n_dimensions,).
    :param scale: The scale until the first fit, shape (n_dimensions,).
    :param fit_mask: Which dimensions are fitted, shape (n_dimensions,). The others keep their initial values.
    """

    running_centre: th.Tensor
    running_scale: th.Tensor
    running_is_fitted: th.Tensor  # per dimension: 1 once it has been fitted, else 0
    fit_mask: th.Tensor
    observation_count: th.Tensor

    def __init__(self, centre: np.ndarray, scale: np.ndarray, fit_mask: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("running_centre", th.tensor(centre, dtype=th.float32))
        self.register_buffer("running_scale", th.tensor(scale, dtype=th.float32))
        self.register_buffer("running_is_fitted", th.zeros(len(centre)))
        self.register_buffer("fit_mask", th.tensor(fit_mask, dtype=th.bool))
        self.register_buffer("observation_count", th.zeros((), dtype=th.int64))
        self.replicas: list[ObservationScaler] = []  # scalers of target networks, updated by each fit
        self._is_replica = False
        self._pending = _PendingBatches()
        self._finite_check = DeferredFiniteCheck()

    def train(self, mode: bool = True) -> ObservationScaler:
        """Set the training mode. If `mode` is true, collect the next batch."""
        self._pending.accepts_batch = mode
        for replica in self.replicas:
            replica._is_replica = True
        return super().train(mode)

    def forward(self, points: th.Tensor) -> th.Tensor:
        """Standardise points.

        :param points: Shape (..., n_dimensions).
        :return: The same shape as `points`.
        """
        if self._pending.accepts_batch and not th.compiler.is_compiling():
            self._pending.add_batch(points)
            if self._pending.is_full:
                self._fit_pending_batches()
        return (points - self.running_centre) / self.running_scale

    def check_finite(self, points: th.Tensor) -> None:
        """Raise ValueError if `points` contains NaN or infinity.

        Reading the result would block a GPU. There, a training pass of this network or of its target network only
        records the result, and the next pass in evaluation mode, in which SB3 selects actions, raises the error.

        :param points: Any shape.
        """
        if th.compiler.is_compiling():  # an exported graph cannot branch on its input
            return
        self._finite_check.record(points)
        is_training_pass = self.training or self._is_replica
        if points.is_cpu or not is_training_pass:
            for scaler in (self, *self.replicas):
                scaler._finite_check.verify()

    def fit(self, points: np.ndarray) -> None:
        """Update the centre and scale immediately.

        :param points: New observations, shape (..., n_dimensions). Non-finite ones are ignored.
        """
        fit_mask = self.fit_mask.cpu().numpy()
        if not fit_mask.any():
            return
        points = points.reshape(-1, len(fit_mask))
        if not np.isfinite(points).all():
            points = points[np.isfinite(points).all(axis=1)]
        points = _remove_padding(points)
        if not len(points):
            return
        old_centre = self.running_centre.cpu().numpy()
        old_scale = self.running_scale.cpu().numpy()
        old_count = int(self.observation_count)
        self.observation_count.fill_(old_count + len(points))
        if old_count == 0:
            # Until a dimension varies, standardising must not make its changes smaller than they are in raw units.
            old_scale = np.where(fit_mask, np.minimum(old_scale, 1), old_scale)
        estimate = self._update_estimate(points, old_count)
        if estimate is None:
            return
        centre, scale = estimate
        new_centre = th.from_numpy(np.where(fit_mask, centre, old_centre))
        new_scale = th.from_numpy(np.where(fit_mask & (scale > 0), scale, old_scale))
        for scaler in (self, *self.replicas):
            scaler.running_centre.copy_(new_centre)
            scaler.running_scale.copy_(new_scale)
            scaler.running_is_fitted.copy_(self.fit_mask)

    def _fit_pending_batches(self) -> None:
        self.fit(self._pending.concatenate_batches())
        capacity = int(self.observation_count) * _REFIT_FRACTION if self.fit_mask.any() else math.inf
        self._pending = _PendingBatches(capacity)

    def _load_from_state_dict(self, *args: object, **kwargs: object) -> None:
        self._pending = _PendingBatches(accepts_batch=self._pending.accepts_batch)
        super()._load_from_state_dict(*args, **kwargs)

    def _update_estimate(self, points: np.ndarray, old_count: int) -> tuple[np.ndarray, np.ndarray] | None:
        """Add `points` to the statistics of the `old_count` earlier observations.

        :return: The new centre and scale, with a scale of 0 for a constant dimension, or None for no change.
        """
        raise NotImplementedError


class MomentScaler(ObservationScaler):
    """Applies the exact mean and standard deviation. They change smoothly, which suits an online learner.

    The parameters are those of `ObservationScaler`.
    """

    moments: th.Tensor  # shape (2, n_dimensions): the mean and the sum of squared deviations

    def __init__(self, centre: np.ndarray, scale: np.ndarray, fit_mask: np.ndarray) -> None:
        super().__init__(centre, scale, fit_mask)
        self.register_buffer("moments", th.zeros(2, len(centre), dtype=th.float64))

    def _update_estimate(self, points: np.ndarray, old_count: int) -> tuple[np.ndarray, np.ndarray]:
        # The parallel variance algorithm of Chan et al.
        points = points.astype(float)
        new_count = old_count + len(points)
        mean, sum_of_squares = self.moments.cpu().numpy()
        batch_mean = points[0] + (points - points[0]).sum(axis=0) / len(points)  # exact for a constant dimension
        batch_sum_of_squares = ((points - batch_mean) ** 2).sum(axis=0)
        mean_difference = batch_mean - mean
        batch_fraction = len(points) / new_count
        sum_of_squares = sum_of_squares + batch_sum_of_squares + mean_difference**2 * old_count * batch_fraction
        mean = mean + mean_difference * batch_fraction
        self.moments.copy_(th.from_numpy(np.array([mean, sum_of_squares])))
        return mean, np.sqrt(sum_of_squares / new_count)


class RobustScaler(ObservationScaler):
    """Applies `estimate_centre_and_scale` of a uniform sample of the observations, within a tolerance.

    The parameters are those of `ObservationScaler`.
    """

    reservoir: th.Tensor  # each column is sorted separately, so a saved model contains no complete observation

    def __init__(self, centre: np.ndarray, scale: np.ndarray, fit_mask: np.ndarray) -> None:
        super().__init__(centre, scale, fit_mask)
        self.register_buffer("reservoir", th.zeros(_RESERVOIR_SIZE, len(centre)))

    def _update_estimate(self, points: np.ndarray, old_count: int) -> tuple[np.ndarray, np.ndarray] | None:
        samples = self._update_reservoir(points, old_count)
        if samples is None:
            return None
        centre, scale = estimate_centre_and_scale(samples)
        if old_count == 0:
            return centre, scale
        old_scale = self.running_scale.cpu().numpy()
        scale = np.where(scale > 0, old_scale.clip(scale / _SCALE_TOLERANCE, scale * _SCALE_TOLERANCE), old_scale)
        margin = _CENTRE_TOLERANCE * scale
        return self.running_centre.cpu().numpy().clip(centre - margin, centre + margin), scale

    def _update_reservoir(self, points: np.ndarray, old_count: int) -> np.ndarray | None:
        """Sample `points` by Vitter's algorithm R. Return the filled rows, or None if they did not change."""
        new_count = old_count + len(points)
        indices = np.arange(old_count, new_count)
        # Seeded by the count, so that it does not advance the model's generators and has no state to save.
        random_rows = np.random.default_rng(old_count).integers(indices + 1)
        rows = np.where(indices < _RESERVOIR_SIZE, indices, random_rows)
        accepted = rows < _RESERVOIR_SIZE
        if not accepted.any():
            return None
        samples = self.reservoir[:new_count].cpu().numpy()
        samples[rows[accepted]] = points[accepted]
        samples.sort(axis=0)
        self.reservoir[:new_count] = th.from_numpy(samples)
        return samples
