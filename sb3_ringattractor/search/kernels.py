"""The compiled loops of Gumbel search (Danihelka et al. 2022). In the shapes, B counts trees and A actions.

`row` is the index of a tree in the batch. No kernel allocates, so `_nrt=False` turns off numba's reference counting,
which would otherwise touch every array of the `Tree` in each call of a helper.
"""

import math

import numpy as np

from sb3_ringattractor.jit import compile_kernel
from sb3_ringattractor.search.tree import ROOT_INDEX, UNVISITED, Tree
from sb3_ringattractor.softmax import softmax

_MIN_VALUE_RANGE = 0.01  # limits the amplification of small differences in Q
_MIN_LOGIT = -1e30  # replaces minus infinity, which fastmath does not support
_MIN_PRIOR = 1e-20


@compile_kernel(fastmath=True, forceinline=True, _nrt=False)
def _compute_q_value(tree: Tree, row: int, child: int) -> float:
    """Return r + γ·V for the edge into node `child`, where V is the mean return of that node."""
    mean_value = tree.node_value_sums[row, child] / tree.node_visits[row, child]
    return tree.node_rewards[row, child] + tree.node_discounts[row, child] * mean_value


@compile_kernel(fastmath=True, forceinline=True, _nrt=False)
def _get_action_visits(tree: Tree, row: int, node: int | np.int64, action: int) -> int:
    child = tree.children_index[row, node, action]
    return 0 if child == UNVISITED else tree.node_visits[row, child]


@compile_kernel(fastmath=True, forceinline=True, _nrt=False)
def _find_argmax(scores: np.ndarray) -> int:
    """Return `scores.argmax()`, which takes numba much longer to compile."""
    best_index = 0
    for index in range(len(scores)):
        if scores[index] > scores[best_index]:
            best_index = index
    return best_index


@compile_kernel(fastmath=True, forceinline=True, _nrt=False)
def _compute_improved_logits(
    tree: Tree, row: int, node: int | np.int64, c_visit: float, c_scale: float, out: np.ndarray
) -> None:
    """Write logits + σ(completed Q) - σ(v_mix) to `out`, shape (A,).

    σ(q) = (c_visit + max_a N(a))·c_scale·q / (the range of Q in the tree). The completed Q of an unvisited action is
    v_mix = (v + ΣN·Q̄) / (1 + ΣN), where v is the raw value and Q̄ the prior-weighted mean Q of the visited actions.
    """
    max_visits = 0
    prior_sum = 0.0
    weighted_q_sum = 0.0
    for action in range(len(out)):
        out[action] = tree.children_prior_logits[row, node, action]
        child = tree.children_index[row, node, action]
        if child != UNVISITED:
            prior = math.exp(out[action]) + _MIN_PRIOR
            prior_sum += prior
            weighted_q_sum += prior * _compute_q_value(tree, row, child)
            max_visits = max(max_visits, tree.node_visits[row, child])
    if max_visits == 0:
        return
    total_visits = tree.node_visits[row, node] - 1
    mixed_value = (tree.raw_values[row, node] + total_visits * weighted_q_sum / prior_sum) / (1 + total_visits)
    value_range = max(tree.max_values[row] - tree.min_values[row], _MIN_VALUE_RANGE)
    q_scale = (c_visit + max_visits) * c_scale / value_range
    for action in range(len(out)):
        child = tree.children_index[row, node, action]
        if child != UNVISITED:
            out[action] += q_scale * (_compute_q_value(tree, row, child) - mixed_value)


@compile_kernel(fastmath=True, forceinline=True, _nrt=False)
def _select_root_action(tree: Tree, row: int, required_visits: int, logits: np.ndarray, gumbel: np.ndarray) -> int:
    """Return the argmax of `logits + gumbel[row]` among the root's actions that have `required_visits` visits."""
    best_action = -1
    best_score = 0.0
    for action in range(len(logits)):
        if _get_action_visits(tree, row, ROOT_INDEX, action) == required_visits:
            score = logits[action] + gumbel[row, action]
            if best_action < 0 or score > best_score:
                best_action = action
                best_score = score
    return best_action


