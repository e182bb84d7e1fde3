"""The greedy actions of `DecoupledPolicy` in torch operations, for export. Training decodes them in NumPy and numba."""

import torch as th
from stable_baselines3.common.type_aliases import PyTorchObs

from sb3_ringattractor.policies.action_bins import ActionBins
from sb3_ringattractor.policies.decoupled_network import DecoupledQNetwork


def select_decoupled_actions(network: DecoupledQNetwork, observations: PyTorchObs) -> th.Tensor:
    """Return the actions of `network._predict(observations)`, shape (batch, n_dimensions)."""
    advantages = network.head.compute_padded(network._compute_latent(observations))
    positions = _decode_peaks(advantages, network.bins) if network.interpolate else advantages.argmax(dim=2)
    return _convert_to_actions(positions.double(), network.bins)


def _decode_peaks(values: th.Tensor, bins: ActionBins) -> th.Tensor:
    """Compute `bump_decoding.decode_peaks`."""
    best = values.argmax(dim=2)
    bin_counts = best.new_tensor(bins.bin_counts)
    is_periodic = best.new_tensor(bins.is_periodic, dtype=th.bool)
    middle = th.where(is_periodic, best, best.clamp(min=1).minimum(bin_counts - 2))
    window_indices = (middle[..., None] + best.new_tensor([-1, 0, 1])) % bin_counts[:, None]
    left, centre, right = values.gather(2, window_indices).unbind(dim=2)
    curvature = (left - centre) + (right - centre)
    vertex = middle + (left - right) / (2 * curvature)
    has_peak = (curvature < 0) & (bin_counts >= 3)
    return th.where(has_peak, vertex.clamp(best - 0.5, best + 0.5), best)


def _convert_to_actions(positions: th.Tensor, bins: ActionBins) -> th.Tensor:
    """Compute `ActionBins.to_actions`."""
    bin_counts = positions.new_tensor(bins.bin_counts)
    is_periodic = positions.new_tensor(bins.is_periodic, dtype=th.bool)
    low = positions.new_tensor(bins.low)
    high = positions.new_tensor(bins.high)
    positions = th.where(is_periodic, positions % bin_counts, positions.clamp(min=0).minimum(bin_counts - 1))
    actions = low + positions * positions.new_tensor(bins.bin_width)
    if bins.is_continuous:
        return actions.minimum(high).float()
    actions = actions.round()
    return th.where(is_periodic & (actions > high), low, actions).minimum(high).long()
