"""Scalars as categorical distributions over fixed bins (Schrittwieser et al. 2020)."""

import torch as th
from torch import nn

from sb3_ringattractor.checks import check_count, check_positive

MAX_BINS = 10_001


def signed_hyperbolic(x: th.Tensor) -> th.Tensor:
    """Return h(x) = sign(x)·(√(|x| + 1) - 1), elementwise."""
    return x.sign() * ((x.abs() + 1).sqrt() - 1)


def signed_parabolic(y: th.Tensor) -> th.Tensor:
    """Return h⁻¹(y) = y·(|y| + 2), the inverse of `signed_hyperbolic`, elementwise."""
    return y * (y.abs() + 2)


class Support(nn.Module):
    """Bins from -`max_value` to `max_value` that are evenly spaced after `signed_hyperbolic`.

    :param max_value: The largest magnitude that can be represented.
    :param n_bins: The number of bins, from 3 to 10,001.
    """

    bins: th.Tensor

    def __init__(self, max_value: float, n_bins: int) -> None:
        super().__init__()
        check_positive(max_value=max_value)
        check_count("n_bins", n_bins, low=3, high=MAX_BINS)
        self.max_value = max_value
        self.max_bin = (max_value + 1) ** 0.5 - 1
        self.register_buffer("bins", th.linspace(-self.max_bin, self.max_bin, n_bins))

    def forward(self, logits: th.Tensor) -> th.Tensor:
        """Decode logits of shape (..., n_bins) to scalars of shape (...): h⁻¹(Σᵢ softmax(logits)ᵢ·binᵢ)."""
        return signed_parabolic(logits.softmax(dim=-1) @ self.bins)

    def compute_cross_entropy(self, logits: th.Tensor, targets: th.Tensor) -> th.Tensor:
        """Return the cross-entropy with the two-hot encoding of `targets`.

        That encoding puts all probability on the two bins around h(target), with h(target) as its mean.

        :param logits: Shape (..., n_bins).
        :param targets: Scalars, shape (...). They are clipped to ±`max_value`.
        :return: Shape (...).
        """
        n_intervals = len(self.bins) - 1
        transformed_targets = signed_hyperbolic(targets).clamp(-self.max_bin, self.max_bin)
        bin_position = (transformed_targets + self.max_bin) * (n_intervals / 2 / self.max_bin)
        lower_bin = bin_position.floor().clamp(max=n_intervals - 1)
        bin_indices = th.stack([lower_bin, lower_bin + 1], dim=-1).long()
        lower_log_prob, upper_log_prob = logits.log_softmax(dim=-1).gather(-1, bin_indices).unbind(dim=-1)
        return -th.lerp(lower_log_prob, upper_log_prob, bin_position - lower_bin)
