"""The hidden layers and the output initialisation that the action-value networks share."""

from collections.abc import Iterable, Sequence

from stable_baselines3.common.policies import BasePolicy
from torch import nn

# On normalised features, torch's initial weights give large random differences between actions, which take long to
# unlearn. Without LayerNorm they are small, and explore better than near-zero ones because they depend on the state.
_OUTPUT_GAIN = 0.01


def make_hidden_layers(
    features_dim: int, net_arch: Sequence[int], activation_fn: type[nn.Module], layer_norm: bool
) -> tuple[nn.Sequential, int]:
    """Return the hidden layers and the width of their output.

    :param features_dim: The width of their input.
    :param net_arch: The width of each layer.
    :param activation_fn: The activation class.
    :param layer_norm: Put a LayerNorm before each activation. False puts an Identity there, to keep state-dict keys.
    """
    layers = nn.Sequential()
    latent_dim = features_dim
    for width in net_arch:
        norm = nn.LayerNorm(width) if layer_norm else nn.Identity()
        layers.extend([nn.Linear(latent_dim, width), norm, activation_fn()])
        latent_dim = width
    return layers, latent_dim


def initialize_output_layers(modules: Iterable[nn.Module | None]) -> None:
    """Give each trainable linear layer among `modules` orthogonal weights near zero."""
    for module in modules:
        if isinstance(module, nn.Linear) and module.weight.requires_grad:
            BasePolicy.init_weights(module, _OUTPUT_GAIN)
