"""Temporally extended ε-greedy exploration (Dabney et al. 2021)."""

from typing import cast

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import LinearSchedule

from sb3_ringattractor.checks import check_count, check_fraction, check_positive
from sb3_ringattractor.policies.exploratory_actions import ExploratoryActions, ExploratoryActionsMixin

_ZETA_EXPONENT = 2


class PersistentExploration(BaseCallback):
    """Makes a ring DQN, QR-DQN or `EfficientZero` repeat a random action, in addition to its own exploration.

    Independent random actions mostly cancel out, whereas a repeated one reaches distant states. The probability of a
    duration of n steps is proportional to 1/n². Each environment explores independently, and a repetition ends with
    its episode. Evaluation is not affected, even during training.

    :param initial_probability: The initial probability that a repetition starts, on a step where none is in progress.
    :param final_probability: The value to which that probability falls linearly.
    :param fraction: The duration of that decay, as a fraction of the training steps.
    :param max_duration: The maximum number of steps in a repetition.
    """

    def __init__(
        self,
        initial_probability: float = 0.15,
        final_probability: float = 0.004,
        fraction: float = 0.5,
        max_duration: int = 100,
    ) -> None:
        super().__init__()
        check_fraction(initial_probability=initial_probability, final_probability=final_probability)
        check_positive(fraction=fraction)
        check_count("max_duration", max_duration)
        self.probability_schedule = LinearSchedule(initial_probability, final_probability, fraction)
        self.max_duration = max_duration

    def _on_training_start(self) -> None:
        self._actions = np.zeros(self.model.n_envs, np.int64)
        self._remaining_steps = np.zeros(self.model.n_envs, np.int64)

    def _on_rollout_start(self) -> None:
        self._set_next_actions(self.model._last_obs)

    def _on_step(self) -> bool:
        self._remaining_steps = np.where(self.locals["dones"], 0, np.maximum(self._remaining_steps - 1, 0))
        self._start_repetitions()
        self._set_next_actions(self.locals["new_obs"])
        return True

    def _on_training_end(self) -> None:
        self._get_policy().exploratory_actions = None

    def _start_repetitions(self) -> None:
        probability = self.probability_schedule(1 - self.num_timesteps / self.model._total_timesteps)
        start_mask = (self._remaining_steps == 0) & (np.random.random(self.model.n_envs) < probability)
        for env_index in start_mask.nonzero()[0]:
            self._actions[env_index] = np.random.randint(cast(spaces.Discrete, self.model.action_space).n)
            self._remaining_steps[env_index] = min(np.random.zipf(_ZETA_EXPONENT), self.max_duration)

    def _set_next_actions(self, observation: object) -> None:
        mask = self._remaining_steps > 0
        self._get_policy().exploratory_actions = ExploratoryActions(observation, self._actions, mask)

    def _get_policy(self) -> ExploratoryActionsMixin:
        policy = self.model.policy
        if not isinstance(policy, ExploratoryActionsMixin):
            raise TypeError(
                "PersistentExploration needs a RingDQNPolicy, a RingQRDQNPolicy or an EfficientZeroPolicy, "
                f"got {type(policy).__name__}"
            )
        return policy
