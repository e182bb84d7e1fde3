"""The numba kernels of `convolve_tiles`. Indices are unsigned, which omits numba's test for negative ones."""

import numpy as np

from sb3_ringattractor.jit import compile_kernel

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ divided by the golden ratio
_HASH_SHIFT = np.uint64(32)


@compile_kernel()
def index_tiles(
    words: np.ndarray,
    starts: np.ndarray,
    offsets: np.ndarray,
    tiles: np.ndarray,
    tile_indices: np.ndarray,
    slots: np.ndarray,
) -> int:
    """Copy each distinct tile of a batch of images to `tiles`. Tiles are compared by value.

    :param words: The pixels of the batch, viewed as a flat array of unsigned integers.
    :param starts: The index in `words` of each tile's first word.
    :param offsets: The offset of each word of a tile from its first.
    :param tiles: Receives the distinct tiles, shape (capacity, len(offsets)).
    :param tile_indices: Receives the index in `tiles` of each tile, shape (len(starts),).
    :param slots: A hash table of zeros, whose length is a power of 2 above the capacity. It receives 1 + the index
        of each distinct tile.
    :return: The number of distinct tiles. If it equals the capacity, the outputs are incomplete.
    """
    slot_mask = np.uint64(len(slots) - 1)
    distinct_count = 0
    for tile in range(len(starts)):
        start = starts[tile]
        digest = np.uint64(0)
        for word in range(len(offsets)):
            digest = (digest ^ (digest >> _HASH_SHIFT) ^ words[start + offsets[word]]) * _HASH_MULTIPLIER
        slot = (digest >> _HASH_SHIFT) & slot_mask
        while slots[slot]:
            candidate = np.uint32(slots[slot] - 1)
            difference = np.uint64(0)
            for word in range(len(offsets)):
                difference |= tiles[candidate, word] ^ words[start + offsets[word]]
            if not difference:
                break
            slot = (slot + np.uint64(1)) & slot_mask
        if not slots[slot]:
            for word in range(len(offsets)):
                tiles[distinct_count, word] = words[start + offsets[word]]
            distinct_count += 1
            slots[slot] = distinct_count
            if distinct_count == len(tiles):
                break
        tile_indices[tile] = slots[slot] - 1
    return distinct_count


@compile_kernel()
def gather_responses(responses: np.ndarray, tile_indices: np.ndarray, outputs: np.ndarray) -> None:
    """Set each output to the sum of the responses of its 2×2 tiles, each to its own quadrant of the kernel.

    :param responses: Shape (distinct tiles, 4 quadrants, filters).
    :param tile_indices: Shape (batch, height + 1, width + 1).
    :param outputs: Shape (batch, height, width, filters).
    """
    for sample, row, column in np.ndindex(outputs.shape[:3]):
        top_left, top_right = tile_indices[sample, row, column], tile_indices[sample, row, column + 1]
        bottom_left, bottom_right = tile_indices[sample, row + 1, column], tile_indices[sample, row + 1, column + 1]
        for channel in range(outputs.shape[3]):
            top = responses[top_left, 0, channel] + responses[top_right, 1, channel]
            bottom = responses[bottom_left, 2, channel] + responses[bottom_right, 3, channel]
            outputs[sample, row, column, channel] = top + bottom


@compile_kernel()
def scatter_gradients(response_gradients: np.ndarray, tile_indices: np.ndarray, output_gradients: np.ndarray) -> None:
    """Add each output's gradient to its four responses. The shapes are those of `gather_responses`."""
    for sample, row, column in np.ndindex(output_gradients.shape[:3]):
        for quadrant in range(4):
            tile = tile_indices[sample, row + quadrant // 2, column + quadrant % 2]
            for channel in range(output_gradients.shape[3]):
                response_gradients[tile, quadrant, channel] += output_gradients[sample, row, column, channel]
