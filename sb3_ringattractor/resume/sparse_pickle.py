"""Pickling for objects that contain replay buffers.

Large arrays are streamed after the pickle without being copied, in blocks. Each block is a flag byte, followed by its
data unless the block is all zeros, so the unused part of a buffer takes almost no space.
"""

import io
import pickle
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, cast

import cloudpickle
import numpy as np

_BLOCK_BYTES = 2**20
_ZERO_BLOCK_FLAG = b"\0"
_DATA_BLOCK_FLAG = b"\1"


class _ArrayReference(NamedTuple):
    """Represents a streamed array in the pickle."""

    array_id: int
    shape: tuple[int, ...]
    dtype: np.dtype


class _SparsePickler(cloudpickle.Pickler):
    def __init__(self, file: io.Writer[bytes], external_objects: Sequence[object]) -> None:
        super().__init__(file)
        self._index_by_id = {id(item): index for index, item in enumerate(external_objects)}
        self.streamed_arrays: dict[int, np.ndarray] = {}

    def persistent_id(self, value: object) -> _ArrayReference | int | None:
        if type(value) is np.ndarray and _is_streamable(value):
            self.streamed_arrays[id(value)] = value
            return _ArrayReference(id(value), value.shape, value.dtype)
        return self._index_by_id.get(id(value))


class _SparseUnpickler(pickle.Unpickler):
    def __init__(self, file: io.BufferedIOBase, external_objects: Sequence[object]) -> None:
        super().__init__(file)
        self._external_objects = external_objects
        self.streamed_arrays: dict[int, np.ndarray] = {}

    def persistent_load(self, reference: _ArrayReference | int) -> object:
        if isinstance(reference, int):
            return self._external_objects[reference]
        if reference.array_id not in self.streamed_arrays:
            self.streamed_arrays[reference.array_id] = np.zeros(reference.shape, reference.dtype)
        return self.streamed_arrays[reference.array_id]


def dump(value: object, file: io.Writer[bytes], external_objects: Sequence[object]) -> None:
    """Write `value` to `file`.

    :param value: Any object that cloudpickle supports.
    :param file: A binary writer.
    :param external_objects: Objects that are not stored. A reference to one is stored as its index in this sequence.
    """
    pickler = _SparsePickler(file, external_objects)
    pickler.dump(value)
    for block in _iterate_blocks(pickler.streamed_arrays.values()):
        if block.max() > 0:
            file.write(_DATA_BLOCK_FLAG)
            file.write(cast(bytes, block.data))  # a memoryview, which avoids a copy
        else:
            file.write(_ZERO_BLOCK_FLAG)


def load(file: io.BufferedIOBase, external_objects: Sequence[object]) -> object:
    """Return the value that `dump` wrote. Unpickling runs code, so `file` must be trusted.

    :param file: A binary reader, positioned at the start of the pickle.
    :param external_objects: The replacement for each of the external objects that were passed to `dump`.
    """
    unpickler = _SparseUnpickler(file, external_objects)
    value = unpickler.load()
    for block in _iterate_blocks(unpickler.streamed_arrays.values()):
        flag = file.read(1)
        if flag == _ZERO_BLOCK_FLAG:
            continue
        if not flag or file.readinto(block.data) != len(block):
            raise EOFError("The file is truncated")
    return value


def _is_streamable(array: np.ndarray) -> bool:
    return array.nbytes > _BLOCK_BYTES and array.flags.c_contiguous and not array.dtype.hasobject


def _iterate_blocks(arrays: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield byte views of consecutive blocks of each array."""
    for array in arrays:
        array_bytes = array.reshape(-1).view(np.uint8)
        for start in range(0, len(array_bytes), _BLOCK_BYTES):
            yield array_bytes[start : start + _BLOCK_BYTES]
