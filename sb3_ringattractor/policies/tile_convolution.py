"""A convolution that multiplies each distinct tile of a batch of images by the kernel only once.

A kernel twice the size of its stride covers 2×2 tiles of stride × stride pixels. An output is therefore the sum of
four responses, each of one tile to one quadrant of the kernel. In rendered images, such as Atari's, most tiles repeat.
"""

import math
from typing import Any, cast

import numpy as np
import torch as th
from torch import nn

from sb3_ringattractor.tensors import can_use_numpy

_TILE_SIZE = 4
_LAYER_GEOMETRY = ((8, 8), (4, 4), (0, 0))  # kernel size, stride and padding

# Beyond these two limits, torch's convolution is faster on one thread.
_MIN_TILE_COUNT = 10_000  # 23 Atari observations
_MAX_DISTINCT_FRACTION = 0.4
# An estimate: the tiles are indexed on one thread, whereas torch's convolution uses all of them.
_MAX_THREAD_COUNT = 4


def convolve_tiles(images: th.Tensor, kernel: th.Tensor, layer: nn.Conv2d) -> th.Tensor | None:
    """Apply `layer` in float32, with `kernel` as its weight. Return None where this method is slower or does not apply.

    :param images: Shape (batch, channels, height, width). The method applies to uint8 on the CPU.
    :param kernel: Shape (filters, channels, kernel height, kernel width).
    :param layer: The method applies to the Nature CNN's first layer: an 8×8 kernel, a stride of 4 and no padding.
    :return: In channels-last memory, shape (batch, filters, height // 4 - 1, width // 4 - 1).
    """
    if images.dtype != th.uint8 or (layer.kernel_size, layer.stride, layer.padding) != _LAYER_GEOMETRY:
        return None
    if not can_use_numpy(kernel.detach()) or th.get_num_threads() > _MAX_THREAD_COUNT:
        return None
    batch_size, channel_count, height, width = images.shape
    grid_shape = (batch_size, height // _TILE_SIZE, width // _TILE_SIZE)
    if math.prod(grid_shape) < _MIN_TILE_COUNT or (distinct := _find_distinct_tiles(images, grid_shape)) is None:
        return None
    tiles, tile_indices = distinct
    filter_count = len(kernel)
    quadrants = kernel.reshape(filter_count, channel_count, 2, _TILE_SIZE, 2, _TILE_SIZE)
    # Rows are (y, x, channel) within a tile, and columns are (quadrant, filter).
    weight = quadrants.permute(3, 5, 1, 2, 4, 0).reshape(-1, 4 * filter_count)
    quadrant_bias = cast(th.Tensor, layer.bias).repeat(4) / 4
    responses = th.addmm(quadrant_bias, tiles.float(), weight)
    return _SumResponses.apply(responses.view(-1, 4, filter_count), tile_indices)


def _find_distinct_tiles(images: th.Tensor, grid_shape: tuple[int, int, int]) -> tuple[th.Tensor, np.ndarray] | None:
    """Return the distinct tiles, and the index of each tile among them. Return None if too few tiles repeat."""
    from sb3_ringattractor.policies.tile_kernels import index_tiles  # numba is slow to import

    batch_size, row_count, column_count = grid_shape
    cropped = images[:, :, : row_count * _TILE_SIZE, : column_count * _TILE_SIZE]
    pixels = cropped.permute(0, 2, 3, 1).contiguous().numpy()
    word_dtype = np.uint32 if images.shape[1] % 2 else np.uint64  # the widest that divides one line of a tile
    words = pixels.reshape(batch_size * row_count, _TILE_SIZE, column_count, -1).view(word_dtype)
    row_offsets, line_offsets, column_offsets, word_offsets = (
        np.arange(size, dtype=np.uint64) * (stride // words.itemsize)
        for size, stride in zip(words.shape, words.strides, strict=True)
    )
    starts = np.add.outer(row_offsets, column_offsets).ravel()
    offsets = np.add.outer(line_offsets, word_offsets).ravel()
    capacity = int(len(starts) * _MAX_DISTINCT_FRACTION)
    tiles = np.empty((capacity, len(offsets)), word_dtype)
    tile_indices = np.empty(len(starts), np.uint32)
    slots = np.zeros(2 << capacity.bit_length(), np.uint32)
    distinct_count = index_tiles(words.ravel(), starts, offsets, tiles, tile_indices, slots)
    if distinct_count == capacity:
        return None
    return th.from_numpy(tiles[:distinct_count].view(np.uint8)), tile_indices.reshape(grid_shape)


class _SumResponses(th.autograd.Function):
    """Sums the four responses of each output. The shapes are those of `gather_responses`."""

    @staticmethod
    def forward(ctx: Any, responses: th.Tensor, tile_indices: np.ndarray) -> th.Tensor:
        from sb3_ringattractor.policies.tile_kernels import gather_responses

        ctx.tile_indices = tile_indices
        ctx.responses_shape = responses.shape
        batch_size, row_count, column_count = tile_indices.shape
        shape = (batch_size, responses.shape[-1], row_count - 1, column_count - 1)
        outputs = th.empty(shape, dtype=responses.dtype, memory_format=th.channels_last)
        gather_responses(responses.detach().numpy(), tile_indices, outputs.permute(0, 2, 3, 1).numpy())
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: th.Tensor) -> tuple[th.Tensor, None]:
        from sb3_ringattractor.policies.tile_kernels import scatter_gradients

        output_gradients = gradients[0].permute(0, 2, 3, 1).contiguous()
        response_gradients = output_gradients.new_zeros(ctx.responses_shape)
        if can_use_numpy(output_gradients):
            scatter_gradients(response_gradients.numpy(), ctx.tile_indices, output_gradients.detach().numpy())
            return response_gradients, None
        # For second derivatives, as in TRPO.
        tile_windows = th.from_numpy(ctx.tile_indices).long().unfold(1, 2, 1).unfold(2, 2, 1).reshape(-1, 4)
        rows = output_gradients.reshape(len(tile_windows), -1)
        quadrant_gradients = [response_gradients[:, 0].index_add(0, indices, rows) for indices in tile_windows.T]
        return th.stack(quadrant_gradients, dim=1), None
