"""Bayesian linear regression of TD targets on a network's last hidden layer (Azizzadenesheli et al. 2018).

In the shapes, N counts transitions, D regressors and A actions.
"""

from typing import NamedTuple

import torch as th

_RELATIVE_VARIANCE_FLOOR = 1e-6  # as a fraction of the mean squared target
_MIN_TARGET_POWER = 1e-12
_SHARED_PRIOR_FACTOR = 100  # the shared fit's prior variance of Q, divided by the mean squared target


class RegressionData(NamedTuple):
    """The transitions of one fit.

    :param regressors: Φ, shape (N, D).
    :param actions: Shape (N,).
    :param targets: The TD targets y, shape (N,).
    :param td_errors: y minus the network's current Q value, shape (N,).
    """

    regressors: th.Tensor
    actions: th.Tensor
    targets: th.Tensor
    td_errors: th.Tensor


class Posterior(NamedTuple):
    """A Gaussian distribution over the weights of each action.

    :param mean: μ, shape (..., D).
    :param covariance_root: A matrix R with RᵀR = Σ, shape (..., D, D).
    """

    mean: th.Tensor
    covariance_root: th.Tensor


def compute_posterior(
    gram: th.Tensor, moment: th.Tensor, noise_variance: th.Tensor, prior_variance: th.Tensor
) -> Posterior:
    """Compute Σ = (ΦᵀΦ/σₙ² + I/σ²)⁻¹ and μ = ΣΦᵀy/σₙ².

    :param gram: ΦᵀΦ, shape (..., D, D).
    :param moment: Φᵀy, shape (..., D).
    :param noise_variance: The scalar σₙ².
    :param prior_variance: The scalar σ² of a prior with mean 0.
    :return: The posterior, with the leading axes of `gram`.
    """
    identity = th.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
    precision = gram / noise_variance + identity / prior_variance
    covariance_root = th.linalg.solve_triangular(th.linalg.cholesky(precision), identity, upper=False)
    mean = covariance_root.mT @ (covariance_root @ moment.unsqueeze(-1)) / noise_variance
    return Posterior(mean.squeeze(-1), covariance_root)


def fit_posterior(
    data: RegressionData, n_actions: int, noise_std: float | None, prior_std: float | None
) -> tuple[Posterior, th.Tensor]:
    """Fit one regression to all actions, and then one per action whose prior is centred on that shared fit.

    A prior centred on 0 would underestimate the value of a rarely taken action.

    :param data: The transitions, on a device that supports float64.
    :param n_actions: A.
    :param noise_std: σₙ. None uses the root mean square of the TD errors, or of the shared fit's residuals if smaller.
    :param prior_std: σ. None matches the prior variance of Q to the variance of those residuals.
    :return: The posterior of each action, and the scalar σₙ that was used.
    """
    regressors = data.regressors.double()
    targets = data.targets.double()
    grams = []
    moments = []
    for action in range(n_actions):
        action_mask = data.actions == action
        action_regressors = regressors[action_mask]
        grams.append(action_regressors.T @ action_regressors)
        moments.append(targets[action_mask] @ action_regressors)
    gram = th.stack(grams)
    moment = th.stack(moments)
    shared_gram = gram.sum(dim=0)

    mean_squared_norm = shared_gram.trace() / len(regressors)
    target_power = targets.square().mean().clamp(min=_MIN_TARGET_POWER)
    variance_floor = _RELATIVE_VARIANCE_FLOOR * target_power
    if noise_std is None:
        noise_variance = data.td_errors.double().square().mean().maximum(variance_floor)
    else:
        noise_variance = targets.new_tensor(noise_std**2)
    shared_prior_variance = _SHARED_PRIOR_FACTOR * target_power / mean_squared_norm
    shared_mean = compute_posterior(shared_gram, moment.sum(dim=0), noise_variance, shared_prior_variance).mean

    residual_variance = (targets - regressors @ shared_mean).square().mean().maximum(variance_floor)
    if noise_std is None:
        noise_variance = noise_variance.minimum(residual_variance)
    prior_variance = residual_variance / mean_squared_norm if prior_std is None else targets.new_tensor(prior_std**2)
    offset = compute_posterior(gram, moment - gram @ shared_mean, noise_variance, prior_variance)
    return Posterior(shared_mean + offset.mean, offset.covariance_root), noise_variance.sqrt()
