"""Gumbel search: its inputs, its results and the loop over simulations."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import torch as th

from sb3_ringattractor.checks import check_count, check_not_negative
from sb3_ringattractor.search.state_store import ModelState, StateStore, get_state_tensors
from sb3_ringattractor.search.tree import ROOT_INDEX, allocate_tree, compute_root_values

MAX_SIMULATIONS = 4096
MAX_TREE_SIZE = 2**30


class Prediction[State: ModelState](NamedTuple):
    """A model's outputs for a batch of states. At the root, `reward` and `discount` are unused.

    :param state: The input of the model's next step: a tensor of shape (batch, ...), or a NamedTuple of such tensors.
    :param logits: The prior policy, shape (batch, n_actions). Minus infinity gives an action a probability of 0.
    :param value: The value of the state, shape (batch,).
    :param reward: The reward of the step into this state: shape (batch,), or one number for the whole batch.
    :param discount: The discount of that step, in the same form. It is 0 for a terminal step.
    """

    state: State
    logits: th.Tensor
    value: th.Tensor
    reward: th.Tensor | float = 0.0
    discount: th.Tensor | float = 1.0


class SearchResult(NamedTuple):
    """The outputs of a search from a batch of roots.

    :param action: The action that sequential halving selected, shape (batch,).
    :param policy: The improved policy, shape (batch, n_actions).
    :param value: The mean of the root's predicted value and the returns of all simulations, shape (batch,).
    """

    action: np.ndarray
    policy: np.ndarray
    value: np.ndarray


@dataclass(frozen=True)
class GumbelSearch:
    """Tree search that samples root actions without replacement and compares them by sequential halving.

    The improved policy is softmax(logits + σ(Q)), with σ(Q) = (c_visit + max_a N(a))·c_scale·Q. N(a) is a visit count,
    and Q is divided by its range over the tree (Danihelka et al. 2022, "Policy improvement by planning with Gumbel").

    :param n_simulations: The number of model calls, at most 4,096. Each adds one node to every tree in the batch.
    :param n_considered: The number of actions that are sampled at the root.
    :param c_visit: The offset of the visit count in σ.
    :param c_scale: The scale of σ. Larger values give Q more weight relative to the prior.
    """

    n_simulations: int = 16
    n_considered: int = 4
    c_visit: float = 50.0
    c_scale: float = 0.1

    def __post_init__(self) -> None:
        check_count("n_simulations", self.n_simulations, high=MAX_SIMULATIONS)
        check_count("n_considered", self.n_considered)
        check_not_negative(c_visit=self.c_visit, c_scale=self.c_scale)

    @th.no_grad()
    def __call__[State: ModelState](
        self, root: Prediction[State], model: Callable[[State, th.Tensor], Prediction[State]], explore: bool = False
    ) -> SearchResult:
        """Search from each state of `root`.

        :param root: The model's outputs for the initial states.
        :param model: Maps a batch of states and actions of shape (batch,) to the prediction for the next states.
        :param explore: Sample the action, by adding Gumbel noise from NumPy's global generator to the root's logits.
        :return: The action, improved policy and value of each root.
        """
        from sb3_ringattractor.search import kernels  # numba is slow to import

        batch_size, n_actions = root.logits.shape
        n_nodes = self.n_simulations + 1
        _check_tree_size(root, n_nodes)
        c_visit = float(self.c_visit)
        c_scale = float(self.c_scale)
        gumbel = np.random.gumbel(size=(batch_size, n_actions)) if explore else np.zeros((batch_size, n_actions))

        tree = allocate_tree(batch_size, n_nodes, n_actions)
        states = StateStore(root.state, n_nodes)
        rows = np.arange(batch_size)
        parents = np.zeros(batch_size, np.int64)
        actions = np.zeros(batch_size, np.int64)
        scores = np.empty(n_actions, np.float32)
        kernels.expand_and_backup(tree, ROOT_INDEX, parents, actions, *_copy_to_host(root, batch_size, n_actions))

        n_considered = min(self.n_considered, n_actions, self.n_simulations)
        for node, required_visits in enumerate(compute_halving_schedule(n_considered, self.n_simulations), start=1):
            kernels.select_leaves(tree, gumbel, required_visits, c_visit, c_scale, scores, parents, actions)
            indices = th.from_numpy(np.array((parents * batch_size + rows, actions)))
            state_indices, model_actions = indices.to(states.device).unbind()
            prediction = model(states.get_states(state_indices), model_actions)
            states.set_states(node, prediction.state)
            kernels.expand_and_backup(tree, node, parents, actions, *_copy_to_host(prediction, batch_size, n_actions))

        policies = np.empty((batch_size, n_actions), np.float32)
        kernels.summarize_roots(tree, gumbel, c_visit, c_scale, actions, policies)
        return SearchResult(actions, policies, compute_root_values(tree))


@cache
def compute_halving_schedule(n_considered: int, n_simulations: int) -> tuple[int, ...]:
    """Return, for each simulation, the visit count that its root action must have beforehand.

    Each phase of sequential halving visits the remaining actions equally often, and then keeps the better half.

    :param n_considered: The number of actions in the first phase.
    :param n_simulations: The length of the schedule.
    """
    n_phases = max(math.ceil(math.log2(n_considered)), 1)
    n_remaining = n_considered
    visit_count = 0
    schedule: list[int] = []
    while len(schedule) < n_simulations:
        visits_per_action = max(n_simulations // (n_phases * n_remaining), 1)
        for _ in range(visits_per_action):
            schedule += [visit_count] * n_remaining
            visit_count += 1
        if n_remaining > 2:
            n_remaining = max(n_remaining // 2, 2)
    return tuple(schedule[:n_simulations])


def _check_tree_size(root: Prediction, n_nodes: int) -> None:
    state_size = sum(tensor.numel() for tensor in get_state_tensors(root.state))
    size = n_nodes * (state_size + 3 * root.logits.numel())
    if size > MAX_TREE_SIZE:
        raise ValueError(
            f"The size of the trees, batch × (n_simulations + 1) × (state size + 3·n_actions), is {size}, "
            f"above the limit of {MAX_TREE_SIZE}"
        )


def _copy_to_host(prediction: Prediction, batch_size: int, n_actions: int) -> list[np.ndarray]:
    """Return the logits, value, reward and discount as float32 arrays, with one device-to-host transfer."""
    _, logits, value, reward, discount = prediction
    if logits.shape != (batch_size, n_actions):
        raise ValueError(f"Expected logits of shape {(batch_size, n_actions)}, got {tuple(logits.shape)}")
    tensors = [logits.ravel()]
    for name, output in (("value", value), ("reward", reward), ("discount", discount)):
        if not isinstance(output, th.Tensor):
            tensors.append(logits.new_full((batch_size,), output, dtype=th.float32))
        elif output.shape == (batch_size,):
            tensors.append(output)
        else:
            raise ValueError(f"Expected {name} of shape {(batch_size,)}, got {tuple(output.shape)}")
    rows = th.cat(tensors).numpy(force=True).astype(np.float32, copy=False).reshape(n_actions + 3, batch_size)
    return [rows[:n_actions].reshape(batch_size, n_actions), rows[-3], rows[-2], rows[-1]]
