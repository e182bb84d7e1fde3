"""The arrays that hold a batch of search trees. In the shapes, B counts trees, N nodes and A actions."""

from typing import NamedTuple

import numpy as np

ROOT_INDEX = 0
UNVISITED = -1


class Tree(NamedTuple):
    """A batch of search trees. Simulation i adds node i to every tree, and node 0 is the root.

    The reward and discount of an edge are stored at its child node.

    :param node_visits: The number of nodes in each node's subtree, itself included, shape (B, N).
    :param node_value_sums: The sum of the returns that were backed up through each node, shape (B, N).
    :param raw_values: The model's value of each node, shape (B, N).
    :param node_rewards: The reward of the edge into each node, shape (B, N).
    :param node_discounts: The discount of the edge into each node, shape (B, N).
    :param parents: The index of each node's parent, shape (B, N).
    :param children_index: The index of each action's child node, or `UNVISITED`, shape (B, N, A).
    :param children_prior_logits: The model's logits minus their maximum, shape (B, N, A).
    :param min_values: The minimum of the root's raw value and of every Q value so far, shape (B,).
    :param max_values: The corresponding maximum, shape (B,).
    """

    node_visits: np.ndarray
    node_value_sums: np.ndarray
    raw_values: np.ndarray
    node_rewards: np.ndarray
    node_discounts: np.ndarray
    parents: np.ndarray
    children_index: np.ndarray
    children_prior_logits: np.ndarray
    min_values: np.ndarray
    max_values: np.ndarray


def allocate_tree(batch_size: int, n_nodes: int, n_actions: int) -> Tree:
    """Return `batch_size` uninitialised trees, each with capacity for `n_nodes` nodes of `n_actions` actions."""
    node_shape = (batch_size, n_nodes)
    edge_shape = (batch_size, n_nodes, n_actions)
    return Tree(
        node_visits=np.empty(node_shape, np.int32),
        node_value_sums=np.empty(node_shape),
        raw_values=np.empty(node_shape, np.float32),
        node_rewards=np.empty(node_shape, np.float32),
        node_discounts=np.empty(node_shape, np.float32),
        parents=np.empty(node_shape, np.int32),
        children_index=np.empty(edge_shape, np.int32),
        children_prior_logits=np.empty(edge_shape, np.float32),
        min_values=np.empty(batch_size),
        max_values=np.empty(batch_size),
    )


def compute_root_values(tree: Tree) -> np.ndarray:
    """Return the mean of each root's raw value and of the returns of all its simulations, shape (B,).

    Weighting Q by the improved policy instead would favour positive errors of the model, and so bias the value upwards.
    """
    return (tree.node_value_sums[:, ROOT_INDEX] / tree.node_visits[:, ROOT_INDEX]).astype(np.float32)
