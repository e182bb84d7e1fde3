"""A DQN policy whose last layer has a Gaussian posterior (Azizzadenesheli et al. 2018)."""

from typing import Any, cast

import numpy as np
import torch as th
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from torch import nn
from torch.nn import functional as F

from sb3_ringattractor.checks import check_count
from sb3_ringattractor.policies.base import MlpPolicyMixin
from sb3_ringattractor.policies.dqn import RingDQNPolicy
from sb3_ringattractor.policies.head_options import check_layout_size
from sb3_ringattractor.policies.value_network import ValueNetwork
from sb3_ringattractor.ring import CTRNN, RingLayout
from sb3_ringattractor.ring.layout import migrate_layout_tensor
from sb3_ringattractor.tensors import StateDict

SELECTIONS = ("thompson", "ctrnn", "ctrnn_uncertainty")
MAX_POSTERIOR_SIZE = 2**26

# Q is noisy during training, so the default inputs are wider than those of `CTRNN`. This tolerance changes about 2%
# of the actions, and takes a quarter of the time.
_CTRNN_DEFAULTS: dict[str, Any] = {"uncertainty": 0.17, "max_uncertainty": 0.2, "tolerance": 1.0}
_FIXED_ARGUMENTS: dict[str, Any] = {"head_class": "linear", "head_kwargs": None, "dueling": True}


