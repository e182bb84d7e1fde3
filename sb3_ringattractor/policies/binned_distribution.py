"""The action distribution of an actor-critic policy with one ring for each action dimension."""

import numpy as np
import torch as th
from stable_baselines3.common.distributions import MultiCategoricalDistribution

from sb3_ringattractor.policies.action_bins import ActionBins


class BinnedDistribution(MultiCategoricalDistribution):
    """Independent categorical distributions over the bins of each action dimension.

    Its samples are actions of the environment, not bin indices, so that SB3's rollout buffer needs no conversion.

    :param bins: The bins of the action space.
    """

    def __init__(self, bins: ActionBins) -> None:
        super().__init__(bins.bin_counts.tolist())
        self.bins = bins

    def log_prob(self, actions: th.Tensor) -> th.Tensor:
        """Return the log probability of the bins nearest to a batch of `actions`, shape (batch,)."""
        positions = self.bins.to_positions(actions.numpy(force=True))
        indices = np.rint(positions).astype(np.int64) % self.bins.bin_counts
        return super().log_prob(th.as_tensor(indices, device=actions.device))

    def sample(self) -> th.Tensor:
        """Return a random action for each row of the batch, shape (batch, n_dimensions)."""
        return self._to_actions(super().sample())

    def mode(self) -> th.Tensor:
        """Return the most probable action for each row of the batch, shape (batch, n_dimensions)."""
        return self._to_actions(super().mode())

    def _to_actions(self, indices: th.Tensor) -> th.Tensor:
        actions = self.bins.to_actions(indices.numpy(force=True))
        # MPS has no float64.
        dtype = th.float32 if self.bins.is_continuous else None
        return th.as_tensor(actions, dtype=dtype, device=indices.device).flatten(1)
