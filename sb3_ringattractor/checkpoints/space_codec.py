"""Converts Gymnasium spaces to plain fields and back. `codec` converts the fields to JSON."""

import math

import numpy as np
from gymnasium import spaces

from sb3_ringattractor.checkpoints.container import CheckpointError
from sb3_ringattractor.checkpoints.plain_data import Fields
from sb3_ringattractor.space_attributes import SPACE_ATTRIBUTE_NAMES

MAX_SPACE_SIZE = 2**24
SPACE_KINDS = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple")


def get_space_fields(space: spaces.Space) -> Fields:
    """Return the fields that `make_space` needs. A subclass is stored as its Gymnasium base class."""
    attributes = {name: getattr(space, name) for name in SPACE_ATTRIBUTE_NAMES if hasattr(space, name)}
    return _get_constructor_fields(space) | {"attributes": attributes}


def get_space_kind(space: spaces.Space) -> str:
    """Return the name in `SPACE_KINDS` of the Gymnasium base class of `space`."""
    for kind in SPACE_KINDS:
        if isinstance(space, getattr(spaces, kind)):
            return kind
    raise CheckpointError(f"A checkpoint cannot store the space {space}: the supported types are {SPACE_KINDS}")


def _get_constructor_fields(space: spaces.Space) -> Fields:
    match space:
        case spaces.Box():
            # In an integer Box, only `bounded_below` and `bounded_above` distinguish infinity from the dtype's limit.
            names = ("low", "high", "bounded_below", "bounded_above")
            bounds = {name: _compress_constant(getattr(space, name)) for name in names}
            return bounds | {"shape": space.shape, "dtype": np.dtype(space.dtype).name}
        case spaces.Discrete():
            return {"n": space.n, "start": space.start, "dtype": np.dtype(space.dtype).name}
        case spaces.MultiDiscrete():
            return {"nvec": space.nvec, "start": space.start}
        case spaces.MultiBinary():
            return {"n": space.n}
        case spaces.Dict():
            return {"spaces": list(space.spaces.items())}
        case _:
            assert isinstance(space, spaces.Tuple)  # `get_space_kind` rejects all others
            return {"spaces": space.spaces}


def _compress_constant(array: np.ndarray) -> np.ndarray | np.generic:
    """Return a scalar if all elements of `array` are equal, and otherwise `array`."""
    return array.flat[0] if array.size and (array == array.flat[0]).all() else array


def make_space(kind: str, fields: Fields) -> spaces.Space:
    """Build a space of type `kind` from the result of `get_space_fields`."""
    attributes = fields.pop("attributes")
    dimensions = fields["shape"] if "shape" in fields else fields.get("n", 1)
    size = math.prod(np.ravel(dimensions).tolist())
    if size > MAX_SPACE_SIZE:
        raise CheckpointError(f"The {kind} space has {size} values; the limit for a checkpoint is {MAX_SPACE_SIZE}")
    match kind:
        case "Box":
            space = _make_box(fields)
        case "MultiDiscrete":
            space = spaces.MultiDiscrete(**fields, dtype=fields["nvec"].dtype)
        case _:
            space = getattr(spaces, kind)(**fields)
    vars(space).update({name: attributes[name] for name in SPACE_ATTRIBUTE_NAMES if name in attributes})
    return space


def _make_box(fields: Fields) -> spaces.Space:
    shape = fields["shape"]
    dtype = fields["dtype"]
    box = spaces.Box(np.full(shape, fields["low"], dtype), np.full(shape, fields["high"], dtype), shape, dtype)
    for name in ("bounded_below", "bounded_above"):
        if name in fields:  # absent in format 1
            setattr(box, name, np.full(shape, fields[name], bool))
    return box
