"""Output layers, each built as `Head(features_dim, layout, **kwargs)`.

A head maps (batch, features_dim) to (batch, copies · n_actions). `copies` is the number of sets of action values:
one per quantile under QR-DQN, one per action dimension under `DecoupledDQN`, and otherwise 1.
"""

import math
from typing import Any

import torch as th
from torch import nn

from sb3_ringattractor.checks import check_count, check_positive
from sb3_ringattractor.ring.cell import MAX_KERNEL_SIZE, Cell, RingCell
from sb3_ringattractor.ring.circulant import is_circulant
from sb3_ringattractor.ring.layout import RingLayout
from sb3_ringattractor.tensors import StateDict

_PAPER_BETA = 10.0
_PAPER_INPUTS_PER_UNIT = 8
_PAPER_FORM_MAX_INPUTS = 256
# Memory needs a broad bump that persists.
_MEMORY_CELL_DEFAULTS = {"persistence": 0.8, "recurrent_gain": 0.95, "decay": 1.5, "flat": 0.0, "coupling": 0.5}


class RingHead(nn.Module):
    """β times the settled activity of a `RingCell`, whose input is a learned projection of the features.

    With memory, with `normalize=False` and in `RNNHead`, the defaults are those of Saura et al. (2025).

    :param features_dim: The width of the features.
    :param layout: A layout, or the number of actions on a single ring.
    :param copies: The number of independent sets of outputs, which share one cell.
    :param inputs_per_unit: The width of the projection per action, by default 1. The paper's default is 8, reduced
        where the projection would exceed 256 outputs.
    :param project: False spreads the features themselves around the ring, with no learned layer.
    :param steps: The number of settling steps per input: by default 2, or 1 with memory. From zero activity, the
        recurrent weights first act in the second step.
    :param beta: The initial β. The paper's default is 10. Otherwise the default is 10 divided by the square root of
        the gain of W_in on a constant input, which grows with the size of the ring.
    :param n_frames: The number of observations whose features are concatenated, oldest first. The activity carries
        over from each to the next.
    :param memory: Start with recurrent weights that sustain a bump. `n_frames` above 1 implies it.
    :param cell_kwargs: For `RingCell`: `decay`, `coupling`, `flat`, `tau`, `leak`, `recurrent_gain`,
        `recurrent_rate`, `normalize` and `persistence`.
    """

    def __init__(
        self,
        features_dim: int,
        layout: RingLayout | int,
        copies: int = 1,
        inputs_per_unit: int | None = None,
        project: bool = True,
        steps: int | None = None,
        beta: float | None = None,
        n_frames: int = 1,
        memory: bool = False,
        **cell_kwargs: Any,
    ) -> None:
        super().__init__()
        if not isinstance(layout, RingLayout):
            layout = RingLayout.single(layout)
        check_count("n_frames", n_frames)
        frame_features_dim = features_dim // n_frames
        check_count("features_dim", frame_features_dim)
        if copies > 1 and not project:
            raise ValueError(f"project=False would make all {copies} copies (quantiles or dimensions) equal")
        self.n_frames = n_frames
        self.memory = memory or n_frames > 1
        if steps is None:
            steps = 1 if self.memory else 2
        check_count("steps", steps)
        self.steps = steps

        follows_paper = self.memory or isinstance(self, RNNHead) or not cell_kwargs.get("normalize", True)
        if follows_paper:
            cell_kwargs.setdefault("recurrent_rate", 1.0)
        if inputs_per_unit is None:
            max_inputs_per_unit = max(_PAPER_FORM_MAX_INPUTS // (copies * layout.n_actions), 1)
            inputs_per_unit = min(max_inputs_per_unit, _PAPER_INPUTS_PER_UNIT) if follows_paper else 1
        check_count("inputs_per_unit", inputs_per_unit)
        self.n_inputs = inputs_per_unit * layout.n_actions if project else frame_features_dim
        self.cell = self.make_cell(layout, **cell_kwargs)
        self.projection = nn.Linear(frame_features_dim, copies * self.n_inputs) if project else nn.Identity()

        if beta is None:
            beta = _PAPER_BETA if follows_paper else _PAPER_BETA / math.sqrt(self._compute_input_gain())
        check_positive(beta=beta)
        self.log_beta = nn.Parameter(th.tensor(math.log(beta)))

    def make_cell(self, layout: RingLayout, **kwargs: Any) -> Cell:
        """Build the recurrent layer, with `self.n_inputs` inputs.

        :param layout: The positions of the actions.
        :param kwargs: The `cell_kwargs` of the constructor.
        """
        if self.memory:
            kwargs = _MEMORY_CELL_DEFAULTS | kwargs
        return RingCell(self.n_inputs, layout, **kwargs)

    def forward(self, features: th.Tensor) -> th.Tensor:
        """Map features, shape (batch, features_dim), to outputs, shape (batch, copies · n_actions)."""
        return self.read_out(self.compute_activity(features))

    def compute_activity(self, features: th.Tensor) -> th.Tensor:
        """Return the settled activity, shape (batch, copies · n_actions), for `features` (batch, features_dim)."""
        if self.n_frames > 1:
            frame_features = features.unflatten(1, (self.n_frames, -1)).transpose(0, 1)
            return self.unroll(frame_features)[-1]
        inputs = self.projection(features)
        if inputs.shape[1:] == (self.n_inputs,):
            return self.cell(inputs, None, self.steps)
        activity = self.cell(inputs.reshape(-1, self.n_inputs), None, self.steps)
        return activity.view(*features.shape[:-1], -1)

    def unroll(self, features: th.Tensor, state: th.Tensor | None = None, starts: th.Tensor | None = None) -> th.Tensor:
        """Return the activity along a sequence, shape (time, batch, copies · n_actions).

        :param features: Shape (time, batch, features_dim).
        :param state: The initial activity, shape (batch, n_actions). None is zero.
        :param starts: Shape (time, batch): 1 where an episode starts, which resets the activity.
        """
        inputs = self.projection(features).reshape(features.shape[0], -1, self.n_inputs)
        return self.cell.unroll(inputs, state, starts, self.steps).view(*features.shape[:-1], -1)

    def read_out(self, activity: th.Tensor) -> th.Tensor:
        """Return β · `activity`."""
        return activity * self.log_beta.exp()

    def _compute_input_gain(self) -> float:
        """Return the mean column sum of W_in."""
        if is_circulant(self.cell.recurrent_weight):
            return self.cell.input_kernel.sum().item()
        input_weight, _ = self.cell.get_effective_weights()
        return input_weight.sum(dim=0).mean().item()

    def _load_from_state_dict(self, state_dict: StateDict, prefix: str, *args: object, **kwargs: object) -> None:
        # Heads that were first trained by release 0.1.0 have up to 8 inputs per unit.
        kernel = state_dict.get(f"{prefix}cell.input_kernel")
        if kernel is not None and len(kernel) != self.n_inputs and isinstance(self.projection, nn.Linear):
            self._resize_inputs(self.projection, len(kernel))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def _resize_inputs(self, projection: nn.Linear, n_inputs: int) -> None:
        """Give each tensor its shape for `n_inputs`, in place so that optimizers keep their parameters."""
        projection.out_features = projection.out_features // self.n_inputs * n_inputs
        for parameter in projection.parameters():
            parameter.data = parameter.new_zeros(projection.out_features, *parameter.shape[1:])
        for name, buffer in self.cell.named_buffers():
            if name.startswith("input_"):
                buffer.data = buffer.new_zeros(n_inputs, buffer.shape[1])
        self.n_inputs = n_inputs


class RNNHead(RingHead):
    """The paper's ablation without a ring: `RingHead` with random weights.

    It takes the arguments of `RingHead`. Its `cell_kwargs` are `tau`, `leak` and `recurrent_rate`.
    """

    def make_cell(self, layout: RingLayout, **kwargs: Any) -> Cell:
        """Build a `Cell` with orthogonal input weights and uniform recurrent weights."""
        n_units = layout.n_actions
        check_count("n_inputs", self.n_inputs, high=MAX_KERNEL_SIZE // n_units)
        input_kernel = nn.init.orthogonal_(th.empty(self.n_inputs, n_units))
        recurrent_weight = th.empty(n_units, n_units).uniform_(-1, 1) / math.sqrt(n_units)
        return Cell(input_kernel, recurrent_weight, **kwargs)


class LinearHead(nn.Linear):
    """The baseline: one linear layer, which ignores the positions of the actions.

    :param features_dim: The width of the features.
    :param layout: Gives the number of actions.
    :param copies: The number of independent sets of outputs.
    """

    def __init__(self, features_dim: int, layout: RingLayout, copies: int = 1) -> None:
        super().__init__(features_dim, copies * layout.n_actions)
