"""Lets off-policy algorithms use `VecNormalize` for rewards alone, whatever the observations."""

from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecNormalize


class RawObservations(BaseCallback):
    """Under `VecNormalize(norm_obs=False)`, makes the replay buffer store the observations that the policy sees.

    SB3 stores the observations at the `VecNormalize` layer. They have the wrong shape if a `VecFrameStack` or a
    `VecTransposeImage` follows that layer, and SB3 indexes Discrete ones as if they had two axes.
    """

    def _get_reward_only_normalizer(self) -> VecNormalize | None:
        normalizer = self.model.get_vec_normalize_env()
        return None if normalizer is None or normalizer.norm_obs else normalizer

    def _on_rollout_start(self) -> None:
        if self._get_reward_only_normalizer() is not None:
            self.model._last_original_obs = _add_second_axis(self.model._last_obs)

    def _on_step(self) -> bool:
        normalizer = self._get_reward_only_normalizer()
        if normalizer is not None:
            normalizer.old_obs = _add_second_axis(self.locals["new_obs"])
        return True


def _add_second_axis(observations: Any) -> Any:
    return observations if isinstance(observations, dict) or observations.ndim > 1 else observations[:, None]
