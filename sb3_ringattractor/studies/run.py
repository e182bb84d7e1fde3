"""One run of a study: training through the Zoo, followed by the evaluation of the final policy."""

import pickle
import time
from argparse import Namespace
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch as th
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnv, sync_envs_normalization

from sb3_ringattractor.envs.extras import import_env_package
from sb3_ringattractor.studies.episodes import EpisodeEndWrapper, EpisodeLog
from sb3_ringattractor.studies.evaluation import EpisodeResult, evaluate_model
from sb3_ringattractor.studies.job import Job
from sb3_ringattractor.studies.periodic_evaluation import PeriodicEvaluationCallback
from sb3_ringattractor.studies.platform_info import get_commit, get_cpu_model, get_versions
from sb3_ringattractor.studies.records import Record
from sb3_ringattractor.studies.seeds import get_evaluation_seeds, get_training_seeds
from sb3_ringattractor.zoo.config import Hyperparams
from sb3_ringattractor.zoo.experiment import EnvWrapper, ResumableExperiment, SnapshotSettings
from sb3_ringattractor.zoo.registry import register_algorithms


def train_and_evaluate(job: Job, log_directory: Path) -> Record:
    """Run `job` in this process, which must have imported its `gym_packages`.

    :param log_directory: Receives the Zoo's log directory, with the final weights.
    :return: The fields of the run's record that describe its results and its platform.
    """
    description = job.spec.description
    commit = get_commit()  # before training, because the checkout may change during a long run
    if job.spec.device.startswith("cuda") and not th.cuda.is_available():  # SB3 would silently use the CPU
        raise RuntimeError(f"The device is {job.spec.device}, but torch finds no CUDA GPU on this machine")
    register_algorithms()
    import_env_package(description["env_id"])
    th.set_num_threads(1)
    experiment = _StudyExperiment(job, log_directory)
    set_random_seed(job.seed)

    start_time = time.process_time()
    model, _ = experiment.setup_experiment()
    episode_log = EpisodeLog()
    eval_points = description.get("eval_points", 0)
    periodic_evaluation = PeriodicEvaluationCallback(
        lambda: _compute_mean_score(experiment.evaluate_model(model)), eval_points, job.spec.n_timesteps
    )
    # A run that resumes from its final snapshot exits in `_FinalSnapshotCallback`, before another periodic evaluation.
    experiment.callbacks += [episode_log, _FinalSnapshotCallback(experiment)]
    if eval_points > 0:
        experiment.callbacks.append(periodic_evaluation)
    with suppress(_TrainingFinishedError):
        experiment.learn(model)
    training_end_time = time.process_time()
    snapshot_callback = experiment.snapshot_callback
    cpu_seconds = training_end_time - start_time - periodic_evaluation.cpu_seconds
    if snapshot_callback is not None:
        cpu_seconds += snapshot_callback.earlier_cpu_seconds

    experiment.save_trained_model(model)
    episodes = experiment.evaluate_model(model)
    score = _compute_mean_score(episodes)
    eval_cpu_seconds = time.process_time() - training_end_time + periodic_evaluation.cpu_seconds
    record = {
        "steps": model.num_timesteps,
        "score": score,
        "cpu_seconds": round(cpu_seconds, 2),
        "eval_cpu_seconds": round(eval_cpu_seconds, 2),
        "snapshot_seconds": 0 if snapshot_callback is None else round(snapshot_callback.total_write_seconds, 2),
        "terminal_reward": episode_log.compute_terminal_reward(),
        "steps_to_solve": episode_log.compute_steps_to_solve(gym.spec(description["env_id"]).reward_threshold),
        "commit": commit,
        "device": str(model.device),
        "cpu_model": get_cpu_model(),
        "episode_scores": [episode.score for episode in episodes],
        "capped_episodes": sum(episode.capped for episode in episodes),
        "curve": episode_log.compute_curve(),
        "config": description,
        "versions": get_versions(),
    }
    if eval_points > 0:
        record["evaluations"] = [*periodic_evaluation.points, (model.num_timesteps, score)]
    return record


