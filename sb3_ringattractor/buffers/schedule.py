"""Sets the n-step horizon and the discount of a `FrameReplayBuffer` during training."""

import warnings

import numpy as np
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from sb3_ringattractor.buffers.horizon import check_max_horizon_factor, compute_horizon_factor, scale_discount
from sb3_ringattractor.buffers.replay import FrameReplayBuffer
from sb3_ringattractor.buffers.sequences import SequenceReplayBuffer
from sb3_ringattractor.checks import check_count, check_positive

DEFAULT_N_STEPS = 3

_N_STEP_BUFFERS = (FrameReplayBuffer, NStepReplayBuffer)


class ReturnSchedule(BaseCallback):
    """Gives the replay buffer the model's gamma, which SB3 does not pass on, and optionally anneals n and gamma.

    Long, heavily discounted returns learn quickly at first, and short returns with a far horizon reach higher final
    scores (Schwarzer et al. 2023). Both n and 1 - gamma move geometrically from their initial to their final values.

    :param n_steps: The final n. By default the `final_n_steps` or `n_steps` in the model's `replay_buffer_kwargs`, or
        else the model's own `n_steps`, or 3 if that is 0.
    :param initial_n_steps: The initial n, by default the final one.
    :param initial_gamma: The initial discount. By default the model's gamma, which is always the final one.
    :param fraction: The duration of the annealing, as a fraction of the training steps.
    :param restart_at_resets: Restart the annealing at each reset by `PartialResets`.
    :param max_horizon_factor: The limit of a factor that multiplies n and the horizon 1/(1 - gamma) where rewards are
        sparse. The factor is √(s/40) and at least 1, where s is the mean number of steps per nonzero reward so far.
    """

    model: OffPolicyAlgorithm

    def __init__(
        self,
        n_steps: int | None = None,
        initial_n_steps: int | None = None,
        initial_gamma: float | None = None,
        fraction: float = 0.5,
        restart_at_resets: bool = True,
        max_horizon_factor: float = 1.0,
    ) -> None:
        super().__init__()
        for name, value in {"n_steps": n_steps, "initial_n_steps": initial_n_steps}.items():
            if value is not None:
                check_count(name, value)
        check_positive(fraction=fraction)
        if initial_gamma is not None and not 0 <= initial_gamma < 1:
            raise ValueError(f"initial_gamma must be at least 0 and below 1, got {initial_gamma}")
        check_max_horizon_factor(max_horizon_factor)
        self.n_steps = n_steps
        self.initial_n_steps = initial_n_steps
        self.initial_gamma = initial_gamma
        self.fraction = fraction
        self.restart_at_resets = restart_at_resets
        self.max_horizon_factor = max_horizon_factor
        if n_steps is None:
            # The Zoo builds the model next, and SB3 cannot know that this callback applies its n_steps.
            warnings.filterwarnings("ignore", r"`n_steps=\d+` is ignored because .*FrameReplayBuffer")

    def _on_training_start(self) -> None:
        model = self.model
        if isinstance(model.replay_buffer, SequenceReplayBuffer):
            raise TypeError("ReturnSchedule does not apply to EfficientZero: set its td_steps and max_horizon_factor")
        buffer_kwargs = model.replay_buffer_kwargs
        buffer_n_steps = buffer_kwargs.get("final_n_steps") or buffer_kwargs.get("n_steps")
        self._final_n_steps = self.n_steps or buffer_n_steps or model.n_steps or DEFAULT_N_STEPS
        check_count("n_steps", self._final_n_steps)
        if model.n_steps > 1 and model.n_steps != self._final_n_steps:
            source = "ReturnSchedule" if self.n_steps else "replay_buffer_kwargs"
            raise ValueError(f"The model has n_steps={model.n_steps}, but {source} has {self._final_n_steps}: set one")
        if not isinstance(model.replay_buffer, _N_STEP_BUFFERS) and max(self.n_steps or 1, model.n_steps) > 1:
            raise TypeError(
                f"n_steps={self._final_n_steps} needs a FrameReplayBuffer, got a {type(model.replay_buffer).__name__}"
            )
        if isinstance(model.replay_buffer, FrameReplayBuffer):
            model.replay_buffer.final_n_steps = self._final_n_steps
        self._start_timestep = 0
        self._step_count = 0
        self._reward_count = 0
        self._reset_count = getattr(model.policy, "reset_count", 0)

    def _on_rollout_start(self) -> None:
        model = self.model
        buffer = model.replay_buffer
        if not isinstance(buffer, _N_STEP_BUFFERS):
            return
        reset_count = getattr(model.policy, "reset_count", 0)
        if self.restart_at_resets and reset_count != self._reset_count:
            self._reset_count = reset_count
            self._start_timestep = model.num_timesteps
        progress = min((model.num_timesteps - self._start_timestep) / model._total_timesteps / self.fraction, 1.0)
        initial_n_steps = self.initial_n_steps or self._final_n_steps
        horizon_factor = compute_horizon_factor(self._step_count, self._reward_count, self.max_horizon_factor)
        n_steps = _interpolate_geometrically(initial_n_steps, self._final_n_steps, progress)
        gamma = model.gamma
        if self.initial_gamma is not None:
            gamma = 1 - _interpolate_geometrically(1 - self.initial_gamma, 1 - model.gamma, progress)
        buffer.n_steps = round(n_steps * horizon_factor)
        buffer.gamma = scale_discount(gamma, horizon_factor)

    def _on_step(self) -> bool:
        self._step_count += self.model.n_envs
        self._reward_count += int(np.count_nonzero(self.locals["rewards"]))
        return True


def _interpolate_geometrically(start: float, end: float, progress: float) -> float:
    return start ** (1 - progress) * end**progress
