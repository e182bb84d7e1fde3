"""Torch utilities shared by encoders, heads and policies."""

import math

import numpy as np
import torch as th
from torch.autograd import forward_ad

type StateDict = dict[str, th.Tensor]

NON_FINITE_MESSAGE = "Observations must be finite, but contain NaN or infinity: check the environment"


def make_seeded_rng(seed: int | None) -> np.random.Generator:
    """Return a generator for the fixed random structure of a module, such as its rotations.

    :param seed: None uses torch's initial seed, which SB3 sets to the model's. Torch's random state is not advanced,
        so two copies of a module in one model (online and target, or actor and critic) sample the same numbers.
    """
    return np.random.default_rng(th.initial_seed() if seed is None else seed)


def check_finite_observations(observations: th.Tensor) -> None:
    """Raise `ValueError` if `observations`, of any shape, contains NaN or infinity.

    The check is skipped under `torch.compile` and `torch.export`, whose graphs cannot branch on their input.
    """
    if th.compiler.is_compiling():
        return
    # The sum is cheaper than the elementwise test, which is needed only because a sum of finite values can overflow.
    if not math.isfinite(observations.detach().sum()) and not observations.isfinite().all():
        raise ValueError(NON_FINITE_MESSAGE)


def can_use_numpy(*tensors: th.Tensor) -> bool:
    """Return whether a NumPy computation on `tensors` can replace the torch operations.

    That requires float32 CPU tensors that need no gradient, and no compilation, tracing, function transform or
    autocast in progress.
    """
    is_grad_enabled = th.is_grad_enabled()
    for tensor in tensors:
        if tensor.dtype != th.float32 or not tensor.is_cpu or (is_grad_enabled and tensor.requires_grad):
            return False
    return not (
        th.compiler.is_compiling()
        or th.jit.is_tracing()
        or th._C._are_functorch_transforms_active()  # torch has no public query for `torch.func.vmap`
        or forward_ad._current_level >= 0  # forward-mode differentiation does not set `requires_grad`
        or any(map(th._C._functorch.is_legacy_batchedtensor, tensors))  # in `jacobian(vectorize=True)`
        or th.is_autocast_enabled("cpu")
    )
