"""ε-greedy exploration in each action dimension, with random bumps that can persist and drift."""

import numpy as np

from sb3_ringattractor.policies.action_bins import ActionBins

_DRIFT_PER_STEP = 0.1  # a standard deviation, as a fraction of the dimension's range


class BumpExploration:
    """Replaces the greedy position of some action dimensions with that of a random bump.

    At each step, each dimension of each environment keeps its state with probability `persistence`, and its bump then
    takes a Gaussian step along the ring or arc. Otherwise it explores with probability ε, from a uniform position. The
    fraction of exploratory steps is therefore ε for any `persistence`. This is temporally extended ε-greedy (Dabney et
    al. 2021) with geometric durations.

    :param bins: The bins of the action space.
    :param n_envs: The number of environments.
    """

    def __init__(self, bins: ActionBins, n_envs: int) -> None:
        self.bins = bins
        shape = (n_envs, len(bins.bin_counts))
        self.is_exploring = np.zeros(shape, bool)
        self.positions = np.zeros(shape)

    def perturb_positions(self, greedy_positions: np.ndarray, epsilon: float, persistence: float) -> np.ndarray:
        """Advance by one step.

        :param greedy_positions: Shape (n_envs, n_dimensions).
        :param epsilon: The probability that a dimension explores when its state is resampled.
        :param persistence: The probability that a dimension keeps its state. 0 is plain ε-greedy.
        :return: The positions to act on, shape (n_envs, n_dimensions).
        """
        is_kept = np.random.random(self.positions.shape) < persistence
        drift = np.random.normal(0, _DRIFT_PER_STEP, self.positions.shape) * self.bins.bin_counts
        drifted_positions = self.bins.limit_positions(self.positions + drift)
        self.positions = np.where(is_kept, drifted_positions, sample_positions(self.bins, len(self.positions)))
        self.is_exploring = np.where(is_kept, self.is_exploring, np.random.random(is_kept.shape) < epsilon)
        return np.where(self.is_exploring, self.positions, greedy_positions)


def sample_positions(bins: ActionBins, batch_size: int) -> np.ndarray:
    """Return positions, shape (batch_size, n_dimensions), whose nearest bins are uniformly distributed."""
    return np.random.random((batch_size, len(bins.bin_counts))) * bins.bin_counts - 0.5
