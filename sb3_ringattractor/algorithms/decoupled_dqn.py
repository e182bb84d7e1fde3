"""Decoupled Q-learning (Seyde et al. 2023) with one ring for each action dimension."""

from typing import Any, ClassVar

import numpy as np
import torch as th
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import (
    DictReplayBufferSamples,
    GymEnv,
    PyTorchObs,
    ReplayBufferSamples,
    Schedule,
    TrainFreq,
    TrainFrequencyUnit,
)
from stable_baselines3.common.utils import LinearSchedule
from torch.nn import functional

from sb3_ringattractor.algorithms.bump_exploration import BumpExploration, sample_positions
from sb3_ringattractor.buffers import FrameReplayBuffer
from sb3_ringattractor.checks import check_count, check_fraction, check_positive
from sb3_ringattractor.policies.action_bins import MULTI_DIMENSIONAL_SPACES
from sb3_ringattractor.policies.decoupled import DecoupledHexSSPPolicy, DecoupledPolicy

_DEFAULT_LEARNING_RATE = LinearSchedule(1e-3, 0.0, end_fraction=1.0)
_TRANSITIONS_PER_GRADIENT_STEP = 2
# This many consecutive gradient steps share one replay sample, one target computation and one target update.
_GRADIENT_STEPS_PER_SAMPLE = 4


