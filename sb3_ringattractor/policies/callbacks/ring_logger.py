"""Logs the ring's learned parameters to SB3's logger, and so to TensorBoard."""

from pathlib import Path

import numpy as np
import torch as th
from stable_baselines3.common.callbacks import BaseCallback

from sb3_ringattractor.policies.queries import find_ring
from sb3_ringattractor.ring import RingHead

HISTORY_FILE = "ring_history.npz"

_HISTORY_LENGTH = 50
_MAX_HISTORY_ACTIONS = 256


@th.no_grad()
def compute_ring_statistics(head: RingHead) -> dict[str, float]:
    """Return τ, β, κ if there is one, and the mean diagonal, norm and relative asymmetry of the recurrent weights."""
    _, recurrent_weight = head.cell.get_effective_weights()
    norm = recurrent_weight.norm()
    statistics = {
        "tau": head.cell.log_tau.exp(),
        "beta": head.log_beta.exp(),
        "coupling": getattr(head.cell, "coupling", None),
        "self_weight": recurrent_weight.diagonal().mean(),
        "recurrent_norm": norm,
        "asymmetry": (recurrent_weight - recurrent_weight.T).norm() / 2 / norm.clamp(min=1e-12),
    }
    return {name: float(value) for name, value in statistics.items() if value is not None}


class RingLogger(BaseCallback):
    """Logs the ring's statistics under `ring/`, and keeps 50 evenly spaced copies of its recurrent weights.

    It does nothing for a policy without a ring, and keeps no weights for more than 256 actions.
    The Zoo configs include it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.history: list[dict[str, float | np.ndarray]] = []
        self._latest_statistics: dict[str, float] = {}
        self._next_record_timestep = 0.0

    def save(self, directory: Path) -> None:
        """Write the history to `directory`, in the file that `sb3-ring inspect` reads."""
        if self.history:
            columns = {name: np.array([record[name] for record in self.history]) for name in self.history[0]}
            np.savez_compressed(directory / HISTORY_FILE, allow_pickle=False, **columns)

    def _on_training_start(self) -> None:
        self._next_record_timestep = 0.0

    def _on_rollout_start(self) -> None:
        if self.model.num_timesteps >= self._next_record_timestep:
            self._next_record_timestep = self.model.num_timesteps + self.model._total_timesteps / _HISTORY_LENGTH
            self._record_ring()
        for name, value in self._latest_statistics.items():  # the logger clears its values at each dump
            self.logger.record(f"ring/{name}", value)

    def _on_training_end(self) -> None:
        self._record_ring()

    def _on_step(self) -> bool:
        return True

    def _record_ring(self) -> None:
        head = find_ring(self.model.policy)
        if head is None:
            return
        self._latest_statistics = compute_ring_statistics(head)
        record: dict[str, float | np.ndarray] = {"step": self.model.num_timesteps, **self._latest_statistics}
        if len(head.cell.recurrent_weight) <= _MAX_HISTORY_ACTIONS:
            _, recurrent_weight = head.cell.get_effective_weights()
            record["recurrent"] = recurrent_weight.numpy(force=True)
        self.history.append(record)
