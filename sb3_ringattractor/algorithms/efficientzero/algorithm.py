"""EfficientZero (Ye et al. 2021), with the Gumbel search of EfficientZero V2 (Wang et al. 2024)."""

import math
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, Schedule
from stable_baselines3.common.utils import LinearSchedule

from sb3_ringattractor.algorithms.efficientzero.losses import (
    Losses,
    compute_importance_weights,
    compute_losses,
    compute_total_loss,
    compute_value_errors,
)
from sb3_ringattractor.algorithms.efficientzero.targets import Targets, compute_n_step_returns, compute_td_steps
from sb3_ringattractor.buffers.horizon import check_max_horizon_factor, compute_horizon_factor, scale_discount
from sb3_ringattractor.buffers.sequences import SequenceBatch, SequenceReplayBuffer
from sb3_ringattractor.checks import check_count, check_fraction, check_not_negative
from sb3_ringattractor.policies.efficientzero import EfficientZeroMlpPolicy, EfficientZeroPolicy
from sb3_ringattractor.search import GumbelSearch, SearchResult

_DEFAULT_LEARNING_RATE = LinearSchedule(2e-3, 2e-4, end_fraction=1.0)
_PRIORITY_OFFSET = 1e-2  # keeps every sampling probability above 0


class EfficientZero(OffPolicyAlgorithm):
    """Learns a latent model of rewards, values and policies, and selects actions by tree search in that model.

    Each update unrolls the model along sampled sequences, and trains it on n-step returns that bootstrap from search
    values, on sums of rewards, on search policies, and on consistency with the encoded next observations.

    :param policy: "MlpPolicy", "HexSSPPolicy", "CnnPolicy", "MultiInputPolicy" or a subclass of `EfficientZeroPolicy`.
    :param env: An environment with a `Discrete` action space, or its id.
    :param learning_rate: A constant, or a function of the remaining progress. The default falls from 2e-3 to 2e-4.
    :param buffer_size: The capacity of the replay buffer, in steps.
    :param learning_starts: The number of steps with random actions before the first update.
    :param batch_size: The number of sequences in each update, at least 2.
    :param gamma: The discount.
    :param train_freq: The interval between updates, as in SB3's off-policy algorithms.
    :param unroll_steps: The number of dynamics steps that each sequence trains, and the horizon of the value prefix.
    :param td_steps: The number of rewards in a value target. Older samples use fewer.
    :param n_simulations: The number of simulations in the search for an action.
    :param n_considered: The number of actions that a search samples at its root. The default is 4, or 8 with 16 or
        more actions, but at most half of the simulations and at least 2.
    :param reanalyse_ratio: The fraction of each batch whose targets are recomputed by a new search. The other
        sequences keep the targets of their last search.
    :param reanalyse_simulations: The number of simulations in those searches. The default is `n_simulations`.
    :param value_coef: The weight of the value loss.
    :param consistency_coef: The weight of the consistency loss.
    :param ent_coef: The weight of the entropy bonus.
    :param priority_exponent: Sequences are sampled in proportion to their value error to this power. 0 is uniform.
    :param exploration_rate: The probability of a uniformly random action, in addition to the search's own sampling.
    :param max_grad_norm: The limit on the gradient's norm.
    :param replay_buffer_class: `SequenceReplayBuffer` or a subclass.
    :param max_horizon_factor: The limit of `horizon_factor`, which lengthens the returns where rewards are sparse.
    :param _init_setup_model: Whether to build the networks now. SB3's `load` passes False.
    :param kwargs: SB3's other off-policy arguments, such as `seed`, `policy_kwargs` and `replay_buffer_kwargs`.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": EfficientZeroMlpPolicy,
        "HexSSPPolicy": EfficientZeroPolicy,
        "CnnPolicy": EfficientZeroPolicy,
        "MultiInputPolicy": EfficientZeroPolicy,
    }
    policy: EfficientZeroPolicy
    replay_buffer: SequenceReplayBuffer
    action_space: spaces.Discrete

    def __init__(
        self,
        policy: str | type[EfficientZeroPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = _DEFAULT_LEARNING_RATE,
        buffer_size: int = 100_000,
        learning_starts: int = 500,
        batch_size: int = 64,
        gamma: float = 0.99,
        train_freq: int | tuple[int, str] = 4,
        unroll_steps: int = 5,
        td_steps: int = 5,
        n_simulations: int = 8,
        n_considered: int | None = None,
        reanalyse_ratio: float = 0.5,
        reanalyse_simulations: int | None = None,
        value_coef: float = 0.25,
        consistency_coef: float = 2.0,
        ent_coef: float = 0.005,
        priority_exponent: float = 0.6,
        exploration_rate: float = 0.01,
        max_grad_norm: float = 5.0,
        replay_buffer_class: type[SequenceReplayBuffer] = SequenceReplayBuffer,
        max_horizon_factor: float = 1.0,
        _init_setup_model: bool = True,
        **kwargs: Any,
    ) -> None:
        if not isinstance(policy, str) and not issubclass(policy, EfficientZeroPolicy):
            raise TypeError(f"EfficientZero needs an EfficientZeroPolicy, got {policy.__name__}")
        buffer_kwargs = kwargs.get("replay_buffer_kwargs") or {}
        n_steps = max(kwargs.get("n_steps", 1), buffer_kwargs.get("n_steps", 1))
        if n_steps > 1:
            raise ValueError(f"EfficientZero does not support n_steps={n_steps}: td_steps sets its return horizon")
        check_count("unroll_steps", unroll_steps)
        check_count("td_steps", td_steps)
        check_count("batch_size", batch_size, low=2)
        check_max_horizon_factor(max_horizon_factor)
        check_fraction(gamma=gamma, reanalyse_ratio=reanalyse_ratio, exploration_rate=exploration_rate)
        check_not_negative(
            value_coef=value_coef, consistency_coef=consistency_coef, priority_exponent=priority_exponent
        )
        kwargs |= {"sde_support": False, "support_multi_env": True, "supported_action_spaces": (spaces.Discrete,)}
        super().__init__(
            policy,
            env,
            learning_rate,
            buffer_size,
            learning_starts,
            batch_size,
            gamma=gamma,
            train_freq=train_freq,
            replay_buffer_class=replay_buffer_class,
            **kwargs,
        )
        self.unroll_steps = unroll_steps
        self.td_steps = td_steps
        self.n_simulations = n_simulations
        self.n_considered = n_considered
        self.reanalyse_ratio = reanalyse_ratio
        self.reanalyse_simulations = reanalyse_simulations
        self.value_coef = value_coef
        self.consistency_coef = consistency_coef
        self.ent_coef = ent_coef
        self.priority_exponent = priority_exponent
        self.exploration_rate = exploration_rate
        self.max_grad_norm = max_grad_norm
        self.max_horizon_factor = max_horizon_factor
        # Over all calls of `learn`, so that further training keeps the horizon of the learned values.
        self._lifetime_step_count = 0
        self._nonzero_reward_count = 0
        if _init_setup_model:
            self._setup_model()

    def _setup_model(self) -> None:
        super()._setup_model()
        for n_simulations in (self.n_simulations, self.reanalyse_simulations):
            self._make_search(n_simulations)  # validates the search's arguments

    @property
    def horizon_factor(self) -> float:
        """The factor on `td_steps` and on the horizon 1/(1 - gamma), from 1 to `max_horizon_factor`.

        Between those limits it is √(s/40), where s is the mean number of steps per nonzero reward so far.
        """
        return compute_horizon_factor(self._lifetime_step_count, self._nonzero_reward_count, self.max_horizon_factor)

    @th.no_grad()
    def search(self, observation: np.ndarray | dict[str, np.ndarray], explore: bool = False) -> SearchResult:
        """Run the tree search from an observation.

        :param observation: One observation or a batch.
        :param explore: Sample the action by adding Gumbel noise at the root, as in training.
        :return: The action, improved policy and value, with a batch axis if `observation` has one.
        """
        self.policy.set_training_mode(False)
        obs, is_batch = self.policy.obs_to_tensor(observation)
        result = self._search_from_latent(self.policy.encode_observation(obs), explore)
        return result if is_batch else SearchResult(*(array.squeeze(axis=0) for array in result))

    def predict(
        self,
        observation: np.ndarray | dict[str, np.ndarray],
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        search: bool = True,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """Select an action, as SB3's `predict` does.

        :param observation: One observation or a batch.
        :param state: Returned unchanged: the policy is not recurrent.
        :param episode_start: Unused.
        :param deterministic: If False, the search's action is replaced by a random one with probability
            `exploration_rate`, or without search the action is sampled from the policy head.
        :param search: False uses the policy head alone, which is faster.
        :return: The action, and `state`.
        """
        if not search:
            return self.policy.predict(observation, state, episode_start, deterministic)
        actions = self.search(observation).action
        if not deterministic:
            actions = self._apply_epsilon_greedy(actions, self.exploration_rate)
        return actions, state

    def _make_search(self, n_simulations: int | None) -> GumbelSearch:
        if n_simulations is None:
            n_simulations = self.n_simulations
        if self.n_considered is not None:
            return GumbelSearch(n_simulations, self.n_considered)
        max_n_considered = 8 if self.action_space.n >= 16 else 4
        return GumbelSearch(n_simulations, min(max(n_simulations // 2, 2), max_n_considered))

    @th.no_grad()
    def _search_from_latent(self, latent: th.Tensor, explore: bool, n_simulations: int | None = None) -> SearchResult:
        gamma = scale_discount(self.gamma, self.horizon_factor)
        model = partial(self.policy.recurrent_inference, gamma=gamma, horizon=self.unroll_steps)
        return self._make_search(n_simulations)(self.policy.make_root_prediction(latent), model, explore)

    def _apply_epsilon_greedy(self, actions: np.ndarray, epsilon: float) -> np.ndarray:
        random_actions = np.random.randint(self.action_space.n, size=actions.shape)
        return np.where(np.random.random(actions.shape) < epsilon, random_actions, actions)

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.num_timesteps < learning_starts and self._n_updates == 0:
            uniform_policy = np.full((n_envs, self.action_space.n), 1 / self.action_space.n)
            self._last_search_result = SearchResult(np.zeros(n_envs, int), uniform_policy, np.zeros(n_envs))
            epsilon = 1.0
        else:
            assert self._last_obs is not None
            self._last_search_result = self.search(self._last_obs, explore=True)
            epsilon = self.exploration_rate
        actions = self._apply_epsilon_greedy(self._last_search_result.action, epsilon)
        actions = self.policy.apply_exploratory_actions(self._last_obs, actions)
        return actions, actions

    def _store_transition(
        self,
        replay_buffer: ReplayBuffer,
        buffer_action: np.ndarray,
        new_obs: np.ndarray | dict[str, np.ndarray],
        reward: np.ndarray,
        dones: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)
        self._lifetime_step_count += self.n_envs
        self._nonzero_reward_count += int(np.count_nonzero(reward))
        self.replay_buffer.add_search_targets(self._last_search_result.policy, self._last_search_result.value)

    def train(self, gradient_steps: int, batch_size: int) -> None:
        """Take `gradient_steps` optimizer steps on `batch_size` sequences each, and log the losses of the last."""
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        for _ in range(gradient_steps):
            losses = self._take_gradient_step(batch_size)
        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        mean_losses = th.stack(losses).detach().mean(dim=1).tolist()
        for name, mean_loss in zip(Losses._fields, mean_losses, strict=True):
            self.logger.record(f"train/{name}", mean_loss)

    def _take_gradient_step(self, batch_size: int) -> Losses:
        policy = self.policy
        buffer = self.replay_buffer
        batch = buffer.sample_sequences(batch_size, self.unroll_steps + math.ceil(self.td_steps * self.horizon_factor))
        latent = policy.encode_observation(buffer.get_first_observations(batch, self._vec_normalize_env))
        with th.no_grad():
            next_observations = buffer.get_next_observations(batch, self.unroll_steps, self._vec_normalize_env)
            target_latents = policy.encode_observation(next_observations)
            unroll_shape = (self.unroll_steps, batch_size)
            target_projections = policy.projector(target_latents).unflatten(0, unroll_shape)
            self._reanalyse_batch(batch, latent, target_latents.unflatten(0, unroll_shape))

        targets = self._compute_targets(batch)
        outputs = policy.unroll_model(latent, targets.actions)
        losses = compute_losses(outputs, targets, target_projections, policy.support)
        weights = self._to_float_tensor(
            compute_importance_weights(batch.probabilities, self._current_progress_remaining)
        )
        total_loss = compute_total_loss(losses, weights, self.value_coef, self.consistency_coef, self.ent_coef)
        policy.optimizer.zero_grad()
        total_loss.backward()
        th.nn.utils.clip_grad_norm_(policy.parameters(), self.max_grad_norm, foreach=True)
        policy.optimizer.step()

        value_errors = compute_value_errors(outputs, targets, policy.support).numpy(force=True)
        buffer.set_priorities(batch, (value_errors + _PRIORITY_OFFSET) ** self.priority_exponent)
        return losses

    def _reanalyse_batch(self, batch: SequenceBatch, latent: th.Tensor, target_latents: th.Tensor) -> None:
        """Search from every encoded state of the first sequences in `batch`, and store the results as their targets."""
        n_reanalysed = round(self.reanalyse_ratio * len(latent))
        if n_reanalysed == 0:
            return
        roots = th.cat([latent[None, :n_reanalysed], target_latents[:, :n_reanalysed]])
        result = self._search_from_latent(roots.flatten(0, 1), explore=True, n_simulations=self.reanalyse_simulations)
        policies = result.policy.reshape(len(roots), n_reanalysed, -1)
        values = result.value.reshape(len(roots), n_reanalysed)
        self.replay_buffer.update_search_targets(batch, policies, values)

    def _compute_targets(self, batch: SequenceBatch) -> Targets:
        buffer = self.replay_buffer
        n_states = self.unroll_steps + 1
        rewards = buffer.get_rewards(batch, self._vec_normalize_env)
        next_values = buffer.get_next_values(batch)
        td_steps = compute_td_steps(buffer.get_sample_ages(batch), self.td_steps, self._total_timesteps)
        td_steps = np.rint(td_steps * self.horizon_factor).astype(int)
        gamma = scale_discount(self.gamma, self.horizon_factor)
        values = compute_n_step_returns(rewards, next_values, batch.step_mask, gamma, td_steps, n_states)
        value_prefixes = rewards[: self.unroll_steps].cumsum(axis=0)
        self._check_target_range(np.vstack([values, value_prefixes]))

        # Terminal states are absorbing: later unroll steps use random actions, with reward and value targets of 0.
        target_mask = batch.step_mask | batch.terminal_mask
        random_actions = np.random.randint(self.action_space.n, size=batch.rows.shape)
        actions = np.where(batch.step_mask, buffer.actions[batch.rows, batch.envs, 0], random_actions)
        return Targets(
            actions=th.as_tensor(actions[: self.unroll_steps], device=self.device),
            values=self._to_float_tensor(values),
            value_prefixes=self._to_float_tensor(value_prefixes),
            policies=self._to_float_tensor(buffer.policies[batch.rows[:n_states], batch.envs]),
            step_mask=self._to_float_tensor(batch.step_mask[:n_states]),
            target_mask=self._to_float_tensor(target_mask[:n_states]),
        )

    def _check_target_range(self, scalar_targets: np.ndarray) -> None:
        max_target = np.abs(scalar_targets).max()
        max_value = self.policy.support.max_value
        if not max_target <= 2 * max_value:  # also true for NaN
            raise ValueError(
                f"A return of magnitude {max_target:.4g} exceeds twice max_value={max_value}: "
                "increase max_value in policy_kwargs, or scale the rewards"
            )

    def _to_float_tensor(self, array: np.ndarray) -> th.Tensor:
        return th.as_tensor(array, dtype=th.float32, device=self.device)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_last_search_result"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "policy.optimizer"], []
