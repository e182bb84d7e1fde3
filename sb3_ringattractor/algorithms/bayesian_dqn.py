"""Double DQN with Bayesian linear regression on its last layer (Azizzadenesheli et al. 2018)."""

import math
from typing import Any, ClassVar, Self

import numpy as np
import torch as th
from stable_baselines3 import DQN
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv

from sb3_ringattractor.algorithms.bayesian_regression import RegressionData, fit_posterior
from sb3_ringattractor.buffers import FrameReplayBuffer
from sb3_ringattractor.buffers.schedule import DEFAULT_N_STEPS
from sb3_ringattractor.checks import check_count, check_positive
from sb3_ringattractor.policies.bayesian import BayesianMlpPolicy, BayesianPolicy

_CHUNK_SIZE = 256  # transitions per forward pass
_VECTOR_POSTERIOR_INTERVAL = 500
_VECTOR_POSTERIOR_SAMPLES = 5000
_CNN_POSTERIOR_INTERVAL = 2500
_CNN_POSTERIOR_SAMPLES = 100_000
_DQN_DEFAULTS: dict[str, Any] = {
    "learning_rate": 1e-3,
    "buffer_size": 100_000,
    "learning_starts": 500,
    "batch_size": 64,
    "n_steps": DEFAULT_N_STEPS,
    "tau": 0.25,
    "target_update_interval": 16,
    "exploration_initial_eps": 0.0,
    "exploration_final_eps": 0.0,
}


