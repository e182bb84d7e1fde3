"""The convolution over distinct tiles, against torch's own."""

from unittest.mock import patch

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from sb3_ringattractor.policies import FastCNN, tile_kernels
from sb3_ringattractor.policies.tile_convolution import convolve_tiles

ATARI_SHAPE = (4, 84, 84)


def make_sparse_images(shape=ATARI_SHAPE, batch_size=32, seed=0):
    """Return a constant background with a few random pixels, so that many tiles differ in one byte only."""
    generator = th.Generator().manual_seed(seed)
    pixels = th.randint(256, (batch_size, *shape), dtype=th.uint8, generator=generator)
    return pixels.where(th.rand(pixels.shape, generator=generator) < 0.015 / shape[0], 87)


def assert_relatively_close(actual, expected):
    assert actual.shape == expected.shape
    assert (actual - expected).abs().max() <= 1e-4 * expected.abs().max()


@settings(max_examples=15)
@given(
    shape=st.tuples(st.integers(1, 6), st.integers(72, 90), st.integers(72, 90)),
    filter_count=st.integers(1, 20),
    memory_format=st.sampled_from([th.contiguous_format, th.channels_last]),
    seed=st.integers(0, 100),
)
def test_outputs_and_gradients_match_conv2d(shape, filter_count, memory_format, seed):
    th.manual_seed(seed)
    layer = nn.Conv2d(shape[0], filter_count, 8, 4)
    images = make_sparse_images(shape, seed=seed).contiguous(memory_format=memory_format)
    actual = convolve_tiles(images, layer.weight / 255, layer)
    expected = layer(images / 255)
    assert_relatively_close(actual, expected)
    output_gradient = th.randn(expected.shape)
    actual_gradients = th.autograd.grad(actual, [layer.weight, layer.bias], output_gradient)
    expected_gradients = th.autograd.grad(expected, [layer.weight, layer.bias], output_gradient)
    for actual_gradient, expected_gradient in zip(actual_gradients, expected_gradients, strict=True):
        assert (actual_gradient - expected_gradient).abs().max() < 0.02  # each is a sum of 10,000 terms


def test_colliding_tiles_stay_distinct():
    tiles = np.random.default_rng(0).integers(2, size=(200, 3), dtype=np.uint64)
    starts = 3 * np.arange(200, dtype=np.uint64)
    distinct_tiles = np.empty((9, 3), np.uint64)
    tile_indices = np.empty(200, np.uint32)
    slots = np.zeros(16, np.uint32)
    offsets = np.arange(3, dtype=np.uint64)
    assert tile_kernels.index_tiles(tiles.ravel(), starts, offsets, distinct_tiles, tile_indices, slots) == 8
    np.testing.assert_array_equal(distinct_tiles[tile_indices], tiles)


def test_unaligned_images_match_conv2d():
    layer = nn.Conv2d(4, 16, 8, 4)
    pixels = make_sparse_images().permute(0, 2, 3, 1)
    images = F.pad(pixels.flatten(), (1, 0))[1:].view(pixels.shape).permute(0, 3, 1, 2)
    assert_relatively_close(convolve_tiles(images, layer.weight, layer), layer(images.float()))


@pytest.mark.parametrize(
    ("images", "stride"),
    [
        (th.randint(256, (32, *ATARI_SHAPE), dtype=th.uint8), 4),
        (make_sparse_images(batch_size=1), 4),
        (make_sparse_images().float(), 4),
        (make_sparse_images(), 2),
    ],
    ids=["noise", "one image", "float", "another stride"],
)
def test_unsuitable_input_returns_none(images, stride):
    layer = nn.Conv2d(4, 16, 8, stride)
    assert convolve_tiles(images, layer.weight, layer) is None


def compute_hessian_vector_product(convolve, kernel):
    (gradient,) = th.autograd.grad(convolve(kernel).tanh().sum(), kernel, create_graph=True)
    return th.autograd.grad(gradient.sum(), kernel)[0]


def compute_vectorized_jacobian(convolve, kernel):
    return th.autograd.functional.jacobian(lambda value: convolve(value).mean((0, 2, 3)), kernel, vectorize=True)


@pytest.mark.parametrize("differentiate", [compute_hessian_vector_product, compute_vectorized_jacobian])
def test_other_derivatives_match_conv2d(differentiate):
    th.manual_seed(0)
    layer = nn.Conv2d(4, 3, 8, 4)
    images = make_sparse_images()
    actual = differentiate(lambda kernel: convolve_tiles(images, kernel / 255, layer), layer.weight)
    expected = differentiate(lambda kernel: F.conv2d(images / 255, kernel, layer.bias, 4), layer.weight)
    assert (actual - expected).norm() < 1e-3 * expected.norm()


def test_fast_cnn_gives_the_same_features_for_a_batch_and_for_single_images():
    cnn = FastCNN(spaces.Box(0, 255, ATARI_SHAPE, np.uint8), bfloat16=False)
    images = make_sparse_images()
    expected = th.cat([cnn(image[None]) for image in images])
    with patch.object(tile_kernels, "gather_responses", wraps=tile_kernels.gather_responses) as gather_responses:
        assert_relatively_close(cnn(images), expected)
    gather_responses.assert_called_once()


def test_exported_graph_does_not_depend_on_the_example_images():
    cnn = FastCNN(spaces.Box(0, 255, ATARI_SHAPE, np.uint8)).eval()
    graph = th.export.export(cnn, (make_sparse_images(seed=0),)).module()
    images = make_sparse_images(seed=1)
    assert_relatively_close(graph(images), cnn(images))
