"""The SB3 algorithm class of the online actor-critic: rollouts, exploration and logging."""

import math
import time
from collections.abc import Callable
from typing import Any, ClassVar, Self, cast

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from stable_baselines3.common.utils import FloatSchedule, safe_mean
from stable_baselines3.common.vec_env import VecEnv

from sb3_ringattractor.algorithms.online.td_lambda import TDLambdaParams, Traces, apply_td_lambda_update, make_traces
from sb3_ringattractor.checks import check_count, check_fraction, check_not_negative, check_positive
from sb3_ringattractor.policies.online import GridCellPolicy, HexSSPPolicy, TabularPolicy
from sb3_ringattractor.policies.online.features import Features
from sb3_ringattractor.policies.online.kernels import compute_actor_outputs, compute_probabilities, sample_categorical
from sb3_ringattractor.policies.tabular import ObservationBatch

RULES = ("traces", "paper")
CALIBRATION_STEPS = 100  # the steps before the first update, and the minimum length of a rollout

# Each rollout ends with a calibration, which would otherwise dominate the learner's time with many environments.
_MIN_ROLLOUT_STEPS_PER_ENV = 25

# The paper's rule explores with uniform logits within ± this amplitude. Primitives need a larger one, because a
# near-uniform average of opposite primitives is close to zero.
_DISCRETE_NOISE_AMPLITUDE = 0.5
_PRIMITIVE_NOISE_AMPLITUDE = 5.0
_EPSILON_WINDOW = 10  # episodes
_EPSILON_DECAY = 0.998


