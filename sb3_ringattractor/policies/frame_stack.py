"""Encodes each observation of a stack independently, for a head that unrolls over them."""

from collections.abc import Sequence

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, create_mlp
from torch import nn

from sb3_ringattractor.checks import check_count


def get_frame_space(stack_space: spaces.Space, n_frames: int) -> spaces.Space:
    """Return the space of one observation in a stack.

    :param stack_space: The observation space of a `FrameStackObservation` or a `VecFrameStack`.
    :param n_frames: The number of observations along its first axis.
    """
    check_count("unroll", n_frames)
    if isinstance(stack_space, spaces.MultiDiscrete):
        value_counts = stack_space.nvec
        if len(value_counts) == n_frames and len(np.unique(value_counts)) == 1:
            return spaces.MultiDiscrete(value_counts[:1])
    if not isinstance(stack_space, spaces.Box) or not stack_space.shape or stack_space.shape[0] % n_frames:
        raise ValueError(f"unroll={n_frames} needs a space that stacks that many on its first axis, got {stack_space}")
    frame_length = stack_space.shape[0] // n_frames
    # VecFrameStack concatenates whole observations, but repeats each element of their bounds consecutively.
    has_tiled_bounds = all(
        (bound.reshape(n_frames, -1) == bound[:frame_length].ravel()).all()
        for bound in (stack_space.low, stack_space.high)
    )
    frame_index = slice(frame_length) if has_tiled_bounds else slice(None, None, n_frames)
    return spaces.Box(stack_space.low[frame_index], stack_space.high[frame_index], dtype=stack_space.low.dtype.type)


class PerFrameExtractor(BaseFeaturesExtractor):
    """Applies one encoder and one set of hidden layers to every frame, and concatenates the results.

    :param observation_space: The space of the stack.
    :param n_frames: The number of observations in the stack.
    :param encoder: The features extractor for one observation.
    :param net_arch: The width of each hidden layer.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        n_frames: int,
        encoder: BaseFeaturesExtractor,
        net_arch: Sequence[int] | dict[str, list[int]],
    ) -> None:
        if isinstance(net_arch, dict):
            raise TypeError(f"With unroll, net_arch must be a list of widths, got {net_arch}")
        frame_features_dim = net_arch[-1] if net_arch else encoder.features_dim
        super().__init__(observation_space, n_frames * frame_features_dim)
        self.n_frames = n_frames
        self.encoder = encoder
        layers = create_mlp(encoder.features_dim, 0, list(net_arch), post_linear_modules=[nn.LayerNorm])
        self.hidden = nn.Sequential(*layers)

    def forward(self, observations: th.Tensor) -> th.Tensor:
        """Map a batch of stacks to features, shape (batch, n_frames · frame_features_dim), oldest frame first."""
        frames = observations.reshape(observations.shape[0] * self.n_frames, -1, *observations.shape[2:])
        return self.hidden(self.encoder(frames)).reshape(observations.shape[0], -1)
