"""Observation storage that keeps each frame of a stack once."""

import math
from typing import cast

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_obs_shape, is_image_space

from sb3_ringattractor.buffers.frame_kernels import append_frames, gather_images

# The two observations of a transition.
OBS = 0
NEXT_OBS = 1

_CAPACITY_FACTOR = 1 + 1 / 16  # extra capacity for the full stacks that start episodes


class FrameStore:
    """The observations of each environment, as windows into a circular buffer of frames.

    A frame is one channel of an image, or the whole of any other observation. An observation appends only those of
    its frames that are not already the last ones in the buffer. Frames are compared by value, so any stream is stored
    exactly, however it was stacked. The buffer grows if few frames repeat.

    :param space: The space of one observation.
    :param n_rows: The number of transitions per environment.
    :param n_envs: The number of environments.
    """

    def __init__(self, space: spaces.Space, n_rows: int, n_envs: int) -> None:
        self.shape = cast(tuple[int, ...], get_obs_shape(space))
        self.is_image = is_image_space(space)
        self.depth = self.shape[0] if self.is_image else 1  # frames per observation
        frame_size = math.prod(self.shape) // self.depth
        # The circular frame buffer. Frame positions increase without bound, and are taken modulo its capacity.
        self.tape = np.zeros((n_envs, self._get_capacity(n_rows), frame_size), space.dtype)
        self.ends = np.zeros(n_envs, np.int64)  # the position after each environment's last frame
        self.starts = np.zeros((2, n_rows, n_envs), np.int64)  # the first position of each OBS and NEXT_OBS

    def add(
        self, row: int, stored_count: int, obs: np.ndarray, next_obs: np.ndarray, continuation_mask: np.ndarray
    ) -> None:
        """Store one transition of every environment.

        :param row: The index of the transition.
        :param stored_count: The number of rows that already hold transitions.
        :param obs: Shape (n_envs, *shape).
        :param next_obs: Shape (n_envs, *shape).
        :param continuation_mask: Shape (n_envs,). It is cleared where `obs` differs from the previous `next_obs`.
        """
        frames = self._to_frame_bytes(obs)
        next_frames = self._to_frame_bytes(next_obs)
        oldest_row = (row - stored_count) % self.starts.shape[1]
        while not append_frames(
            self.tape.view(np.uint8), self.ends, self.starts, row, oldest_row, frames, next_frames, continuation_mask
        ):
            self._grow(oldest_row, stored_count)

    def get(self, observation_kind: int, rows: np.ndarray, envs: np.ndarray, max_shift: int = 0) -> np.ndarray:
        """Return a batch of observations, shape (batch, *shape).

        :param observation_kind: `OBS` or `NEXT_OBS`.
        :param rows: The row of each transition, shape (batch,).
        :param envs: The environment index of each transition, shape (batch,).
        :param max_shift: Each image is shifted at random by up to this many pixels per axis, repeating its edges.
        """
        starts = self.starts[observation_kind, rows, envs]
        if not self.is_image:
            return self.tape[envs, starts % self.tape.shape[1]].reshape(-1, *self.shape)
        depth, height, width = self.shape
        shifts = np.random.randint(-max_shift, max_shift + 1, (len(rows), 2))
        # The convolutions need channels-last memory, and torch aligns the allocation.
        images = th.empty((len(rows), height, width, depth), dtype=th.uint8).numpy()
        gather_images(self.tape, envs, starts, shifts, images)
        return images.transpose(0, 3, 1, 2)

    def _get_capacity(self, frame_count: float) -> int:
        return int(frame_count * _CAPACITY_FACTOR) + 4 * self.depth

    def _to_frame_bytes(self, observations: np.ndarray) -> np.ndarray:
        """Return `observations` as bytes, shape (n_envs, depth, bytes per frame)."""
        contiguous = np.ascontiguousarray(observations, self.tape.dtype)
        return contiguous.reshape(len(self.ends), self.depth, self.tape.shape[2]).view(np.uint8)

    def _grow(self, oldest_row: int, stored_count: int) -> None:
        """Reallocate the frame buffer for all rows, at the number of frames per row so far."""
        n_envs, capacity, frame_size = self.tape.shape
        used_count = int((self.ends - self.starts[OBS, oldest_row]).max())
        expected_count = used_count / stored_count * self.starts.shape[1]
        tape = np.zeros((n_envs, self._get_capacity(expected_count), frame_size), self.tape.dtype)
        for env_index, end in enumerate(self.ends.tolist()):
            for position in range(max(end - capacity, 0), end):
                tape[env_index, position % tape.shape[1]] = self.tape[env_index, position % capacity]
        self.tape = tape
