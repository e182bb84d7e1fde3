"""A replay buffer with n-step returns and shift augmentation."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.buffers import BaseBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from sb3_ringattractor.buffers.frames import NEXT_OBS, OBS, FrameStore
from sb3_ringattractor.checks import check_count, check_fraction
from sb3_ringattractor.jit import compile_kernel

type Observations = np.ndarray | dict[str, np.ndarray]

_MAPPING_TYPES = (dict, spaces.Dict)  # faster to test than the abstract Mapping


class FrameReplayBuffer(ReplayBuffer):
    """A replay buffer that stores each frame once: 100K Atari steps take 0.75 GB. It also takes vectors and Dicts.

    :param buffer_size: The number of transitions, over all environments.
    :param observation_space: The space of one observation.
    :param action_space: The space of one action.
    :param device: The device of sampled batches.
    :param n_envs: The number of environments.
    :param optimize_memory_usage: SB3 passes it. It has no effect, since no frame is stored twice.
    :param n_steps: The number of rewards in each return. A return stops early at the end of an episode or at the
        newest transition. Truncated episodes bootstrap, and terminated ones do not.
    :param gamma: The discount. It is required for `n_steps` above 1, because SB3 does not pass its own.
    :param max_shift: Shift each sampled image at random by up to this many pixels per axis.
    :param clip_reward: Store the sign of each reward.
    :param terminal_on_life_loss: Store a transition with `info["life_lost"]` as terminal.
    :param handle_timeout_termination: As in SB3: False treats a truncated episode as terminated.
    :param final_n_steps: The final n of a `ReturnSchedule`, which varies `n_steps`. A checkpoint stores both values.
    """

    final_n_steps: int | None = None  # for saved buffers from 0.1.0, which lack the attribute

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        device: th.device | str = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        n_steps: int = 1,
        gamma: float | None = None,
        max_shift: int = 0,
        clip_reward: bool = False,
        terminal_on_life_loss: bool = False,
        handle_timeout_termination: bool = True,
        final_n_steps: int | None = None,
    ) -> None:
        check_count("n_steps", n_steps)
        check_count("max_shift", max_shift, low=0)
        if gamma is None and n_steps > 1:
            raise ValueError(f"n_steps={n_steps} needs the model's gamma in replay_buffer_kwargs: SB3 does not pass it")
        check_fraction(gamma=gamma or 0)
        # SB3 requires a ReplayBuffer subclass, but that constructor would allocate the full observation arrays.
        BaseBuffer.__init__(self, max(buffer_size // n_envs, 1), observation_space, action_space, device, n_envs)
        self.n_steps = n_steps
        self.final_n_steps = final_n_steps
        self.gamma = gamma
        self.max_shift = max_shift
        self.clip_reward = clip_reward
        self.terminal_on_life_loss = terminal_on_life_loss
        self.optimize_memory_usage = False
        self.handle_timeout_termination = handle_timeout_termination
        self.reset()

    def reset(self) -> None:
        """Discard all transitions."""
        super().reset()
        shape = (self.buffer_size, self.n_envs)
        self.stores = {key: FrameStore(space, *shape) for key, space in _to_mapping(self.observation_space).items()}
        self.actions = np.zeros((*shape, self.action_dim), self._maybe_cast_dtype(self.action_space.dtype))
        self.rewards = np.zeros(shape, np.float32)
        self.terminals = np.zeros(shape, bool)
        self.has_successor = np.zeros(shape, bool)  # whether the next row continues the same episode
        self._episode_goes_on = np.zeros(self.n_envs, bool)  # the episode continuation mask of the newest row

    @property
    def nbytes(self) -> int:
        """The number of bytes allocated for transitions."""
        arrays = [self.actions, self.rewards, self.terminals, self.has_successor]
        for store in self.stores.values():
            arrays += [store.tape, store.starts]
        return sum(array.nbytes for array in arrays)

    def add(
        self,
        obs: Observations,
        next_obs: Observations,
        action: np.ndarray,
        reward: np.ndarray,
        done: np.ndarray,
        infos: list[dict[str, object]],
    ) -> None:
        """Store one transition of every environment. Each argument has `n_envs` entries, as in SB3."""
        row = self.pos
        stored_count = self.buffer_size if self.full else row
        continuation_mask = self._episode_goes_on
        obs_by_key = _to_mapping(obs)
        next_obs_by_key = _to_mapping(next_obs)
        # A second call of learn() resets the environment with no done flag. The stores detect that from obs.
        for key, store in self.stores.items():
            store.add(row, stored_count, obs_by_key[key], next_obs_by_key[key], continuation_mask)
        self.actions[row] = action.reshape(self.n_envs, self.action_dim)
        self.rewards[row] = np.sign(reward) if self.clip_reward else reward

        self.terminals[row] = done
        has_episode_end = _link_rows(self.has_successor, self.terminals, row, continuation_mask)
        if has_episode_end and self.handle_timeout_termination:
            for env_index in self.terminals[row].nonzero()[0].tolist():
                self.terminals[row, env_index] = not infos[env_index].get("TimeLimit.truncated", False)
        if self.terminal_on_life_loss:
            for env_index, info in enumerate(infos):
                if info.get("life_lost", False):
                    self.terminals[row, env_index] = True
                    continuation_mask[env_index] = False

        self.pos = (row + 1) % self.buffer_size
        self.full = self.full or self.pos == 0

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> Any:
        """Sample `batch_size` transitions uniformly, normalised by `env` if it is given.

        :return: `ReplayBufferSamples`, or `DictReplayBufferSamples` for Dict observations.
        """
        if self.size() == 0:
            raise ValueError("The replay buffer is empty")
        return self._get_samples(np.random.randint(self.size() * self.n_envs, size=batch_size), env)

    def _get_samples(self, batch_inds: np.ndarray, env: VecNormalize | None = None) -> Any:
        """Return the transitions at the flat indices row · n_envs + environment index."""
        rows, envs = np.divmod(batch_inds, self.n_envs)
        rewards = np.zeros((len(rows), self.n_steps), np.float32)
        step_counts = np.empty_like(rows)
        _gather_n_step_rewards(self.rewards, self.has_successor, rows, envs, rewards, step_counts)
        last_rows = (rows + step_counts - 1) % self.buffer_size
        discount_powers = (1.0 if self.gamma is None else self.gamma) ** np.arange(self.n_steps + 1)
        n_step_returns = self._normalize_reward(rewards, env) @ discount_powers[:-1]
        # One array, so that there is one transfer to the device.
        columns = np.array([self.terminals[last_rows, envs], n_step_returns, discount_powers[step_counts]], np.float32)
        dones, returns, discounts = self.to_torch(columns[..., None], copy=False)
        samples_class = ReplayBufferSamples if None in self.stores else DictReplayBufferSamples
        return samples_class(
            observations=self._get_observations(OBS, rows, envs, env),
            actions=self.to_torch(self.actions[rows, envs], copy=False),
            next_observations=self._get_observations(NEXT_OBS, last_rows, envs, env),
            dones=dones,
            rewards=returns,
            discounts=None if self.gamma is None else discounts,
        )

    def _get_observations(
        self, observation_kind: int, rows: np.ndarray, envs: np.ndarray, env: VecNormalize | None
    ) -> Any:
        """Return the observations of kind `OBS` or `NEXT_OBS` as a tensor, or as a dict of tensors."""
        arrays = {key: store.get(observation_kind, rows, envs, self.max_shift) for key, store in self.stores.items()}
        batch: Any = arrays.get(None, arrays)
        if env is not None and env.norm_obs:
            batch = env.normalize_obs(batch)
        tensors = {key: self.to_torch(array, copy=False) for key, array in _to_mapping(batch).items()}
        return tensors.get(None, tensors)


def _to_mapping(value: object) -> Mapping[Any, Any]:
    """Return a Dict space or observation unchanged, and any other value under the key None."""
    return value if isinstance(value, _MAPPING_TYPES) else {None: value}


@compile_kernel()
def _link_rows(has_successor: np.ndarray, dones: np.ndarray, row: int, continuation_mask: np.ndarray) -> bool:
    """Make `row` the newest row, and return whether any of its transitions ends an episode.

    :param has_successor: Shape (n_rows, n_envs).
    :param dones: Shape (n_rows, n_envs).
    :param row: The index of the new transitions.
    :param continuation_mask: Whether `row` continues the previous row's episode, shape (n_envs,). It receives whether
        the next row can continue this one's.
    """
    has_episode_end = False
    for env in range(len(continuation_mask)):
        has_successor[row - 1, env] = continuation_mask[env]
        has_successor[row, env] = False
        continuation_mask[env] = not dones[row, env]
        has_episode_end |= dones[row, env]
    return has_episode_end


@compile_kernel()
def _gather_n_step_rewards(
    rewards: np.ndarray,
    has_successor: np.ndarray,
    rows: np.ndarray,
    envs: np.ndarray,
    out_rewards: np.ndarray,
    out_step_counts: np.ndarray,
) -> None:
    """Copy up to n consecutive rewards from each start, stopping at a transition without a successor.

    :param rewards: Shape (n_rows, n_envs).
    :param has_successor: Shape (n_rows, n_envs).
    :param rows: The first row of each sample, shape (batch,).
    :param envs: The environment index of each sample, shape (batch,).
    :param out_rewards: Zeros that receive the rewards, shape (batch, n).
    :param out_step_counts: Receives the number of rewards of each sample, shape (batch,).
    """
    batch_size, n_steps = out_rewards.shape
    for sample in range(batch_size):
        for step in range(n_steps):
            row = (rows[sample] + step) % rewards.shape[0]
            out_rewards[sample, step] = rewards[row, envs[sample]]
            out_step_counts[sample] = step + 1
            if not has_successor[row, envs[sample]]:
                break
