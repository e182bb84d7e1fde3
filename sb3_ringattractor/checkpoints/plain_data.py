"""Converts plain data to JSON and back, without torch or SB3. A type that JSON lacks becomes `{"$": kind, ...}`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sb3_ringattractor.checkpoints.container import Arrays, CheckpointError

# The keyword arguments of a constructor, which validates their types.
type Fields = dict[str, Any]


@dataclass(frozen=True)
class TaggedValue:
    """An object described by plain `fields`. `decode_data` passes `kind` and `fields` to `make_object`."""

    kind: str
    fields: Fields


def encode_data(
    value: object, path: str, arrays: Arrays, convert: Callable[[object], object] = lambda value: value
) -> object:
    """Return the JSON form of `value`.

    :param value: None, a number, a string, an array, or a list, tuple or mapping of those.
    :param path: The name of `value` in error messages.
    :param arrays: Receives the numeric arrays, which the result refers to by name.
    :param convert: Replaces an object with plain data or a `TaggedValue`, and returns other values unchanged.
    """

    def encode_child(key: object, child: object) -> object:
        return encode_data(child, f"{path}[{key!r}]", arrays, convert)

    value = convert(value)
    match value:
        case TaggedValue(kind, fields):
            return {"$": kind} | {name: encode_child(name, item) for name, item in fields.items()}
        case np.generic() if _has_storable_dtype(value):
            return encode_data(value.item(), path, arrays)
        case float() if not math.isfinite(value):
            return {"$": "float", "text": repr(value)}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [encode_child(index, item) for index, item in enumerate(value)]
        case tuple():
            return {"$": "tuple", "items": encode_data(list(value), path, arrays, convert)}
        case Mapping() if all(isinstance(key, str) and key != "$" for key in value):
            return {key: encode_child(key, item) for key, item in value.items()}
        case Mapping():
            return {"$": "mapping", "items": [encode_child(key, [key, item]) for key, item in value.items()]}
        case np.ndarray() if value.dtype.kind == "U":
            return {"$": "strings", "items": value.tolist()}
        case np.ndarray() if _has_storable_dtype(value) and not np.ma.isMaskedArray(value):
            name = f"settings.{len(arrays)}"
            arrays[name] = value.astype(value.dtype.newbyteorder("="), copy=False)
            return {"$": "array", "name": name}
    raise CheckpointError(f"A checkpoint cannot store {path}, of type {type(value).__name__}: {value!r:.200}")


def _has_storable_dtype(value: np.ndarray | np.generic) -> bool:
    return value.dtype.kind in "biuf" and value.dtype.itemsize <= 8


def decode_data(data: object, arrays: Arrays, make_object: Callable[[str, Fields], object]) -> object:
    """Invert `encode_data`.

    :param data: The JSON form of a value.
    :param arrays: The arrays that `data` refers to.
    :param make_object: Builds the object that a `TaggedValue` described, from its kind and decoded fields.
    """
    if isinstance(data, list):
        return [decode_data(item, arrays, make_object) for item in data]
    if not isinstance(data, dict):
        return data
    fields: Fields = {key: decode_data(item, arrays, make_object) for key, item in data.items()}
    match fields.pop("$", None):
        case None:
            return fields
        case "float":
            return float(fields["text"])
        case "tuple":
            return tuple(fields["items"])
        case "mapping":
            return dict(fields["items"])
        case "strings":
            return np.array(fields["items"], dtype=str)
        case "array":
            return arrays[fields["name"]]
        case kind:
            return make_object(kind, fields)
