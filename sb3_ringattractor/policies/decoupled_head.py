"""An output layer with one ring for each action dimension."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import torch as th
from torch import nn

from sb3_ringattractor.policies.action_bins import ActionBins
from sb3_ringattractor.policies.base import RingPolicy
from sb3_ringattractor.ring import RingLayout


class DecoupledHead(nn.Module):
    """Maps features to one output for each bin of each action dimension.

    Dimensions with the same layout share one head, which computes them together as its `copies`.

    :param features_dim: The width of the input.
    :param layouts: The layout of each dimension.
    :param make_head: Called as `make_head(features_dim, layout, copies=dimension_count)` for each distinct layout.
    :ivar heads: One head for each distinct layout, in order of first use.
    :ivar dimension_groups: For each head, the dimensions that it computes.
    """

    output_order: th.Tensor
    padded_order: th.Tensor

    def __init__(self, features_dim: int, layouts: Sequence[RingLayout], make_head: Callable[..., nn.Module]) -> None:
        super().__init__()
        groups: dict[RingLayout, list[int]] = defaultdict(list)
        for dimension, layout in enumerate(layouts):
            groups[layout].append(dimension)
        self.dimension_groups = list(groups.values())
        self.heads = nn.ModuleList(
            make_head(features_dim, layout, copies=len(dimensions)) for layout, dimensions in groups.items()
        )
        bin_counts = [layout.n_actions for layout in layouts]
        self.padded_shape = (len(layouts), max(bin_counts))
        # For each dimension, the columns of its bins in the concatenated outputs of the heads.
        columns: dict[int, list[int]] = {}
        offset = 0
        for dimensions in self.dimension_groups:
            for dimension in dimensions:
                columns[dimension] = list(range(offset, offset + bin_counts[dimension]))
                offset += bin_counts[dimension]
        rows = [columns[dimension] for dimension in range(len(layouts))]
        padded_rows = [row + row[-1:] * (self.padded_shape[1] - len(row)) for row in rows]
        self.register_buffer("output_order", th.tensor([column for row in rows for column in row]), persistent=False)
        self.register_buffer("padded_order", th.tensor(padded_rows), persistent=False)

    def forward(self, features: th.Tensor) -> th.Tensor:
        """Return the outputs of all dimensions, concatenated in order: shape (batch, total bin count)."""
        return self._compute_outputs(features, self.output_order)

    def compute_padded(self, features: th.Tensor) -> th.Tensor:
        """Return shape (batch, n_dimensions, largest bin count). A dimension with fewer bins repeats its last one."""
        return self._compute_outputs(features, self.padded_order).view(-1, *self.padded_shape)

    def _compute_outputs(self, features: th.Tensor, order: th.Tensor) -> th.Tensor:
        outputs = [head(features) for head in self.heads]
        return outputs[0] if len(outputs) == 1 else th.cat(outputs, dim=1)[:, order]


def make_decoupled_head(policy: RingPolicy, features_dim: int, bins: ActionBins) -> DecoupledHead:
    """Build the output layer of `policy` from its `make_head` method and its `layout` argument.

    :param policy: Its `layout` is None for the layouts of `bins`, or "shuffled" for the same in a random order.
    :param features_dim: The width of the head's input.
    :param bins: The bins of the policy's action space.
    """
    layouts = bins.make_layouts()
    spec = policy.layout_spec
    if isinstance(spec, str) and spec == "shuffled":
        shuffled = {layout: layout.shuffled() for layout in set(layouts)}
        layouts = [shuffled[layout] for layout in layouts]
    elif spec is not None:
        raise ValueError(
            f'For the action space {policy.action_space}, layout must be None or "shuffled", got {spec!r}. '
            "Use periodic to close a dimension's ring"
        )
    return DecoupledHead(features_dim, layouts, policy.make_head)


def find_decoupled_head(policy: nn.Module) -> DecoupledHead | None:
    """Return the `DecoupledHead` that selects the actions of `policy`, or None if it has none."""
    return next((module for module in policy.modules() if isinstance(module, DecoupledHead)), None)
