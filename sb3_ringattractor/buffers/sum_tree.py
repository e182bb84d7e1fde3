"""A sum tree, which samples indices in proportion to their priorities in logarithmic time."""

import numpy as np

from sb3_ringattractor.jit import compile_kernel

_ROOT_INDEX = 1


class SumTree:
    """A complete binary tree whose leaves hold priorities, and whose other nodes hold the sum of their two children.

    :param capacity: The number of priorities. Each starts at 0.
    """

    def __init__(self, capacity: int) -> None:
        n_leaves = 1 << (capacity - 1).bit_length()
        # Node i has the children 2i and 2i + 1, so the leaves are the second half. Element 0 is unused.
        self.nodes = np.zeros(2 * n_leaves)

    @property
    def total(self) -> float:
        """The sum of all priorities."""
        return self.nodes[_ROOT_INDEX]

    def get_priorities(self, indices: np.ndarray) -> np.ndarray:
        """Return the priorities at `indices`, with the same shape."""
        return self.nodes[len(self.nodes) // 2 + indices]

    def set_priorities(self, indices: np.ndarray, priorities: np.ndarray) -> None:
        """Replace priorities. If an index is repeated, its last priority applies.

        :param indices: Integers in [0, capacity), shape (n,).
        :param priorities: Non-negative numbers, shape (n,).
        """
        _set_leaves(self.nodes, indices, np.asarray(priorities, dtype=float))

    def find_indices(self, prefix_sums: np.ndarray) -> np.ndarray:
        """Invert the cumulative sum of the priorities. Uniform `prefix_sums` give indices sampled by priority.

        :param prefix_sums: Numbers in [0, total], shape (n,). `total` must be positive.
        :return: For each, the first index whose cumulative priority exceeds it, or else the last with a positive
            priority, shape (n,).
        """
        indices = np.empty(len(prefix_sums), np.int64)
        _find_leaves(self.nodes, prefix_sums, indices)
        return indices


@compile_kernel()
def _set_leaves(nodes: np.ndarray, indices: np.ndarray, priorities: np.ndarray) -> None:
    n_leaves = len(nodes) // 2
    for sample in range(len(indices)):
        node = n_leaves + indices[sample]
        nodes[node] = priorities[sample]
        while node > _ROOT_INDEX:
            node //= 2
            nodes[node] = nodes[2 * node] + nodes[2 * node + 1]


@compile_kernel()
def _find_leaves(nodes: np.ndarray, prefix_sums: np.ndarray, indices: np.ndarray) -> None:
    n_leaves = len(nodes) // 2
    for sample in range(len(prefix_sums)):
        remainder = prefix_sums[sample]
        node = _ROOT_INDEX
        while node < n_leaves:
            left = 2 * node
            right = left + 1
            # The second condition keeps rounding errors from selecting a leaf with priority 0.
            if remainder >= nodes[left] and nodes[right] > 0:
                remainder -= nodes[left]
                node = right
            else:
                node = left
        indices[sample] = node - n_leaves
