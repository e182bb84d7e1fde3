import io

import numpy as np
import pytest

from sb3_ringattractor.resume import sparse_pickle


def dump_to_bytes(value, external_objects=()):
    file = io.BytesIO()
    sparse_pickle.dump(value, file, external_objects)
    return file.getvalue()


@pytest.fixture
def sparse_array():
    array = np.zeros((500, 10_000))
    array[[3, 499]] = 7
    return array


def test_zero_blocks_are_omitted_and_shared_array_stays_shared(sparse_array):
    content = dump_to_bytes([sparse_array, sparse_array])
    assert len(content) < 2.2e6
    first, second = sparse_pickle.load(io.BytesIO(content), [])
    assert np.array_equal(first, sparse_array)
    assert first is second


def test_external_object_is_replaced_on_load():
    external_object = object()
    content = dump_to_bytes([external_object], [external_object])
    assert sparse_pickle.load(io.BytesIO(content), ["replacement"]) == ["replacement"]


def test_truncated_file_raises_eof_error(sparse_array):
    with pytest.raises(EOFError):
        sparse_pickle.load(io.BytesIO(dump_to_bytes(sparse_array)[:-1]), [])