class BayesianDQN(DQN):
    """A DQN that explores by sampling its last layer from a Gaussian posterior.

    Gradient steps train the whole network. At intervals, the last layer is refitted to TD targets y in closed form:
    for each action, Σ = (ΦᵀΦ/σₙ² + I/σ²)⁻¹ and μ = w + ΣΦᵀ(y - Φw)/σₙ². Φ holds the activations of the last hidden
    layer, and w is one regression over all actions.

    :param policy: "HexSSPPolicy", "MlpPolicy", "CnnPolicy", "MultiInputPolicy" or a subclass of `BayesianPolicy`.
    :param env: An environment with a `Discrete` action space, or its id.
    :param selection: "thompson", "ctrnn" or "ctrnn_uncertainty". It sets the `BayesianPolicy` argument of that name.
    :param posterior_interval: The number of steps between fits. The default is 500, or 2,500 with a CNN.
    :param posterior_samples: The maximum number of transitions in a fit. The default is 5,000, or 100,000 with a CNN.
        With too few, the posterior stays as wide as the action gaps and learning stalls.
    :param resample_interval: The number of steps between samples from the posterior.
    :param noise_std: σₙ. The default is the root mean square of the TD errors, or of y - Φw if that is smaller.
    :param prior_std: σ. The default matches the prior variance of Q to the variance of y - Φw.
    :param kwargs: The arguments of SB3's `DQN`. These defaults differ: `learning_rate=1e-3`, `buffer_size=100_000`,
        `learning_starts=500`, `batch_size=64`, `n_steps=3`, `tau=0.25`, `target_update_interval=16`, an ε of 0, and
        `replay_buffer_class=FrameReplayBuffer`.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": BayesianMlpPolicy,
        "HexSSPPolicy": BayesianPolicy,
        "CnnPolicy": BayesianPolicy,
        "MultiInputPolicy": BayesianPolicy,
    }
    policy: BayesianPolicy
    replay_buffer: FrameReplayBuffer

    def __init__(
        self,
        policy: str | type[BayesianPolicy],
        env: GymEnv | str,
        *,
        selection: str | None = None,
        posterior_interval: int | None = None,
        posterior_samples: int | None = None,
        resample_interval: int = 10,
        noise_std: float | None = None,
        prior_std: float | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(policy, str) and not issubclass(policy, BayesianPolicy):
            raise TypeError(f"BayesianDQN needs a BayesianPolicy, got {policy.__name__}")
        check_count("resample_interval", resample_interval)
        if posterior_interval is not None:
            check_count("posterior_interval", posterior_interval)
        if posterior_samples is not None:
            check_count("posterior_samples", posterior_samples)
        if noise_std is not None:
            check_positive(noise_std=noise_std)
        if prior_std is not None:
            check_positive(prior_std=prior_std)
        self.posterior_interval = posterior_interval
        self.posterior_samples = posterior_samples
        self.resample_interval = resample_interval
        self.noise_std = noise_std
        self.prior_std = prior_std
        if selection is not None:
            kwargs["policy_kwargs"] = (kwargs.get("policy_kwargs") or {}) | {"selection": selection}
        super().__init__(policy, env, **_DQN_DEFAULTS | kwargs)

    def _setup_model(self) -> None:
        self.replay_buffer_class = self.replay_buffer_class or FrameReplayBuffer
        if not issubclass(self.replay_buffer_class, FrameReplayBuffer):
            raise TypeError(f"BayesianDQN needs a FrameReplayBuffer, got {self.replay_buffer_class.__name__}")
        buffer_defaults = {"n_steps": self.n_steps or DEFAULT_N_STEPS}
        self.replay_buffer_kwargs = buffer_defaults | self.replay_buffer_kwargs | {"gamma": self.gamma}
        self.n_steps = 1  # with a custom buffer, SB3 warns that it ignores any other value
        super()._setup_model()
        has_cnn = any(isinstance(module, th.nn.Conv2d) for module in self.policy.modules())
        if self.posterior_interval is None:
            self.posterior_interval = _CNN_POSTERIOR_INTERVAL if has_cnn else _VECTOR_POSTERIOR_INTERVAL
        if self.posterior_samples is None:
            self.posterior_samples = _CNN_POSTERIOR_SAMPLES if has_cnn else _VECTOR_POSTERIOR_SAMPLES

    @classmethod
    def load(cls, *args: Any, **kwargs: Any) -> Self:
        """Load an SB3 zip, as `DQN.load` does, and apply an `n_steps` argument to the replay buffer."""
        model = super().load(*args, **kwargs)
        if n_steps := kwargs.get("n_steps"):  # the Zoo passes the configs' 0, which means unset
            check_count("n_steps", n_steps)
            model.replay_buffer_kwargs["n_steps"] = n_steps
            model.replay_buffer.n_steps = n_steps
        return model

    def q_and_sigma(self, observation: np.ndarray | dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Compute the posterior mean and standard deviation of Q.

        :param observation: One observation or a batch.
        :return: Two arrays of shape (n_actions,), or (batch, n_actions) for a batch.
        """
        return self.policy.q_and_sigma(observation)

    def _on_step(self) -> None:
        super()._on_step()
        assert self.posterior_interval is not None
        n_learning_steps = self.num_timesteps - self.learning_starts
        if n_learning_steps >= 0 and n_learning_steps % self.posterior_interval < self.n_envs:
            self.update_posterior()
        elif self.num_timesteps % self.resample_interval < self.n_envs:
            self.policy.resample_weights()

    @th.no_grad()
    def update_posterior(self) -> None:
        """Refit the last layer to TD targets from the replay buffer, and sample new weights."""
        data = self._collect_regression_data()
        if not np.isfinite(data.targets.numpy()).all():
            raise ValueError("The TD targets must be finite, but contain NaN or infinity: check the rewards")
        posterior, noise_std = fit_posterior(data, self.policy.head.out_features, self.noise_std, self.prior_std)
        self.policy.set_posterior(posterior.mean, posterior.covariance_root)
        self.logger.record("train/noise_std", noise_std.item())

    def _collect_regression_data(self) -> RegressionData:
        """Return sampled transitions on the CPU, because not every device supports the fit's float64."""
        n_stored = self.replay_buffer.size() * self.replay_buffer.n_envs
        if n_stored == 0:
            raise ValueError("The replay buffer is empty")
        # Without replacement: a repeated transition would make the posterior too narrow.
        indices = np.random.permutation(n_stored)[: self.posterior_samples]
        n_chunks = math.ceil(len(indices) / _CHUNK_SIZE)
        chunks = [self._evaluate_transitions(chunk_indices) for chunk_indices in np.array_split(indices, n_chunks)]
        return RegressionData(*(th.cat(tensors).cpu() for tensors in zip(*chunks, strict=True)))

    def _evaluate_transitions(self, indices: np.ndarray) -> RegressionData:
        batch = self.replay_buffer._get_samples(indices, self._vec_normalize_env)
        discounts = self.gamma if batch.discounts is None else batch.discounts
        next_q_values = self.q_net_target(batch.next_observations).amax(dim=1, keepdim=True)
        targets = batch.rewards + (1 - batch.dones) * discounts * next_q_values
        regressors = self.policy.compute_regressors(batch.observations)
        actions = batch.actions.long()
        td_errors = targets - self.policy.compute_q_mean(regressors).gather(1, actions)
        return RegressionData(regressors, actions.squeeze(1), targets.squeeze(1), td_errors.squeeze(1))
