"""Saves and restores the attributes of environments and wrappers, which often cannot be pickled as objects."""

import inspect
import io
import pickle
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TypeGuard

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from stable_baselines3.common.vec_env import VecEnv

MAX_ARRAY_BYTES = 2**24

_PICKLE_PROTOCOL = 4
# The modules whose types are plain data.
_DATA_MODULES = ("builtins", "collections", "numpy", "random")

# The index of a layer, and the name of one of its attributes.
type _Key = tuple[int, str]


class AttributeState:
    """Tracks the attributes of `layers` that have changed since this object was created.

    The others keep the values that their constructors give them in the new process, which suits constants and handles.
    For an unwrapped environment only plain data is tracked, since a copy of a simulator's object would be disconnected
    from the simulator. For a wrapper, any picklable object is tracked unless it belongs to the environment.

    :param layers: An environment and its wrappers, or the `VecEnvWrapper` objects of a `VecEnv`.
    """

    def __init__(self, layers: Sequence[object]) -> None:
        self._layers = layers
        self._initial_values = dict(self._serialize_attributes())

    def capture(self) -> bytes:
        """Return the pickled values of the attributes that have changed."""
        changed_keys = [key for key, data in self._serialize_attributes() if data != self._initial_values.get(key)]
        # In one pickle, so that shared objects stay shared, such as a network and its optimizer's parameters.
        values = {(index, name): vars(self._layers[index])[name] for index, name in changed_keys}
        return cloudpickle.dumps(values, _PICKLE_PROTOCOL)

    def restore(self, state: bytes) -> None:
        """Apply a `state` from `capture`, and revert the other changed attributes to their initial values."""
        reverted_values = {
            key: pickle.loads(self._initial_values[key])
            for key, data in self._serialize_attributes()
            if data != self._initial_values.get(key, data)
        }
        for (index, name), value in (reverted_values | pickle.loads(state)).items():
            vars(self._layers[index])[name] = value

    def _serialize_attributes(self) -> Iterator[tuple[_Key, bytes]]:
        excluded_ids = self._find_excluded_ids()
        for index, layer in enumerate(self._layers):
            for name, value in vars(layer).items():
                if name == "class_attributes" or id(value) in excluded_ids:
                    continue
                if isinstance(value, gym.Space | EnvSpec) or inspect.isroutine(value):
                    continue
                file = io.BytesIO()
                with suppress(Exception):  # the `__reduce__` of a user's object may raise any exception
                    _AttributePickler(file, layer, excluded_ids).dump(value)
                    yield (index, name), file.getvalue()

    def _find_excluded_ids(self) -> set[int]:
        """Return the ids of objects that must keep their identity, because an unrestored object refers to them."""
        values = [value for layer in self._layers for value in vars(layer).values()]
        value_ids = set(map(id, values))
        excluded: list[object] = []
        arrays = [value for value in values if isinstance(value, np.ndarray)]
        for array in arrays:
            owner = _get_memory_owner(array)
            if owner is not array and id(owner) in value_ids:
                excluded.extend([array, owner])
        for layer in filter(_is_unwrapped_env, self._layers):
            excluded.append(layer._np_random)
            excluded.extend(value for value in vars(layer).values() if not _is_data(value))
        return {id(value) for value in excluded if value is not None}


class _AttributePickler(cloudpickle.Pickler):
    """Raises `PicklingError` for a value that a copy cannot replace."""

    def __init__(self, file: io.BytesIO, layer: object, excluded_ids: set[int]) -> None:
        super().__init__(file, protocol=_PICKLE_PROTOCOL)
        self._is_data_only = _is_unwrapped_env(layer)
        self._max_array_bytes = np.inf if isinstance(layer, VecEnv) else MAX_ARRAY_BYTES
        self._excluded_ids = excluded_ids

    def reducer_override(self, value: object) -> object:
        if not self._is_replaceable(value):
            raise pickle.PicklingError(type(value))
        return super().reducer_override(value)

    def _is_replaceable(self, value: object) -> bool:
        if id(value) in self._excluded_ids or isinstance(value, gym.Env | VecEnv):
            return False
        if isinstance(value, np.ndarray):
            # Any other owner is external memory, such as an emulator's RAM.
            return value.nbytes <= self._max_array_bytes and isinstance(_get_memory_owner(value), np.ndarray | bytes)
        return not self._is_data_only or _is_data(value) or inspect.isroutine(value) or inspect.isclass(value)


def _is_unwrapped_env(layer: object) -> TypeGuard[gym.Env]:
    return isinstance(layer, gym.Env) and not isinstance(layer, gym.Wrapper)


def _is_data(value: object) -> bool:
    return type(value).__module__.partition(".")[0] in _DATA_MODULES


def _get_memory_owner(array: np.ndarray) -> object:
    owner: object = array
    while isinstance(owner, np.ndarray) and owner.base is not None:
        owner = owner.base
    return owner.obj if isinstance(owner, memoryview) else owner
