"""The numba kernels of `FrameStore`."""

import numpy as np

from sb3_ringattractor.jit import compile_kernel


@compile_kernel()
def append_frames(
    tape: np.ndarray,
    ends: np.ndarray,
    starts: np.ndarray,
    row: int,
    oldest_row: int,
    frames: np.ndarray,
    next_frames: np.ndarray,
    continuation_mask: np.ndarray,
) -> bool:
    """Append the new frames of one transition per environment.

    :param tape: The circular frame buffers as bytes, shape (n_envs, capacity, frame_size).
    :param ends: The position after each environment's last frame, shape (n_envs,).
    :param starts: The first position of each observation and next observation, shape (2, n_rows, n_envs).
    :param row: The index of the transition.
    :param oldest_row: The oldest row whose frames must not be overwritten.
    :param frames: The observations as bytes, shape (n_envs, depth, frame_size).
    :param next_frames: The next observations, in the same form.
    :param continuation_mask: Shape (n_envs,). It is cleared where the observation has a new frame.
    :return: False, with nothing changed, if the capacity may be too small.
    """
    n_envs, depth, frame_size = frames.shape
    capacity = tape.shape[1]
    for env in range(n_envs):
        if ends[env] - starts[0, oldest_row, env] + 2 * depth > capacity:
            return False
    for env in range(n_envs):
        for observation_kind in range(2):
            source = next_frames if observation_kind else frames
            end = ends[env]
            overlap = depth if depth < end else end
            frame_index = 0
            # Find the longest prefix of the observation that is a suffix of the buffer.
            while frame_index < overlap:
                position = (end - overlap + frame_index) % capacity
                difference = np.uint8(0)
                # The loop vectorises because it has no early exit. The cast stops numba from widening to 64 bits.
                for byte in range(frame_size):
                    difference = np.uint8(difference | source[env, frame_index, byte] ^ tape[env, position, byte])
                if difference:
                    overlap -= 1
                    frame_index = 0
                else:
                    frame_index += 1
            for frame_index in range(overlap, depth):
                position = (end - overlap + frame_index) % capacity
                for byte in range(frame_size):
                    tape[env, position, byte] = source[env, frame_index, byte]
            starts[observation_kind, row, env] = end - overlap
            ends[env] = end - overlap + depth
            if observation_kind == 0 and overlap < depth:
                continuation_mask[env] = False
    return True


@compile_kernel()
def gather_images(tape: np.ndarray, envs: np.ndarray, starts: np.ndarray, shifts: np.ndarray, out: np.ndarray) -> None:
    """Interleave the frames of each observation, and shift the result.

    :param tape: The circular frame buffers, shape (n_envs, capacity, height · width).
    :param envs: The environment index of each observation, shape (batch,).
    :param starts: The position of each observation's first frame, shape (batch,).
    :param shifts: The (dy, dx) of each observation, shape (batch, 2).
    :param out: Receives the images, shape (batch, height, width, depth).
    """
    batch_size, height, width, depth = out.shape
    capacity = tape.shape[1]
    pixels = np.empty(height * width * depth, np.uint8)
    for sample in range(batch_size):
        frames = tape[envs[sample]]
        start = starts[sample]
        if depth == 4:  # a constant stride lets the loop vectorise, which is several times faster
            first = frames[start % capacity]
            second = frames[(start + 1) % capacity]
            third = frames[(start + 2) % capacity]
            fourth = frames[(start + 3) % capacity]
            for pixel in range(height * width):
                pixels[4 * pixel] = first[pixel]
                pixels[4 * pixel + 1] = second[pixel]
                pixels[4 * pixel + 2] = third[pixel]
                pixels[4 * pixel + 3] = fourth[pixel]
        else:
            for channel in range(depth):
                frame = frames[(start + channel) % capacity]
                for pixel in range(height * width):
                    pixels[np.uint64(depth * pixel + channel)] = frame[pixel]  # unsigned: no negative-index check
        _shift_image(pixels.reshape(height, -1), out[sample].reshape(height, -1), shifts[sample], depth)


@compile_kernel()
def _shift_image(image: np.ndarray, out: np.ndarray, shift: np.ndarray, depth: int) -> None:
    """Set out[y, x] = image[y + dy, x + dx], clamped to the edges, on rows of `depth` interleaved channels."""
    height, row_size = image.shape
    offset = min(max(shift[1] * depth, depth - row_size), row_size - depth)
    left = max(-offset, 0)
    right = row_size - max(offset, 0)
    for y in range(height):
        source = image[min(max(y + shift[0], 0), height - 1)]
        target = out[y]
        inner_source = source[left + offset : right + offset]
        inner_target = target[left:right]
        for index in range(len(inner_target)):
            inner_target[index] = inner_source[index]
        for index in range(left - 1, -1, -1):
            target[index] = target[index + depth]
        for index in range(right, row_size):
            target[index] = target[index - depth]
