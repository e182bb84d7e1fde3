"""Storage for the model state of every node, on the model's device."""

from typing import cast

import torch as th

type ModelState = th.Tensor | tuple[th.Tensor, ...]


def get_state_tensors(state: ModelState) -> tuple[th.Tensor, ...]:
    """Return the fields of a NamedTuple `state`, or a single tensor as a tuple of one."""
    return state if isinstance(state, tuple) else (state,)


class StateStore[State: ModelState]:
    """Holds one batch of states for each node index.

    :param root_state: The states of node 0: a tensor of shape (batch, ...), or a NamedTuple of such tensors.
    :param n_nodes: The capacity, in nodes per tree.
    """

    def __init__(self, root_state: State, n_nodes: int) -> None:
        root_tensors = get_state_tensors(root_state)
        self.device = root_tensors[0].device
        self._state_class: type = type(root_state)
        self._buffers = [tensor.new_empty((n_nodes, *tensor.shape)) for tensor in root_tensors]
        self._flat_buffers = [buffer.flatten(0, 1) for buffer in self._buffers]
        self.set_states(0, root_state)

    def set_states(self, node: int, state: State) -> None:
        """Store `state` as that of node index `node` in every tree."""
        for buffer, tensor in zip(self._buffers, get_state_tensors(state), strict=True):
            buffer[node] = tensor

    def get_states(self, flat_indices: th.Tensor) -> State:
        """Return the states at `flat_indices`, shape (batch,), where each index is node · batch size + tree index."""
        tensors = [buffer.index_select(0, flat_indices) for buffer in self._flat_buffers]
        return cast(State, self._state_class(*tensors) if issubclass(self._state_class, tuple) else tensors[0])
