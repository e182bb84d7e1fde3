"""Partial resets, which preserve a network's plasticity, as in BBF (Schwarzer et al. 2023)."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import torch as th
from stable_baselines3.common.callbacks import BaseCallback
from torch import nn

from sb3_ringattractor.checks import check_fraction


@runtime_checkable
class ResettablePolicy(Protocol):
    """The methods that `PartialResets` needs from a policy."""

    def make_reinitialized_network(self) -> nn.Module:
        """Return a new network with initial weights."""

    def get_resettable_networks(self) -> Sequence[nn.Module]:
        """Return the networks to reset. Each has the parameters of `make_reinitialized_network`, in their order."""


class PartialResets(BaseCallback):
    """Reinitialises the networks of a ring DQN, QR-DQN or `EfficientZero` during training.

    Convolutions become `keep · old + (1 - keep) · new` (shrink and perturb), all other parameters are replaced, and
    the optimizer's state is cleared. The agent then relearns from its replay buffer. A model that was trained before
    this call of `learn` is never reset, because the transitions behind its weights may no longer be stored.

    Each reset increments `policy.reset_count`, at which `ReturnSchedule` restarts.

    :param at: The times of the resets, as fractions of the training steps.
    :param keep: The weight of the old value in each convolution's parameters.
    """

    def __init__(self, at: Sequence[float] = (0.2, 0.45), keep: float = 0.5) -> None:
        super().__init__()
        for fraction in at:
            check_fraction(at=fraction)
        check_fraction(keep=keep)
        self.at = at
        self.keep = keep
        self._reset_timesteps: list[float] = []

    def _on_training_start(self) -> None:
        if not isinstance(self.model.policy, ResettablePolicy):
            raise TypeError(
                "PartialResets needs a RingDQNPolicy, a RingQRDQNPolicy or an EfficientZeroPolicy, "
                f"got {type(self.model.policy).__name__}"
            )
        fractions = [] if self.model._n_updates else sorted(self.at)
        self._reset_timesteps = [fraction * self.model._total_timesteps for fraction in fractions]

    def _on_step(self) -> bool:
        if self._reset_timesteps and self.num_timesteps >= self._reset_timesteps[0]:
            del self._reset_timesteps[0]
            self._reset_networks()
        return True

    @th.no_grad()
    def _reset_networks(self) -> None:
        policy = self.model.policy
        assert isinstance(policy, ResettablePolicy)
        reinitialized_network = policy.make_reinitialized_network().to(self.model.device)
        convolutions = [layer for layer in reinitialized_network.modules() if isinstance(layer, nn.Conv2d)]
        convolution_parameters = {parameter for layer in convolutions for parameter in layer.parameters()}
        for network in policy.get_resettable_networks():
            for old, new in zip(network.parameters(), reinitialized_network.parameters(), strict=True):
                if old.shape == new.shape:  # a head from release 0.1.0 is wider
                    old.lerp_(new, 1 - self.keep if new in convolution_parameters else 1.0)
        policy.optimizer.state.clear()
        vars(policy)["reset_count"] = getattr(policy, "reset_count", 0) + 1
