from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode


class ScalarReadCounter(TorchDispatchMode):
    """Counts `item()`, `float()`, `bool()` and the like, including those inside torch's operators."""

    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is th.ops.aten._local_scalar_dense.default:
            self.counts["scalar_reads"] += 1
        return function(*args, **kwargs or {})


class TransferCounter(TorchFunctionMode):
    """Counts the calls that would copy a tensor from a GPU. On the CPU they do not reach the dispatcher."""

    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (th.Tensor.cpu, th.Tensor.tolist) or (function is th.Tensor.numpy and kwargs.get("force")):
            self.counts["transfers"] += 1
        return function(*args, **kwargs)


@pytest.fixture
def count_host_synchronizations():
    """A function that calls its argument, and returns the numbers of "scalar_reads" and "transfers"."""

    def count_calls(function):
        counts = Counter()
        with TransferCounter(counts), ScalarReadCounter(counts):
            function()
        return counts

    return count_calls


@pytest.fixture
def binary_cartpole():
    """CartPole with integer observations, which no encoder standardises or checks for NaN."""
    env = gym.make("CartPole-v1")
    return gym.wrappers.TransformObservation(env, lambda obs: (obs > 0).astype(np.int8), gym.spaces.MultiBinary(4))
