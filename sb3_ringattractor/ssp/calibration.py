"""Connects an `ObservationScaler` to the SSP of an encoder."""

from copy import deepcopy

import numpy as np
import torch as th
from torch import nn

from sb3_ringattractor.checks import check_positive
from sb3_ringattractor.ssp.scaler import MomentScaler, ObservationScaler, RobustScaler
from sb3_ringattractor.ssp.space import SSP
from sb3_ringattractor.tensors import StateDict

DEFAULT_RELATIVE_LENGTH_SCALE = 1.0

_LENGTH_SCALE_PER_PERIOD = 0.2


class CalibratedEncoder(nn.Module):
    """The base of encoders that compute `ssp(scaler(observation))`, so that length scales fit the observations."""

    scaler: ObservationScaler
    ssp: SSP

    @th.no_grad()
    def set_ssp(
        self, ssp: SSP, centre: th.Tensor, calibrate: np.ndarray, relative_length_scale: float, robust: bool
    ) -> None:
        """Store `ssp`, convert its length scales to standardised units in place, and create the scaler.

        :param ssp: The encoding of `observation - centre` until the first fit.
        :param centre: Shape (input_dim,).
        :param calibrate: Whether each length scale is fitted to the observations, shape (input_dim,).
        :param relative_length_scale: The size of a fitted length scale, in standard deviations.
        :param robust: True uses a `RobustScaler`, and False a `MomentScaler`.
        """
        check_positive(relative_length_scale=relative_length_scale)
        periods = np.zeros(ssp.input_dim) if ssp.periods is None else ssp.periods.numpy()
        fit_mask = calibrate & (periods == 0)  # the period determines the scale of a periodic dimension
        scale = np.where(fit_mask, ssp.length_scale.numpy() / relative_length_scale, 1)
        if calibrate.any():
            length_scale = np.where(fit_mask, relative_length_scale, _LENGTH_SCALE_PER_PERIOD * periods)
            ssp.log_length_scale[calibrate] = th.tensor(np.log(length_scale[calibrate]), dtype=th.float32)
        self.ssp = ssp
        scaler_class = RobustScaler if robust else MomentScaler
        self.scaler = scaler_class(centre.numpy(), scale, fit_mask)

    def encode_standardized(self, standardized: th.Tensor) -> th.Tensor:
        """Encode the output of `scaler` in the Fourier basis.

        :param standardized: Shape (..., input_dim).
        :return: Shape (..., ssp_dim).
        """
        return self.ssp.encode_fourier(standardized, self.scaler.check_finite)

    @th.no_grad()
    def copy_ssp_in_observation_units(self) -> SSP:
        """Return the SSP that gives the current encoding of `observation - scaler.running_centre`."""
        ssp = deepcopy(self.ssp)
        ssp.log_length_scale += self.scaler.running_scale.log()
        return ssp

    def _load_from_state_dict(self, state_dict: StateDict, prefix: str, *args: object, **kwargs: object) -> None:
        # Release 0.1.0 stored a fixed centre, and length scales in the observations' own units.
        centre = state_dict.pop(f"{prefix}centre", None)
        if centre is not None:
            fit_mask = np.zeros(len(centre), bool)
            fixed_scaler = type(self.scaler)(centre.cpu().numpy(), np.ones(len(centre)), fit_mask)
            state_dict.update(fixed_scaler.state_dict(prefix=f"{prefix}scaler."))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
