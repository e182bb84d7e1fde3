"""EfficientZero's losses (Ye et al. 2021). In the shapes, K counts unroll steps and B sequences."""

from typing import NamedTuple

import numpy as np
import torch as th
from torch.nn import functional as F

from sb3_ringattractor.algorithms.efficientzero.targets import Targets
from sb3_ringattractor.policies.efficientzero.outputs import UnrollOutputs
from sb3_ringattractor.policies.efficientzero.support import Support, signed_hyperbolic

_INITIAL_IMPORTANCE_EXPONENT = 0.4


class Losses(NamedTuple):
    """The terms of the loss, each of shape (B,) and averaged over the unroll steps k. CE is the cross-entropy.

    :param value_loss: CE(two_hot(zₖ), vₖ), for the n-step return z and the predicted value distribution v.
    :param prefix_loss: CE(two_hot(Σ_{i<k} rᵢ), uₖ), for the predicted value-prefix distribution u.
    :param policy_loss: CE(πₖ, pₖ), for the search policy π and the predicted policy p.
    :param entropy: -Σₐ pₖ(a)·log pₖ(a).
    :param consistency_loss: 1 - cos(predictor(projector(ŝₖ)), projector(sₖ)), for the unrolled state ŝ and the encoded
        observation s. No gradient flows through the second argument.
    """

    value_loss: th.Tensor
    prefix_loss: th.Tensor
    policy_loss: th.Tensor
    entropy: th.Tensor
    consistency_loss: th.Tensor


def compute_losses(outputs: UnrollOutputs, targets: Targets, target_projections: th.Tensor, support: Support) -> Losses:
    """Compute each term of the loss for each sequence. `Losses` gives the equations.

    :param outputs: The model's predictions along `targets.actions`.
    :param targets: The targets, whose masks exclude the steps after a sequence ends.
    :param target_projections: projector(sₖ) for k from 1 to K, shape (K, B, projection_width).
    :param support: The bins of the value and value-prefix distributions.
    :return: The unweighted terms.
    """
    value_loss = support.compute_cross_entropy(outputs.value_logits, targets.values)
    prefix_loss = support.compute_cross_entropy(outputs.prefix_logits, targets.value_prefixes)
    log_policy = outputs.policy_logits.log_softmax(dim=-1)
    policy_loss = -(targets.policies * log_policy).sum(dim=-1)
    entropy = -(log_policy.exp() * log_policy).sum(dim=-1)
    consistency_loss = 1 - F.cosine_similarity(outputs.projections, target_projections.detach(), dim=-1)
    return Losses(
        value_loss=(value_loss * targets.target_mask).mean(dim=0),
        prefix_loss=(prefix_loss * targets.target_mask[:-1]).mean(dim=0),
        policy_loss=(policy_loss * targets.step_mask).mean(dim=0),
        entropy=(entropy * targets.step_mask).mean(dim=0),
        consistency_loss=(consistency_loss * targets.step_mask[:-1]).mean(dim=0),
    )


def compute_total_loss(
    losses: Losses, weights: th.Tensor, value_coef: float, consistency_coef: float, ent_coef: float
) -> th.Tensor:
    """Compute L = Σᵢ wᵢ·(policy + prefix + c_v·value + c_c·consistency - c_e·entropy)ᵢ.

    :param losses: The terms for each sequence i.
    :param weights: The importance weights w, shape (B,).
    :param value_coef: c_v.
    :param consistency_coef: c_c.
    :param ent_coef: c_e.
    :return: A scalar.
    """
    sequence_losses = (
        losses.policy_loss
        + losses.prefix_loss
        + value_coef * losses.value_loss
        + consistency_coef * losses.consistency_loss
        - ent_coef * losses.entropy
    )
    return sequence_losses @ weights


def compute_importance_weights(probabilities: np.ndarray, progress_remaining: float) -> np.ndarray:
    """Compute wᵢ ∝ Pᵢ^(-β), which corrects the bias of prioritised replay (Schaul et al. 2016).

    :param probabilities: The sampling probability P of each sequence, shape (B,).
    :param progress_remaining: Falls from 1 to 0 during training, while β rises linearly from 0.4 to 1.
    :return: Weights that sum to 1, shape (B,).
    """
    exponent = 1 - (1 - _INITIAL_IMPORTANCE_EXPONENT) * progress_remaining
    weights = probabilities**-exponent
    return weights / weights.sum()


@th.no_grad()
def compute_value_errors(outputs: UnrollOutputs, targets: Targets, support: Support) -> th.Tensor:
    """Compute |h(v₀) - h(z₀)|, which sets the replay priority. h is `signed_hyperbolic`.

    :param outputs: Holds the predicted value v₀ of each sequence's first state.
    :param targets: Holds its n-step return z₀.
    :param support: The bins of the value distribution.
    :return: Shape (B,).
    """
    values = support(outputs.value_logits[0])
    return (signed_hyperbolic(values) - signed_hyperbolic(targets.values[0])).abs()
