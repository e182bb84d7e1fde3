"""EfficientZero's representation, dynamics and prediction networks, with any head for the policy logits."""

from typing import Any, Self

import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from torch import nn

from sb3_ringattractor.checks import check_count
from sb3_ringattractor.policies.actor_critic import ACTOR_GAIN
from sb3_ringattractor.policies.base import FastModel, MlpPolicyMixin, RingPolicy
from sb3_ringattractor.policies.efficientzero.latent_models import ConvLatentModel, MlpLatentModel
from sb3_ringattractor.policies.efficientzero.outputs import SearchState, UnrollOutputs
from sb3_ringattractor.policies.efficientzero.support import Support
from sb3_ringattractor.policies.exploratory_actions import ExploratoryActionsMixin
from sb3_ringattractor.policies.latent_networks import ResidualEncoder
from sb3_ringattractor.search import Prediction

_DYNAMICS_GRADIENT_SCALE = 0.5  # as in MuZero
_MIN_INITIAL_BIN_LOGIT = -5


class _PolicyBase(FastModel):
    """Accepts the `lr_schedule` and `net_arch` that `RingPolicy` passes to the next class in the MRO."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        net_arch: list[int],
        **kwargs: Any,
    ) -> None:
        super().__init__(observation_space, action_space, **kwargs)
        self.net_arch = net_arch


class EfficientZeroPolicy(ExploratoryActionsMixin, RingPolicy, _PolicyBase):
    """The networks of `EfficientZero` (Ye et al. 2021).

    The width of the latent state is the last entry of `net_arch`, or the encoder's width if `net_arch` is empty. With
    a `ResidualEncoder`, the latent state is its feature map and the dynamics are convolutional.

    :param observation_space: The environment's observation space.
    :param action_space: A `Discrete` space.
    :param lr_schedule: The learning rate as a function of the remaining progress.
    :param reader_width: The width of the hidden layer in each of the policy, value and value-prefix heads.
    :param lstm_width: The hidden size of the value-prefix LSTM.
    :param projection_width: The width of the projections that the consistency loss compares.
    :param max_value: The largest magnitude of a value or value prefix that can be represented.
    :param n_bins: The number of bins in the categorical value and value-prefix outputs.
    :param kwargs: The arguments of `RingPolicy`, such as `head_class`, `layout` and `net_arch`.
    """

    features_extractor: BaseFeaturesExtractor

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        reader_width: int = 64,
        lstm_width: int = 32,
        projection_width: int = 128,
        max_value: float = 1000.0,
        n_bins: int = 101,
        **kwargs: Any,
    ) -> None:
        super().__init__(observation_space, action_space, lr_schedule, **kwargs)
        widths = {"reader_width": reader_width, "lstm_width": lstm_width, "projection_width": projection_width}
        for name, width in widths.items():
            check_count(name, width, low=2)
        self.network_options = widths | {"max_value": max_value, "n_bins": n_bins}

        # Saved optimizer states identify parameters by position, so the order of these modules is fixed.
        self.features_extractor = self.make_features_extractor()
        self.body = self._make_latent_model()
        self.support = Support(max_value, n_bins)
        self.policy_reader = self.body.make_hidden_layer(reader_width)
        self.head = self._build_head(reader_width)
        self.value_reader = self.body.make_hidden_layer(reader_width)
        self.value_output = nn.Linear(reader_width, n_bins)
        self.prefix_reader = self.body.make_hidden_layer(reader_width)
        self.prefix_output = nn.Linear(lstm_width, n_bins)
        self.lstm = nn.LSTMCell(reader_width, lstm_width)
        self.projector = _make_projection_mlp(self.body.latent_dim, projection_width, projection_width)
        self.predictor = _make_projection_mlp(projection_width, projection_width // 2, projection_width)
        self._initialize_output_layers()
        self.optimizer = self._make_optimizer(self, lr_schedule(1))

    def _make_latent_model(self) -> MlpLatentModel | ConvLatentModel:
        n_actions = int(self.action_space.n)
        if isinstance(self.features_extractor, ResidualEncoder):
            return ConvLatentModel(self.features_extractor.feature_map_shape, n_actions)
        return MlpLatentModel(self.features_extractor.features_dim, n_actions, self.net_arch)

    @th.no_grad()
    def _initialize_output_layers(self) -> None:
        for layer in (*self.head.modules(), self.value_output, self.prefix_output):
            self.init_weights(layer, ACTOR_GAIN)
        # Concentrate the initial distributions near 0: probability in the outer bins would dominate small values.
        for layer in (self.value_output, self.prefix_output):
            layer.bias.copy_((-self.support.bins.abs()).clamp(min=_MIN_INITIAL_BIN_LOGIT))

    def encode_observation(self, obs: PyTorchObs) -> th.Tensor:
        """Return the latent states of a batch of observations, shape (batch, latent_dim)."""
        return self.body.representation(self.extract_features(obs, self.features_extractor))

    def compute_policy_logits(self, latent: th.Tensor) -> th.Tensor:
        """Map latent states of shape (batch, latent_dim) to logits of shape (batch, n_actions)."""
        return self.head(self.policy_reader(latent))

    def compute_value_logits(self, latent: th.Tensor) -> th.Tensor:
        """Map latent states of shape (batch, latent_dim) to logits of shape (batch, n_bins)."""
        return self.value_output(self.value_reader(latent))

    def compute_prefix_logits(self, latents: th.Tensor) -> th.Tensor:
        """Predict the sum of the rewards up to each state of a sequence.

        :param latents: The states after each dynamics step, shape (n_steps, batch, latent_dim).
        :return: Logits of shape (n_steps, batch, n_bins).
        """
        lstm_inputs = self.prefix_reader(latents.flatten(0, 1)).unflatten(0, latents.shape[:2])
        lstm_state = None
        lstm_outputs = []
        for lstm_input in lstm_inputs:
            lstm_state = self.lstm(lstm_input, lstm_state)
            lstm_outputs.append(lstm_state[0])
        return self.prefix_output(th.stack(lstm_outputs))

    def unroll_model(self, latent: th.Tensor, actions: th.Tensor) -> UnrollOutputs:
        """Apply the dynamics along a sequence of actions, and evaluate every head on the resulting states.

        :param latent: The initial states, shape (batch, latent_dim).
        :param actions: Shape (n_steps, batch).
        :return: The predictions that the losses train.
        """
        latent_list = [latent]
        for step, step_actions in enumerate(actions):
            if step > 0:
                latent = latent.detach().lerp(latent, _DYNAMICS_GRADIENT_SCALE)  # changes only the gradient
            latent = self.body.apply_dynamics(latent, step_actions)
            latent_list.append(latent)
        latents = th.stack(latent_list)
        flat_latents = latents.flatten(0, 1)
        return UnrollOutputs(
            value_logits=self.compute_value_logits(flat_latents).unflatten(0, latents.shape[:2]),
            policy_logits=self.compute_policy_logits(flat_latents).unflatten(0, latents.shape[:2]),
            prefix_logits=self.compute_prefix_logits(latents[1:]),
            projections=self.predictor(self.projector(latents[1:].flatten(0, 1))).unflatten(0, actions.shape),
        )

    def make_root_prediction(self, latent: th.Tensor) -> Prediction[SearchState]:
        """Return the root of a search from each latent state in `latent`, shape (batch, latent_dim)."""
        lstm_zeros = latent.new_zeros(len(latent), self.lstm.hidden_size)
        zeros = latent.new_zeros(len(latent))
        state = SearchState(latent, lstm_zeros, lstm_zeros, value_prefix=zeros, prefix_length=zeros)
        return Prediction(state, self.compute_policy_logits(latent), self.support(self.compute_value_logits(latent)))

    def recurrent_inference(
        self, state: SearchState, actions: th.Tensor, gamma: float, horizon: int
    ) -> Prediction[SearchState]:
        """Predict one step for the search. The reward is the increase of the value prefix.

        :param state: The states of the parent nodes.
        :param actions: Shape (batch,).
        :param gamma: The discount of the step.
        :param horizon: The number of steps on which the LSTM is trained. It is reset after that many.
        :return: The next states, with their policy logits, values and rewards.
        """
        latent = self.body.apply_dynamics(state.latent, actions)
        continuation_mask = (state.prefix_length < horizon).float()
        lstm_mask = continuation_mask.unsqueeze(1)
        lstm_state = (state.lstm_hidden * lstm_mask, state.lstm_cell * lstm_mask)
        lstm_hidden, lstm_cell = self.lstm(self.prefix_reader(latent), lstm_state)
        scalar_logits = th.stack([self.prefix_output(lstm_hidden), self.compute_value_logits(latent)])
        value_prefix, value = self.support(scalar_logits).unbind()
        reward = value_prefix.addcmul(state.value_prefix, continuation_mask, value=-1)
        prefix_length = state.prefix_length * continuation_mask + 1
        next_state = SearchState(latent, lstm_hidden, lstm_cell, value_prefix, prefix_length)
        return Prediction(next_state, self.compute_policy_logits(latent), value, reward, gamma)

    def predict_values(self, obs: PyTorchObs) -> th.Tensor:
        """Return the value head's estimates for a batch of observations, without search, shape (batch, 1)."""
        return self.support(self.compute_value_logits(self.encode_observation(obs))).unsqueeze(1)

    def _predict(self, observation: PyTorchObs, deterministic: bool = False) -> th.Tensor:
        logits = self.compute_policy_logits(self.encode_observation(observation))
        if deterministic:
            return logits.argmax(dim=1)
        return th.multinomial(logits.softmax(dim=1), 1).squeeze(1)

    def make_reinitialized_network(self) -> Self:
        """Return a policy with the same architecture and device and newly initialised weights, for `PartialResets`."""
        return type(self)(**self._get_constructor_parameters()).to(self.device)

    def get_resettable_networks(self) -> list[nn.Module]:
        """Return the modules that `PartialResets` resets: this policy alone, as EfficientZero has no target network."""
        return [self]

    def _get_constructor_parameters(self) -> dict[str, Any]:
        parameters = {
            "lr_schedule": self._dummy_schedule,
            "net_arch": self.net_arch,
            "features_extractor_class": self.features_extractor_class,
            "features_extractor_kwargs": self.features_extractor_kwargs,
            "optimizer_class": self.optimizer_class,
            "optimizer_kwargs": self.optimizer_kwargs,
        }
        return parameters | self.network_options | super()._get_constructor_parameters()


class EfficientZeroMlpPolicy(MlpPolicyMixin, EfficientZeroPolicy):
    """An `EfficientZeroPolicy` without HexSSP, with the same arguments."""


def _make_projection_mlp(in_features: int, hidden_width: int, out_features: int) -> nn.Module:
    # Batch normalisation prevents the consistency loss from collapsing all states to one point.
    # These layers are used only in training, so they need no running statistics.
    return nn.Sequential(
        nn.Linear(in_features, hidden_width),
        nn.BatchNorm1d(hidden_width, track_running_stats=False),
        nn.ReLU(),
        nn.Linear(hidden_width, out_features),
    )
