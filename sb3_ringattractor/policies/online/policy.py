"""The linear actor-critic policy, and its variants for grid cells and tables."""

import math
from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np
import torch as th
from gymnasium import spaces
from numpy.typing import ArrayLike
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, FlattenExtractor
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from stable_baselines3.common.utils import is_vectorized_observation
from torch import nn

from sb3_ringattractor.checks import check_count, get_parameters
from sb3_ringattractor.policies.class_names import resolve_class
from sb3_ringattractor.policies.head_options import LayoutSpec, check_layout_size, resolve_head_class, resolve_layout
from sb3_ringattractor.policies.hexssp import HexSSPExtractor
from sb3_ringattractor.policies.online.features import Extractor, make_feature_encoder
from sb3_ringattractor.policies.online.kernels import (
    CRITIC_ROW,
    compute_actor_outputs,
    compute_probabilities,
    sample_categorical,
)
from sb3_ringattractor.policies.standardized import StandardizedExtractor, get_continuous_parts, get_parts
from sb3_ringattractor.policies.tabular import ObservationBatch, TabularExtractor
from sb3_ringattractor.ring import LinearHead, RingHead, RingLayout
from sb3_ringattractor.ssp import GridCells
from sb3_ringattractor.ssp.space import MAX_INPUT_DIM
from sb3_ringattractor.tensors import StateDict
from sb3_ringattractor.wrappers.primitives import check_bounded_box, mix_primitives, resolve_primitives

MAX_WEIGHTS = 2**28

_RELATIVE_LENGTH_SCALE = 0.5  # smaller than for a deep network, whose hidden layers can add resolution

# A vector-Jacobian product: maps a gradient with respect to a function's outputs to one with respect to its inputs.
type VectorJacobianProduct = Callable[[np.ndarray], np.ndarray]


