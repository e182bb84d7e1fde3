"""Converts the objects in a model's settings to JSON and back: classes, spaces, layouts, schedules and noise."""

from collections.abc import Mapping
from dataclasses import astuple
from functools import partial

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise, VectorizedActionNoise
from stable_baselines3.common.type_aliases import Schedule, TrainFreq
from stable_baselines3.common.utils import ConstantSchedule, FloatSchedule, LinearSchedule
from stable_baselines3.her import GoalSelectionStrategy

from sb3_ringattractor.checkpoints.allowlist import get_stored_class_name
from sb3_ringattractor.checkpoints.container import Arrays, CheckpointError
from sb3_ringattractor.checkpoints.plain_data import Fields, TaggedValue, decode_data, encode_data
from sb3_ringattractor.checkpoints.space_codec import SPACE_KINDS, get_space_fields, get_space_kind, make_space
from sb3_ringattractor.ring import RingLayout

_SCHEDULE_SAMPLE_COUNT = 1001


def encode_value(value: object, path: str, arrays: Arrays, classes: dict[str, type]) -> object:
    """Return the JSON form of `value`.

    :param value: Plain data, which may contain the objects that this module supports.
    :param path: The name of `value` in error messages.
    :param arrays: Receives the numeric arrays, which the result refers to by name.
    :param classes: Receives the classes that the result refers to, by stored name.
    """
    return encode_data(value, path, arrays, partial(_convert_object, classes=classes))


def decode_value(data: object, arrays: Arrays, classes: Mapping[str, type]) -> object:
    """Invert `encode_value`.

    :param data: The JSON form of a value.
    :param arrays: The arrays that `data` refers to.
    :param classes: The allowed classes, by stored name. Any other class name raises `CheckpointError`.
    """
    return decode_data(data, arrays, partial(_make_object, classes=classes))


def convert_to_array(tensor: th.Tensor) -> np.ndarray:
    """Return the values of `tensor` as a NumPy array. An unsupported dtype or layout raises `CheckpointError`."""
    try:
        return tensor.numpy(force=True)
    except TypeError as error:
        raise CheckpointError(f"A checkpoint cannot store a {tensor.layout} tensor of dtype {tensor.dtype}") from error


def _convert_object(value: object, classes: dict[str, type]) -> object:
    match value:
        case type():
            name = get_stored_class_name(value)
            if classes.setdefault(name, value) is not value:
                raise CheckpointError(f"The model uses two different classes named {name!r}: rename one")
            return TaggedValue("class", {"name": name})
        case spaces.Space():
            return TaggedValue(get_space_kind(value), get_space_fields(value))
        case RingLayout():
            return TaggedValue("layout", {"fields": astuple(value)})
        case th.Tensor():
            return TaggedValue("tensor", {"values": convert_to_array(value)})
        case TrainFreq(frequency, unit):
            return frequency, unit.value
        case GoalSelectionStrategy():
            return value.name.lower()
        case FloatSchedule() | LinearSchedule() | ConstantSchedule():
            return _convert_schedule(value)
        case _:
            return _convert_action_noise(value)


def _convert_schedule(schedule: Schedule) -> float | TaggedValue:
    """Sample `schedule`, because a checkpoint stores no code. A constant or linear schedule needs two values."""
    progress_values = np.linspace(0, 1, _SCHEDULE_SAMPLE_COUNT).tolist()
    samples = np.array([schedule(progress) for progress in progress_values])
    start = float(samples[-1])  # the argument is the progress remaining, which starts at 1
    end = float(samples[0])
    if (samples == start).all():
        return start
    if np.allclose(samples, np.linspace(end, start, len(samples)), rtol=1e-9, atol=0):
        return TaggedValue("schedule", {"start": start, "end": end})
    return TaggedValue("sampled_schedule", {"samples": samples})


def _convert_action_noise(value: object) -> object:
    """Match exact types: a subclass has its own behaviour, and `encode_data` rejects it."""
    if type(value) is VectorizedActionNoise:  # `learn` vectorises the base noise again
        return _convert_action_noise(value.base_noise)
    if type(value) is NormalActionNoise:
        return TaggedValue("NormalActionNoise", _get_gaussian_fields(value))
    if type(value) is OrnsteinUhlenbeckActionNoise:
        process_fields = {"theta": value._theta, "dt": value._dt, "initial_noise": value.initial_noise}
        return TaggedValue("OrnsteinUhlenbeckActionNoise", _get_gaussian_fields(value) | process_fields)
    return value


def _get_gaussian_fields(noise: NormalActionNoise | OrnsteinUhlenbeckActionNoise) -> Fields:
    return {"mean": noise._mu, "sigma": noise._sigma, "dtype": np.dtype(noise._dtype).name}


def _make_object(kind: str, fields: Fields, classes: Mapping[str, type]) -> object:
    match kind:
        case "class":
            name = fields["name"]
            if name not in classes:
                raise CheckpointError(f"The checkpoint needs the class {name!r}: if you trust it, pass it in `classes`")
            return classes[name]
        case "layout":
            return RingLayout(*fields["fields"])
        case "tensor":
            return th.from_numpy(fields["values"])
        case "schedule":
            return LinearSchedule(float(fields["start"]), float(fields["end"]), end_fraction=1.0)
        case "sampled_schedule":
            samples = fields["samples"]
            return FloatSchedule(partial(np.interp, xp=np.linspace(0, 1, len(samples)), fp=samples))
        case "NormalActionNoise":
            return NormalActionNoise(**fields)
        case "OrnsteinUhlenbeckActionNoise":
            return OrnsteinUhlenbeckActionNoise(**fields)
        case _ if kind in SPACE_KINDS:
            return make_space(kind, fields)
    raise CheckpointError(f"The manifest is corrupt: it holds a value of the unknown kind {kind!r}")
