"""The base classes of ring policies, which select the encoder, layout, head and optimizer."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, ClassVar

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, CombinedExtractor, FlattenExtractor, NatureCNN
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from torch import nn

from sb3_ringattractor.policies.adam import choose_optimizer_class
from sb3_ringattractor.policies.class_names import resolve_class
from sb3_ringattractor.policies.cnn import NATURE_MIN_SIZE, FastCNN
from sb3_ringattractor.policies.frame_stack import PerFrameExtractor, get_frame_space
from sb3_ringattractor.policies.head_options import LayoutSpec, check_layout_size, resolve_head_class, resolve_layout
from sb3_ringattractor.policies.hexssp import HexSSPExtractor
from sb3_ringattractor.policies.standardized import ONE_HOT_SPACES, StandardizedExtractor, get_continuous_parts
from sb3_ringattractor.ring import RingHead, RingLayout
from sb3_ringattractor.ssp.space import MAX_INPUT_DIM
from sb3_ringattractor.tensors import check_finite_observations

type NetArch = list[int] | dict[str, list[int]]

# The first policy attribute that each algorithm reads, and the policy class that has it.
_POLICY_HINT_BY_ATTRIBUTE = {
    "q_net": "DQN needs RingDQNPolicy",
    "quantile_net": "QRDQN needs RingQRDQNPolicy",
    "use_sde": "A2C and PPO need RingActorCriticPolicy",
    "lstm_actor": "RecurrentPPO needs RingRecurrentPolicy",
}


class WrongAlgorithmError(TypeError, AttributeError):
    """The policy class does not match the algorithm. It is also an AttributeError, so that `hasattr` works."""


def choose_extractor_class(
    space: spaces.Space, vector_class: type[BaseFeaturesExtractor]
) -> type[BaseFeaturesExtractor]:
    """Return `vector_class` for vectors and for Dicts that hold one, and otherwise a CNN or SB3's flattening."""
    if is_image_space(space):
        return FastCNN
    if 0 < sum(box.low.size for box in get_continuous_parts(space).values()) <= MAX_INPUT_DIM:
        return vector_class
    if is_image_space(space, normalized_image=True) and np.argmin(space.shape or ()) == 0:
        return FastCNN  # a float image, which SB3 does not transpose
    if isinstance(space, spaces.Dict):
        image_shapes = [part.shape or () for part in space.values() if is_image_space(part)]
        fits_nature_cnn = all(min(shape[1:]) >= NATURE_MIN_SIZE for shape in image_shapes)
        return CombinedExtractor if fits_nature_cnn else StandardizedExtractor
    if isinstance(space, spaces.Box | ONE_HOT_SPACES):
        return FlattenExtractor
    raise TypeError(f"The observation space {space} is not supported")


class FastModel(BasePolicy):
    """A `BasePolicy` that skips SB3's redundant per-step work, and rejects non-finite observations."""

    is_target = False  # a target network is used only in updates, but is never in training mode

    def extract_features(self, obs: PyTorchObs, features_extractor: Any) -> Any:  # SB3 has two signatures
        """Preprocess the batch `obs` as SB3 does, and return `features_extractor`'s output."""
        takes_uint8 = self.normalize_images and getattr(type(features_extractor), "takes_uint8", False)
        if takes_uint8 and isinstance(obs, th.Tensor) and obs.dtype == th.uint8:
            return features_extractor(obs)
        if not isinstance(features_extractor, (HexSSPExtractor, StandardizedExtractor)):  # these do their own check
            self._check_observations(obs)
        return BasePolicy.extract_features(self, obs, features_extractor)

    def set_training_mode(self, mode: bool) -> None:
        """Set the training mode. SB3 calls this several times per step, mostly with the current mode."""
        if mode != self.training:
            self.train(mode)

    def _check_observations(self, obs: PyTorchObs) -> None:
        # On an accelerator the check synchronises with the host, so it runs only when acting.
        is_acting = not (self.training or self.is_target)
        for part in obs.values() if isinstance(obs, dict) else (obs,):
            if part.is_floating_point() and (part.is_cpu or is_acting):
                check_finite_observations(part)


def make_target_network[Network: FastModel](online: Network) -> Network:
    """Return a copy of `online` in evaluation mode, whose forward passes count as part of an update."""
    target = deepcopy(online)
    target.set_training_mode(False)
    for module in target.modules():
        if isinstance(module, FastModel | FastCNN):
            module.is_target = True
    return target


