"""What EfficientZero's networks return in search and in training. In the shapes, B is the batch size."""

from typing import NamedTuple

import torch as th


class SearchState(NamedTuple):
    """The model state at a node of the search tree.

    :param latent: The latent state, shape (B, latent_dim).
    :param lstm_hidden: The hidden state of the value-prefix LSTM, shape (B, lstm_width).
    :param lstm_cell: Its cell state, shape (B, lstm_width).
    :param value_prefix: The predicted sum of rewards since the LSTM was last reset, shape (B,).
    :param prefix_length: The number of steps in that sum, shape (B,).
    """

    latent: th.Tensor
    lstm_hidden: th.Tensor
    lstm_cell: th.Tensor
    value_prefix: th.Tensor
    prefix_length: th.Tensor


class UnrollOutputs(NamedTuple):
    """The predictions along K unroll steps, for the states s₀ to s_K.

    :param value_logits: The value of s₀ to s_K, shape (K + 1, B, n_bins).
    :param policy_logits: The policy at s₀ to s_K, shape (K + 1, B, n_actions).
    :param prefix_logits: The sum of the rewards from s₀ up to each of s₁ to s_K, shape (K, B, n_bins).
    :param projections: The predictor's output for s₁ to s_K, shape (K, B, projection_width).
    """

    value_logits: th.Tensor
    policy_logits: th.Tensor
    prefix_logits: th.Tensor
    projections: th.Tensor
