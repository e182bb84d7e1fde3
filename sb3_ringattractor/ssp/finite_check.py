"""A check for NaN and infinity whose result can be read later, so that it does not block a GPU."""

import math

import torch as th

from sb3_ringattractor.tensors import NON_FINITE_MESSAGE


class DeferredFiniteCheck:
    """Records on the tensors' device whether any of them was non-finite."""

    def __init__(self) -> None:
        self._checksum: th.Tensor | float = 0.0  # NaN after a non-finite value, and otherwise 0

    def record(self, values: th.Tensor) -> None:
        """Include `values`, of any shape, in the next `verify`. It makes no host synchronisation."""
        self._checksum = (values.detach() * 0).sum() + self._checksum

    def verify(self) -> None:
        """Raise ValueError if a value that was recorded since the last call is not finite."""
        checksum = self._checksum
        self._checksum = 0.0
        if math.isnan(checksum):
            raise ValueError(NON_FINITE_MESSAGE)
