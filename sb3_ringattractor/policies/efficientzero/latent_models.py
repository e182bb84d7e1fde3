"""EfficientZero's latent models: the state is a vector or, as in the paper, a feature map."""

import math
from itertools import pairwise

import torch as th
from torch import nn

from sb3_ringattractor.policies.latent_networks import ResidualBlock, forward_autocast, make_conv_block

_ACTION_EMBEDDING_STD = 0.3
_ACTION_CHANNELS = 16
_HEAD_CHANNELS = 16


class MlpLatentModel(nn.Module):
    """Dense representation layers and a residual dynamics function, on states of shape (batch, `latent_dim`).

    :param features_dim: The width of the encoder's output.
    :param n_actions: The number of discrete actions.
    :param net_arch: The widths of the representation layers. The last, or else `features_dim`, is `latent_dim`.
    """

    def __init__(self, features_dim: int, n_actions: int, net_arch: list[int]) -> None:
        super().__init__()
        widths = [features_dim, *net_arch]
        self.latent_dim = latent_dim = widths[-1]
        layers = [_make_dense_block(in_features, out_features) for in_features, out_features in pairwise(widths)]
        self.representation = nn.Sequential(*layers, nn.LayerNorm(latent_dim))
        self.state_input = nn.Linear(latent_dim, latent_dim)
        self.action_input = nn.Embedding(n_actions, latent_dim)
        # The residual branch.
        self.change = nn.Sequential(nn.LayerNorm(latent_dim), nn.ReLU(), nn.Linear(latent_dim, latent_dim))
        self.norm = nn.LayerNorm(latent_dim)
        nn.init.normal_(self.action_input.weight, std=_ACTION_EMBEDDING_STD)

    def apply_dynamics(self, latent: th.Tensor, actions: th.Tensor) -> th.Tensor:
        """Return the states that follow `latent`, shape (batch, latent_dim), after `actions`, shape (batch,)."""
        residual = self.change(self.state_input(latent) + self.action_input(actions))
        return self.norm(latent + residual)

    def make_hidden_layer(self, width: int) -> nn.Module:
        """Return the hidden layer of a prediction head, which maps (batch, latent_dim) to (batch, `width`)."""
        return _make_dense_block(self.latent_dim, width)


class ConvLatentModel(nn.Module):
    """A convolutional dynamics function, on feature maps that are flattened to shape (batch, `latent_dim`).

    :param feature_map_shape: The shape (channels, height, width) of a `ResidualEncoder`'s output before flattening.
    :param n_actions: The number of discrete actions.
    """

    def __init__(self, feature_map_shape: tuple[int, int, int], n_actions: int) -> None:
        super().__init__()
        channels = feature_map_shape[0]
        self.feature_map_shape = feature_map_shape
        self.latent_dim = math.prod(feature_map_shape)
        self.representation = nn.Identity()
        self.action_input = nn.Embedding(n_actions, _ACTION_CHANNELS)
        self.change = make_conv_block(channels + _ACTION_CHANNELS, channels)  # the residual branch
        self.block = ResidualBlock(channels, channels)

    def apply_dynamics(self, latent: th.Tensor, actions: th.Tensor) -> th.Tensor:
        """Return the states that follow `latent`, shape (batch, latent_dim), after `actions`, shape (batch,)."""
        feature_map = latent.unflatten(1, self.feature_map_shape)
        action_planes = self.action_input(actions)[..., None, None].expand(-1, -1, *self.feature_map_shape[1:])
        residual = forward_autocast(self.change, th.cat([feature_map, action_planes], dim=1))
        return forward_autocast(self.block, (feature_map + residual).relu()).flatten(1)

    def make_hidden_layer(self, width: int) -> nn.Module:
        """Return the hidden layer of a prediction head, which maps (batch, latent_dim) to (batch, `width`)."""
        channels, map_height, map_width = self.feature_map_shape
        return nn.Sequential(
            nn.Unflatten(1, self.feature_map_shape),
            make_conv_block(channels, _HEAD_CHANNELS, kernel_size=1),
            nn.ReLU(),
            nn.Flatten(),
            _make_dense_block(_HEAD_CHANNELS * map_height * map_width, width),
        )


def _make_dense_block(in_features: int, out_features: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(in_features, out_features), nn.LayerNorm(out_features), nn.ReLU())
