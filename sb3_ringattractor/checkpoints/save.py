"""Writes a model as a checkpoint."""

from collections.abc import Mapping
from pathlib import Path

import torch as th
from stable_baselines3.common.base_class import BaseAlgorithm

import sb3_ringattractor
from sb3_ringattractor.checkpoints.algorithm_state import get_algorithm_state, get_counters
from sb3_ringattractor.checkpoints.codec import encode_value
from sb3_ringattractor.checkpoints.container import Arrays, CheckpointError, write_container
from sb3_ringattractor.checkpoints.env_spec import get_env_spec
from sb3_ringattractor.checkpoints.loaded_model import get_algorithm_class, get_progress_remaining
from sb3_ringattractor.checkpoints.normalization import get_normalization_fields
from sb3_ringattractor.checkpoints.plain_data import encode_data
from sb3_ringattractor.checkpoints.settings import get_settings
from sb3_ringattractor.checkpoints.verification import verify_round_trip
from sb3_ringattractor.checkpoints.weights import add_weights, get_unwrapped_state_dict


def save_checkpoint(
    model: BaseAlgorithm, path: str | Path, record: Mapping[str, object] | None = None, compact: bool = False
) -> None:
    """Write a model's settings, weights, state and normalisation statistics to one safetensors file, atomically.

    The optimizer state and the contents of the replay buffer are not stored.

    :param model: A model of any algorithm of SB3, sb3-contrib or this package.
    :param path: The destination, used as it is: no suffix is added.
    :param record: Metadata for `read_record` to return, such as scores. It may contain numbers, strings, None, lists,
        tuples, dicts and NumPy arrays.
    :param compact: Omit the target network, and round tensors of 50,000 or more elements to float16.
    :raises ValueError: The model would not load intact. Nothing is written.
    """
    if not isinstance(model, BaseAlgorithm):
        raise CheckpointError(f"model must be an SB3 algorithm, got {type(model).__name__}")
    algorithm_class = get_algorithm_class(model)
    state_dict = get_unwrapped_state_dict(model.policy)
    tensors = {key: item for key, item in state_dict.items() if isinstance(item, th.Tensor)}
    fields = {
        "algorithm": algorithm_class,
        "policy": model.policy_class,
        "observation_space": model.observation_space,
        "action_space": model.action_space,
        "settings": get_settings(model, algorithm_class),
        "counters": get_counters(model),
        "progress_remaining": get_progress_remaining(model),
        "algorithm_state": get_algorithm_state(model, algorithm_class),
        "extra_state": {key: item for key, item in state_dict.items() if key not in tensors},
        "normalization": get_normalization_fields(model.get_vec_normalize_env()),
    }
    arrays: Arrays = {}
    classes: dict[str, type] = {}
    manifest = {name: encode_value(value, name, arrays, classes) for name, value in fields.items()}
    manifest["record"] = encode_data(record or {}, "record", arrays)
    manifest["version"] = sb3_ringattractor.__version__
    manifest["env"] = get_env_spec(model)
    manifest["aliases"] = add_weights(tensors, arrays, compact)
    verify_round_trip(model.policy, manifest, arrays, classes.values())
    write_container(Path(path), manifest, arrays)
