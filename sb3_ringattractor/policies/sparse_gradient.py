"""A convolution whose backward pass skips the outputs with a gradient of zero, which after a ReLU are the majority.

Each output is the dot product of a filter with a patch of the input. Its gradient therefore adds a multiple of that
filter to the patch's gradient, and the same multiple of the patch to the filter's gradient.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch as th
from torch import nn
from torch.nn import functional as F
from torch.nn.grad import conv2d_input, conv2d_weight

from sb3_ringattractor.tensors import can_use_numpy

if TYPE_CHECKING:
    from sb3_ringattractor.policies.sparse_gradient_kernels import Patches


def convolve_with_sparse_gradient(images: th.Tensor, layer: nn.Conv2d) -> th.Tensor | None:
    """Return `layer(images.relu())`, or None where no gradient is needed or this method does not apply.

    :param images: Shape (batch, channels, height, width). The method applies to float32 on the CPU, and then
        rectifies `images` in place.
    :param layer: The method applies without padding, if the kernel's width times its channels is a multiple of 32.
    """
    if not images.requires_grad or layer.padding != (0, 0):
        return None
    if th.get_num_threads() > 1:  # this backward pass is serial, and two threads make torch's as fast
        return None
    if not can_use_numpy(images.detach(), layer.weight.detach()):
        return None
    from sb3_ringattractor.policies.simd import BLOCK_SIZE  # numba is slow to import

    if layer.kernel_size[1] * images.shape[1] % BLOCK_SIZE:
        return None
    kernel = layer.weight.contiguous(memory_format=th.channels_last)
    return _RectifiedConvolution.apply(images, kernel, layer.bias, layer.stride)


class _RectifiedConvolution(th.autograd.Function):
    """A ReLU and `conv2d`. Fusing them saves the allocation of one gradient, which is as large as the input."""

    @staticmethod
    def forward(ctx: Any, images: th.Tensor, kernel: th.Tensor, bias: th.Tensor, stride: tuple[int, int]) -> th.Tensor:
        ctx.save_for_backward(images.relu_(), kernel)
        ctx.stride = stride
        return F.conv2d(images, kernel, bias, stride)

    @staticmethod
    def backward(ctx: Any, *gradients: th.Tensor) -> tuple[th.Tensor, th.Tensor, th.Tensor, None]:
        [output_gradients] = gradients
        images, kernel = ctx.saved_tensors
        if can_use_numpy(output_gradients, images, kernel):
            image_gradients, kernel_gradients = _compute_gradients(images, kernel, output_gradients, ctx.stride)
        else:  # for second derivatives, as in TRPO
            image_gradients = conv2d_input(images.shape, kernel, output_gradients, ctx.stride) * (images > 0)
            kernel_gradients = conv2d_weight(images.relu(), kernel.shape, output_gradients, ctx.stride)
        return image_gradients, kernel_gradients, output_gradients.sum(dim=(0, 2, 3)), None


def _compute_gradients(
    images: th.Tensor, kernel: th.Tensor, output_gradients: th.Tensor, stride: tuple[int, int]
) -> tuple[th.Tensor, th.Tensor]:
    """Return the gradients of `images` and `kernel`, in channels-last memory."""
    from sb3_ringattractor.policies.sparse_gradient_kernels import accumulate_patches

    _, _, kernel_height, kernel_width = kernel.shape
    image_patches = _make_patches(_to_channels_last_array(images), kernel_height, kernel_width, stride)
    # The filters are the patches of one image that stacks them vertically.
    stacked_filters = _to_channels_last_array(kernel).reshape(1, -1, kernel_width, kernel.shape[1])
    filters = _make_patches(stacked_filters, kernel_height, kernel_width, (kernel_height, 1))
    coefficients = _to_channels_last_array(output_gradients).reshape(len(images), -1, len(kernel))

    image_gradients = th.zeros_like(images, memory_format=th.channels_last)
    kernel_gradients = th.zeros_like(kernel, memory_format=th.channels_last)
    accumulate_patches(_replace_values(image_patches, image_gradients), filters, coefficients)
    accumulate_patches(_replace_values(filters, kernel_gradients), image_patches, coefficients.swapaxes(1, 2))
    th.ops.aten.threshold_backward(image_gradients, images, 0, grad_input=image_gradients)  # the ReLU's, in place
    return image_gradients, kernel_gradients


def _make_patches(images: np.ndarray, patch_height: int, patch_width: int, stride: tuple[int, int]) -> Patches:
    """Return the patches that a convolution reads from `images`, which has shape (batch, height, width, channels)."""
    from sb3_ringattractor.policies.simd import BLOCK_SIZE
    from sb3_ringattractor.policies.sparse_gradient_kernels import Patches

    batch_size, height, width, channel_count = images.shape
    pixel_starts = np.arange(0, height * width * channel_count, channel_count, dtype=np.uint64).reshape(height, width)
    starts = pixel_starts[: height - patch_height + 1 : stride[0], : width - patch_width + 1 : stride[1]]
    offsets_in_line = np.arange(0, patch_width * channel_count, BLOCK_SIZE, dtype=np.uint64)
    block_offsets = np.add.outer(pixel_starts[:patch_height, 0], offsets_in_line)
    return Patches(images.reshape(batch_size, -1), starts.flatten(), block_offsets.ravel())


def _replace_values(patches: Patches, tensor: th.Tensor) -> Patches:
    """Return the same patches of the channels-last `tensor`, as a view."""
    return patches._replace(values=_to_channels_last_array(tensor).reshape(patches.values.shape))


def _to_channels_last_array(tensor: th.Tensor) -> np.ndarray:
    """Return a contiguous array with the channel axis last, which is a view if `tensor` is in channels-last memory."""
    return tensor.detach().permute(0, 2, 3, 1).contiguous().numpy()
