"""The action-value network of `DecoupledDQN`."""

from collections.abc import Callable
from copy import deepcopy

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn

from sb3_ringattractor.policies.action_bins import ActionBins
from sb3_ringattractor.policies.base import FastModel
from sb3_ringattractor.policies.bump_decoding import decode_peaks
from sb3_ringattractor.policies.decoupled_head import DecoupledHead
from sb3_ringattractor.policies.value_layers import initialize_output_layers, make_hidden_layers

# In units of the reward scale, a state's value is much larger than the differences between its actions.
_VALUE_GAIN = 10.0
_MIN_REWARD_SCALE = 1e-12


class DecoupledQNetwork(FastModel):
    """Computes Q_d(s, b) = c · (V(s) + A_d(s, b)) for each bin b of each action dimension d.

    c is the root mean square of the rewards that the network was trained on, so learning does not depend on their unit.

    :param observation_space: The observation space.
    :param action_space: The action space.
    :param features_extractor: The encoder.
    :param features_dim: The width of the encoder's output.
    :param net_arch: The width of each hidden layer. A LayerNorm follows each one.
    :param activation_fn: The activation of the hidden layers.
    :param normalize_images: Whether images are divided by 255.
    :param make_head: Builds the head from the width of its input. `load` passes the head itself.
    :param bins: The bins of `action_space`.
    :param interpolate: Whether the greedy action may lie between bins.
    """

    features_extractor: BaseFeaturesExtractor
    reward_scale: th.Tensor
    reward_count: th.Tensor

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        features_extractor: BaseFeaturesExtractor,
        features_dim: int,
        net_arch: list[int],
        activation_fn: type[nn.Module],
        normalize_images: bool,
        make_head: Callable[[int], DecoupledHead] | DecoupledHead,
        bins: ActionBins,
        interpolate: bool,
    ) -> None:
        super().__init__(
            observation_space, action_space, features_extractor=features_extractor, normalize_images=normalize_images
        )
        self.features_dim = features_dim
        self.net_arch = net_arch
        self.activation_fn = activation_fn
        self.bins = bins
        self.interpolate = interpolate
        self.hidden, latent_dim = make_hidden_layers(features_dim, net_arch, activation_fn, layer_norm=True)
        self.head = deepcopy(make_head) if isinstance(make_head, DecoupledHead) else make_head(latent_dim)
        self.state_value = nn.Linear(latent_dim, 1)
        initialize_output_layers([*self.head.modules(), self.state_value])
        self.register_buffer("reward_scale", th.ones(()))
        self.register_buffer("reward_count", th.zeros((), dtype=th.int64))

    def forward(self, obs: PyTorchObs) -> th.Tensor:
        """Return Q_d(s, b) in the unit of the rewards, shape (batch, n_dimensions, largest bin count).

        A dimension with fewer bins repeats its last value.
        """
        return self.compute_normalized_values(obs) * self.reward_scale

    def compute_normalized_values(self, obs: PyTorchObs) -> th.Tensor:
        """Return the result of `forward` divided by `reward_scale`."""
        latent = self._compute_latent(obs)
        return self.head.compute_padded(latent).add(self.state_value(latent).unsqueeze(2), alpha=_VALUE_GAIN)

    @th.no_grad()
    def compute_greedy_positions(self, obs: PyTorchObs, interpolate: bool | None = None) -> np.ndarray:
        """Return the position of the best action in each dimension, shape (batch, n_dimensions).

        :param obs: A batch of observations.
        :param interpolate: Whether a position may lie between bins. By default, the constructor's argument.
        """
        advantages = self.head.compute_padded(self._compute_latent(obs)).numpy(force=True)
        if self.interpolate if interpolate is None else interpolate:
            return decode_peaks(advantages, self.bins.bin_counts, self.bins.is_periodic)
        return advantages.argmax(axis=2)

    def update_reward_scale(self, rewards: th.Tensor) -> None:
        """Add a batch of `rewards` to the root mean square in `reward_scale`."""
        self.reward_count += rewards.numel()
        mean_square = self.reward_scale.square().lerp(rewards.square().mean(), rewards.numel() / self.reward_count)
        self.reward_scale.copy_(mean_square.sqrt().clamp(min=_MIN_REWARD_SCALE))

    def _compute_latent(self, obs: PyTorchObs) -> th.Tensor:
        return self.hidden(self.extract_features(obs, self.features_extractor))

    def _predict(self, observation: PyTorchObs, deterministic: bool = True) -> th.Tensor:
        return th.from_numpy(self.bins.to_actions(self.compute_greedy_positions(observation)))

    def _get_constructor_parameters(self) -> dict[str, object]:
        names = ("features_extractor", "features_dim", "net_arch", "activation_fn", "bins", "interpolate")
        own_parameters = {name: getattr(self, name) for name in names} | {"make_head": self.head}
        return super()._get_constructor_parameters() | own_parameters
