"""The action-value network of DQN and QR-DQN."""

from collections.abc import Callable
from copy import deepcopy

import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn

from sb3_ringattractor.policies.base import FastModel
from sb3_ringattractor.policies.value_layers import initialize_output_layers, make_hidden_layers
from sb3_ringattractor.tensors import StateDict

# Adam moves a parameter by about the learning rate per update. Multiplying the output scale's
# logarithm by this lets it cross orders of magnitude within a short run.
_SCALE_SPEED = 10.0
# Once the scale matches the magnitude of the rewards, the layers can reach values up to 200 without it.
# Training the scale further would only add noise to those values.
_FREE_SCALE_UPDATES = 1000
_MAX_HELD_VALUE = 200.0


class ValueNetwork(FastModel):
    """A features extractor, hidden layers and a head, whose output is multiplied by one learned scale.

    :param observation_space: The space of one observation.
    :param action_space: The Discrete action space.
    :param features_extractor: The encoder.
    :param features_dim: The width of the encoder's output.
    :param net_arch: The width of each hidden layer.
    :param activation_fn: The activation class of the hidden layers.
    :param normalize_images: Divide uint8 images by 255.
    :param make_head: Builds the head from the width of its input. `load` passes the head itself.
    :param dueling: See `RingValuePolicy`.
    :param layer_norm: See `RingValuePolicy`.
    :param hold_scale: See `RingValuePolicy`.
    :param n_quantiles: The number of quantiles per action under QR-DQN.
    """

    action_space: spaces.Discrete
    features_extractor: BaseFeaturesExtractor
    hold_scale: th.Tensor

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        features_extractor: BaseFeaturesExtractor,
        features_dim: int,
        net_arch: list[int],
        activation_fn: type[nn.Module],
        normalize_images: bool,
        make_head: Callable[..., nn.Module] | nn.Module,
        dueling: bool,
        layer_norm: bool,
        hold_scale: bool,
        n_quantiles: int | None = None,
    ) -> None:
        super().__init__(
            observation_space, action_space, features_extractor=features_extractor, normalize_images=normalize_images
        )
        self.features_dim = features_dim
        self.net_arch = net_arch
        self.activation_fn = activation_fn
        self.n_quantiles = n_quantiles
        self.hidden, latent_dim = make_hidden_layers(features_dim, net_arch, activation_fn, layer_norm)
        if isinstance(make_head, nn.Module):
            self.head = deepcopy(make_head)  # the original shares its tensors with the saved state
        elif n_quantiles is None:
            self.head = make_head(latent_dim)
        else:
            self.head = make_head(latent_dim, copies=n_quantiles)
        self.state_value = nn.Linear(latent_dim, n_quantiles or 1) if dueling else None
        if layer_norm:
            initialize_output_layers([*self.head.modules(), self.state_value])
        self.log_scale = nn.Parameter(th.zeros(()))
        self.register_buffer("hold_scale", th.tensor(bool(hold_scale)))
        self._update_count = 0
        # On a double-Q target, the online network's `select_double_q_actions`.
        # It is a bound method, so that the online network is not registered as a submodule.
        self.choose_action: Callable[[PyTorchObs, th.Tensor], th.Tensor] | None = None
        self.shares_features = False

    def forward(self, obs: PyTorchObs) -> th.Tensor:
        """Return the action values, shape (batch, n_actions) or (batch, n_quantiles, n_actions).

        A double-Q target gives every action the value of the online network's greedy action, because SB3 takes the
        maximum over the target's outputs.
        """
        features = self.extract_features(obs, self.features_extractor)
        values = self.compute_values(self.hidden(features))
        if self.choose_action is None:
            return values
        actions = self.choose_action(obs, features).view(-1, *[1] * (values.ndim - 1))
        return values.take_along_dim(actions, dim=-1).expand_as(values)

    def compute_latent(self, obs: PyTorchObs) -> th.Tensor:
        """Return the head's input for a batch of observations, shape (batch, latent_dim)."""
        return self.hidden(self.extract_features(obs, self.features_extractor))

    def compute_values(self, latent: th.Tensor) -> th.Tensor:
        """Return Q(s, a) = scale · (V(s) + A(s, a) - mean A(s, ·)), as in Wang et al. (2016), or scale · A(s, a).

        :param latent: The head's input, shape (batch, latent_dim).
        :return: Shape (batch, n_actions) or (batch, n_quantiles, n_actions).
        """
        values = self._compute_advantages(latent)
        if self.state_value is not None:
            state_values = self.state_value(latent).view(*values.shape[:-1], 1)
            values = values + (state_values - values.mean(dim=-1, keepdim=True))
        scale = (self.log_scale * _SCALE_SPEED).exp()
        if scale.requires_grad and self.training:
            self._update_count += 1
            if self._update_count > _FREE_SCALE_UPDATES:
                fixed_scale = scale.detach()
                is_held = self.hold_scale & (values.detach().abs().max() * fixed_scale < _MAX_HELD_VALUE)
                scale = th.where(is_held, fixed_scale, scale)
        return values * scale

    def select_double_q_actions(self, obs: PyTorchObs, target_features: th.Tensor) -> th.Tensor:
        """Return the greedy actions, shape (batch,), for a double-Q target (van Hasselt et al. 2016).

        :param obs: A batch of observations.
        :param target_features: The target network's features of `obs`, which are reused if `shares_features`.
        """
        if self.shares_features:
            return self._select_greedy_actions(self.hidden(target_features))
        return self._predict(obs)

    def _compute_advantages(self, latent: th.Tensor) -> th.Tensor:
        advantages = self.head(latent)
        return advantages if self.n_quantiles is None else advantages.view(latent.shape[0], self.n_quantiles, -1)

    def _select_greedy_actions(self, latent: th.Tensor) -> th.Tensor:
        # The state value and the scale are the same for all actions.
        advantages = self._compute_advantages(latent)
        if self.n_quantiles is not None:
            advantages = advantages.mean(dim=1)
        return advantages.argmax(dim=1)

    def _predict(self, observation: PyTorchObs, deterministic: bool = True) -> th.Tensor:
        return self._select_greedy_actions(self.compute_latent(observation))

    def _get_constructor_parameters(self) -> dict[str, object]:
        return super()._get_constructor_parameters() | {
            "features_extractor": self.features_extractor,
            "features_dim": self.features_dim,
            "net_arch": self.net_arch,
            "activation_fn": self.activation_fn,
            "make_head": self.head,
            "dueling": self.state_value is not None,
            "layer_norm": any(isinstance(layer, nn.LayerNorm) for layer in self.hidden),
            "hold_scale": bool(self.hold_scale),
            "n_quantiles": self.n_quantiles,
        }

    def _load_from_state_dict(self, state_dict: StateDict, prefix: str, *args: object, **kwargs: object) -> None:
        # Networks that were first trained by release 0.1.0 have a LayerNorm after each hidden layer.
        for index, layer in enumerate(self.hidden):
            weight = state_dict.get(f"{prefix}hidden.{index}.weight")
            if isinstance(layer, nn.Identity) and weight is not None:
                self.hidden[index] = nn.LayerNorm(len(weight), device=self.device)
        state_dict.setdefault(f"{prefix}hold_scale", th.tensor(False))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
