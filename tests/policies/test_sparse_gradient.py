"""The convolution with a sparse backward pass, against torch's own."""

from unittest.mock import patch

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit
from torch import nn

from sb3_ringattractor.policies import FastCNN, FastNatureCNN, sparse_gradient_kernels
from sb3_ringattractor.policies.simd import BLOCK_SIZE, load_block, multiply_add, store_block
from sb3_ringattractor.policies.sparse_gradient import convolve_with_sparse_gradient


def assert_all_close(actual_tensors, expected_tensors):
    for actual, expected in zip(actual_tensors, expected_tensors, strict=True):
        assert actual.shape == expected.shape
        assert (actual - expected).abs().max() <= 1e-4 * expected.abs().max()


def convolve_copy(images, layer):
    return convolve_with_sparse_gradient(images.clone(), layer)


def convolve_with_torch(images, layer):
    return layer(images.relu())


@settings(max_examples=60)
@given(
    line_shape=st.sampled_from([(32, 1), (16, 2), (32, 3), (8, 4), (16, 4), (64, 3)]),
    kernel_height=st.integers(1, 4),
    stride=st.tuples(st.integers(1, 3), st.integers(1, 3)),
    margins=st.tuples(st.integers(0, 6), st.integers(0, 6)),
    batch_size=st.integers(1, 3),
    filter_count=st.integers(1, 9),
    density=st.sampled_from([0, 0.1, 0.5, 1]),
    memory_format=st.sampled_from([th.contiguous_format, th.channels_last]),
)
def test_outputs_and_gradients_match_conv2d(
    line_shape, kernel_height, stride, margins, batch_size, filter_count, density, memory_format
):
    th.manual_seed(0)
    channel_count, kernel_width = line_shape
    layer = nn.Conv2d(channel_count, filter_count, (kernel_height, kernel_width), stride)
    images = th.randn(batch_size, channel_count, kernel_height + margins[0], kernel_width + margins[1])
    images = images.contiguous(memory_format=memory_format).requires_grad_()
    actual = convolve_copy(images, layer)
    expected = convolve_with_torch(images, layer)
    output_gradient = th.randn(expected.shape) * (th.rand(expected.shape) < density)
    inputs = [images, layer.weight, layer.bias]
    assert_all_close(
        [actual, *th.autograd.grad(actual, inputs, output_gradient)],
        [expected, *th.autograd.grad(expected, inputs, output_gradient)],
    )


def compute_hessian_vector_product(convolve, images, layer):
    inputs = [images, layer.weight, layer.bias]
    gradients = th.autograd.grad(convolve(images, layer).tanh().sum(), inputs, create_graph=True)
    return th.autograd.grad(sum(gradient.square().sum() for gradient in gradients), inputs)


def compute_vectorized_jacobian(convolve, images, layer):
    return [th.autograd.functional.jacobian(lambda x: convolve(x, layer).mean((0, 2, 3)), images, vectorize=True)]


def compute_gradients_twice(convolve, images, layer):
    total = convolve(images, layer).sum()  # its gradient has strides of 0
    th.autograd.grad(total, images, retain_graph=True)
    return th.autograd.grad(total, [images, layer.weight])


@pytest.mark.parametrize(
    "differentiate", [compute_hessian_vector_product, compute_vectorized_jacobian, compute_gradients_twice]
)
def test_other_derivatives_match_conv2d(differentiate):
    th.manual_seed(0)
    layer = nn.Conv2d(16, 3, 4, 2)
    images = th.randn(2, 16, 8, 8, requires_grad=True)
    assert_all_close(differentiate(convolve_copy, images, layer), differentiate(convolve_with_torch, images, layer))


def test_a_nan_gradient_is_not_skipped():
    layer = nn.Conv2d(32, 1, 1)
    outputs = convolve_copy(th.ones(1, 32, 1, 1, requires_grad=True), layer)
    outputs.backward(th.full_like(outputs, th.nan))
    assert layer.weight.grad.isnan().all()


@pytest.mark.parametrize(
    ("layer", "requires_grad"),
    [
        (nn.Conv2d(32, 4, 3, padding=1), True),
        (nn.Conv2d(8, 4, 3), True),
        (nn.Conv2d(32, 4, 3).double(), True),
        (nn.Conv2d(32, 4, 3), False),
    ],
    ids=["padding", "partial block", "float64", "no gradient"],
)
def test_unsuitable_input_returns_none_and_is_unchanged(layer, requires_grad):
    images = -th.ones(2, layer.in_channels, 5, 5, dtype=layer.weight.dtype, requires_grad=requires_grad)
    assert convolve_with_sparse_gradient(images, layer) is None
    assert (images == -1).all()


def test_several_threads_use_the_backward_pass_of_torch():
    with patch.object(th, "get_num_threads", return_value=2):
        assert convolve_copy(th.ones(1, 32, 1, 1, requires_grad=True), nn.Conv2d(32, 1, 1)) is None


@pytest.mark.parametrize("cnn_class", [FastCNN, FastNatureCNN])
def test_the_gradients_of_a_whole_network_match_those_from_torch(cnn_class):
    th.manual_seed(0)
    cnn = cnn_class(spaces.Box(0, 255, (4, 84, 84), np.uint8), bfloat16=False)
    images = th.randint(256, (3, 4, 84, 84), dtype=th.uint8)

    def compute_gradients():
        return th.autograd.grad(cnn(images).square().sum(), list(cnn.parameters()))

    with patch("sb3_ringattractor.policies.cnn.convolve_with_sparse_gradient", return_value=None):
        expected = compute_gradients()
    kernel = sparse_gradient_kernels.accumulate_patches
    with patch.object(sparse_gradient_kernels, "accumulate_patches", wraps=kernel) as accumulate_patches:
        assert_all_close(compute_gradients(), expected)
    assert accumulate_patches.call_count == 4


def test_compiled_block_operations_match_their_python_definitions():
    def update_block(values, start):
        store_block(
            values, start, multiply_add(values[0], load_block(values, start), load_block(values, start + start))
        )

    compiled_values = np.arange(2, BLOCK_SIZE + 10, dtype=np.float32)
    expected = compiled_values.copy()
    update_block(expected, 3)
    njit(update_block)(compiled_values, np.uint64(3))
    np.testing.assert_array_equal(compiled_values, expected)
    assert expected[3] == 2 * 5 + 8