class RingPolicy(BasePolicy):
    """A mixin that precedes an SB3 policy class, which receives all other keyword arguments.

    Override `make_head`, `make_layout` or `make_features_extractor` to change that part.
    Every class argument may also be a dotted path.

    :param observation_space: The space of one observation.
    :param action_space: The space of one action.
    :param lr_schedule: The learning rate as a function of the remaining progress.
    :param head_class: "ring", "rnn", "linear", or a class built as `head_class(features_dim, layout, **head_kwargs)`.
    :param head_kwargs: Keyword arguments for `head_class`.
    :param layout: A `RingLayout`, an angle in radians per action, or "shuffled". By default it follows the action
        space's `action_angles`, or its `action_names` if those are a joystick's, or else is one ring in index order.
    :param unroll: The number of observations that are stacked along the first axis, oldest first. Each passes through
        the encoder and `net_arch` independently, and the ring's activity carries over from one to the next.
    :param features_extractor_class: By default `FastCNN` for images and `HexSSPExtractor` for vectors.
    :param net_arch: The hidden layers, as in SB3. By default none after a CNN, and otherwise two of width 64.
    :param optimizer_class: By default `FastAdam`.
    """

    action_space: spaces.Discrete
    action_space_types: ClassVar[tuple[type[spaces.Space], ...]] = (spaces.Discrete,)
    vector_extractor_class: ClassVar[type[BaseFeaturesExtractor]] = HexSSPExtractor

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        *,
        head_class: str | type[nn.Module] = "ring",
        head_kwargs: dict[str, Any] | None = None,
        layout: LayoutSpec = None,
        unroll: int = 1,
        features_extractor_class: type[BaseFeaturesExtractor] | str | None = None,
        net_arch: NetArch | None = None,
        optimizer_class: type[th.optim.Optimizer] | str | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(action_space, self.action_space_types):
            supported = " or ".join(space_type.__name__ for space_type in self.action_space_types)
            raise TypeError(
                f"{type(self).__name__} needs a {supported} action space, got {action_space}. "
                "Use DecoupledDQN, or wrap an environment with Box actions in RingActions"
            )
        if isinstance(action_space, spaces.Discrete) and action_space.start != 0:
            raise TypeError(f"{type(self).__name__} needs actions that start at 0, got {action_space}")
        # Set before SB3's constructor, which builds the networks.
        self.head_class = resolve_head_class(head_class)
        self.head_kwargs = head_kwargs or {}
        self.layout_spec = layout
        self.unroll = unroll
        frame_space = observation_space if unroll == 1 else get_frame_space(observation_space, unroll)
        extractor_class = resolve_class(
            "features_extractor_class", features_extractor_class or self._choose_extractor_class(frame_space)
        )
        optimizer_class = optimizer_class or choose_optimizer_class(kwargs.get("optimizer_kwargs") or {})
        if "activation_fn" in kwargs:
            kwargs["activation_fn"] = resolve_class("activation_fn", kwargs["activation_fn"])
        if net_arch is None:
            net_arch = [] if issubclass(extractor_class, FastCNN | NatureCNN) else self._default_net_arch()
        self.frame_arch = net_arch if unroll > 1 else None
        net_arch = [] if unroll > 1 else net_arch
        super().__init__(
            observation_space,
            action_space,
            lr_schedule,
            net_arch=net_arch,
            features_extractor_class=extractor_class,
            optimizer_class=resolve_class("optimizer_class", optimizer_class),
            **kwargs,
        )

    def _choose_extractor_class(self, space: spaces.Space) -> type[BaseFeaturesExtractor]:
        return choose_extractor_class(space, self.vector_extractor_class)

    def _default_net_arch(self) -> NetArch:
        return [64, 64]

    def _make_optimizer(self, network: nn.Module, learning_rate: float) -> th.optim.Optimizer:
        optimizer_class: Callable[..., th.optim.Optimizer] = self.optimizer_class
        return optimizer_class(network.parameters(), lr=learning_rate, **self.optimizer_kwargs)

    def make_features_extractor(self) -> BaseFeaturesExtractor:
        """Build the encoder. With `unroll`, it encodes each observation of the stack."""
        if self.frame_arch is None:
            return super().make_features_extractor()
        frame_space = get_frame_space(self.observation_space, self.unroll)
        encoder = self.features_extractor_class(frame_space, **self.features_extractor_kwargs)
        return PerFrameExtractor(self.observation_space, self.unroll, encoder, self.frame_arch)

    def make_layout(self) -> RingLayout:
        """Return the positions of the actions."""
        return resolve_layout(self.action_space, self.layout_spec)

    def make_head(self, features_dim: int, layout: RingLayout, **kwargs: Any) -> nn.Module:
        """Build the output layer, which maps features to one number per action.

        :param features_dim: The width of its input.
        :param layout: The result of `make_layout`.
        :param kwargs: Arguments for the head from the algorithm, such as `copies` under QR-DQN.
        """
        if self.unroll > 1 and issubclass(self.head_class, RingHead):
            kwargs["n_frames"] = self.unroll
        return self.head_class(features_dim, layout, **kwargs, **self.head_kwargs)

    def _build_head(self, features_dim: int, **kwargs: Any) -> nn.Module:
        return self.make_head(features_dim, check_layout_size(self.make_layout(), self.action_space), **kwargs)

    def obs_to_tensor(self, observation: np.ndarray | dict[str, np.ndarray]) -> tuple[PyTorchObs, bool]:
        """Return `observation` as a batch on the policy's device, and whether it was already a batch."""
        # SB3 scans an image space's bounds several times per call to decide whether to transpose.
        if isinstance(observation, np.ndarray) and observation.shape[1:] == self.observation_space.shape != ():
            return th.as_tensor(np.ascontiguousarray(observation), device=self.device), True
        return super().obs_to_tensor(observation)

    def _get_constructor_parameters(self) -> dict[str, object]:
        parameters = super()._get_constructor_parameters()
        parameters |= {"head_class": self.head_class, "head_kwargs": self.head_kwargs, "layout": self.layout_spec}
        if self.frame_arch is not None:
            parameters |= {"unroll": self.unroll, "net_arch": self.frame_arch}
        return parameters

    def __getattr__(self, name: str) -> Any:
        if name in _POLICY_HINT_BY_ATTRIBUTE and name not in self.__dict__.get("_modules", ()):
            raise self._make_wrong_algorithm_error(name)
        return super().__getattr__(name)

    def _make_wrong_algorithm_error(self, attribute_name: str) -> WrongAlgorithmError:
        hint = _POLICY_HINT_BY_ATTRIBUTE[attribute_name]
        return WrongAlgorithmError(f"{type(self).__name__} is not a policy for this algorithm: {hint}")


class MlpPolicyMixin:
    """A mixin that precedes a `RingPolicy` to make an "MlpPolicy", which flattens all but Dict observations."""

    def _choose_extractor_class(self, space: spaces.Space) -> type[BaseFeaturesExtractor]:
        return StandardizedExtractor if isinstance(space, spaces.Dict) else FlattenExtractor