@compile_kernel(fastmath=True, _nrt=False)
def select_leaves(
    tree: Tree,
    gumbel: np.ndarray,
    required_visits: int,
    c_visit: float,
    c_scale: float,
    scores: np.ndarray,
    nodes: np.ndarray,
    actions: np.ndarray,
) -> None:
    """Descend each tree to an unvisited action.

    The root follows sequential halving. Other nodes take argmax_a π'(a) - N(a) / (1 + ΣN), which keeps their visits
    proportional to the improved policy π'.

    :param tree: The trees.
    :param gumbel: The noise on the root's logits, shape (B, A).
    :param required_visits: The visit count of the root actions that are candidates in this simulation.
    :param c_visit: See `GumbelSearch`.
    :param c_scale: See `GumbelSearch`.
    :param scores: A scratch buffer, shape (A,).
    :param nodes: Receives the index of the node to expand, shape (B,).
    :param actions: Receives the unvisited action of that node, shape (B,).
    """
    for row in range(len(nodes)):
        node = np.int64(ROOT_INDEX)  # numba would compile the helpers again for a literal
        while node != UNVISITED:
            _compute_improved_logits(tree, row, node, c_visit, c_scale, scores)
            if node == ROOT_INDEX:
                action = _select_root_action(tree, row, required_visits, scores, gumbel)
            else:
                node_visits = tree.node_visits[row, node]
                if node_visits > 1:  # without children, the argmax of the logits is the same action
                    softmax(scores)
                    for candidate in range(len(scores)):
                        scores[candidate] -= _get_action_visits(tree, row, node, candidate) / node_visits
                action = _find_argmax(scores)
            nodes[row] = node
            actions[row] = action
            node = tree.children_index[row, node, action]


@compile_kernel(_nrt=False)
def expand_and_backup(
    tree: Tree,
    new_node: int,
    parents: np.ndarray,
    actions: np.ndarray,
    logits: np.ndarray,
    values: np.ndarray,
    rewards: np.ndarray,
    discounts: np.ndarray,
) -> None:
    """Add a node to each tree, and add its discounted return to every ancestor.

    :param tree: The trees.
    :param new_node: The index of the new node. `ROOT_INDEX` initialises the trees, and ignores the next two arguments.
    :param parents: The parent of each new node, shape (B,).
    :param actions: The action that leads from the parent to the new node, shape (B,).
    :param logits: The model's logits at the new node, shape (B, A).
    :param values: The model's value of the new node, shape (B,).
    :param rewards: The reward of the action, shape (B,).
    :param discounts: The discount of the action, shape (B,).
    :raises ValueError: If a model output is not finite. A logit may be minus infinity.
    """
    for row in range(len(values)):
        max_logit = logits[row, 0]
        for action in range(logits.shape[1]):
            if math.isnan(logits[row, action]):
                raise ValueError("The model's logits must be finite or minus infinity, but contain NaN")
            max_logit = max(max_logit, logits[row, action])
        value = np.float64(values[row])
        if not math.isfinite(value + max_logit + rewards[row] + discounts[row]):
            raise ValueError("The model's outputs must be finite, but contain NaN or infinity")

        for action in range(logits.shape[1]):
            tree.children_index[row, new_node, action] = UNVISITED
            tree.children_prior_logits[row, new_node, action] = max(logits[row, action] - max_logit, _MIN_LOGIT)
        tree.node_visits[row, new_node] = 1
        tree.node_value_sums[row, new_node] = value
        tree.raw_values[row, new_node] = value
        tree.node_rewards[row, new_node] = rewards[row]
        tree.node_discounts[row, new_node] = discounts[row]
        if new_node == ROOT_INDEX:
            tree.min_values[row] = value
            tree.max_values[row] = value
        else:
            tree.parents[row, new_node] = parents[row]
            tree.children_index[row, parents[row], actions[row]] = new_node

        node = new_node
        while node != ROOT_INDEX:
            q_value = _compute_q_value(tree, row, node)
            tree.min_values[row] = min(tree.min_values[row], q_value)
            tree.max_values[row] = max(tree.max_values[row], q_value)
            value = tree.node_rewards[row, node] + tree.node_discounts[row, node] * value
            node = tree.parents[row, node]
            tree.node_visits[row, node] += 1
            tree.node_value_sums[row, node] += value


@compile_kernel(fastmath=True, _nrt=False)
def summarize_roots(
    tree: Tree, gumbel: np.ndarray, c_visit: float, c_scale: float, actions: np.ndarray, policies: np.ndarray
) -> None:
    """Compute the action and the improved policy at each root.

    :param tree: The trees, after the last simulation.
    :param gumbel: The noise on the root's logits, shape (B, A).
    :param c_visit: See `GumbelSearch`.
    :param c_scale: See `GumbelSearch`.
    :param actions: Receives the best of the most visited actions, shape (B,).
    :param policies: Receives π' = softmax(logits + σ(completed Q)), shape (B, A).
    """
    for row in range(len(actions)):
        max_visits = 0
        for action in range(policies.shape[1]):
            max_visits = max(max_visits, _get_action_visits(tree, row, ROOT_INDEX, action))
        scores = policies[row]
        _compute_improved_logits(tree, row, np.int64(ROOT_INDEX), c_visit, c_scale, scores)
        actions[row] = _select_root_action(tree, row, max_visits, scores, gumbel)
        softmax(scores)
