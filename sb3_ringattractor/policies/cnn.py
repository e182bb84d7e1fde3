"""Convolutional features extractors that use channels-last memory, and bfloat16 where the hardware supports it."""

from collections.abc import Sequence
from functools import cache
from typing import cast

import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn
from torch.nn import functional as F

from sb3_ringattractor.checks import check_count, check_positive
from sb3_ringattractor.policies.sparse_gradient import convolve_with_sparse_gradient
from sb3_ringattractor.policies.tile_convolution import convolve_tiles

NATURE_MIN_SIZE = 36

# The (kernel size, stride) of each convolution.
_NATURE_LAYERS = ((8, 4), (4, 2), (3, 1))
_SMALL_IMAGE_LAYERS = ((3, 1), (3, 2), (3, 1))


@cache
def has_bfloat16(device: th.device) -> bool:
    """Return whether `device` computes in bfloat16 natively. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return th.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu" or not th.backends.mkldnn.is_available():
        return False
    return th.backends.cpu.get_cpu_capability() == "AVX512" and bool(th.cpu.get_capabilities().get("avx512_bf16"))


class FastCNN(BaseFeaturesExtractor):
    """Three convolutions with the Nature CNN's kernels and strides, then one linear layer.

    Weights, features and `predict` are always float32; only the passes of an update use bfloat16. Images under
    36 pixels on a side get padded 3×3 kernels.

    :param observation_space: Images of shape (channels, height, width).
    :param features_dim: The width of the linear layer.
    :param channels: The number of filters of each convolution.
    :param layer_norm: Apply a LayerNorm after the linear layer.
    :param motion_gain: The first layer's gain on differences between channels, relative to its gain on their mean.
        In a frame stack those differences are the moving objects, which the background otherwise dominates.
        It reparametrises the weights, so it has no cost per image. 1 disables it.
    :param bfloat16: Whether updates use bfloat16. By default they do if the device supports it.
    :param normalized_image: Accepted as in SB3's `NatureCNN`. Float images are valid with either value.
    """

    takes_uint8 = True

    def __init__(
        self,
        observation_space: spaces.Box,
        features_dim: int = 256,
        channels: Sequence[int] = (16, 32, 32),
        layer_norm: bool = True,
        motion_gain: float = 8.0,
        bfloat16: bool | None = None,
        normalized_image: bool = False,
    ) -> None:
        super().__init__(observation_space, features_dim)
        if not is_image_space(observation_space, normalized_image=True):
            raise TypeError(
                f"{type(self).__name__} needs images of shape (channels, height, width), got {observation_space}"
            )
        check_count("The length of channels", len(channels), low=3, high=3)
        check_positive(motion_gain=motion_gain)
        raise_mmap_threshold()
        self.motion_gain = motion_gain
        self.use_bfloat16 = bfloat16
        self.is_target = False  # a target network is used only in updates, but is never in training mode

        channel_count, height, width = observation_space.shape
        is_small = min(height, width) < NATURE_MIN_SIZE
        layers = _SMALL_IMAGE_LAYERS if is_small else _NATURE_LAYERS
        padding = 1 if is_small else 0
        self.convolutions = nn.ModuleList()
        for filter_count, (kernel_size, stride) in zip(channels, layers, strict=True):
            self.convolutions.append(nn.Conv2d(channel_count, filter_count, kernel_size, stride, padding))
            channel_count = filter_count
            height = (height + 2 * padding - kernel_size) // stride + 1
            width = (width + 2 * padding - kernel_size) // stride + 1
        self.linear = nn.Linear(channel_count * height * width, features_dim)
        self.norm = nn.LayerNorm(features_dim) if layer_norm else nn.Identity()

    def forward(self, observations: th.Tensor) -> th.Tensor:
        """Encode a batch of images.

        :param observations: Shape (batch, channels, height, width): uint8, or float scaled to [0, 1].
        :return: Features, shape (batch, features_dim).
        """
        use_bfloat16 = has_bfloat16(observations.device) if self.use_bfloat16 is None else self.use_bfloat16
        dtype = th.bfloat16 if use_bfloat16 and (self.training or self.is_target) else th.float32
        first_layer, *other_layers = cast(Sequence[nn.Conv2d], self.convolutions)
        feature_maps = self._transform_outputs(self._convolve_observations(observations, first_layer, dtype), 0)
        for layer_index, layer in enumerate(other_layers, start=1):
            feature_maps = self._transform_outputs(_rectify_and_convolve(feature_maps, layer), layer_index)
        flattened = feature_maps.relu_().permute(0, 2, 3, 1).flatten(1)
        features = F.linear(flattened, self.linear.weight.to(dtype), self.linear.bias.to(dtype))
        return self.norm(features.float()).relu_()

    def _convolve_observations(self, observations: th.Tensor, layer: nn.Conv2d, dtype: th.dtype) -> th.Tensor:
        """Apply the first convolution, `layer`, in `dtype`."""
        kernel = self._scale_first_kernel(layer.weight, observations.dtype)
        if dtype == th.float32 and (outputs := convolve_tiles(observations, kernel, layer)) is not None:
            return outputs
        return _convolve(observations.to(dtype, memory_format=th.channels_last), kernel, layer)

    def _transform_outputs(self, feature_maps: th.Tensor, layer_index: int) -> th.Tensor:
        """Return the input of the ReLU that follows the convolution `layer_index`. A subclass may normalise it here."""
        return feature_maps

    def _scale_first_kernel(self, kernel: th.Tensor, image_dtype: th.dtype) -> th.Tensor:
        """Fold `motion_gain` and the pixel scale into `kernel`, which has far fewer elements than the images."""
        if self.motion_gain != 1:
            kernel = kernel.mean(dim=1, keepdim=True).lerp(kernel, self.motion_gain)
        return kernel / 255 if image_dtype == th.uint8 else kernel


class FastNatureCNN(FastCNN):
    """The network of SB3's `NatureCNN`, computed as `FastCNN` is.

    :param observation_space: Images of shape (channels, height, width).
    :param features_dim: The width of the linear layer.
    :param bfloat16: Whether updates use bfloat16. By default they do if the device supports it.
    :param normalized_image: Accepted as in SB3's `NatureCNN`. Float images are valid with either value.
    """

    def __init__(
        self,
        observation_space: spaces.Box,
        features_dim: int = 512,
        bfloat16: bool | None = None,
        normalized_image: bool = False,
    ) -> None:
        super().__init__(
            observation_space, features_dim, (32, 64, 64), layer_norm=False, motion_gain=1, bfloat16=bfloat16
        )


@cache
def raise_mmap_threshold() -> None:
    """Stop glibc from returning freed activations to the system, which makes each update page them in again.

    glibc raises its mmap threshold to the size of the largest block freed so far, up to 32 MiB.
    """
    th.empty(31 * 2**20, dtype=th.uint8)


def _rectify_and_convolve(feature_maps: th.Tensor, layer: nn.Conv2d) -> th.Tensor:
    """Apply a ReLU in place and then `layer`, in the dtype of the channels-last `feature_maps`."""
    if (outputs := convolve_with_sparse_gradient(feature_maps, layer)) is not None:
        return outputs
    return _convolve(feature_maps.relu_(), layer.weight, layer)


def _convolve(images: th.Tensor, kernel: th.Tensor, layer: nn.Conv2d) -> th.Tensor:
    """Apply `layer`, with `kernel` as its weight, in the dtype of the channels-last `images`."""
    # Weights are not stored channels last, because ortho_init and parameters_to_vector need contiguous tensors.
    kernel = kernel.to(images.dtype, memory_format=th.channels_last)
    bias = cast(th.Tensor, layer.bias).to(images.dtype)
    stride = layer.stride[1]
    if stride == 1 or images.shape[3] % stride or kernel.shape[3] % stride:
        return F.conv2d(images, kernel, bias, layer.stride, layer.padding)
    # In channels-last memory, `stride` adjacent pixels are a view of one pixel with more channels.
    # The result is the same, and the backward pass is faster.
    return F.conv2d(_fold_width(images, stride), _fold_width(kernel, stride), bias, (stride, 1))


def _fold_width(images: th.Tensor, factor: int) -> th.Tensor:
    """View channels-last `images` with `factor` times the channels and 1/`factor` of the width."""
    batch_size, channel_count, height, width = images.shape
    folded = images.permute(0, 2, 3, 1).reshape(batch_size, height, width // factor, channel_count * factor)
    return folded.permute(0, 3, 1, 2)