def _compute_mean_score(episodes: list[EpisodeResult]) -> float:
    scores = [episode.score for episode in episodes]
    if not np.isfinite(scores).all():
        raise ValueError(f"The evaluation returns are not finite: {scores}")
    return float(np.mean(scores))


class _StudyExperiment(ResumableExperiment):
    """The Zoo's experiment for the hyperparameters of `job`, with environment seeds that no other run seed has."""

    def __init__(self, job: Job, log_directory: Path) -> None:
        hyperparams, env_kwargs = pickle.loads(job.spec.pickled_settings)
        algorithm_name = job.spec.description["algo"]
        env_id = job.spec.description["env_id"]
        super().__init__(
            Namespace(algo=algorithm_name, env=env_id, env_kwargs=env_kwargs, seed=job.seed),
            algorithm_name,
            env_id,
            str(log_directory),
            hyperparams=hyperparams,
            env_kwargs=env_kwargs,
            seed=job.seed,
            eval_freq=-1,  # disables the Zoo's own evaluation
            n_eval_episodes=job.spec.description["eval_episodes"],
            log_interval=-2,  # disables SB3's periodic log
            verbose=0,
            device=job.spec.device,
        )
        if job.snapshot_path is not None and job.snapshot_path.parent.is_dir():
            assert job.snapshot_codec is not None
            self.snapshot_settings = SnapshotSettings(job.snapshot_path, job.snapshot_codec, job.snapshot_seconds)

    def read_hyperparameters(self) -> tuple[Hyperparams, Hyperparams]:
        entry = self.custom_hyperparams or {}
        return dict(entry), OrderedDict(sorted(entry.items()))

    def create_envs(self, n_envs: int, eval_env: bool = False, no_log: bool = False) -> VecEnv:
        return self._create_seeded_envs(get_training_seeds(self.seed, n_envs), EpisodeEndWrapper, eval_env, no_log)

    def setup_experiment(self) -> tuple[BaseAlgorithm, Hyperparams]:
        setup = super().setup_experiment()
        assert setup is not None  # None only under --optimize
        model, saved_entry = setup
        assert model.env is not None
        # The model's constructor has applied the run's seed.
        model.env.seed(get_training_seeds(self.seed, model.env.num_envs).start)
        return model, saved_entry

    def evaluate_model(self, model: BaseAlgorithm) -> list[EpisodeResult]:
        """Run each episode in a new environment, with a seed that no training environment has."""

        def make_vec_env(seeds: range, wrapper: EnvWrapper) -> VecEnv:
            env = self._create_seeded_envs(seeds, wrapper, eval_env=True)
            if model.env is not None and model.get_vec_normalize_env() is not None:
                sync_envs_normalization(model.env, env)
            return env

        seeds = get_evaluation_seeds(self.seed, self.n_eval_episodes)
        set_random_seed(seeds.start)
        return evaluate_model(model, make_vec_env, seeds, self.deterministic_eval)

    def _create_seeded_envs(
        self, seeds: range, outer_wrapper: EnvWrapper, eval_env: bool, no_log: bool = False
    ) -> VecEnv:
        run_seed: int = self.seed
        self.seed = seeds.start
        try:
            with self._append_env_wrapper(outer_wrapper):
                return super().create_envs(len(seeds), eval_env, no_log)
        finally:
            self.seed = run_seed


class _TrainingFinishedError(Exception):
    """Exits `learn` when the restored snapshot is from the end of training."""


class _FinalSnapshotCallback(BaseCallback):
    """Writes a snapshot when training ends, so that a run interrupted during evaluation repeats only that."""

    def __init__(self, experiment: ResumableExperiment) -> None:
        super().__init__()
        self.experiment = experiment
        self.training_finished = False  # stored in the snapshot

    def _on_rollout_start(self) -> None:
        if self.training_finished:  # before `n_timesteps`, if a callback stopped training
            raise _TrainingFinishedError

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        snapshot_callback = self.experiment.snapshot_callback
        if snapshot_callback is not None and not self.training_finished:
            self.training_finished = True
            snapshot_callback.write_snapshot()