class OnlineActorCritic(BaseAlgorithm):
    """An actor-critic that updates one linear layer after every step, without a replay buffer, on the CPU.

    It follows Bartlett et al. (2023). `td_lambda.apply_td_lambda_update` gives the update equations.

    :param policy: "HexSSPPolicy", "GridCellPolicy", "TabularPolicy" or a subclass of one of them.
    :param env: The environment or its Gymnasium id. Its actions must be Discrete or a bounded Box.
    :param learning_rate: The critic's learning rate: the fraction of the TD error δ by which a state's value changes.
        A schedule scales `actor_rate` in proportion.
    :param actor_rate: The actor's learning rate.
    :param gamma: The discount factor γ.
    :param rule: "traces" samples actions from the softmax of the logits and follows the policy gradient, with δ
        divided by its running root mean square. "paper" is the paper's TD(0) rule, which uses `epsilon` and ignores
        `trace_decay`, `optimism`, `logit_decay` and `warm_up`.
    :param epsilon: Under `rule="paper"`, the initial probability of replacing the logits with uniform noise.
    :param trace_decay: The decay λ of the eligibility traces.
    :param optimism: The initial state value, as a multiple of the mean absolute reward of the first 100 steps.
    :param logit_decay: The rate at which the logits decay towards zero, which maintains exploration.
    :param warm_up: The number of steps over which the actor's learning rate rises from zero, while the critic is
        still inaccurate.
    :param stats_window_size: The number of recent episodes that the logged means cover.
    :param tensorboard_log: The directory for TensorBoard logs, or None to write none.
    :param policy_kwargs: Keyword arguments for the policy. See `HexSSPPolicy`.
    :param verbose: 0 prints nothing, and 1 prints the training log.
    :param seed: The seed of the random number generators.
    :param device: "auto" or "cpu"; both select the CPU.
    :param _init_setup_model: Whether to build the policy in the constructor. SB3's `load` passes False.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "HexSSPPolicy": HexSSPPolicy,
        "GridCellPolicy": GridCellPolicy,
        "TabularPolicy": TabularPolicy,
    }
    policy: HexSSPPolicy

    def __init__(
        self,
        policy: str | type[HexSSPPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule = 0.28,
        actor_rate: float = 0.15,
        gamma: float = 0.99,
        rule: str = "traces",
        epsilon: float = 0.222,
        trace_decay: float = 0.6,
        optimism: float = 25.0,
        logit_decay: float = 0.007,
        warm_up: int = 4500,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: th.device | str = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        if rule not in RULES:
            raise ValueError(f"rule must be one of {RULES}, got {rule!r}")
        if str(device) not in ("auto", "cpu"):
            raise ValueError(f"OnlineActorCritic runs on the CPU only, got device={device!r}")
        check_fraction(gamma=gamma, epsilon=epsilon, trace_decay=trace_decay, logit_decay=logit_decay)
        check_not_negative(actor_rate=actor_rate, optimism=optimism)
        check_count("warm_up", warm_up, low=0)
        if not callable(learning_rate):
            check_positive(learning_rate=learning_rate)
        super().__init__(
            policy,
            env,
            learning_rate,
            policy_kwargs,
            stats_window_size,
            tensorboard_log,
            verbose,
            device="cpu",
            support_multi_env=True,
            seed=seed,
            supported_action_spaces=(spaces.Discrete, spaces.Box),
        )
        self.actor_rate = actor_rate
        self.gamma = gamma
        self.rule = rule
        self.epsilon = epsilon
        self.trace_decay = trace_decay
        self.optimism = optimism
        self.logit_decay = logit_decay
        self.warm_up = warm_up
        # Saved models store the next three attributes by name.
        self.steps_seen = 0  # the lifetime step count; unlike `num_timesteps`, it is never reset
        self.first_rewards = 0.0  # the sum of the absolute rewards of the calibration steps
        self.td_errors = [0.0, 0.0]  # the number of updates, and the running mean of δ²
        if _init_setup_model:
            self._setup_model()

    def _setup_model(self) -> None:
        self._setup_lr_schedule()
        self.set_random_seed(self.seed)
        policy_class = cast(type[HexSSPPolicy], self.policy_class)
        self.policy = policy_class(self.observation_space, self.action_space, **self.policy_kwargs)
        if self.rule == "paper":  # it trains on mixed actions
            self.policy.mixes_primitives = True
        self._traces: Traces | None = None

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = 100,
        tb_log_name: str = "OnlineActorCritic",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Train the policy.

        :param total_timesteps: The number of steps, summed over the environments.
        :param callback: An SB3 callback or a list of them. A rollout has 100 steps, or 25 per environment if more.
        :param log_interval: The number of episodes between log entries, or None to write none.
        :param tb_log_name: The name of the TensorBoard run.
        :param reset_num_timesteps: False continues the step count and the current episodes.
        :param progress_bar: Whether to show a progress bar.
        :return: This model.
        """
        if self._traces is None or reset_num_timesteps or self._last_obs is None:
            trace_decay = self._compute_update_params().trace_decay
            self._traces = make_traces(self.policy.weight.numpy(), self.n_envs, trace_decay)
        total_timesteps, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar
        )
        assert self.env is not None
        callback.on_training_start(locals(), globals())
        continue_training = True
        while continue_training and self.num_timesteps < total_timesteps:
            self._update_current_progress_remaining(self.num_timesteps, total_timesteps)
            callback.on_rollout_start()
            n_steps = self._choose_rollout_length(total_timesteps - self.num_timesteps)
            continue_training = self._collect_rollout(self.env, self._traces, callback, n_steps, log_interval)
            callback.on_rollout_end()
        callback.on_training_end()
        return self

    def _choose_rollout_length(self, remaining_timesteps: int) -> int:
        """Return the number of steps that each environment takes in the next rollout."""
        timesteps = CALIBRATION_STEPS
        if self.steps_seen >= CALIBRATION_STEPS:
            timesteps = max(timesteps, _MIN_ROLLOUT_STEPS_PER_ENV * self.n_envs)
        return math.ceil(min(timesteps, remaining_timesteps) / self.n_envs)

    def _collect_rollout(
        self, env: VecEnv, traces: Traces, callback: BaseCallback, n_steps: int, log_interval: int | None
    ) -> bool:
        """Act and learn for `n_steps` per environment, then calibrate. Return False if `callback` stops training."""
        policy = self.policy
        weight = policy.weight.numpy()
        params = self._compute_update_params()
        sample_actions = self._sample_paper_actions if self.rule == "paper" else self._sample_softmax_actions
        is_learning = self.steps_seen >= CALIBRATION_STEPS
        update_count = int(self.td_errors[0])
        mean_squared_error = float(self.td_errors[1])
        rollout_observations = []
        continue_training = True
        features = policy.feature_encoder.encode(cast(ObservationBatch, self._last_obs))
        for uniform_samples in np.random.random((n_steps, self.n_envs)):
            logits, head_vjp = policy.apply_head(compute_actor_outputs(weight, features))
            actions, eligibility = sample_actions(logits, uniform_samples)
            new_obs: Any  # SB3's type includes tuples, which the policy rejects
            new_obs, rewards, dones, infos = env.step(actions)
            self.num_timesteps += self.n_envs
            rollout_observations.append(new_obs)
            next_features = policy.feature_encoder.encode(new_obs)
            has_episode_end = True in dones.tolist()  # faster than `dones.any()`
            bootstrap_features = next_features
            terminated = dones
            if has_episode_end:
                bootstrap_features, terminated = self._get_bootstrap_features(next_features, dones, infos)
            if is_learning:
                if head_vjp is not None:
                    eligibility = head_vjp(eligibility)
                update_count, mean_squared_error = apply_td_lambda_update(
                    weight,
                    traces,
                    features,
                    bootstrap_features,
                    eligibility,
                    rewards,
                    terminated,
                    params,
                    update_count,
                    mean_squared_error,
                )
            else:
                self.first_rewards += float(np.abs(rewards).sum())
            self._last_obs = new_obs
            features = next_features
            if has_episode_end:
                traces.insertion_counts[dones] = 0
                self._finish_episodes(infos, dones, log_interval)
            callback.update_locals(locals())
            continue_training = callback.on_step()
            if not continue_training:
                break
        self._n_updates = update_count
        self.td_errors = [update_count, mean_squared_error]
        if not math.isfinite(mean_squared_error + self.first_rewards):
            raise ValueError("The TD error is not finite: a reward is NaN or infinite, or learning_rate is too high")
        self.steps_seen += len(rollout_observations) * self.n_envs
        self._calibrate_policy(rollout_observations, is_learning)
        return continue_training

    def _compute_update_params(self) -> TDLambdaParams:
        # Integer values would make numba compile the update a second time, so each is converted to float.
        critic_rate = float(self.lr_schedule(self._current_progress_remaining))
        initial_critic_rate = FloatSchedule(self.learning_rate)(1)
        actor_rate = float(self.actor_rate * critic_rate / (initial_critic_rate or 1))
        gamma = float(self.gamma)
        if self.rule == "paper":
            return TDLambdaParams(critic_rate, actor_rate, gamma)
        warm_up_fraction = min(self.steps_seen / max(self.warm_up, 1), 1)
        return TDLambdaParams(
            critic_rate,
            actor_rate * warm_up_fraction,
            gamma,
            trace_decay=gamma * self.trace_decay,
            logit_decay=float(self.logit_decay),
            value_offset=float(self.policy.value_offset),
            normalize_advantage=True,
        )

    def _sample_softmax_actions(self, logits: np.ndarray, uniform_samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the sampled actions and their eligibility: the gradient of log π with respect to `logits`."""
        action_indices, logit_gradient = sample_categorical(logits, uniform_samples)
        return self.policy.make_env_actions(action_indices), logit_gradient

    def _sample_paper_actions(self, logits: np.ndarray, uniform_samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the ε-greedy actions of the paper's rule and their eligibility (equation 4 for primitives)."""
        is_discrete = self.policy.primitives is None
        amplitude = _DISCRETE_NOISE_AMPLITUDE if is_discrete else _PRIMITIVE_NOISE_AMPLITUDE
        noise = np.random.uniform(-1, 1, logits.shape).astype(np.float32) * amplitude
        logits = np.where(uniform_samples[:, None] < self.epsilon, noise, logits)
        probabilities = compute_probabilities(logits)
        eligibility = probabilities if is_discrete else (1 - probabilities) * probabilities
        return self.policy.make_env_actions(logits.argmax(axis=1), probabilities), eligibility

    def _get_bootstrap_features(
        self, next_features: Features, dones: np.ndarray, infos: list[dict]
    ) -> tuple[Features, np.ndarray]:
        """Return the features of each transition's next state, and whether that state is terminal.

        A VecEnv resets a finished environment, so a truncated episode's last observation is only in its info.
        """
        truncated_envs = [env for env in dones.nonzero()[0] if infos[env].get("TimeLimit.truncated")]
        if not truncated_envs:
            return next_features, dones
        last_observations = _join_observations([infos[env]["terminal_observation"] for env in truncated_envs], np.stack)
        last_features = self.policy.feature_encoder.encode(last_observations)
        bootstrap_features = Features(next_features.block_indices.copy(), next_features.values.copy())
        bootstrap_features.block_indices[truncated_envs] = last_features.block_indices
        bootstrap_features.values[truncated_envs] = last_features.values
        terminated = dones.copy()
        terminated[truncated_envs] = False
        return bootstrap_features, terminated

    def _finish_episodes(self, infos: list[dict], dones: np.ndarray, log_interval: int | None) -> None:
        self._update_info_buffer(infos, dones)
        for _ in range(np.count_nonzero(dones)):
            self._episode_num += 1
            if log_interval and self._episode_num % log_interval == 0:
                self.dump_logs()
        if self.rule == "paper":
            self._decay_epsilon()

    def _decay_epsilon(self) -> None:
        """Reduce `epsilon` if the latest window of episodes has a higher return than the window before it."""
        episodes = self.ep_info_buffer or ()
        if len(episodes) < 2 * _EPSILON_WINDOW:
            return
        returns_newest_first = [episodes[-offset]["r"] for offset in range(1, 2 * _EPSILON_WINDOW + 1)]
        if sum(returns_newest_first[:_EPSILON_WINDOW]) > sum(returns_newest_first[_EPSILON_WINDOW:]):
            self.epsilon *= _EPSILON_DECAY

    def _calibrate_policy(self, rollout_observations: list[ObservationBatch], is_learning: bool) -> None:
        if not is_learning and self.rule != "paper":
            self.policy.value_offset.fill_(self.optimism * self.first_rewards / self.steps_seen)
        if self.policy.calibrate is not False:
            observations = _join_observations(rollout_observations, np.concatenate)
            self.policy.feature_encoder.calibrate(observations, is_learning)

    def dump_logs(self) -> None:
        """Write the episode statistics, the learning rate and the TD error to the logger."""
        elapsed_seconds = max(time.time_ns() - self.start_time, 1) / 1e9
        elapsed_steps = self.num_timesteps - self._num_timesteps_at_start
        self.logger.record("time/episodes", self._episode_num, exclude="tensorboard")
        self.logger.record("time/fps", int(elapsed_steps / elapsed_seconds))
        self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        if self.ep_info_buffer:
            self.logger.record("rollout/ep_rew_mean", safe_mean([episode["r"] for episode in self.ep_info_buffer]))
            self.logger.record("rollout/ep_len_mean", safe_mean([episode["l"] for episode in self.ep_info_buffer]))
        if self.ep_success_buffer:
            self.logger.record("rollout/success_rate", safe_mean(self.ep_success_buffer))
        if self.rule == "paper":
            self.logger.record("rollout/exploration_rate", self.epsilon)
        self.logger.record("train/learning_rate", self.lr_schedule(self._current_progress_remaining))
        self.logger.record("train/td_error_rms", math.sqrt(self.td_errors[1]))
        self.logger.dump(step=self.num_timesteps)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_traces"]


def _join_observations(observations: list[Any], join: Callable[[list[np.ndarray]], np.ndarray]) -> ObservationBatch:
    """Apply `join` to a list of arrays, or to each key of a list of dicts of arrays."""
    if isinstance(observations[0], dict):
        return {key: join([observation[key] for observation in observations]) for key in observations[0]}
    return join(observations)
