"""The numba kernels of `convolve_with_sparse_gradient`. Unsigned indices omit numba's test for negative ones."""

from typing import NamedTuple

import numpy as np

from sb3_ringattractor.jit import compile_kernel
from sb3_ringattractor.policies.simd import load_block, multiply_add, store_block


class Patches(NamedTuple):
    """Equally shaped subsets of each sample's elements. A patch consists of blocks of `BLOCK_SIZE` contiguous elements.

    :param values: Shape (batch, elements), or (1, elements) if all samples share them.
    :param starts: The index of each patch's first element.
    :param block_offsets: The distance from a patch's first element to that of each of its blocks.
    """

    values: np.ndarray
    starts: np.ndarray
    block_offsets: np.ndarray


class _SparseRows(NamedTuple):
    """A matrix in compressed sparse row format, with the start of a source patch in place of each column index."""

    coefficients: np.ndarray
    source_starts: np.ndarray
    row_bounds: np.ndarray


@compile_kernel()
def accumulate_patches(targets: Patches, sources: Patches, coefficients: np.ndarray) -> None:
    """For each sample b, add Σⱼ coefficients[b, i, j] · (source patch j) to target patch i. Zero terms cost little.

    :param targets: The patches to add to. They may overlap.
    :param sources: The patches to read, with as many blocks as the targets.
    :param coefficients: Shape (batch, target patches, source patches).
    """
    batch_size, target_count, source_count = coefficients.shape
    capacity = target_count * source_count
    rows = _SparseRows(
        np.empty(capacity, np.float32), np.empty(capacity, np.uint64), np.zeros(target_count + 1, np.uint64)
    )
    block_count = len(targets.block_offsets)
    for sample in range(batch_size):
        _compress_rows(coefficients[sample], sources.starts, rows)
        # Two blocks give enough independent sums to hide the latency of an addition. An odd last block is paired with
        # itself, and then stored twice with the same value.
        for first_block in range(0, block_count, 2):
            _accumulate_blocks(targets, sources, rows, sample, first_block, min(first_block + 1, block_count - 1))


@compile_kernel()
def _compress_rows(matrix: np.ndarray, source_starts: np.ndarray, rows: _SparseRows) -> None:
    """Write the nonzero elements of `matrix` to `rows`."""
    nonzero_count = np.uint64(0)
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            coefficient = matrix[row, column]
            rows.coefficients[nonzero_count] = coefficient
            rows.source_starts[nonzero_count] = source_starts[column]
            nonzero_count += np.uint64(coefficient != 0)  # a branch here would be unpredictable
        rows.row_bounds[row + 1] = nonzero_count


@compile_kernel()
def _accumulate_blocks(
    targets: Patches, sources: Patches, rows: _SparseRows, sample: int, first_block: int, second_block: int
) -> None:
    """Update two blocks of each target patch of one sample."""
    target_values = targets.values[sample % len(targets.values)]
    source_values = sources.values[sample % len(sources.values)]
    first_source_offset = sources.block_offsets[first_block]
    second_source_offset = sources.block_offsets[second_block]
    for target in range(len(targets.starts)):
        first_target_start = targets.starts[target] + targets.block_offsets[first_block]
        second_target_start = targets.starts[target] + targets.block_offsets[second_block]
        first_sum = load_block(target_values, first_target_start)
        second_sum = load_block(target_values, second_target_start)
        for term in range(rows.row_bounds[target], rows.row_bounds[target + 1]):
            coefficient = rows.coefficients[term]
            start = rows.source_starts[term]
            first_sum = multiply_add(coefficient, load_block(source_values, start + first_source_offset), first_sum)
            second_sum = multiply_add(coefficient, load_block(source_values, start + second_source_offset), second_sum)
        store_block(target_values, first_target_start, first_sum)
        store_block(target_values, second_target_start, second_sum)