class BayesianPolicy(RingDQNPolicy):
    """The policy of `BayesianDQN`: a dueling network with a linear head, and a posterior over its last layer.

    The head and the state value together hold the posterior mean. Deterministic actions use that mean, and other
    actions use the current weight sample. In the shapes, D is the width of the last hidden layer plus 1 for the bias.

    :param args: The positional arguments of `RingDQNPolicy`.
    :param selection: "thompson" takes the argmax of Q. "ctrnn" passes Q to a `CTRNN` on this policy's layout, with
        fixed input widths. "ctrnn_uncertainty" sets those widths from the posterior standard deviation of Q.
    :param ctrnn_kwargs: The arguments of that `CTRNN`. The defaults here are `uncertainty=0.17`,
        `max_uncertainty=0.2` and `tolerance=1`.
    :param kwargs: The other arguments of `RingDQNPolicy`, except `head_class`, `head_kwargs` and `dueling`.
    """

    q_net: ValueNetwork  # type: ignore[assignment]  # SB3 declares its QNetwork
    covariance_root: th.Tensor  # R with RᵀR = Σ, shape (n_actions, D, D)
    draw: th.Tensor  # the current weight sample minus the mean, shape (n_actions, D)
    places: th.Tensor  # the layout tensor

    def __init__(
        self, *args: Any, selection: str = "thompson", ctrnn_kwargs: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        if selection not in SELECTIONS:
            raise ValueError(f"selection must be one of {SELECTIONS}, got {selection!r}")
        self.selection = selection
        self.ctrnn_kwargs = ctrnn_kwargs or {}
        kwargs = {"layer_norm": True, "double": True} | kwargs
        super().__init__(*args, **_FIXED_ARGUMENTS, **kwargs)

    def _build(self, lr_schedule: Schedule) -> None:
        super()._build(lr_schedule)
        self.q_net.log_scale.requires_grad_(False)  # the regression assumes an output scale of 1
        n_actions = self.head.out_features
        n_regressors = self.head.in_features + 1
        posterior_size = n_actions * n_regressors**2
        check_count("The posterior's size, n_actions × (hidden width + 1)²,", posterior_size, high=MAX_POSTERIOR_SIZE)
        self.register_buffer("covariance_root", th.eye(n_regressors).repeat(n_actions, 1, 1))
        self.register_buffer("draw", th.zeros(n_actions, n_regressors))
        # The layout is saved with the weights, because a shuffled one depends on the seed.
        layout = check_layout_size(self.make_layout(), self.action_space)
        self.register_buffer("places", layout.to_tensor())
        self.ctrnn = self._make_ctrnn(layout)

    def _make_ctrnn(self, layout: RingLayout) -> CTRNN:
        return CTRNN(layout, **_CTRNN_DEFAULTS | self.ctrnn_kwargs)

    def _load_from_state_dict(self, state_dict: StateDict, prefix: str, *args: object, **kwargs: object) -> None:
        migrate_layout_tensor(state_dict, f"{prefix}places")
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
        self.ctrnn = self._make_ctrnn(RingLayout.from_tensor(self.places, self.ctrnn.layout.n_slots))

    @property
    def head(self) -> nn.Linear:
        """The online network's advantage layer."""
        return cast(nn.Linear, self.q_net.head)

    def compute_regressors(self, obs: PyTorchObs) -> th.Tensor:
        """Return φ for a batch of observations: the last hidden layer followed by a 1, shape (batch, D)."""
        return F.pad(self.q_net.compute_latent(obs), (0, 1), value=1.0)

    def compute_q_mean(self, regressors: th.Tensor) -> th.Tensor:
        """Map φ of shape (batch, D) to φᵀμ, shape (batch, n_actions)."""
        return self.q_net.compute_values(regressors[:, :-1])

    def compute_q_std(self, regressors: th.Tensor) -> th.Tensor:
        """Map φ of shape (batch, D) to √(φᵀΣφ), shape (batch, n_actions)."""
        projections = F.linear(regressors, self.covariance_root.flatten(0, 1))
        return th.linalg.vector_norm(projections.unflatten(1, self.covariance_root.shape[:2]), dim=-1)

    @th.no_grad()
    def set_posterior(self, mean: th.Tensor, covariance_root: th.Tensor) -> None:
        """Replace the posterior, and sample new weights from it.

        :param mean: μ, shape (n_actions, D).
        :param covariance_root: R with RᵀR = Σ, shape (n_actions, D, D).
        """
        assert self.q_net.state_value is not None  # `dueling` is fixed
        state_value_mean = mean.mean(dim=0, keepdim=True)
        for layer, weights in ((self.q_net.state_value, state_value_mean), (self.head, mean - state_value_mean)):
            layer.weight.copy_(weights[:, :-1])
            layer.bias.copy_(weights[:, -1])
        self.covariance_root.copy_(covariance_root)
        self.resample_weights()

    def resample_weights(self) -> None:
        """Sample the weights that non-deterministic actions use."""
        noise = th.randn_like(self.draw).unsqueeze(1)
        th.bmm(noise, self.covariance_root, out=self.draw.unsqueeze(1))

    @th.no_grad()
    def q_and_sigma(self, observation: np.ndarray | dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Compute the posterior mean and standard deviation of Q.

        :param observation: One observation or a batch.
        :return: Two arrays of shape (n_actions,), or (batch, n_actions) for a batch.
        """
        self.set_training_mode(False)
        obs, is_batch = self.obs_to_tensor(observation)
        regressors = self.compute_regressors(obs)
        q_mean = self.compute_q_mean(regressors).numpy(force=True)
        q_std = self.compute_q_std(regressors).numpy(force=True)
        return (q_mean, q_std) if is_batch else (q_mean[0], q_std[0])

    def _predict(self, obs: PyTorchObs, deterministic: bool = True) -> th.Tensor:
        regressors = self.compute_regressors(obs)
        q_values = self.compute_q_mean(regressors)
        if not deterministic:
            q_values = q_values.addmm(regressors, self.draw.T)
        if self.selection == "thompson":
            return q_values.argmax(dim=1)
        q_std = self.compute_q_std(regressors) if self.selection == "ctrnn_uncertainty" else None
        return th.as_tensor(self.ctrnn.select(q_values, q_std), device=q_values.device)

    def _get_constructor_parameters(self) -> dict[str, object]:
        inherited = super()._get_constructor_parameters()
        parameters = {name: value for name, value in inherited.items() if name not in _FIXED_ARGUMENTS}
        return parameters | {"selection": self.selection, "ctrnn_kwargs": self.ctrnn_kwargs}


class BayesianMlpPolicy(MlpPolicyMixin, BayesianPolicy):
    """A `BayesianPolicy` without HexSSP, with the same arguments."""
