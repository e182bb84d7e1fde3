"""Prioritised replay of short sequences, with the latest search targets of each step."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.common.vec_env import VecNormalize

from sb3_ringattractor.buffers.frames import NEXT_OBS, OBS
from sb3_ringattractor.buffers.replay import FrameReplayBuffer
from sb3_ringattractor.buffers.sum_tree import SumTree

_MAX_PRIORITY_DECAY = 0.99  # per update, so that the priority of new steps follows the recent errors


class SequenceBatch(NamedTuple):
    """The buffer indices of B sequences of T steps. A sequence ends early with its episode or at the newest step.

    :param rows: The buffer row of each step, shape (T, B). After a sequence ends, its last row is repeated.
    :param envs: The environment index of each sequence, shape (B,).
    :param step_mask: False after the sequence ends, shape (T, B).
    :param terminal_mask: True at a terminal step and at every later index, shape (T, B).
    :param probabilities: The sampling probability of each sequence, shape (B,).
    """

    rows: np.ndarray
    envs: np.ndarray
    step_mask: np.ndarray
    terminal_mask: np.ndarray
    probabilities: np.ndarray


class SequenceReplayBuffer(FrameReplayBuffer):
    """A `FrameReplayBuffer` that also stores each step's priority, search policy and next state's search value.

    It takes the arguments of `FrameReplayBuffer`. In the shapes, T is the sequence length and B the batch size.
    """

    action_space: spaces.Discrete

    def reset(self) -> None:
        """Remove all steps."""
        super().reset()
        self.policies = np.zeros((*self.rewards.shape, self.action_space.n), np.float32)
        self.next_values = np.zeros_like(self.rewards)
        self._priorities = SumTree(self.rewards.size)
        self._max_priority = 1.0

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Release 0.1.0 stored the nodes of the sum tree as a plain array.
        if "_tree" in state:
            state["_priorities"] = SumTree(state["rewards"].size)
            state["_priorities"].nodes = state.pop("_tree")
            state["_max_priority"] = state.pop("_top_priority")
        vars(self).update(state)

    def add_search_targets(self, policies: np.ndarray, values: np.ndarray) -> None:
        """Store the search results for the observations of the last `add`, and give those steps the maximum priority.

        :param policies: Shape (n_envs, n_actions).
        :param values: Shape (n_envs,).
        """
        row = (self.pos - 1) % self.buffer_size
        self.policies[row] = policies
        self.next_values[row] = values  # an approximation until the next state is searched
        np.copyto(self.next_values[row - 1], values, where=self.has_successor[row - 1])
        indices = row * self.n_envs + np.arange(self.n_envs)
        self._priorities.set_priorities(indices, np.full(self.n_envs, self._max_priority))

    def update_search_targets(self, batch: SequenceBatch, policies: np.ndarray, values: np.ndarray) -> None:
        """Replace the search results of the first `n_states` states in the first `n_sequences` sequences of `batch`.

        :param batch: The sampled sequences.
        :param policies: Shape (n_states, n_sequences, n_actions).
        :param values: Shape (n_states, n_sequences).
        """
        n_states, n_sequences = values.shape
        rows = batch.rows[:n_states, :n_sequences]
        step_mask = batch.step_mask[:n_states, :n_sequences]
        envs = np.broadcast_to(batch.envs[:n_sequences], rows.shape)
        self.policies[rows[step_mask], envs[step_mask]] = policies[step_mask]
        # The value of a state is stored at the step that leads to it.
        predecessor_rows = np.vstack([rows[0] - 1, rows[:-1]])
        predecessor_mask = np.vstack([self.has_successor[predecessor_rows[0], envs[0]], step_mask[:-1]])
        self.next_values[predecessor_rows[predecessor_mask], envs[predecessor_mask]] = values[predecessor_mask]

    def set_priorities(self, batch: SequenceBatch, priorities: np.ndarray) -> None:
        """Assign `priorities`, shape (B,), to the first step of each sequence in `batch`."""
        self._max_priority = max(_MAX_PRIORITY_DECAY * self._max_priority, float(priorities.max()))
        self._priorities.set_priorities(batch.rows[0] * self.n_envs + batch.envs, priorities)

    def sample_sequences(self, batch_size: int, length: int) -> SequenceBatch:
        """Sample sequences in proportion to the priority of their first step, with NumPy's global generator.

        :param batch_size: The number of sequences B.
        :param length: The maximum number of steps T in each.
        :return: The indices of the sequences, for this buffer's other methods.
        """
        total_priority = self._priorities.total
        if total_priority == 0:
            raise ValueError("The replay buffer is empty")
        indices = self._priorities.find_indices(np.random.random(batch_size) * total_priority)
        first_rows, envs = np.divmod(indices, self.n_envs)
        consecutive_rows = (first_rows + np.arange(length)[:, None]) % self.buffer_size
        step_mask = np.ones((length, batch_size), bool)
        step_mask[1:] = np.logical_and.accumulate(self.has_successor[consecutive_rows[:-1], envs])
        offsets = step_mask.cumsum(axis=0) - 1
        rows = (first_rows + offsets) % self.buffer_size
        probabilities = self._priorities.get_priorities(indices) / total_priority
        return SequenceBatch(rows, envs, step_mask, self.terminals[rows, envs], probabilities)

    def get_first_observations(self, batch: SequenceBatch, env: VecNormalize | None) -> PyTorchObs:
        """Return the observation at the start of each sequence, shape (B, ...), normalised by `env` if it is given."""
        return self._get_observations(OBS, batch.rows[0], batch.envs, env)

    def get_next_observations(self, batch: SequenceBatch, n_steps: int, env: VecNormalize | None) -> PyTorchObs:
        """Return the observations after each of the first `n_steps` steps, time first, shape (n_steps · B, ...)."""
        return self._get_observations(NEXT_OBS, batch.rows[:n_steps].ravel(), np.tile(batch.envs, n_steps), env)

    def get_rewards(self, batch: SequenceBatch, env: VecNormalize | None) -> np.ndarray:
        """Return the rewards, shape (T, B), normalised by `env` if it is given. They are 0 after a sequence ends."""
        return np.where(batch.step_mask, self._normalize_reward(self.rewards[batch.rows, batch.envs], env), 0)

    def get_next_values(self, batch: SequenceBatch) -> np.ndarray:
        """Return the search value of the state after each step, shape (T, B). That of a terminal state is 0."""
        return np.where(batch.terminal_mask, 0, self.next_values[batch.rows, batch.envs])

    def get_sample_ages(self, batch: SequenceBatch) -> np.ndarray:
        """Return the number of steps, over all environments, that were added after each first step, shape (B,)."""
        return (self.pos - 1 - batch.rows[0]) % self.buffer_size * self.n_envs
