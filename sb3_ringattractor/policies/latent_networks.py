"""The convolutional representation network of EfficientZero (Ye et al. 2021), and its building blocks."""

import math

import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from sb3_ringattractor.policies.cnn import has_bfloat16, raise_mmap_threshold

_DOWNSAMPLING_FACTOR = 16
_CPU_CHUNK_SIZE = 16  # the activations of this many images fit in a CPU's cache


def make_conv_block(in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1) -> nn.Sequential:
    """Return a padded convolution followed by group normalisation. The parameters are those of `nn.Conv2d`.

    The paper uses batch normalisation. Group normalisation computes the same function in training and in search.
    """
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding=kernel_size // 2, bias=False)
    return nn.Sequential(convolution, nn.GroupNorm(1, out_channels))


def forward_autocast(module: nn.Module, images: th.Tensor) -> th.Tensor:
    """Apply `module` in channels-last format, and in training mode with bfloat16 if the device supports it.

    :param module: Convolutional layers.
    :param images: Shape (batch, channels, height, width).
    :return: The output of `module`, as float32.
    """
    use_bfloat16 = module.training and has_bfloat16(images.device)
    with th.autocast(images.device.type, th.bfloat16, enabled=use_bfloat16):
        return module(images.contiguous(memory_format=th.channels_last)).float()


class ResidualBlock(nn.Module):
    """Computes relu(skip(x) + f(x)), where the residual branch f has two convolutions.

    :param in_channels: The number of input channels. It must equal `out_channels` if `stride` is 1.
    :param out_channels: The number of output channels.
    :param stride: The downsampling factor. Above 1, the skip connection is a convolution too.
    """

    def __init__(self, in_channels: int, out_channels: int, stride: int = 1) -> None:
        super().__init__()
        self.change = nn.Sequential(  # the residual branch
            make_conv_block(in_channels, out_channels, stride=stride),
            nn.ReLU(),
            make_conv_block(out_channels, out_channels),
        )
        self.skip = nn.Identity() if stride == 1 else nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False)

    def forward(self, images: th.Tensor) -> th.Tensor:
        """Map shape (batch, in_channels, height, width) to `out_channels`, downsampled by `stride`."""
        return (self.skip(images) + self.change(images)).relu()


class ResidualEncoder(BaseFeaturesExtractor):
    """EfficientZero's representation network, which downsamples an image by 16 in height and width.

    The features are a flattened feature map of shape `feature_map_shape`.

    :param observation_space: Images of shape (channels, height, width).
    :param channels: The number of channels of the feature map.
    """

    takes_uint8 = True

    def __init__(self, observation_space: spaces.Box, channels: int = 64) -> None:
        if not is_image_space(observation_space, normalized_image=True):
            raise TypeError(f"ResidualEncoder needs images of shape (channels, height, width), got {observation_space}")
        in_channels, height, width = observation_space.shape
        output_height = math.ceil(height / _DOWNSAMPLING_FACTOR)
        output_width = math.ceil(width / _DOWNSAMPLING_FACTOR)
        super().__init__(observation_space, channels * output_height * output_width)
        raise_mmap_threshold()
        self.feature_map_shape = (channels, output_height, output_width)
        stem_channels = channels // 2
        self.layers = nn.Sequential(
            make_conv_block(in_channels, stem_channels, stride=2),
            nn.ReLU(),
            ResidualBlock(stem_channels, stem_channels),
            ResidualBlock(stem_channels, channels, stride=2),
            ResidualBlock(channels, channels),
            nn.AvgPool2d(3, stride=2, padding=1),
            ResidualBlock(channels, channels),
            nn.AvgPool2d(3, stride=2, padding=1),
            ResidualBlock(channels, channels),
            nn.Flatten(),
        )

    def forward(self, observations: th.Tensor) -> th.Tensor:
        """Map uint8 images, or float images in [0, 1], to features of shape (batch, features_dim)."""
        if th.compiler.is_exporting():  # the number of chunks would fix the batch size
            return self._encode_chunk(observations)
        chunk_size = _CPU_CHUNK_SIZE if observations.is_cpu else len(observations)
        return th.cat([self._encode_chunk(images) for images in observations.split(chunk_size)])

    def _encode_chunk(self, images: th.Tensor) -> th.Tensor:
        return forward_autocast(self.layers, images / 255 if images.dtype == th.uint8 else images)