class HexSSPPolicy(BasePolicy):
    """A state value and one logit per action, each a linear function of fixed features.

    For a Box action space, the logits belong to a set of primitive actions, and the deterministic action is the
    average of the primitives, weighted by the softmax of the logits.

    :param observation_space: A Box, a discrete space, or a Dict of those.
    :param action_space: A Discrete space or a bounded Box.
    :param lr_schedule: Unused, because the policy has no optimizer.
    :param head_class: "linear" uses the layer's outputs as the logits. "ring", "rnn" or a class inserts that head,
        untrained, between the layer and the logits.
    :param head_kwargs: Keyword arguments for `head_class`.
    :param layout: The positions of the actions on the ring, as in `RingPolicy`.
    :param primitives: For a Box action space, one action per row. The default is that of `ActionPrimitives`.
    :param calibrate: Whether to fit the length scales, or the infinite bounds of a table, to the training
        observations. By default, true unless the extractor is given a `length_scale`.
    :param features_extractor_class: The extractor, which is never trained. By default, `HexSSPExtractor`; a table
        for a Discrete observation; and the flattened or standardised observation above 1,024 dimensions.
    :param features_extractor_kwargs: Keyword arguments for `features_extractor_class`.
    """

    extractor_class: type[Extractor] = HexSSPExtractor
    mixes_primitives = True  # with False, the deterministic action is the primitive with the highest logit
    value_offset: th.Tensor  # added to every state value, for optimistic initialisation

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule | None = None,
        head_class: str | type[nn.Module] = "linear",
        head_kwargs: dict[str, Any] | None = None,
        layout: LayoutSpec = None,
        primitives: ArrayLike | None = None,
        calibrate: bool | None = None,
        features_extractor_class: type[Extractor] | str | None = None,
        features_extractor_kwargs: dict[str, Any] | None = None,
    ) -> None:
        default_class = self._choose_extractor_class(observation_space, features_extractor_kwargs or {})
        extractor_class = resolve_class("features_extractor_class", features_extractor_class or default_class)
        super().__init__(observation_space, action_space, extractor_class, features_extractor_kwargs)
        self.head_class = resolve_head_class(head_class)
        self.head_kwargs = head_kwargs or {}
        self.layout_spec = layout
        self.calibrate = calibrate
        self._takes_images = is_image_space(observation_space)
        self.primitives: np.ndarray | None = None
        if isinstance(action_space, spaces.Discrete):
            self.discrete_action_space = action_space
        else:
            self.primitives = resolve_primitives(check_bounded_box(action_space, "A mix of primitives"), primitives)
            self.discrete_action_space = spaces.Discrete(len(self.primitives))
        n_actions = int(self.discrete_action_space.n)

        self.features_extractor = self.make_features_extractor()
        self.feature_encoder = make_feature_encoder(self.features_extractor, observation_space)
        self.head = self.make_head(n_actions, check_layout_size(self.make_layout(), self.discrete_action_space))
        n_blocks, width = self.feature_encoder.shape
        weight_shape = (n_blocks, 1 + n_actions, width)
        check_count("The number of weights (features × actions)", math.prod(weight_shape), high=MAX_WEIGHTS)
        self.weight = nn.Parameter(th.zeros(weight_shape))
        self.register_buffer("value_offset", th.zeros((), dtype=th.float64))
        self.requires_grad_(False)
        self.register_load_state_dict_post_hook(_refresh_feature_cache)

    def _choose_extractor_class(self, space: spaces.Space, extractor_kwargs: Mapping[str, object]) -> type[Extractor]:
        if self.extractor_class is TabularExtractor:
            return self.extractor_class
        if isinstance(space, spaces.Discrete) and set(extractor_kwargs) <= set(get_parameters(TabularExtractor)):
            return TabularExtractor
        encoded_parts = get_parts(space)
        if isinstance(space, spaces.Dict) and self.extractor_class is not GridCells:
            encoded_parts = dict(get_continuous_parts(space))
        if sum(map(spaces.flatdim, encoded_parts.values())) <= MAX_INPUT_DIM:
            return self.extractor_class
        return FlattenExtractor if is_image_space(space) else StandardizedExtractor

    def make_features_extractor(self) -> BaseFeaturesExtractor:
        """Build the extractor, with defaults that suit a linear learner."""
        defaults: dict[str, Any] = {}
        if self.features_extractor_class in (HexSSPExtractor, GridCells):
            defaults = {"calibrate": self.calibrate, "relative_length_scale": _RELATIVE_LENGTH_SCALE, "robust": False}
        if self.features_extractor_class is HexSSPExtractor:
            defaults["observation_gain"] = 0.0  # it would dominate the feature norm, which divides each update
        return self.features_extractor_class(self.observation_space, **defaults | self.features_extractor_kwargs)

    def make_layout(self) -> RingLayout:
        """Return the positions of the actions, or of the primitives, on the ring."""
        return resolve_layout(self.discrete_action_space, self.layout_spec)

    def make_head(self, features_dim: int, layout: RingLayout) -> nn.Module | None:
        """Build the fixed map from the linear layer's outputs to the logits.

        :param features_dim: The number of outputs of the layer, which equals the number of actions.
        :param layout: The result of `make_layout`.
        :return: The head, or None if the outputs are the logits.
        """
        if self.head_class is LinearHead:
            return None
        defaults = {"project": False} if issubclass(self.head_class, RingHead) else {}
        return self.head_class(features_dim, layout, **defaults | self.head_kwargs)

    def apply_head(self, outputs: np.ndarray) -> tuple[np.ndarray, VectorJacobianProduct | None]:
        """Compute the logits from the outputs of the actor's layer.

        :param outputs: Shape (batch, n_actions).
        :return: The logits, shape (batch, n_actions), and the head's vector-Jacobian product, or None without a head.
        """
        if self.head is None:
            return outputs, None
        with th.enable_grad():
            head_inputs = th.from_numpy(outputs).requires_grad_()
            logits = self.head(head_inputs)

        def compute_head_vjp(logit_gradient: np.ndarray) -> np.ndarray:
            return th.autograd.grad(logits, head_inputs, th.from_numpy(logit_gradient))[0].numpy()

        return logits.detach().numpy(), compute_head_vjp

    def make_env_actions(self, action_indices: np.ndarray, mix_weights: np.ndarray | None = None) -> np.ndarray:
        """Convert indices of logits to actions in `action_space`.

        :param action_indices: Shape (batch,).
        :param mix_weights: Shape (batch, n_primitives). If given for a Box, the actions are the weighted averages of
            the primitives, and `action_indices` is ignored.
        :return: Shape (batch, *action_space.shape).
        """
        if self.primitives is None:
            start = self.discrete_action_space.start
            return action_indices + start if start else action_indices
        box = cast(spaces.Box, self.action_space)
        if mix_weights is None:
            return self.primitives[action_indices].astype(box.dtype).reshape(-1, *box.shape)
        return mix_primitives(mix_weights, self.primitives, box)

    def predict(
        self,
        observation: ObservationBatch,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """Select actions, as SB3's `BasePolicy.predict` does.

        :param observation: One observation or a batch.
        :param state: Returned unchanged, because the policy is not recurrent.
        :param episode_start: Unused.
        :param deterministic: False samples from the softmax of the logits.
        :return: The action or actions, and `state`.
        """
        # SB3 converts Dicts and scalars, and transposes images.
        if not isinstance(observation, np.ndarray) or observation.ndim == 0 or self._takes_images:
            return super().predict(observation, state, episode_start, deterministic)
        if is_vectorized_observation(observation, self.observation_space):
            return self._select_actions(observation, deterministic), state
        return self._select_actions(observation[None], deterministic).squeeze(axis=0), state

    def forward(self, obs: PyTorchObs, deterministic: bool = False) -> th.Tensor:
        """Return the actions for the batch of observations `obs`. Unless `deterministic`, they are sampled."""
        return self._predict(obs, deterministic)

    def predict_values(self, obs: PyTorchObs) -> th.Tensor:
        """Return the state values for the batch of observations `obs`, shape (batch, 1)."""
        block_indices, values = map(th.from_numpy, self.feature_encoder.encode(_convert_to_numpy(obs)))
        return (self.weight[block_indices, CRITIC_ROW] * values).sum(dim=1, keepdim=True) + self.value_offset

    def _predict(self, observation: PyTorchObs, deterministic: bool = False) -> th.Tensor:
        return th.from_numpy(self._select_actions(_convert_to_numpy(observation), deterministic))

    def _select_actions(self, observations: ObservationBatch, deterministic: bool) -> np.ndarray:
        features = self.feature_encoder.encode(observations)
        logits, _ = self.apply_head(compute_actor_outputs(self.weight.numpy(), features))
        if not deterministic:
            action_indices, _ = sample_categorical(logits, np.random.random(len(logits)))
            return self.make_env_actions(action_indices)
        is_mixed = self.mixes_primitives and self.primitives is not None
        mix_weights = compute_probabilities(logits) if is_mixed else None
        return self.make_env_actions(logits.argmax(axis=1), mix_weights)

    def _get_constructor_parameters(self) -> dict[str, object]:
        return {
            "observation_space": self.observation_space,
            "action_space": self.action_space,
            "head_class": self.head_class,
            "head_kwargs": self.head_kwargs,
            "layout": self.layout_spec,
            "primitives": self.primitives,
            "calibrate": self.calibrate,
            "features_extractor_class": self.features_extractor_class,
            "features_extractor_kwargs": self.features_extractor_kwargs,
        }

    def _load_from_state_dict(self, state_dict: StateDict, prefix: str, *args: object, **kwargs: object) -> None:
        # Release 0.1.0 stored the observation moments here. The centre and length scales derived from them still load.
        state_dict.pop(f"{prefix}moments", None)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


class GridCellPolicy(HexSSPPolicy):
    """A `HexSSPPolicy`, with the same parameters, whose features are the rates of `GridCells`, as in the paper."""

    extractor_class = GridCells


class TabularPolicy(HexSSPPolicy):
    """A `HexSSPPolicy`, with the same parameters, whose features are a `TabularExtractor`'s: the paper's baseline."""

    extractor_class = TabularExtractor
    mixes_primitives = False  # a mixed action leads to cells that training with single primitives never visited


def _refresh_feature_cache(policy: HexSSPPolicy, _incompatible_keys: object) -> None:
    policy.feature_encoder.refresh_cache()


def _convert_to_numpy(obs: PyTorchObs) -> ObservationBatch:
    return {key: part.numpy() for key, part in obs.items()} if isinstance(obs, dict) else obs.numpy()
