"""Saves and restores the global random generators of Python, NumPy and torch."""

import random

import numpy as np
import torch as th


class RandomState:
    """The state of the global random generators at the time of construction."""

    def __init__(self) -> None:
        self._python_state = random.getstate()
        self._numpy_state = np.random.get_state()
        self._torch_state = th.get_rng_state()
        self._cuda_states = th.cuda.get_rng_state_all() if th.cuda.is_initialized() else []

    def restore(self) -> None:
        """Return each generator to the saved state."""
        random.setstate(self._python_state)
        np.random.set_state(self._numpy_state)
        th.set_rng_state(self._torch_state)
        th.cuda.set_rng_state_all(self._cuda_states)
