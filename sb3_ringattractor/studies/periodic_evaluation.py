"""Evaluates a policy during training, without affecting the training run."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from sb3_ringattractor.resume.random_state import RandomState


class PeriodicEvaluationCallback(BaseCallback):
    """Evaluates the model at the first rollout boundary at or after each `k * n_timesteps / n_points` steps.

    The last point, k = `n_points`, is left to the final evaluation. Several points within one rollout give one
    evaluation. The state is plain data, so `SnapshotCallback` saves it.

    :param compute_score: Evaluates the model in new environments, and returns the mean return.
    :param n_points: The number of evaluations, including the final one.
    :param n_timesteps: The length of the run.
    """

    def __init__(self, compute_score: Callable[[], float], n_points: int, n_timesteps: int) -> None:
        super().__init__()
        self.points: list[tuple[int, float]] = []  # (step, score)
        self.cpu_seconds = 0.0
        self._compute_score = compute_score
        self._n_points = n_points
        self._n_timesteps = n_timesteps
        self._last_point_index = 0

    def _on_rollout_start(self) -> None:
        point_index = self.model.num_timesteps * self._n_points // self._n_timesteps
        if point_index <= self._last_point_index:
            return
        self._last_point_index = point_index
        start_time = time.process_time()
        with _preserve_training_state(self.model):
            self.points.append((self.model.num_timesteps, self._compute_score()))
        self.cpu_seconds += time.process_time() - start_time

    def _on_step(self) -> bool:
        return True


@contextmanager
def _preserve_training_state(model: BaseAlgorithm) -> Iterator[None]:
    """On exit, restore the global random generators, the action space's generator and the policy's mode."""
    random_state = RandomState()
    # If the environments share one action space, seeding a new environment replaces this generator.
    action_rng = model.action_space.np_random
    was_training = model.policy.training
    yield
    random_state.restore()
    model.action_space._np_random = action_rng
    model.policy.set_training_mode(was_training)