class DecoupledDQN(OffPolicyAlgorithm):
    """Q-learning for Box, MultiDiscrete and MultiBinary actions.

    The value of an action is the mean over its D dimensions, Q(s, a) = Σ_d Q_d(s, a_d) / D, so each dimension is
    maximised separately. Between two bins, Q_d is interpolated linearly. The loss is the squared error against the
    n-step double-Q target Σ_k γ^k r_k + γ^n Σ_d Q'_d(s_n, argmax_b Q_d(s_n, b)) / D, where Q' is the target network.

    :param policy: "MlpPolicy", "CnnPolicy" or "MultiInputPolicy", which all choose the encoder from the observation
        space; "HexSSPPolicy"; or a subclass of `DecoupledPolicy`.
    :param env: The environment, or its registered id.
    :param learning_rate: A constant, or a function of the remaining progress. By default it falls from 0.001 to 0.
    :param buffer_size: The capacity of the replay buffer, in transitions.
    :param learning_starts: The number of random transitions before the first gradient step.
    :param batch_size: The number of transitions in each gradient step.
    :param tau: The fraction by which the target network moves towards the online network for each gradient step.
    :param gamma: The discount factor.
    :param train_freq: The interval between calls of `train`, as in SB3.
    :param gradient_steps: The number of gradient steps in each call of `train`, or -1 for one per transition. By
        default one for every two transitions, for any number of environments, or -1 if `train_freq` is in episodes.
    :param n_steps: The number of rewards in each return. A replay buffer other than `FrameReplayBuffer` needs 1.
    :param exploration_initial_eps: The initial probability ε that an action dimension is random.
    :param exploration_final_eps: The final value of ε.
    :param exploration_fraction: The fraction of training over which ε falls.
    :param exploration_persistence: The probability that a dimension keeps exploring, or keeps acting greedily, at the
        next step. See `BumpExploration`.
    :param _init_setup_model: Whether to build the networks. SB3's `load` passes False.
    :param kwargs: SB3's other off-policy arguments, such as `seed`, `policy_kwargs` and `replay_buffer_kwargs`.
        `action_noise` is in units of half of each dimension's range, as in SB3.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        **dict.fromkeys(("MlpPolicy", "CnnPolicy", "MultiInputPolicy"), DecoupledPolicy),
        "HexSSPPolicy": DecoupledHexSSPPolicy,
    }
    policy: DecoupledPolicy

    def __init__(
        self,
        policy: str | type[DecoupledPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = _DEFAULT_LEARNING_RATE,
        buffer_size: int = 100_000,
        learning_starts: int = 1000,
        batch_size: int = 128,
        tau: float = 0.02,
        gamma: float = 0.99,
        train_freq: int | tuple[int, str] = 8,
        gradient_steps: int | None = None,
        n_steps: int = 3,
        exploration_initial_eps: float = 0.3,
        exploration_final_eps: float = 0.05,
        exploration_fraction: float = 1.0,
        exploration_persistence: float = 0.0,
        _init_setup_model: bool = True,
        **kwargs: Any,
    ) -> None:
        if not isinstance(policy, str) and not issubclass(policy, DecoupledPolicy):
            raise TypeError(f"DecoupledDQN needs a DecoupledPolicy, got {policy.__name__}")
        check_count("batch_size", batch_size)
        check_count("n_steps", n_steps)
        check_positive(exploration_fraction=exploration_fraction)
        check_fraction(
            tau=tau,
            gamma=gamma,
            exploration_initial_eps=exploration_initial_eps,
            exploration_final_eps=exploration_final_eps,
            exploration_persistence=exploration_persistence,
        )
        super().__init__(
            policy,
            env,
            learning_rate,
            buffer_size,
            learning_starts,
            batch_size,
            tau,
            gamma,
            train_freq,
            gradient_steps,  # type: ignore[arg-type]  # `_setup_model` replaces None
            n_steps=n_steps,
            sde_support=False,
            support_multi_env=True,
            supported_action_spaces=MULTI_DIMENSIONAL_SPACES,
            **kwargs,
        )
        self.exploration_initial_eps = exploration_initial_eps
        self.exploration_final_eps = exploration_final_eps
        self.exploration_fraction = exploration_fraction
        self.exploration_persistence = exploration_persistence
        self.exploration_rate = exploration_initial_eps
        if _init_setup_model:
            self._setup_model()

    def _setup_model(self) -> None:
        self.replay_buffer_class = self.replay_buffer_class or FrameReplayBuffer
        n_steps = self.n_steps
        buffer_kwargs = self.replay_buffer_kwargs
        if issubclass(self.replay_buffer_class, FrameReplayBuffer):
            # SB3 passes neither value to a custom buffer, and warns if `n_steps` is above 1.
            self.replay_buffer_kwargs = {"n_steps": n_steps} | buffer_kwargs | {"gamma": self.gamma}
            self.n_steps = 1
        super()._setup_model()
        self.n_steps = n_steps
        self.replay_buffer_kwargs = buffer_kwargs
        if self.gradient_steps is None:
            self.gradient_steps = self._get_default_gradient_steps()
        self._exploration = BumpExploration(self.policy.bins, self.n_envs)

    def _get_default_gradient_steps(self) -> int:
        assert isinstance(self.train_freq, TrainFreq)
        if self.train_freq.unit == TrainFrequencyUnit.EPISODE:
            return -1
        return max(self.train_freq.frequency * self.n_envs // _TRANSITIONS_PER_GRADIENT_STEP, 1)

    def predict(
        self,
        observation: np.ndarray | dict[str, np.ndarray],
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """Return the action for one observation or a batch, and `state` unchanged.

        :param observation: One observation or a batch.
        :param state: Unused, because the policy is not recurrent.
        :param episode_start: Unused.
        :param deterministic: False makes each action dimension random with probability `exploration_rate`.
        """
        actions, state = self.policy.predict(observation, state, episode_start, deterministic=True)
        if deterministic:
            return actions, state
        bins = self.policy.bins
        batch_size = actions.size // len(bins.bin_counts)
        random_actions = bins.to_actions(np.rint(sample_positions(bins, batch_size))).reshape(actions.shape)
        return np.where(np.random.random(actions.shape) < self.exploration_rate, random_actions, actions), state

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the actions twice: the replay buffer stores them in the environment's units."""
        bins = self.policy.bins
        schedule = LinearSchedule(self.exploration_initial_eps, self.exploration_final_eps, self.exploration_fraction)
        self.exploration_rate = schedule(self._current_progress_remaining)
        if self.num_timesteps < learning_starts:
            epsilon = 1.0
            positions = sample_positions(bins, n_envs)
        else:
            assert self._last_obs is not None
            epsilon = self.exploration_rate
            positions = self.policy.q_net.compute_greedy_positions(self.policy.obs_to_tensor(self._last_obs)[0])
        positions = self._exploration.perturb_positions(positions, epsilon, self.exploration_persistence)
        if action_noise is not None:
            positions += action_noise().reshape(-1, positions.shape[1]) * (bins.high - bins.low) / 2 / bins.bin_width
        actions = bins.to_actions(positions if self.policy.q_net.interpolate else np.rint(positions))
        return actions, actions

    def train(self, gradient_steps: int, batch_size: int) -> None:
        """Take `gradient_steps` gradient steps, each on `batch_size` transitions from the replay buffer."""
        assert self.replay_buffer is not None
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        losses = []
        for first_step in range(0, gradient_steps, _GRADIENT_STEPS_PER_SAMPLE):
            step_count = min(_GRADIENT_STEPS_PER_SAMPLE, gradient_steps - first_step)
            samples = self.replay_buffer.sample(step_count * batch_size, env=self._vec_normalize_env)
            losses += self._train_on_samples(samples, batch_size)
            self._update_target_network(step_count)
        self._n_updates += gradient_steps
        mean_loss = th.stack(losses).mean().item()
        if not np.isfinite(mean_loss):
            raise ValueError(f"The TD loss is {mean_loss}: check that the environment's rewards are finite")
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/loss", mean_loss)
        self.logger.record("rollout/exploration_rate", self.exploration_rate)

    def _train_on_samples(
        self, samples: ReplayBufferSamples | DictReplayBufferSamples, batch_size: int
    ) -> list[th.Tensor]:
        """Take one gradient step on each `batch_size` rows of `samples`, and return the losses."""
        self.policy.q_net.update_reward_scale(samples.rewards)
        targets = self._compute_targets(samples)
        bin_indices, bin_weights = self._compute_bin_weights(samples.actions)
        losses = []
        for start in range(0, len(targets), batch_size):
            rows = slice(start, start + batch_size)
            bin_values = self.policy.q_net.compute_normalized_values(_select_rows(samples.observations, rows))
            q_values = (bin_values.gather(2, bin_indices[rows]) * bin_weights[rows]).sum(dim=(1, 2))
            loss = functional.mse_loss(q_values, targets[rows])
            self.policy.optimizer.zero_grad()
            loss.backward()
            self.policy.optimizer.step()
            losses.append(loss.detach())
        return losses

    @th.no_grad()
    def _compute_targets(self, samples: ReplayBufferSamples | DictReplayBufferSamples) -> th.Tensor:
        """Return the TD target of each sample in units of the reward scale, shape (batch,)."""
        best_bins = self.policy.q_net.compute_greedy_positions(samples.next_observations, interpolate=False)
        next_bin_values = self.policy.q_net_target.compute_normalized_values(samples.next_observations)
        next_values = next_bin_values.gather(2, th.as_tensor(best_bins, device=self.device).unsqueeze(2)).mean(dim=1)
        discounts = self.gamma if samples.discounts is None else samples.discounts
        rewards = samples.rewards / self.policy.q_net.reward_scale
        return (rewards + (1 - samples.dones) * discounts * next_values).squeeze(1)

    def _compute_bin_weights(self, actions: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        """Return the two bins around each of `actions` and their weights in Q, both (batch, n_dimensions, 2)."""
        bins = self.policy.bins
        positions = bins.to_positions(actions.numpy(force=True))
        lower_bins = positions.astype(np.int64)
        upper_fractions = positions - lower_bins
        indices = np.stack([lower_bins, lower_bins + 1], axis=2) % bins.bin_counts[:, None]
        weights = np.stack([1 - upper_fractions, upper_fractions], axis=2) / len(bins.bin_counts)
        return th.as_tensor(indices, device=self.device), th.as_tensor(weights, dtype=th.float32, device=self.device)

    @th.no_grad()
    def _update_target_network(self, step_count: int) -> None:
        """Apply the Polyak updates of `step_count` gradient steps, and copy the running statistics."""
        online = self.policy.q_net
        target = self.policy.q_net_target
        th._foreach_lerp_(list(target.parameters()), list(online.parameters()), 1 - (1 - self.tau) ** step_count)
        for (name, online_buffer), target_buffer in zip(online.named_buffers(), target.buffers(), strict=True):
            if "running_" in name:
                target_buffer.copy_(online_buffer)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_exploration"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "policy.optimizer"], []


def _select_rows(observations: PyTorchObs, rows: slice) -> PyTorchObs:
    if isinstance(observations, dict):
        return {key: part[rows] for key, part in observations.items()}
    return observations[rows]
