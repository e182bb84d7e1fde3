"""Builds a model from a manifest and its arrays, running no code from the file."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypedDict, cast

import torch as th
from gymnasium import spaces
from sb3_contrib import ARS
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnv
from torch.overrides import TorchFunctionMode

from sb3_ringattractor.checkpoints.algorithm_state import restore_algorithm_state, restore_counters
from sb3_ringattractor.checkpoints.allowlist import get_allowed_classes
from sb3_ringattractor.checkpoints.codec import decode_value
from sb3_ringattractor.checkpoints.container import Arrays, CheckpointError, Manifest
from sb3_ringattractor.checkpoints.env_matching import match_env
from sb3_ringattractor.checkpoints.env_spec import ENV_SPEC_ATTRIBUTE, StoredEnvSpec
from sb3_ringattractor.checkpoints.loaded_model import make_loaded_class
from sb3_ringattractor.checkpoints.normalization import restore_vec_normalize
from sb3_ringattractor.checkpoints.plain_data import Fields
from sb3_ringattractor.checkpoints.settings import prepare_settings, remove_action_settings
from sb3_ringattractor.checkpoints.weights import load_body, read_weights

_BASE_ELEMENT_LIMIT = 2**26
_ELEMENTS_PER_STORED_ELEMENT = 8
_MIN_ELEMENTS_PER_TENSOR = 2**13  # so that millions of small layers reach the limit too


class _StoredModel(TypedDict):
    """The decoded fields of a manifest, as `save_checkpoint` writes them."""

    algorithm: type
    policy: type
    observation_space: spaces.Space
    action_space: spaces.Space
    settings: Fields
    counters: dict[str, object]
    progress_remaining: float
    algorithm_state: dict[str, object]
    extra_state: dict[str, object]
    normalization: Fields | None
    env: StoredEnvSpec | None
    aliases: dict[str, str]


class _AllocationLimit(TorchFunctionMode):
    """Raises once `th.empty` has allocated over `max_elements` elements, before any of that memory is written."""

    def __init__(self, max_elements: int) -> None:
        super().__init__()
        self.max_elements = max_elements
        self.element_count = 0

    def __torch_function__(
        self, function: Callable, types: object, args: Sequence[object] = (), kwargs: dict[str, object] | None = None
    ) -> object:
        result = function(*args, **kwargs or {})
        if function is th.empty:
            self.element_count += max(result.numel(), _MIN_ELEMENTS_PER_TENSOR)
            if self.element_count > self.max_elements:
                raise CheckpointError(
                    f"The network is too large for the checkpoint's weights: its policy_kwargs allocate more than "
                    f"{self.max_elements} tensor elements, the limit for this file"
                )
        return result


def build_model(
    manifest: Manifest,
    arrays: Arrays,
    custom_classes: Iterable[type],
    *,
    env: VecEnv | None,
    new_head: bool,
    device: th.device | str,
    overrides: dict[str, object],
) -> BaseAlgorithm:
    """Construct the model that a checkpoint describes, and restore its state.

    :param manifest: The manifest, in the current format.
    :param arrays: The arrays of the file.
    :param custom_classes: The classes that the manifest may name in addition to the allowlist.
    :param env: The model's environment, or None.
    :param new_head: Restore only the encoder and hidden layers. This requires `env`.
    :param device: The torch device of the model.
    :param overrides: Constructor arguments that replace the stored ones.
    :return: An instance of the stored algorithm class, with the mixin from `make_loaded_class`.
    """
    stored = _decode_manifest(manifest, arrays, custom_classes)
    algorithm_class = stored["algorithm"]
    settings = stored["settings"]
    if new_head:
        assert env is not None
        changes_shape = env.action_space.shape != stored["action_space"].shape
        settings = remove_action_settings(settings, changes_shape, overrides)
    settings = prepare_settings(settings, algorithm_class, overrides)
    normalization = restore_vec_normalize(stored["normalization"])
    if env is not None:
        required_action_space = None if new_head else stored["action_space"]
        env = match_env(env, stored["observation_space"], required_action_space, normalization)

    model = make_loaded_class(algorithm_class)(
        stored["policy"], env, device=device, _init_setup_model=False, **settings
    )
    setattr(model, ENV_SPEC_ATTRIBUTE, None if new_head else stored["env"])
    model.observation_space = stored["observation_space"]
    if not new_head:
        model.action_space = stored["action_space"]
    if env is None:
        model.n_envs = 1
        model._vec_normalize_env = normalization
    stored_element_count = sum(array.size for array in arrays.values())
    with _AllocationLimit(_BASE_ELEMENT_LIMIT + _ELEMENTS_PER_STORED_ELEMENT * stored_element_count):
        model._setup_model()

    state_dict = read_weights(arrays, stored["aliases"]) | stored["extra_state"]
    if new_head:
        load_body(model.policy, state_dict)
    else:
        model.policy.load_state_dict(state_dict)
        restore_counters(model, stored["counters"], overrides)
        restore_algorithm_state(model, algorithm_class, stored["algorithm_state"], overrides)
        model.resume_schedules(stored["progress_remaining"], set(overrides))
    if issubclass(algorithm_class, ARS):  # ARS trains this vector, and copies it to the policy
        model.weights = th.nn.utils.parameters_to_vector(model.policy.parameters()).detach()
    return model


def _decode_manifest(manifest: Manifest, arrays: Arrays, custom_classes: Iterable[type]) -> _StoredModel:
    classes = get_allowed_classes(custom_classes)
    # An algorithm's constructor imports the module in an env id, so no setting may refer to an algorithm class.
    component_classes = {name: cls for name, cls in classes.items() if not issubclass(cls, BaseAlgorithm)}
    fields = {
        key: decode_value(data, arrays, classes if key == "algorithm" else component_classes)
        for key, data in manifest.items()
        if key != "record"
    }
    stored = cast(_StoredModel, fields)
    if not (issubclass(stored["algorithm"], BaseAlgorithm) and issubclass(stored["policy"], BasePolicy)):
        raise CheckpointError("The manifest is corrupt: it names no algorithm and policy")
    return stored
